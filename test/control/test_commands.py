"""Position, delta, integer and grouped commands, as they are published."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rclpy.serialization import deserialize_message, serialize_message

from ddpg_ros import InputError, load_policy, save_policy
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.policy.action_transforms import ActionScaler
from ddpg_ros.policy.policy import Policy

from support.control_harness import ControlLoopHarness
from support.tasks import create_constant_weights, load_arm_task

DELTA = {"action.max_change": [0.2, 0.1]}
TRAJECTORY = {"action.type": "trajectory_msgs/msg/JointTrajectory"}
GRIPPER = {"topic": "grip", "type": "std_msgs/msg/Int16", "fields": "data", "stop": 0}
GRIPPER |= {"low": 0, "high": 255, "max_rate": 500}
BASE = {"topic": "cmd_vel", "type": "geometry_msgs/msg/TwistStamped", "fields": "twist.linear.x"}
BASE |= {"low": 0.1, "high": 0.3, "max_rate": 0.5, "constants": {"header": {"frame_id": "base"}}}


def create_group_overrides(arm=None):
    arm_group = load_arm_task(arm).action.model_dump(exclude_none=True)
    return {"action": {"arm": arm_group, "gripper": GRIPPER, "base": BASE}}


def round_trip_message(message):
    return deserialize_message(serialize_message(message), type(message))


def test_joint_state_command_has_joint_names_and_stamp():
    harness = ControlLoopHarness(load_arm_task(), 0.5)
    harness.run_step(0, 0)
    message = round_trip_message(harness.messages[0][1])
    assert (message.name, list(message.position)) == (["lift", "elbow"], pytest.approx([0.5] * 2))
    assert (message.header.stamp.sec, message.header.stamp.nanosec) == (100, 10**8)


def test_trajectory_command_lasts_one_period_and_stop_command_has_zero_stamp():
    harness = ControlLoopHarness(load_arm_task(TRAJECTORY), 0.5)
    harness.run_step(0.25, -0.75)
    harness.stop_robot()
    move, stop = (round_trip_message(message) for _, message in harness.messages)
    assert move.joint_names == ["lift", "elbow"] and len(move.points) == 1
    assert (move.header.stamp.sec, move.points[0].time_from_start.nanosec) == (100, 10**8)
    assert (stop.header.stamp.sec, list(stop.points[0].positions)) == (0, [0.25, -0.75])


def test_delta_action_adds_measured_position_within_bounds():
    task = load_arm_task(DELTA)
    harness = ControlLoopHarness(task, 0.5)
    harness.run_step(0.3, -0.5)
    harness.run_step(0.95, 0)
    harness.run_step(0, 0)
    assert harness.command_values[:2] == [[0.4, -0.45], [1, 0.05]]
    batch = harness.pop_transitions()
    actions = ActionScaler(TaskSpec.from_task(task)).to_action(batch.command, batch.observations)
    np.testing.assert_allclose(actions, [[0.5, 0.5], [0.25, 0.5]], atol=1e-5)


def test_policy_file_preserves_delta_actions():
    task = load_arm_task(DELTA)
    save_policy(create_constant_weights(task, 0.5), "policy")
    policy = load_policy("policy")
    assert policy.act({"arm": [-0.5, 0.3]}) == pytest.approx([0.4, -0.45])
    assert "deltas with the limits {0: 0.2, 1: 0.1}" in policy.spec.find_mismatch(
        TaskSpec.from_task(load_arm_task())
    )


def test_hold_stop_is_sent_once_and_rate_limit_restarts_from_measured_position():
    harness = ControlLoopHarness(load_arm_task({"action.max_rate": [1, 1]}), 0.9)
    harness.run_step(0.5, -0.5)
    harness.receive_joints(0.55, -0.45)
    harness.stop_robot()
    harness.receive_joints(0.1, 0.1)
    harness.stop_robot()
    harness.run_step(-1.5, 0, after_s=60)
    assert harness.command_values == [[0.6, -0.4], [0.55, -0.45], [-1.4, 0.1]]


def test_hold_stop_repeats_last_command_when_measurement_is_stale():
    harness = ControlLoopHarness(load_arm_task({"action.max_rate": [1, 1], "autostart": True}), 0.9)
    harness.run_step(0, 0)
    for _ in range(7):
        harness.run_step()
    assert harness.command_values[-2:] == [[0.6, 0.6]] * 2 and harness.commands[-1].is_stop


def test_warm_up_starts_at_measured_position():
    harness = ControlLoopHarness(load_arm_task({"exploration.warmup_smoothing_s": 1000}))
    harness.run_step(0.8, -0.8)
    assert harness.command_values[0] == pytest.approx([0.8, -0.8], abs=0.05)


def test_action_groups_have_separate_topics_types_and_stop_commands():
    harness = ControlLoopHarness(load_arm_task(create_group_overrides()), 0.5)
    harness.run_step(0.25, 0)
    harness.stop_robot()
    assert [topic for topic, _ in harness.messages] == ["targets", "grip", "cmd_vel"] * 2
    arm, grip, base, held, released, stopped = (
        round_trip_message(message) for _, message in harness.messages
    )
    assert (arm.position[0], grip.data, base.twist.linear.x) == pytest.approx((0.5, 50, 0.05))
    assert (held.position[0], released.data, stopped.twist.linear.x) == (0.25, 0, 0)
    assert base.header.frame_id == "base"


def test_dry_run_publishes_every_group_on_preview_topic():
    harness = ControlLoopHarness(load_arm_task(create_group_overrides() | {"dry_run": True}), 0.5)
    harness.run_step(0, 0)
    assert [topic for topic, _ in harness.messages] == [
        f"ddpg/preview/{name}" for name in ("arm", "gripper", "base")
    ]


POSITION = st.floats(-1.5, 1.5) | st.sampled_from([np.nan, np.inf, 1e30])


@settings(
    max_examples=200, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
@given(
    is_delta=st.booleans(),
    scale=st.none() | st.sampled_from([0.1, 1e3, 1e15]),
    noise=st.floats(0, 10),
    steps=st.lists(st.tuples(POSITION, POSITION, st.floats(0, 0.8), st.booleans()), max_size=25),
)
def test_published_commands_respect_bounds_and_rate_limit_for_arbitrary_inputs(
    is_delta, scale, noise, steps
):
    arm = {"action.max_rate": [0.7, 3]} | (DELTA if is_delta else {})
    task = load_arm_task(
        create_group_overrides(arm) | {"autostart": True, "exploration.noise": noise}
    )
    harness, rng = ControlLoopHarness(task), np.random.default_rng(len(steps))
    if scale:
        weights = create_constant_weights(task, 0)
        tensors = {
            name: np.float32(scale * rng.normal(size=values.shape))
            for name, values in weights.tensors.items()
        }
        harness.control.policies.policy = Policy(replace(weights, tensors=tensors))
    low, high, rate = np.array([task.command.low, task.command.high, [0.7, 3, 500, 0.5]])
    previous = None
    for lift, elbow, gap_s, is_stopped in steps:
        start_index = len(harness.commands)
        harness.run_step(lift, elbow, after_s=gap_s)
        if is_stopped:
            harness.stop_robot()
        for index in range(start_index, len(harness.commands)):
            joints, grip, base = (
                message for _, message in harness.messages[3 * index : 3 * index + 3]
            )
            published = np.array([*joints.position, grip.data, base.twist.linear.x])
            assert np.isfinite(published).all()
            if harness.commands[index].is_stop:
                previous = None
                continue
            allowed_s = 0.1 if previous is None else min(gap_s, 0.1)
            previous = np.array([lift, elbow, 0, 0]) if previous is None else previous
            assert (np.abs(published - previous) <= rate * (allowed_s + 1e-9) + 1e-12).all()
            # A command is out of bounds only while it approaches them after a stop.
            assert (np.minimum(low, previous) <= published).all() and (
                published <= np.maximum(high, previous)
            ).all()
            previous = published


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"action.joints": None}, "`joints` is required"),
        ({"action.joints": ["lift"]}, "`joints` needs 1 values but low has 2"),
        ({"action.joints": ["lift", "wrist"]}, "no observation reads the position of lift, wrist"),
        ({"action.fields": "velocity"}, "for positions only"),
        ({"action.fields": "positions"}, "did you mean 'position'"),
        ({"action.measured": "ram"}, "did you mean 'arm'"),
        ({"action": BASE | {"stop": "hold"}}, "for positions only"),
        ({"action": GRIPPER | {"stop": "hold"}}, "name the observation with the measured position"),
        ({"action": GRIPPER | {"high": 40000}}, "element 0 must be integers in .*, not 40000"),
        ({"action": GRIPPER | {"max_rate": 5}}, "a change of 1 in each period"),
        ({"action": {"a": GRIPPER | {"lo": 1}}}, "'action.a.lo'; did you mean 'low'"),
        ({"action": {"a": GRIPPER | {"max_rate": None}}}, "action.a.max_rate: training on hard"),
        (TRAJECTORY | {"control": {"on_message": "arm"}}, "action.duration_s: required unless"),
    ],
)
def test_invalid_action_config_raises_input_error(overrides, expected_error):
    with pytest.raises(InputError, match=expected_error):
        load_arm_task(overrides)
