"""The learner node's metrics sinks: the ROS log and `/diagnostics`."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from rclpy.node import Node

from ddpg_ros.nodes.common import diagnostics
from ddpg_ros.training.metrics import MetricsSink
from ddpg_ros.transport.status import Status

_LOG_PERIOD_S = 5.0
_DIAGNOSTICS_KEYS = {
    "transitions",
    "episodes",
    "updates",
    "recent_return",
    "best_return",
    "rollbacks",
}


class LearnerHealth(NamedTuple):
    """The learner node's diagnostics that are not part of the trainer's status."""

    published_version: int
    pending_update_count: int
    actor_count: int
    rejected_message_count: int
    is_warming_up: bool
    disk_error: str | None


class RosLogSink(MetricsSink):
    """Logs the progress when the run finishes, and at most every 5 s while it changes."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._logged_at = -math.inf
        self._logged_line = ""
        self._was_finished = False

    def write_status(self, status: Status) -> None:
        now, has_just_finished = time.monotonic(), status.finished and not self._was_finished
        self._was_finished = status.finished
        if not has_just_finished and now - self._logged_at <= _LOG_PERIOD_S:
            return
        recent_return = "-" if status.recent_return is None else f"{status.recent_return:.1f}"
        line = (
            f"{status.transitions} transitions, {status.updates} updates, "
            f"return {recent_return}, policy v{status.policy_version}"
        )
        if line != self._logged_line:
            self._logged_at, self._logged_line = now, line
            self._node.get_logger().info(line)


class DiagnosticsSink(MetricsSink):
    """Publishes the status and the result of `get_health` on `/diagnostics`, once per second."""

    def __init__(
        self, node: Node, update_count: int, get_health: Callable[[], LearnerHealth]
    ) -> None:
        self._diagnostics = diagnostics.Diagnostics(node)
        self._get_health = get_health
        self._published_at, self._update_count = time.monotonic(), update_count

    def write_status(self, status: Status) -> None:
        now = time.monotonic()
        if (elapsed_s := now - self._published_at) < diagnostics.PERIOD_S:
            return
        health = self._get_health()
        values = status.model_dump(include=_DIAGNOSTICS_KEYS) | {
            "policy_version": health.published_version,
            "updates_per_s": (status.updates - self._update_count) / elapsed_s,
            "backlog_updates": health.pending_update_count,
            "actors": health.actor_count,
            "refused_messages": health.rejected_message_count,
        }
        self._published_at, self._update_count = now, status.updates
        state = status.mode_label or ("warming up" if health.is_warming_up else "training")
        warning = health.disk_error or (None if health.actor_count else "no actor is connected")
        self._diagnostics.publish_status(state, warning, values)
