"""Delivers the actor's stop command despite packet loss and link outages."""

import math
import time
from collections.abc import Callable

import numpy as np

from ddpg_ros.messages.encoders import Command
from ddpg_ros.nodes.common.robot_port import RobotPort
from ddpg_ros.task.schema.task import Task

REPEAT_PERIOD_S, REPEAT_DURATION_S = 0.015, 1.0
"""The period is a minimum, below that of the timers that poll it."""
_OUTAGE_DETECTION_S = 5.0
"""Observations that are stale this soon after a stop suggest that the stop was lost too."""


class StopRepeater:
    """DDS retransmits to a reliable subscriber; a best-effort one needs repeated messages."""

    def __init__(self, task: Task, port: RobotPort, is_link_down: Callable[[], bool]) -> None:
        """`is_link_down` returns whether the observations indicate an unreachable robot."""
        self._port = port
        # A simulator with `control.stepping` repeats a step whose command was lost.
        self._is_enabled = task.control.stepping is None and not task.dry_run
        self._is_link_down = is_link_down
        self._is_held = np.isnan(task.command.stop)
        self._command: Command | None = None
        self._stopped_at = self._sent_at = self._repeat_until = -math.inf
        self._needs_copies = self._awaits_link = False

    @property
    def is_repeating(self) -> bool:
        """Whether an unacknowledged stop command is younger than `REPEAT_DURATION_S`."""
        return self._command is not None and time.monotonic() < self._repeat_until

    @property
    def is_pending(self) -> bool:
        """Whether the stop command may not have reached the robot yet."""
        return self.is_repeating or self._awaits_link

    def track_command(self, command: Command) -> None:
        """Start repeating a stop command after its first publish. Any other command ends that."""
        if not command.is_stop:
            self._cancel_repetition()
        elif self._is_enabled:
            self._start_repetition(command)

    def cancel_outage_recovery(self) -> None:
        """Stop waiting for the link to return. A running repetition continues."""
        if not self.is_repeating:
            self._cancel_repetition()

    def poll(self) -> None:
        """Repeat the stop command if that is due, and resend it after a link outage."""
        if (command := self._command) is None:
            return
        now = time.monotonic()
        if self._is_link_down():
            self._awaits_link = True
        elif self._awaits_link and self._port.count_subscribers():
            self._awaits_link = False
            if now > self._repeat_until:
                # A held position is outdated by now, and a lost one leaves a bounded target.
                command = command._replace(values=np.where(self._is_held, np.nan, command.values))
                self._port.publish_command(command)
            self._start_repetition(command)
        if not self.is_repeating:
            if not self._awaits_link and now - self._stopped_at > _OUTAGE_DETECTION_S:
                self._cancel_repetition()
        elif not self._needs_copies:
            if self._port.count_subscribers() and self._port.wait_for_acknowledgement(0):
                self._cancel_repetition()
        elif now - self._sent_at >= REPEAT_PERIOD_S:
            self._sent_at = now
            self._port.publish_command(command)

    def _start_repetition(self, command: Command) -> None:
        self._command = command
        self._stopped_at = self._sent_at = time.monotonic()
        self._repeat_until = self._stopped_at + REPEAT_DURATION_S
        self._needs_copies = self._port.has_best_effort_subscriber()

    def _cancel_repetition(self) -> None:
        self._command, self._awaits_link = None, False
