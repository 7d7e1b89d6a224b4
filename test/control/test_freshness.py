"""Ages from header stamps and from a publisher's period, on a clock that the test controls."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, WrenchStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from ddpg_ros.control.observations.inputs import Inputs
from ddpg_ros.messages.values import set_time

from support.tasks import load_robot_task

POSE = {"topic": "t", "type": "geometry_msgs/msg/PoseStamped", "fields": ["pose.position.x"]}
START_S = 1000


def create_inputs(observation=POSE):
    return Inputs(load_robot_task({"observations.state": dict(observation)}))


def receive_stamped(inputs, time_s, stamp_s, message=None, latched=False):
    message = message or PoseStamped()
    set_time(message.header.stamp, round(stamp_s * 1e9))
    inputs.receive_message("t", message, round(time_s * 1e9), latched)


def is_stale(inputs, time_s):
    return inputs.get_snapshot(round(time_s * 1e9)).fault is not None


def collect_stale_times(inputs, get_stamp_s, duration_s=10, start_s=0):
    """Feed a 50 Hz stream whose stamp at `START_S + t` is `get_stamp_s(t)`; return the stale t."""
    stale_times = []
    for t in np.arange(start_s, start_s + duration_s, 0.02):
        receive_stamped(inputs, START_S + t, get_stamp_s(t))
        stale_times += [t] * is_stale(inputs, START_S + t)
    return stale_times


@pytest.mark.parametrize(
    "get_stamp_s",
    [
        lambda t: 0,
        lambda t: START_S + 100 + t,
        lambda t: START_S - 100 + t,
        lambda t: 5 + t * (1 - 2e-4),
        lambda t: START_S + t - 0.2 * np.sin(7 * t) ** 2,
        lambda t: START_S + t + 1e6 * (abs(t - 5) < 0.01),
        lambda t: START_S + t - 500 * (abs(t - 5) < 0.01),
        lambda t: START_S + t + 60 * (t > 5),
    ],
    ids=["zero", "ahead", "behind", "drift", "jitter", "future", "past", "step forward"],
)
def test_healthy_stamps_are_fresh(get_stamp_s):
    assert collect_stale_times(create_inputs(), get_stamp_s, duration_s=60) == []


def test_clock_drift_does_not_accumulate():
    inputs = create_inputs()
    for t in np.arange(0, 10_000, 0.4):
        receive_stamped(inputs, START_S + t, START_S + t * (1 - 2e-4))
    assert not is_stale(inputs, START_S + t)


@pytest.mark.parametrize(
    ("get_lag_s", "expected_s"),
    [
        (lambda t: t, 0.5),
        (lambda t: max(0, t - 5), 5.5),
        (lambda t: max(0, t - 5) / 4, 7),
        (lambda t: 3 * (t > 5), 5.5),
    ],
    ids=["frozen from the start", "frozen", "growing lag", "sudden lag"],
)
@pytest.mark.parametrize("offset_s", [100, -100])
def test_frozen_or_lagging_stamps_become_and_stay_stale(get_lag_s, expected_s, offset_s):
    inputs = create_inputs()
    stale_times = collect_stale_times(inputs, lambda t: START_S + offset_s + t - get_lag_s(t))
    assert stale_times[0] == pytest.approx(expected_s, abs=0.05)
    assert len(stale_times) == pytest.approx((10 - expected_s) * 50, abs=3)
    assert "stamps are frozen or lag" in inputs.get_snapshot((START_S + 10) * 10**9).fault.detail


@pytest.mark.parametrize(
    ("get_lag_s", "is_accepted"), [(lambda t: 900, True), (lambda t: t - 5, False)]
)
def test_activation_accepts_restarted_sensor_clock_but_not_frozen_one(get_lag_s, is_accepted):
    inputs = create_inputs()

    def get_stamp_s(t):
        return START_S + t - get_lag_s(t) * (t > 5)

    assert collect_stale_times(inputs, get_stamp_s)
    inputs.reset_stamp_offsets(only_stepped_back=True)
    assert (collect_stale_times(inputs, get_stamp_s, 0.4, start_s=10) == []) == is_accepted


def test_each_joint_publisher_has_its_own_clock():
    inputs = create_inputs(
        {"topic": "t", "type": "sensor_msgs/msg/JointState", "joints": ["a", "b"]}
    )
    for t in np.arange(0, 6, 0.02):
        receive_stamped(inputs, START_S + t, 50 + t, JointState(name=["a"], position=[0.0]))
        receive_stamped(
            inputs, START_S + t, 9000 + min(t, 5), JointState(name=["b"], position=[0.0])
        )
        assert is_stale(inputs, START_S + t) == (t > 5.51) or abs(t - 5.5) < 0.01
    assert "the joint b" in inputs.get_snapshot((START_S + 6) * 10**9).fault.detail


@pytest.mark.parametrize(
    ("times_s", "resets", "expires"),
    [
        ([0], False, False),
        ([0, 0.1, 9, 9.2, 30], False, False),
        ([0, 1, 2, 3, 4], True, False),
        ([0, 1, 2, 3, 4], False, True),
        ([0, 0.01, 0.02, 0.03], False, True),
    ],
)
def test_latched_topic_expires_only_if_periodic(times_s, resets, expires):
    inputs = create_inputs()
    for t in times_s:
        for latched in False, True:
            receive_stamped(inputs, START_S + t, 0, latched=latched)
        assert not is_stale(inputs, START_S + t + 0.4)
        if resets:
            inputs.discard_observations(round((START_S + t) * 1e9))
    assert is_stale(inputs, START_S + times_s[-1] + 3.1) == expires


def test_single_latched_wrench_expires():
    inputs = create_inputs(
        POSE | {"type": "geometry_msgs/msg/WrenchStamped", "fields": ["wrench.force.z"]}
    )
    receive_stamped(inputs, START_S, START_S, WrenchStamped(), latched=True)
    assert is_stale(inputs, START_S + 1)


def test_deadman_with_two_publishers_is_released_if_either_is():
    inputs = Inputs(load_robot_task({"safety.deadman": {"topic": "held", "max_age_s": 60}}))
    inputs.deadman.has_several_publishers = True
    for is_held in True, False, True:
        inputs.receive_message("held", Bool(data=is_held), 0)
    assert "released by one of its publishers" in inputs.get_snapshot(0).fault.detail
