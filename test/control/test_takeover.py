"""Teleoperation that overrides the policy."""

import numpy as np
import pytest
from sensor_msgs.msg import JointState

from ddpg_ros import InputError, Source
from ddpg_ros.errors import OperatorRequiredError

from support.control_harness import ControlLoopHarness
from support.tasks import load_arm_task

TAKEOVER = {"action.takeover": {"topic": "teleop", "max_age_s": 0.25}}


def send_takeover(harness, lift, elbow):
    harness.receive_message("teleop", JointState(name=["elbow", "lift"], position=[elbow, lift]))


def test_takeover_respects_limits_and_expires_after_max_age():
    harness = ControlLoopHarness(load_arm_task(TAKEOVER | {"action.max_rate": [4, 4]}), 0.1)
    harness.run_step(0.5, 0.5)
    send_takeover(harness, -9.0, 0.25)
    for _ in range(2):
        harness.run_step(0, 0)
    send_takeover(harness, -9.0, 0.25)
    for _ in range(4):
        harness.run_step(0, 0)
    batch = harness.pop_transitions()
    np.testing.assert_allclose(batch.command[:, 0], [0.1, -0.3, -0.7, -1, -1, -0.6], atol=1e-6)
    assert (batch.command[1:5, 1] == 0.25).all()
    assert batch.source.tolist() == [Source.POLICY, *[Source.TAKEOVER] * 4, Source.POLICY]


def test_takeover_of_one_group_does_not_override_other_groups():
    arm = load_arm_task({"action.max_change": [0.1, 0.1]} | TAKEOVER).action.model_dump(
        exclude_none=True
    )
    grip = {"topic": "grip", "type": "std_msgs/Float64", "fields": "data", "low": 0, "high": 2}
    harness = ControlLoopHarness(
        load_arm_task({"action": {"grip": grip | {"stop": 0, "max_rate": "none"}, "arm": arm}}), 0.5
    )
    send_takeover(harness, 1.0, -1.0)
    harness.run_step(0, 0)
    assert harness.command_values == [[1.5, 0.1, -0.1]]


def test_invalid_takeover_message_stops_robot_and_command_topic_is_rejected():
    harness = ControlLoopHarness(load_arm_task(TAKEOVER), 0.1)
    harness.run_step(0, 0)
    with pytest.raises(OperatorRequiredError, match="/teleop: 'action' holds NaN"):
        send_takeover(harness, np.nan, 0.0)
    assert harness.commands[-1].is_stop
    with pytest.raises(InputError, match="must differ from the command topic"):
        load_arm_task({"action.takeover.topic": "targets"})
