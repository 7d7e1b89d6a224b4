import pytest

from ddpg_ros.learning.base import Counters
from ddpg_ros.learning.td3.schedule import ReplaySummary, schedule_update
from ddpg_ros.task.schema.learner import LearnerSettings

from support.tasks import write_function


def compute_schedule(update_count, pretrained=False, **keys):
    counters = Counters(run="test", updates=update_count, pretrained=pretrained)
    summary = ReplaySummary(has_terminal_states=False, value_scale=8, demonstration_row_count=0)
    return schedule_update(LearnerSettings(policy_delay=1, **keys), counters, summary)


@pytest.mark.parametrize(("update_count", "scale"), [(0, 1), (30_000, 1 / 2), (10**9, 1 / 8)])
def test_learning_rates_decay_with_inverse_square_root_to_one_eighth(update_count, scale):
    _, coefficients = compute_schedule(update_count)
    assert coefficients.critic_learning_rate == 2e-3 * scale
    assert coefficients.actor_learning_rate == 1e-3 * scale


@pytest.mark.parametrize("keys", [{"rate_decay": 0}, {"pretrained": True}], ids=str)
def test_learning_rates_are_constant_without_decay_and_when_fine_tuning(keys):
    assert compute_schedule(1000, **keys) == compute_schedule(10**6, **keys)


def test_plan_is_constant_while_learning_rates_decay():
    assert len({compute_schedule(count)[0] for count in range(0, 10**6, 997)}) == 1


def test_value_scale_applies_only_to_built_in_critics():
    critic = write_function("critic", "lambda state_size, action_size, reward_size: None")
    assert compute_schedule(0)[1].critic_output_learning_rate == 8 * 2e-3
    assert compute_schedule(0, critic_network=critic)[1].critic_output_learning_rate == 2e-3


@pytest.mark.parametrize(("update_count", "beta"), [(0, 0.4), (50, 0.7), (500, 1)])
def test_importance_exponent_anneals_to_one(update_count, beta):
    _, coefficients = compute_schedule(update_count, prioritised={"anneal_updates": 100})
    assert coefficients.importance_exponent == pytest.approx(beta)


@pytest.mark.parametrize(
    ("keys", "n_step"), [({}, 3), ({"discount": 0.9}, 1), ({"discount": 0.9, "hindsight": True}, 3)]
)
def test_default_n_step_is_one_for_low_discount_without_hindsight(keys, n_step):
    assert LearnerSettings(**keys).window_steps == n_step
