"""The chain of action transforms, and the policy-space action of a recorded transition."""

import numpy as np
import pytest
import torch
from sensor_msgs.msg import JointState

from ddpg_ros import Source
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.policy.action_transforms import ActionScaler
from ddpg_ros.policy.policy import Policy
from ddpg_ros.storage.policy_file import load_acting_weights

from support.control_harness import ControlLoopHarness
from support.external_policies import write_onnx_policy
from support.tasks import load_arm_task

GRIPPER = {"topic": "grip", "type": "std_msgs/msg/Float64", "fields": "data", "stop": 0}
GRIPPER |= {"low": 1, "high": 5, "max_rate": "none"}


def test_transforms_mix_delta_and_absolute_elements_in_numpy_and_torch():
    arm = load_arm_task({"action.max_change": [0.5, 0.25]}).action.model_dump(exclude_none=True)
    spec = TaskSpec.from_task(load_arm_task({"action": {"gripper": GRIPPER, "arm": arm}}))
    actions, positions = np.array([[0.5, 1, -1], [-1, 0, 4]]), np.array([[0.5, 0.75], [0.25, -1]])
    expected, scaler = [[4, 1.25, 0.25], [1, -1, 1.25]], ActionScaler(spec)
    assert scaler.apply_transforms(actions, {"arm": positions}).tolist() == expected
    assert scaler.to_action(np.array(expected), {"arm": positions}).tolist() == actions.tolist()
    assert scaler.to_command(actions, {"arm": positions}).tolist() == [[4, 1, 0.25], [1, -1, 0.5]]
    commands = ActionScaler(spec, torch.as_tensor).apply_transforms(
        torch.as_tensor(actions), {"arm": torch.as_tensor(positions)}
    )
    assert commands.tolist() == expected


def test_action_column_is_rate_limited_command_in_policy_space():
    overrides = {"action.low": [-2, -2], "action.high": [2, 2], "action.max_rate": [4, 100]}
    harness = ControlLoopHarness(load_arm_task(overrides), 0.5)
    for _ in range(4):
        harness.run_step(0, 0)
    actions = harness.pop_transitions().action
    assert actions.dtype == np.float32
    np.testing.assert_allclose(actions, [[0.2, 0.5], [0.4, 0.5], [0.5, 0.5]], atol=1e-6)


def test_takeover_on_residual_records_action_clipped_to_unit_range():
    write_onnx_policy("base.onnx", np.zeros((2, 2)))
    base = {"file": "base.onnx", "inputs": {"arm": {}}, "scale": 1, "rate_hz": 10}
    base |= {"offset": 0, "residual": [0.05, 0.1]}
    task = load_arm_task({"base": base, "action.takeover.topic": "teleop"})
    harness = ControlLoopHarness(task)
    harness.control.policies.policy = Policy(load_acting_weights(task))
    harness.receive_message("teleop", JointState(name=["lift", "elbow"], position=[0.8, -0.05]))
    harness.run_step(0, 0)
    harness.run_step(0, 0)
    batch = harness.pop_transitions()
    assert batch.source.tolist() == [Source.TAKEOVER]
    assert batch.command[0] == pytest.approx([0.8, -0.05])
    assert batch.action[0] == pytest.approx([1, -0.5]), "unclipped, the first would be 16"
