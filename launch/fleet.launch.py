"""ros2 launch ddpg_ros fleet.launch.py task:=FILE actors:=N"""

from launch import LaunchDescription

from ddpg_ros.bringup.launch_description import create_launch_description


def generate_launch_description() -> LaunchDescription:
    return create_launch_description("train", fleet=True)
