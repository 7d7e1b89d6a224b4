"""A single number applies to every element of a per-element key."""

import pytest

from ddpg_ros import InputError, load_task
from ddpg_ros.task.fingerprint import compute_digest
from ddpg_ros.task.task_file import dump_task, read_task

from support.tasks import load_arm_task, load_counting_task, load_robot_task, write_robot_task

TWIST = {"action.type": "geometry_msgs/msg/Twist", "action.topic": "cmd_vel"}
SCALARS = {"action.low": -1, "action.high": 2, "action.max_rate": 5, "action.stop": 0}


def expand_scalars(overrides, size):
    return {key_path: [value] * size for key_path, value in overrides.items()}


def assert_same_task(actual, expected):
    assert dump_task(actual) == dump_task(expected)
    assert compute_digest(actual) == compute_digest(expected)


@pytest.mark.parametrize("name", ["low", "high", "max_rate", "max_change", "stop"])
def test_scalar_action_key_equals_expanded_list(name):
    scalar = {f"action.{name}": 0.5}
    assert_same_task(load_arm_task(scalar), load_arm_task(expand_scalars(scalar, 2)))


@pytest.mark.parametrize(
    ("overrides", "size"),
    [
        ({}, 1),
        ({"action.high": [1, 2, 3]}, 3),
        ({"action.joints": ["lift", "elbow"]}, 2),
        ({"action.fields": ["data[:2]", "data[2]", "data[3:5]"]}, 5),
        (TWIST | {"action.fields": ["linear.x", "angular.z"]}, 2),
        (
            {
                "action.type": "sensor_msgs/msg/JointState",
                "action.joints": ["lift", "elbow"],
                "action.fields": ["velocity", "effort"],
            },
            4,
        ),
    ],
)
def test_action_size_is_inferred_from_other_bound_joints_or_fields(overrides, size):
    expected = load_robot_task(expand_scalars(SCALARS, size) | overrides)
    assert_same_task(load_robot_task(SCALARS | overrides), expected)
    # The guard publishes the stop command of an unresolved task.
    assert read_task(write_robot_task(), SCALARS | overrides).command == expected.command


def test_scalars_broadcast_within_each_named_action_group():
    group = {"type": "std_msgs/Float64MultiArray", "low": -1, "high": 1, "stop": 0, "max_rate": 2}
    groups = {
        "arm": group | {"topic": "arm", "fields": "data[:3]"},
        "gripper": group | {"topic": "gripper", "fields": "data"},
    }
    actions = load_robot_task({"action": groups}).actions
    assert [action.max_rate for action in actions.values()] == [[2, 2, 2], [2]]


def test_scalar_gym_bounds_equal_expanded_lists():
    scalars = {"sim.action_low": -1, "sim.action_high": 3}
    assert_same_task(load_counting_task(scalars), load_counting_task(expand_scalars(scalars, 2)))


def test_scalar_override_string_broadcasts():
    assert load_task("rover", {"action.max_rate": "3"}).action.max_rate == [3, 3]


@pytest.mark.parametrize(
    ("load", "overrides", "expected_message"),
    [
        (load_arm_task, {"action.max_rate": [1, 2, 3]}, "low has 2 values but max_rate has 3"),
        (load_arm_task, {"action.max_rate": -1}, "max_rate.0: should be greater than 0"),
        (load_arm_task, {"action.max_rate": True}, "should be a number, not true"),
        (load_robot_task, SCALARS | {"action.fields": f"data[:{10**12}]"}, "limit is 100,000"),
        (load_counting_task, {"sim.action_low": [0, 0, 0]}, "3 values for 2 action elements"),
    ],
)
def test_invalid_per_element_value_is_rejected(load, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load(overrides)
