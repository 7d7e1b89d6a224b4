"""The actor's side of the mutual watchdog between actor and guard."""

import math
import secrets
import time
from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Float64MultiArray, Int64, Int64MultiArray

from ddpg_ros.arrays import Array
from ddpg_ros.nodes.common.guard_protocol import HeartbeatCodec, HeartbeatMessage
from ddpg_ros.nodes.common.topics import GUARD_FIRED, GUARD_READY, HEARTBEAT
from ddpg_ros.task.schema.task import Task

_GUARD_TIMEOUT_MARGIN_S = 0.2
"""Added to `safety.hang_timeout_s`, since a reply can be lost in either direction."""


class Heartbeat:
    """The actor arms the guard, and moves only after the guard has acknowledged that."""

    def __init__(
        self,
        node: Node,
        task: Task,
        get_stop_command: Callable[[], Array],
        on_fired: Callable[[], None],
    ) -> None:
        """`on_fired` is called when the guard reports that it has stopped the robot."""
        self.is_armed = False
        self.is_guarded = False
        """A guard has acknowledged an armed heartbeat."""
        self._node = node
        self._id = secrets.randbits(48)
        self._codec = HeartbeatCodec(node, task)
        self._get_stop_command = get_stop_command
        self._on_fired = on_fired
        self._hang_timeout_s = task.hang_timeout_s
        self._guard_timeout_s = task.hang_timeout_s + _GUARD_TIMEOUT_MARGIN_S
        self._sent_at = time.monotonic()
        self._reply_at = self._armed_reply_at = -math.inf
        self._guard_subscriber_count = 0
        self._fault: str | None = None
        # Best effort: a reliable topic withholds new messages while it retransmits a lost one.
        qos = qos_profile_sensor_data
        self._publisher = node.create_publisher(Float64MultiArray, HEARTBEAT, qos)
        node.create_subscription(Int64, GUARD_FIRED, self._on_guard_fired, qos)
        subscription = node.create_subscription(Int64MultiArray, GUARD_READY, self._on_reply, qos)
        self._reply_topic = subscription.topic_name

    @property
    def has_guard(self) -> bool:
        """Whether a guard with this task has replied within the timeout."""
        return time.monotonic() - self._reply_at <= self._guard_timeout_s

    @property
    def is_disarm_pending(self) -> bool:
        """Whether the latest reply of a live guard was to an armed heartbeat."""
        return self.has_guard and self._armed_reply_at == self._reply_at

    @property
    def fault_deadline(self) -> float:
        """The monotonic time before which no timeout can make `detect_fault` return a fault."""
        if self._fault:
            return -math.inf
        # A first reply, which may arrive at any time, sets a deadline later than the hang timeout.
        reply_deadline = self._armed_reply_at + self._guard_timeout_s
        hang_deadline = self._sent_at + self._hang_timeout_s
        return min(hang_deadline, reply_deadline) if self.is_guarded else hang_deadline

    def is_any_guard_discovered(self) -> bool:
        """Return whether the graph has a guard, even one with a different task."""
        return bool(self._node.count_publishers(self._reply_topic))

    def get_waiting_reason(self, subscriber_count: int) -> str | None:
        """Return why no guard could stop the `subscriber_count` subscribers of the commands."""
        if self.has_guard:
            if self._guard_subscriber_count >= subscriber_count:
                return None
            return "the guard is not connected to every subscriber of the commands"
        if self.is_any_guard_discovered():
            return (
                "the guard is not connected to this actor: it needs the same action, remappings, "
                "safety.on_stop and safety.hang_timeout_s"
            )
        return "the guard is not connected to this actor: none is running"

    def detect_fault(self) -> str | None:
        """Return why the actor must stop. It is latched until `disarm_guard`."""
        if self.is_guarded and not self._fault:
            now = time.monotonic()
            if (gap_s := now - self._sent_at) > self._hang_timeout_s:
                self._fault = f"the actor hung for {gap_s:.2f} s, beyond safety.hang_timeout_s"
            elif now - self._armed_reply_at > self._guard_timeout_s:
                self._fault = f"the guard has not replied for {self._guard_timeout_s:g} s"
        return self._fault

    def disarm_guard(self) -> None:
        """Disarm the guard with the next heartbeat, and clear the latched fault."""
        if self._fault:
            # The guard must receive a disarmed heartbeat before it accepts this actor again.
            self._reply_at = -math.inf
        self.is_armed = self.is_guarded = False
        self._fault = None

    def send_heartbeat(self) -> None:
        """Publish a heartbeat, which carries the current stop command while armed."""
        self.detect_fault()
        self._sent_at = time.monotonic()
        stop_command = self._get_stop_command() if self.is_armed else None
        self._publisher.publish(
            self._codec.encode_heartbeat(HeartbeatMessage(self._id, stop_command))
        )

    def _on_reply(self, message: Int64MultiArray) -> None:
        if len(message.data) == 3 and message.data[0] == self._id:
            _, self._guard_subscriber_count, is_armed = message.data
            self._reply_at = time.monotonic()
            if is_armed:
                self._armed_reply_at, self.is_guarded = self._reply_at, self.is_armed

    def _on_guard_fired(self, message: Int64) -> None:
        # Heartbeats can be lost or delayed in transit, which the actor's own clock does not show.
        if message.data == self._id and self.is_armed:
            self._fault = self.detect_fault() or "the guard stopped the robot"
            self._on_fired()
