"""Allows one learner per namespace: of two, the one that started later exits."""

import secrets
import time
from array import array

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Float64MultiArray

from ddpg_ros.errors import InputError
from ddpg_ros.nodes.common import topics
from ddpg_ros.task.schema.task import Task

_HEARTBEAT_PERIOD_S = 0.25
_UPTIME_TOLERANCE_S = 0.5


class LearnerElection:
    """Learners publish `[id, uptime in seconds]`. The longest uptime wins, then the highest ID.

    The ROS graph cannot be used instead, because it also lists terminated nodes.
    """

    def __init__(self, node: Node, task: Task) -> None:
        self._id = secrets.randbits(48)
        self._started_at: float | None = None
        self._published_at = 0.0
        self._has_lost_election = False
        topic = topics.get_learner_topic(task, topics.LEARNER_ALIVE)
        self._publisher = node.create_publisher(Float64MultiArray, topic, qos_profile_sensor_data)
        node.create_subscription(
            Float64MultiArray, topic, self._on_heartbeat, qos_profile_sensor_data
        )

    def check_leadership(self) -> None:
        """Raise InputError if another learner in this namespace has won the election."""
        if self._has_lost_election:
            raise InputError(
                f"another learner already serves {self._publisher.topic_name.rpartition('/')[0]}; "
                "stop it, or run this learner and its actors in another namespace"
            )

    def publish_heartbeat_if_due(self) -> None:
        """Check the leadership and publish the uptime, which starts at the first call."""
        self.check_leadership()
        now = time.monotonic()
        self._started_at = self._started_at or now
        if now - self._published_at >= _HEARTBEAT_PERIOD_S:
            self._published_at = now
            data = array("d", [self._id, now - self._started_at])
            self._publisher.publish(Float64MultiArray(data=data))

    def _on_heartbeat(self, message: Float64MultiArray) -> None:
        if len(message.data) != 2 or message.data[0] == self._id:
            return
        # Durations are compared, because hosts' clocks differ. Latency only lowers the peer's.
        peer_id, peer_uptime_s = message.data
        uptime_difference_s = float("inf")
        if self._started_at:
            uptime_difference_s = peer_uptime_s - (time.monotonic() - self._started_at)
        self._has_lost_election |= uptime_difference_s > _UPTIME_TOLERANCE_S or (
            uptime_difference_s > -_UPTIME_TOLERANCE_S and peer_id > self._id
        )
