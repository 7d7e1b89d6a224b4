"""Prints the version, arrival time in ns and byte size of each weights message on topic argv[1]."""

import sys
import time

import rclpy
from std_msgs.msg import UInt8MultiArray

from ddpg_ros.nodes.common.topics import LATCHED_QOS
from ddpg_ros.storage.policy_file import decode_weights


def print_weights_info(message):
    now_ns = time.time_ns()
    print(decode_weights(bytes(message.data)).origin.version, now_ns, len(message.data), flush=True)


rclpy.init()
node = rclpy.create_node("probe")
node.create_subscription(UInt8MultiArray, sys.argv[1], print_weights_info, LATCHED_QOS)
rclpy.spin(node)
