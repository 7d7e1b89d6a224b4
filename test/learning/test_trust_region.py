import numpy as np
import pytest

from ddpg_ros import Learner, load_task
from ddpg_ros.policy.policy import Policy

from support.external_policies import write_onnx_policy
from support.tasks import (
    create_random_transitions,
    load_robot_task,
    write_function,
    write_robot_task,
)

INPUTS = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)


def create_fine_tuning_learner(reward=1.0, **keys):
    """The reward increases with the command, and the starting policy commands about zero."""
    overrides = {f"learner.{name}": value for name, value in keys.items()}
    task = load_task(
        write_robot_task(), {"learner.discount": 0, "learner.batch_size": 64} | overrides
    )
    learner, rows = Learner(task, Learner(task).get_weights()), create_random_transitions(task, 500)
    rows.reward[:] = reward * rows.command
    learner.add(rows)
    return learner


def compute_actions(learner):
    policy = Policy(learner.get_weights(), settings=learner._settings)
    return np.array([policy.compute_action({"state": state}) for state in INPUTS])


def measure_action_change(learner, updates):
    before = compute_actions(learner)
    learner.train(updates)
    return np.mean(compute_actions(learner) - before)


@pytest.mark.parametrize("reward", [0.1, 100])
def test_actor_moves_one_radius_from_fixed_anchor_at_any_reward_scale(reward):
    keys = {"critic_updates": 200, "anchor_steps": 10**9, "radius": 0.2}
    assert measure_action_change(
        create_fine_tuning_learner(reward, fine_tuning=keys), 500
    ) == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("keys", [{"anchor_steps": 20}, {"trust_region": False}])
def test_actor_moves_beyond_radius_with_moving_anchor_or_without_trust_region(keys):
    learner = create_fine_tuning_learner(
        fine_tuning={"critic_updates": 100} | keys, actor_learning_rate=0.003
    )
    assert measure_action_change(learner, 600) > 0.7


def test_residual_size_is_proportional_to_action_gradient():
    write_onnx_policy("base.onnx", np.zeros((3, 2)))
    base = {"file": "base.onnx", "inputs": {"state": {}}, "scale": 1, "offset": 0, "residual": 1}
    fine_tuning = {"critic_updates": 500, "anchor_steps": 5}
    settings = {"discount": 0, "batch_size": 64, "fine_tuning": fine_tuning}
    action = {"action.stop": [0, 0], "action.low": [-1, -1], "action.high": [1, 1]}
    task = load_robot_task({"base": base, "learner": settings} | action)
    learner, rows = Learner(task), create_random_transitions(task, 2000)
    rows.observations["base_command"][:] = 0
    rows.reward[:, 0] = rows.command @ [1, 0.2]
    learner.add(rows)
    learner.train(1500)
    policy = Policy(learner.get_weights())
    large_gradient_action, small_gradient_action = np.mean(
        [policy.act([*state, 0, 0]) for state in INPUTS], axis=0
    )
    assert large_gradient_action > 0.9 and small_gradient_action == pytest.approx(0.3, abs=0.15)


def test_rollback_resets_anchor_and_optimiser():
    learner = create_fine_tuning_learner(fine_tuning={"critic_updates": 100, "anchor_steps": 100})
    start, before = learner.get_weights(), compute_actions(learner)
    assert measure_action_change(learner, 800) > 0.3
    learner.roll_back(start)
    measure_action_change(learner, 100)
    assert np.mean(compute_actions(learner) - before) < 0.22


def test_critic_warm_up_does_not_update_shared_encoder():
    source = "def encoder(size):\n    import torch\n    return torch.nn.Linear(size, 8)"
    learner = create_fine_tuning_learner(
        encoder=write_function("encoder", source), fine_tuning={"critic_updates": 20}
    )
    assert measure_action_change(learner, 20) == 0 and measure_action_change(learner, 2) != 0


def test_initial_q_equals_discounted_sum_of_mean_reward():
    task = load_task(write_robot_task())
    learner = Learner(task, Learner(task).get_weights())
    learner.add(rows := create_random_transitions(task, 50, reward=[3]))
    learner.update()
    assert learner.q_values(rows) == pytest.approx(3 / (1 - 0.99), abs=1)
