"""The conditions outside the control loop under which an actor may command the robot."""

import math
import time
from collections.abc import Callable

from rclpy.node import Node

from ddpg_ros.arrays import Array
from ddpg_ros.nodes.actor.command_claim import CommandClaim
from ddpg_ros.nodes.actor.guard_process import GuardProcess
from ddpg_ros.nodes.actor.heartbeat import Heartbeat
from ddpg_ros.nodes.common.estop import EStop
from ddpg_ros.nodes.common.process import NodeProcess
from ddpg_ros.nodes.common.robot_port import RobotPort
from ddpg_ros.nodes.common.stop_repeater import StopRepeater
from ddpg_ros.signals import SuspendRequest
from ddpg_ros.task.schema.task import Task

_START_TIMEOUT_S = 10.0
_GUARD_DISCOVERY_S = 1.0
_SUPERVISOR_STOPPED = "the process that started the actor is suspended (Ctrl-Z) or has exited"


class Interlocks:
    """A blocking reason refuses or ends an activation. A waiting reason delays its first command.

    Attributes:
        motion_deadline: Until this monotonic time, `allows_motion` is True and
            `heartbeat.detect_fault` returns None, so a control step needs only one comparison.
    """

    def __init__(
        self,
        node: Node,
        process: NodeProcess,
        task: Task,
        port: RobotPort,
        stop_repeater: StopRepeater,
        is_active: Callable[[], bool],
        get_stop_command: Callable[[], Array],
        on_event: Callable[[], None],
    ) -> None:
        """`on_event` is called for a message that may have produced a blocking reason."""
        self.heartbeat = Heartbeat(node, task, get_stop_command, on_event)
        self.estop = EStop.from_task(node, task, on_event)
        # Neither a dry run nor a stepped simulator needs protection from other actors or Ctrl-Z.
        is_isolated = task.dry_run or task.control.stepping is not None
        self.claim = None if is_isolated else CommandClaim(node, task)
        self.waiting_reason: str | None = None
        self.motion_deadline = -math.inf
        self.is_exiting = False
        self._suspend_request = None if is_isolated else SuspendRequest()
        self._supervisor = process.supervisor
        self._hang_timeout_s = task.hang_timeout_s
        self._port = port
        self._stop_repeater = stop_repeater
        self._is_active = is_active
        starts_guard = task.safety.needs_guard is None and not (task.sim or task.dry_run)
        self._guard_process = GuardProcess(node, task) if starts_guard else None
        self._needs_guard = starts_guard or task.safety.needs_guard
        # A controller that connects during a move would see a step beyond the rate limit.
        self._needs_subscribers = task.command.rate_limited and not (task.sim or task.dry_run)
        self._is_cleared = self._has_start_timeout = False
        self._created_at = self._activated_at = time.monotonic()

    @property
    def allows_motion(self) -> bool:
        """Whether the activation handshake is complete and the command claim is valid."""
        return self._is_cleared and (self.claim is None or self.claim.is_owner)

    @property
    def is_stopping(self) -> bool:
        """Whether the stop command may not have arrived, or the guard is still armed."""
        return self._stop_repeater.is_pending or self.heartbeat.is_disarm_pending

    def activate(self, by_operator: bool) -> None:
        """Start the activation handshake, which times out if `by_operator`."""
        self._activated_at = time.monotonic()
        # A robot must not start long after its operator has concluded that it will not.
        self._has_start_timeout = by_operator
        if self.estop:
            self.estop.trip_reason = None
        if self._guard_process and self._guard_process.has_exited:
            self._guard_process.start_process()

    def deactivate(self) -> None:
        """Prohibit motion until the next handshake."""
        self._is_cleared, self.motion_deadline = False, -math.inf
        self.waiting_reason = None

    def poll_blocking_reason(self) -> str | None:
        """Process pending safety inputs, and return why the actor must not be active."""
        if self.is_exiting:
            return "the actor is exiting"
        if estop := self.estop:
            estop.poll()
            reason = estop.get_blocking_reason(self._is_active())
            if reason := reason or (estop.trip_reason if self._is_active() else None):
                return reason
        if self._suspend_request:
            if self._suspend_request.consume_request() and self._is_active():
                return "the actor received SIGTSTP (Ctrl-Z)"
            if not self._supervisor.is_running():
                return _SUPERVISOR_STOPPED
        if self._is_active():
            if fault := self.heartbeat.detect_fault():
                return fault
            if self._is_cleared and (reason := self._find_missing_subscriber()):
                return reason
            is_overdue = time.monotonic() - self._activated_at > _START_TIMEOUT_S
            if self.waiting_reason and self._has_start_timeout and is_overdue:
                return f"{_START_TIMEOUT_S:g} s after the activation, {self.waiting_reason}"
        return self.claim.find_conflict() if self.claim else None

    def find_autostart_cancellation(self) -> str | None:
        """Return a blocking reason whose end must not activate the actor."""
        if self.estop and self.estop.was_pressed:
            return "the e-stop was engaged, so only the operator can activate the actor"
        if not self._supervisor.is_running():
            return _SUPERVISOR_STOPPED
        return self.claim.find_conflict() if self.claim else None

    def update_state(self) -> None:
        """Repeat the stop command, renew the claim, arm or disarm, and send a heartbeat."""
        heartbeat, repeater = self.heartbeat, self._stop_repeater
        started_at, self.motion_deadline = time.monotonic(), -math.inf
        if self.claim:
            # An exiting actor does not wait for a controller that has exited too.
            is_exiting_without_subscribers = self.is_exiting and not self._port.count_subscribers()
            if not self._is_active() and (
                is_exiting_without_subscribers or self.claim.find_conflict()
            ):
                repeater.cancel_outage_recovery()
            repeater.poll()
            self.claim.update_state(self._is_active(), repeater.is_repeating)
        if self._is_active() and not self._is_cleared:
            self.waiting_reason = self._advance_handshake()
            self._is_cleared = self.waiting_reason is None
        # The guard stays armed until the actor's own stop command has been delivered.
        elif not self._is_active() and (not repeater.is_pending or heartbeat.detect_fault()):
            heartbeat.disarm_guard()
        heartbeat.send_heartbeat()
        if self.allows_motion:
            # The claim was renewed after `started_at`, with a lease above the hang timeout.
            claim_deadline = started_at + self._hang_timeout_s
            self.motion_deadline = min(claim_deadline, heartbeat.fault_deadline)
        self._start_guard_if_missing()

    def destroy(self) -> None:
        """Destroy the e-stop subscriptions, and terminate the guard that this actor started."""
        if self.estop:
            self.estop.destroy()
        if self._guard_process:
            self._guard_process.terminate_process()

    def _advance_handshake(self) -> str | None:
        heartbeat = self.heartbeat
        if self.claim and not self.claim.is_owner:
            return "waiting for exclusive use of the command topics"
        if reason := self._find_missing_subscriber():
            return reason
        needs_guard = self._needs_guard or heartbeat.is_any_guard_discovered()
        if needs_guard and (reason := heartbeat.get_waiting_reason(self._port.count_subscribers())):
            return reason
        heartbeat.is_armed = True
        if needs_guard and not heartbeat.is_guarded:
            return "the guard has not acknowledged the activation"
        return None

    def _find_missing_subscriber(self) -> str | None:
        topic = self._port.find_unsubscribed_topic() if self._needs_subscribers else None
        return topic and f"{topic} has no subscriber"

    def _start_guard_if_missing(self) -> None:
        if (
            self._guard_process
            and not self.is_exiting
            and not self._guard_process.has_started
            and time.monotonic() - self._created_at > _GUARD_DISCOVERY_S
            and not self.heartbeat.is_any_guard_discovered()
        ):
            self._guard_process.start_process()
