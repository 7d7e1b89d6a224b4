"""Features and history."""

import numpy as np
import pytest

from ddpg_ros import Learner, RunError
from ddpg_ros.data.spec import TaskSpec

from support.control_harness import ControlLoopHarness
from support.tasks import load_arm_task, write_function


def create_feature_overrides():
    return {
        "observations.arm.policy": False,
        "features": {
            "sum": {"function": write_function("total", "lambda obs: obs['arm'].sum()"), "size": 1},
            "twice": {
                "function": write_function("twice", "lambda obs: 2 * obs['sum']"),
                "size": 1,
                "policy": False,
            },
        },
    }


def test_policy_input_excludes_hidden_observations_and_reward_receives_them():
    reward = write_function(
        "compute_reward", "lambda obs, action, after: after['twice'][0] + obs['arm'][1]"
    )
    task = load_arm_task(create_feature_overrides() | {"reward.function": reward})
    harness = ControlLoopHarness(task, 0)
    harness.run_step(1, 2)
    harness.run_step(10, 20)
    batch = harness.pop_transitions()
    assert TaskSpec.from_task(task).format_summary() == "sum[1] to action[2]"
    assert (batch.observations["sum"].tolist(), batch.reward.tolist()) == ([[3]], [[61]])


@pytest.mark.parametrize(
    ("source", "expected_error"),
    [("1 / 0", "raised ZeroDivisionError"), ("[1, 2]", "not one finite"), ("1e400", "not one fin")],
)
def test_failing_feature_function_stops_robot(source, expected_error):
    failing_function = write_function("broken", f"lambda obs: {source} if obs['arm'][1] else 0")
    harness = ControlLoopHarness(
        load_arm_task({"features.x": {"function": failing_function, "size": 1}}), 0.5
    )
    harness.run_step(0, 0)
    with pytest.raises(RunError, match=f"features.x function .*{expected_error}"):
        harness.run_step(0.25, 0)
    assert harness.command_values == [[0.5, 0.5], [0.25, 0]]


def test_history_is_newest_first_and_resets_after_stop():
    overrides = {"history": {"observations": 2, "actions": 2}, "action.max_change": [0.5, 0.5]}
    task = load_arm_task(create_feature_overrides() | overrides | {"action.high": [9, 9]})
    harness = ControlLoopHarness(task, 0.5)
    for lift in 1, 2, 3, 4:
        harness.run_step(lift, 0)
    harness.stop_robot()
    harness.run_step(7, 0)
    harness.run_step(8, 0)
    batch = harness.pop_transitions()
    assert batch.observations["past_observations"].tolist() == [[1, 1], [1, 1], [2, 1], [7, 7]]
    assert batch.next_observations["past_observations"][2].tolist() == [3, 2]
    lifts = batch.observations["past_commands"][:, ::2]
    np.testing.assert_allclose(lifts, [[1, 1], [1.25, 1], [2.25, 1.25], [7, 7]], atol=1e-6)
    learner = Learner(task)
    learner.add(batch)
    assert learner.get_weights().mean.shape == (1 + 2 + 4,)
