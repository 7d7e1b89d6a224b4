"""Scan and joint decoding, and the expiry of observations."""

from itertools import permutations

import numpy as np
import pytest
from sensor_msgs.msg import JointState, LaserScan

from ddpg_ros import InputError
from ddpg_ros.control.observations.inputs import Inputs
from ddpg_ros.data.spec import TaskSpec

from support.tasks import load_robot_task

SECOND_NS = 10**9
SCAN = {"topic": "t", "type": "sensor_msgs/msg/LaserScan", "bins": 4}
ARM = {"topic": "t", "type": "sensor_msgs/msg/JointState", "joints": ["lift", "elbow"]}


def load_observation_task(observation):
    return load_robot_task({"observations.state": dict(observation)})


def decode_messages(observation, *messages):
    inputs = Inputs(load_observation_task(observation))
    for message in messages:
        inputs.receive_message("t", message, 0)
    snapshot = inputs.get_snapshot(0)
    return snapshot.fault.detail if snapshot.fault else snapshot.observations["state"].tolist()


def create_scan(ranges, start=-np.pi, span=2 * np.pi, range_min=0.25):
    return LaserScan(
        angle_min=start,
        angle_increment=span / max(1, len(ranges)),
        range_min=range_min,
        range_max=8.0,
        ranges=[float(value) for value in ranges],
    )


def create_joint_state(**positions):
    values = [float(value) for value in positions.values()]
    return JointState(name=list(positions), position=values, velocity=[-value for value in values])


def test_scan_bin_is_minimum_valid_range():
    ranges = np.ravel([[np.nan, 3, 2], [np.inf, 0, 9], [-np.inf, 5, 5], [0, np.nan, 0]])
    assert decode_messages(SCAN, create_scan(ranges)) == [2, 8, 0.25, 8]
    assert decode_messages(SCAN, create_scan([0, 1, 2, 3], range_min=0.0)) == [8, 1, 2, 3]


def test_range_below_range_min_is_obstacle_unless_masked():
    ranges = [0.125, 2, 3, 0.1]
    assert decode_messages(SCAN, create_scan(ranges)) == [0.25, 2, 3, 0.25]
    assert decode_messages(SCAN | {"mask": [[3, 3.3]]}, create_scan(ranges)) == [8, 2, 3, 0.25]
    assert decode_messages(SCAN | {"mask": [[-3.3, -3], [1, 2]]}, create_scan(ranges)) == [
        8,
        2,
        3,
        8,
    ]


@pytest.mark.parametrize("ranges", [[np.nan, 0, 99], []])
def test_scan_without_valid_beam_is_fault(ranges):
    assert decode_messages(SCAN, create_scan(ranges)) == "'state' has no valid beam"


@pytest.mark.parametrize("beams", [246, 247, 248, 360])
@pytest.mark.parametrize(("start", "span"), [(0.0, 1), (-np.pi, 1), (np.pi, -1)])
def test_scan_bin_direction_is_independent_of_beam_count_and_start_angle(beams, start, span):
    directions = start + span * 2 * np.pi * np.arange(beams) / beams
    ranges = np.where(np.cos(directions - 0.4) > np.cos(0.05), 1, np.inf)
    bins = decode_messages(SCAN | {"bins": 24}, create_scan(ranges, start, span * 2 * np.pi))
    assert bins == [8] * 13 + [1] + [8] * 10


def test_beams_outside_angles_are_ignored():
    front = SCAN | {"bins": 2, "angles": [-np.pi / 2, np.pi / 2]}
    assert decode_messages(front, create_scan([1, 2, 3, 4])) == [2, 3]


def test_spec_mismatch_names_differing_bins_or_joints():
    spec_40, spec_24 = (
        TaskSpec.from_task(load_observation_task(SCAN | {"bins": bins})) for bins in (40, 24)
    )
    assert "state[40] to action[1], the task state[24]" in spec_40.find_mismatch(spec_24)
    swapped = TaskSpec.from_task(load_observation_task(ARM | {"joints": ["elbow", "lift"]}))
    assert "lift.position where the task has state.elbow" in TaskSpec.from_task(
        load_observation_task(ARM)
    ).find_mismatch(swapped)


@pytest.mark.parametrize("order", list(permutations([("lift", 1), ("elbow", 2), ("wrist", 3)])))
def test_joints_are_selected_by_name(order):
    arm = ARM | {"fields": ["position", "velocity"]}
    assert decode_messages(arm, create_joint_state(**dict(order))) == [1, 2, -1, -2]


def test_partial_joint_states_are_merged_and_expire_with_oldest_joint():
    inputs = Inputs(load_observation_task(ARM))
    inputs.receive_message("t", create_joint_state(elbow=2), 0)
    inputs.receive_message("t", create_joint_state(lift=1), 0)
    assert inputs.get_snapshot(0).observations["state"].tolist() == [1, 2]
    inputs.receive_message("t", create_joint_state(lift=1), SECOND_NS)
    assert inputs.get_snapshot(SECOND_NS).fault.kind == "stale"
    assert inputs.is_trigger("t", create_joint_state(lift=1)) and not inputs.is_trigger(
        "t", create_joint_state(elbow=2)
    )


def test_fault_names_missing_joint_or_non_finite_field():
    assert "lacks the joint elbow; the topic has elbw, lift" in decode_messages(
        ARM, create_joint_state(lift=1, elbw=2)
    )
    effort = ARM | {"fields": ["effort"]}
    assert "no finite lift.effort, elbow.effort" in decode_messages(
        effort, create_joint_state(lift=1, elbow=2)
    )
    assert "no finite elbow.position" in decode_messages(
        ARM, create_joint_state(elbow=np.nan), create_joint_state(lift=1)
    )


@pytest.mark.parametrize(
    ("observation", "is_persistent"),
    [
        ({"type": "std_msgs/msg/Float32", "fields": ["data"]}, True),
        ({"type": "std_msgs/msg/Float32", "fields": ["data"], "max_age_s": 1}, False),
        ({"type": "sensor_msgs/msg/Range", "fields": ["range"]}, False),
    ],
)
def test_latched_goal_persists_and_latched_sensor_expires(observation, is_persistent):
    inputs = Inputs(load_observation_task({"topic": "t"} | observation))
    inputs.receive_message("t", type("Message", (), {"data": 1, "range": 1}), 0, latched=True)
    assert (inputs.get_snapshot(100 * SECOND_NS).fault is None) == is_persistent


@pytest.mark.parametrize(
    ("observation", "expected_error"),
    [
        (ARM | {"joints": None, "fields": ["position"]}, "`joints` is required"),
        (ARM | {"fields": ["speed"]}, "joints have no 'speed'"),
        (ARM | {"joints": ["a", "a"]}, "listed twice"),
        (ARM | {"bins": 3}, "`bins` needs the type sensor_msgs/msg/LaserScan"),
        (SCAN | {"bins": None}, "set `fields`"),
        (SCAN | {"angles": [-90, 90]}, "in radians"),
        (SCAN | {"mask": [[170, 190]]}, "in radians"),
        (ARM | {"mask": [[0, 1]]}, "`mask` needs `bins`"),
        (SCAN | {"size": 5}, "size is 5"),
    ],
)
def test_invalid_observation_config_raises_input_error(observation, expected_error):
    with pytest.raises(InputError, match=expected_error):
        load_observation_task(observation)
