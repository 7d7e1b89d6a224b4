"""Detects system clock steps, such as an NTP correction after boot."""

import time

from rclpy.node import Node

_MIN_JUMP_NS = 100_000_000


class ClockJumpDetector:
    """Compares the system clock with the monotonic clock."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._offset_ns = time.time_ns() - time.monotonic_ns()

    def detect_jump(self) -> bool:
        """Return whether the node uses the system clock and it has jumped since the last call."""
        previous_ns, self._offset_ns = self._offset_ns, time.time_ns() - time.monotonic_ns()
        has_jumped = abs(self._offset_ns - previous_ns) > _MIN_JUMP_NS
        return has_jumped and not self._clock.ros_time_is_active
