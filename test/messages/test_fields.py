"""Field paths: decoding, encoding and building requests."""

import numpy as np
import pytest
from geometry_msgs.msg import Pose, PoseArray
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message, serialize_message

from ddpg_ros import InputError
from ddpg_ros.messages.decoders import FieldDecoder
from ddpg_ros.messages.encoders import FieldWriter
from ddpg_ros.messages.types import describe_field
from ddpg_ros.messages.values import build_request

from support.tasks import ARRAY_MESSAGE_TYPE


def test_field_decoder_copies_fields_in_path_order():
    message = Odometry()
    message.twist.twist.angular.z = 0.5
    message.pose.covariance[:] = range(36)
    decoder = FieldDecoder(["pose.covariance[34:]", "twist.twist.angular.z", "pose.covariance[2]"])
    covariance = FieldDecoder(["pose.covariance"]).decode_message(message)
    assert decoder.decode_message(message).tolist() == [34, 35, 0.5, 2]
    message.pose.covariance[1] = -1
    assert covariance[1] == 1


def test_field_decoder_returns_short_vector_for_missing_element():
    decoder = FieldDecoder(["poses[1].position.x"])
    assert len(decoder.decode_message(PoseArray(poses=[Pose()]))) == 0
    assert len(decoder.decode_message(PoseArray(poses=[Pose(), Pose()]))) == 1


@pytest.mark.parametrize(
    ("path", "size"),
    [("pose.covariance", 36), ("pose.covariance[30:]", 6), ("pose.pose.position.x", 1)],
)
def test_field_size_is_derived_from_message_type(path, size):
    assert describe_field("nav_msgs/msg/Odometry", path).size == size


@pytest.mark.parametrize(
    ("path", "expected_error"),
    [
        ("pose.covarience", "did you mean 'covariance'"),
        ("pose.covariance[36]", "only 36 elements"),
        ("pose.covariance[3:3]", "selects nothing"),
        ("child_frame_id", "string, not a number"),
        ("pose.pose", "not a number"),
        ("pose[0]", "not an array"),
        ("pose..x", "not a field path"),
    ],
)
def test_invalid_field_path_raises_input_error(path, expected_error):
    with pytest.raises(InputError, match=expected_error):
        describe_field("nav_msgs/msg/Odometry", path)


@pytest.mark.parametrize(
    ("type_name", "paths"),
    [
        (ARRAY_MESSAGE_TYPE, ["data"]),
        (ARRAY_MESSAGE_TYPE, ["data[1:]", "data[0]"]),
        ("geometry_msgs/msg/TwistStamped", ["twist.angular.z", "twist.linear.x", "twist.linear.y"]),
        ("nav_msgs/msg/Odometry", ["pose.covariance[4:6]", "pose.pose.position.y"]),
        ("geometry_msgs/msg/PoseArray", [f"poses[{i}].position.x" for i in (2, 0, 1)]),
    ],
)
def test_written_values_are_unchanged_after_serialization(type_name, paths):
    message = FieldWriter(type_name, paths, 3).write_values([np.float32(0.5), 2, -1.25])
    received = deserialize_message(serialize_message(message), type(message))
    assert FieldDecoder(paths).decode_message(received).tolist() == [0.5, 2, -1.25]


@pytest.mark.parametrize(
    ("type_name", "paths", "expected_error"),
    [
        ("geometry_msgs/msg/Twist", ["linear.x"], "select 1 values, but low has 2"),
        ("geometry_msgs/msg/Twist", ["linear.x", "linear.x"], "the same element twice"),
        ("sensor_msgs/msg/JointState", ["position", "effort"], "only one array"),
    ],
)
def test_field_writer_rejects_fields_that_do_not_match_command_size(
    type_name, paths, expected_error
):
    with pytest.raises(InputError, match=expected_error):
        FieldWriter(type_name, paths, 2)


def test_request_accepts_nested_values_and_integers_for_floats():
    values = {
        "tolerance": 2,
        "start": {"header": {"frame_id": "map"}, "pose": {"position": {"x": 1}}},
    }
    request = build_request("nav_msgs/srv/GetPlan", values)
    received = deserialize_message(serialize_message(request), type(request))
    assert (received.tolerance, received.start.pose.position.x, received.start.header.frame_id) == (
        2,
        1,
        "map",
    )


@pytest.mark.parametrize(
    ("values", "expected_error"),
    [
        ({"initial_pos": {}}, "did you mean 'initial_pose'"),
        ({"map": 3}, "request.map should be a mapping"),
        ({"map": {"info": {"width": -1}}}, "width should be a uint32"),
        ({"map": {"info": {"width": 2**32}}}, "width should be a uint32"),
        ({"initial_pose": {"pose": {"covariance": [1]}}}, "list of 36"),
    ],
)
def test_invalid_request_raises_input_error(values, expected_error):
    with pytest.raises(InputError, match=expected_error):
        build_request("nav_msgs/srv/SetMap", values)
