"""The topics between this package's nodes, and their QoS profiles."""

import posixpath
from array import array

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import UInt8MultiArray

from ddpg_ros.task.schema.task import Task

TRANSITIONS = "ddpg/transitions"
WEIGHTS = "ddpg/weights"
CANDIDATE = "ddpg/candidate"
STATUS = "ddpg/status"
LEARNER_ALIVE = "ddpg/learner_alive"
HEARTBEAT = "ddpg/heartbeat"
GUARD_READY = "ddpg/guard_ready"
GUARD_FIRED = "ddpg/guard_fired"
COMMAND_CLAIM = "ddpg/claim"

COMMAND_QOS = QoSProfile(depth=10)
RELIABLE_QOS = QoSProfile(depth=100)
FLEET_QOS = QoSProfile(depth=500)
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""Keeps only the newest message, and delivers it to late-joining subscribers."""


def get_learner_topic(task: Task, name: str) -> str:
    """Return the topic `name` within `learner.namespace`."""
    return posixpath.join(task.learner.namespace or "", name)


def create_bytes_message(payload: bytes) -> UInt8MultiArray:
    """Wrap `payload` in a message."""
    # The setter accepts an `array` without validation, but validates each element of `bytes`.
    return UInt8MultiArray(data=array("B", payload))
