import pytest

from ddpg_ros import InputError, load_task

from support.counting_env import HIGH, LOW
from support.tasks import load_counting_task

UNBOUNDED = {"sim.gym": "counting_env:Odd-v0", "sim.kwargs.action_space": "unbounded"}


def test_gym_task_resolves_action_and_trigger_from_environment():
    task = load_counting_task()
    assert (task.action.low, task.action.high, task.action.stop) == (LOW, HIGH, [0, 2])
    assert (task.trigger.size, task.period_s, task.lockstep) == (4, 0.005, True)


def test_gym_deployment_defaults_to_real_time():
    assert not load_task("pendulum", {"mode": "deploy", "policy": "p"}).lockstep


def test_unbounded_action_space_uses_configured_bounds():
    task = load_counting_task(UNBOUNDED | {"sim.action_low": [0, 0], "sim.action_high": [1, 2]})
    assert task.action.high == [1, 2]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"sim.gym": "Pendulm-v1"}, "Did you mean: `Pendulum`"),
        ({"sim.gym": "no_module:Env-v0"}, "No module named 'no_module'"),
        (
            UNBOUNDED | {"sim.kwargs.action_space": "text"},
            "contains Text.*, which has no fixed size",
        ),
        ({"learner": {"algorithm": "ars"}, "sim.realtime": True}, "ARS needs each episode to wait"),
        ({"learner.hindsight": True}, "has no compute_reward"),
        ({"sim.kwargs.colour": "red"}, "unexpected keyword argument 'colour'"),
        ({"reward.function": "my.py:reward"}, "reward.function: derived from sim.gym"),
        (UNBOUNDED, "unbounded actions; set action_low and action_high"),
    ],
)
def test_load_task_reports_unsupported_gym_configuration(overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_counting_task(overrides)
