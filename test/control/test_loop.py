"""`safety.limits`, clock faults, and the faults that require the operator."""

import numpy as np
import pytest

from ddpg_ros import Learner, RunError, load_task
from ddpg_ros.control.loop import ActorState
from ddpg_ros.errors import OperatorRequiredError
from ddpg_ros.policy.policy import Policy
from ddpg_ros.policy.weights import Origin

from support.control_harness import ControlLoopHarness
from support.tasks import load_arm_task, load_robot_task, write_function

LIMIT = {"safety.limits.arm": {"low": [None, -0.5], "high": 0.5, "penalty": 10}}
RESET = {"episode.reset": {"service": "reset", "type": "std_srvs/srv/Trigger"}}
ON_STOP = {"safety.on_stop": {"service": "damp", "type": "std_srvs/srv/Trigger"}}


def test_limit_violation_stops_robot_immediately_and_terminates_with_penalty():
    harness = ControlLoopHarness(load_arm_task(LIMIT | RESET), 0.9)
    harness.finish_reset()
    harness.run_step(0, -3)
    harness.run_step(0.4, 0)
    harness.receive_joints(0.6)
    assert harness.command_values[-1] == [0.6, 0] and harness.stop_service_count == 1
    assert "beyond its limit of 0.5: lift.position is 0.6" in harness.faults[0].detail
    harness.finish_reset()
    harness.run_step(0, 0)
    harness.run_step(0, 0)
    batch = harness.pop_transitions()
    assert batch.reward[:, 0].tolist() == [1, -9, 1] and len(harness.calls) == 2
    assert batch.terminated.tolist() == [False, True, False]


def test_scalar_joint_limit_does_not_apply_to_velocities():
    task = load_arm_task(LIMIT | {"observations.arm.fields": ["position", "velocity"]})
    (limit,) = ControlLoopHarness(task).control.limits
    assert limit.describe_violation(np.array([0, 0, 9, -9])) is None and limit.describe_violation(
        np.array([9, 0, 0, 0])
    )


def test_feature_limit_terminates_episode():
    feature = {"function": write_function("spread", "lambda obs: obs['arm'].sum()"), "size": 1}
    overrides = {"features.spread": feature, "safety.limits.spread": {"high": 1, "penalty": 0}}
    harness = ControlLoopHarness(load_arm_task(overrides | {"sim": "external"}), 0)
    harness.run_step(0, 0)
    harness.run_step(0.6, 0.6)
    harness.run_step(0.7, 0.7)
    harness.run_step(0, 0)
    assert [command.is_stop for command in harness.commands] == [False, True, False]
    assert harness.pop_transitions().terminated.tolist() == [True]


def test_limit_violation_on_hardware_without_reset_requires_operator():
    harness = ControlLoopHarness(load_arm_task(LIMIT), 0.9)
    harness.run_step(0, 0)
    for _ in "crossing", "activating too early":
        with pytest.raises(OperatorRequiredError, match="move the robot back"):
            harness.run_step(0.6, 0)
    assert len(harness.commands) == 2 and harness.pop_transitions().terminated.tolist() == [True]


def test_three_resets_ending_in_limit_violation_raise_run_error():
    harness = ControlLoopHarness(load_arm_task(LIMIT | RESET), 0.9)
    with pytest.raises(RunError, match="after 3 resets, 'arm' is beyond"):
        for _ in range(3):
            harness.finish_reset()
            harness.run_step(0.6, 0)
    assert (len(harness.calls), harness.commands) == (3, [])


@pytest.mark.parametrize(
    "inject_fault",
    [lambda harness: harness.advance_clock(0.6), lambda harness: harness.receive_joints(np.nan)],
)
@pytest.mark.parametrize(
    ("overrides", "needs_operator"),
    [
        ({}, True),
        ({"autostart": True}, False),
        ({"autostart": True, "safety.auto_resume": False}, True),
        ({"safety.auto_resume": True}, False),
        ({"sim": "external"}, False),
        ({"sim": "external"} | ON_STOP, True),
    ],
)
def test_sensor_fault_requires_operator_unless_auto_resume_applies(
    inject_fault, overrides, needs_operator
):
    harness = ControlLoopHarness(load_arm_task(overrides), 0.5)
    harness.run_step(0, 0)
    if needs_operator:
        with pytest.raises(OperatorRequiredError, match="/joint_states: 'arm'"):
            inject_fault(harness)
    else:
        inject_fault(harness)
    assert [command.is_stop for command in harness.commands] == [False, True]


def test_first_message_timeout_on_hardware_requires_operator():
    harness = ControlLoopHarness(load_arm_task(RESET), 0.5)
    harness.finish_reset()
    harness.advance_clock(0)
    harness.advance_clock(4)
    with pytest.raises(OperatorRequiredError, match="has had no message"):
        harness.advance_clock(2)
    assert harness.commands == []


def test_operator_reset_stops_robot_at_end_of_every_episode():
    harness = ControlLoopHarness(
        load_arm_task({"episode": {"max_steps": 2, "reset": "operator"}}), 0.5
    )
    for episode in range(2):
        harness.finish_reset()
        harness.run_step(episode, 0)
        harness.run_step(episode, 0)
        with pytest.raises(OperatorRequiredError, match="the episode is over"):
            harness.run_step(episode, 0)
        assert harness.commands[-1].is_stop
    batch = harness.pop_transitions()
    assert batch.episode.tolist() == batch.next_observations["arm"][:, 1].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("jump_s", [-50, 50])
def test_clock_jump_truncates_episode(jump_s):
    harness = ControlLoopHarness(load_arm_task(), 0.5)
    harness.run_step(0, 0)
    harness.run_step(0.1, 0)
    harness.run_step(0.2, 0, after_s=jump_s)
    harness.run_step(0.3, 0)
    batch = harness.pop_transitions()
    assert batch.observations["arm"][:, 1].tolist() == [0, 0.2] and batch.truncated.all()


def test_no_command_is_sent_before_first_clock_message():
    harness = ControlLoopHarness(load_arm_task(), 0.5)
    harness.run_step(0, 0, after_s=-100)
    assert harness.commands == [] and harness.loop.sample_inputs(0).fault.topic == "/clock"


def test_actor_state_follows_activation_reset_and_episode_end():
    harness = ControlLoopHarness(load_arm_task(RESET | {"episode.max_steps": 1}), 0.5)
    assert harness.loop.state is ActorState.RESETTING
    harness.finish_reset()
    harness.run_step(0, 0)
    assert harness.loop.state is ActorState.RUNNING and harness.loop.last_result.has_acted
    harness.run_step(0, 0)
    assert harness.loop.state is ActorState.RESETTING and harness.loop.last_result.needs_reset
    harness.loop.deactivate()
    harness.advance_clock(1)
    harness.run_step(0, 0)
    assert harness.loop.state is ActorState.INACTIVE
    assert (len(harness.commands), len(harness.calls)) == (2, 1)


def test_gymnasium_policy_reads_differently_named_observations_in_task_order():
    policy = Policy(Learner(load_task("pendulum")).get_weights())
    source = {"topic": "state", "type": "std_msgs/msg/Float32MultiArray"}
    observations = {
        "angle": source | {"fields": "data[:2]"},
        "state": source | {"fields": "data[2]"},
    }
    harness = ControlLoopHarness(load_robot_task({"observations": observations}))
    harness.control.policies.policy, harness.control.explorer.scale = policy, 0
    policy.origin = Origin()
    harness.receive_message("state", data=[1, 2, 3])
    assert harness.commands[0].values == pytest.approx(policy.act([1, 2, 3]))
