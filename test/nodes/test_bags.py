"""Observation decoding of messages republished from public bags."""

import numpy as np
import pytest
from rosbags.rosbag2 import Reader

from ddpg_ros import load_task
from ddpg_ros.control.observations.inputs import Inputs
from ddpg_ros.messages.types import import_message_type
from ddpg_ros.nodes.common.sensor_subscriptions import subscribe_observations

from support.bags import find_public_bag
from support.tasks import write_robot_task

IMU = {"type": "sensor_msgs/msg/Imu", "fields": ["angular_velocity.z", "linear_acceleration.x"]}
JOINTS = {"type": "sensor_msgs/msg/JointState", "fields": ["position", "velocity"]}
ARM_JOINTS = [
    "wheel_right_front_joint",
    "wheel_right_back_joint",
    "wheel_left_front_joint",
    "wheel_left_back_joint",
    "gripper_right_link_joint",
    "gripper_link_joint",
    "gripper_left_link_joint",
    "arm_3_link_joint",
    "arm_2_link_joint",
    "arm_1_link_joint",
]
SOURCES = {
    "tb3_walker": {
        "/scan": ({"type": "sensor_msgs/msg/LaserScan", "bins": 24}, 92, 24),
        "/odom": ({"type": "nav_msgs/msg/Odometry", "fields": ["twist.twist.linear.x"]}, 543, 1),
        "/joint_states": (JOINTS | {"joints": ["wheel_right_joint", "wheel_left_joint"]}, 543, 4),
        "/imu": (IMU, 3688, 2),
        "/cmd_vel": ({"type": "geometry_msgs/msg/Twist", "fields": ["linear.x"]}, 92, 1),
    },
    "abitobot_arm": {
        "/joint_states": (JOINTS | {"joints": ARM_JOINTS}, 1866, 2 * len(ARM_JOINTS)),
        "/imu/data": (IMU, 4712, 2),
    },
}


@pytest.mark.parametrize("bag", SOURCES)
def test_bag_messages_decode_to_finite_observations_of_constant_size(graph, bag):
    path = find_public_bag(bag)
    sources = {topic[1:]: source for topic, source in SOURCES[bag].items()}
    observations = {
        topic: settings | {"topic": topic} for topic, (settings, _, _) in sources.items()
    }
    task = load_task(write_robot_task(control={"rate_hz": 10}, observations=observations))
    inputs, decoded = Inputs(task), {topic: [] for topic in sources}

    def _on_message(topic, latched, message):
        assert inputs.receive_message(topic, message, 0, latched) is None
        decoded[topic].append(inputs.get_snapshot(0).observations[topic])

    subscribe_observations(graph.node, task, _on_message)
    publishers = {
        topic: graph.node.create_publisher(import_message_type(settings["type"]), topic, 10)
        for topic, settings in observations.items()
    }
    graph.wait_until(
        lambda: all(publisher.get_subscription_count() for publisher in publishers.values())
    )
    with Reader(path) as reader:
        for connection, _, serialised in reader.messages():
            if (topic := connection.topic[1:]) in sources:
                decoded_count = len(decoded[topic])
                publishers[topic].publish(bytes(serialised))
                graph.wait_until(lambda rows=decoded[topic], count=decoded_count: len(rows) > count)
    for topic, (_, message_count, size) in sources.items():
        assert np.shape(decoded[topic]) == (message_count, size)
        assert np.isfinite(decoded[topic]).all()
