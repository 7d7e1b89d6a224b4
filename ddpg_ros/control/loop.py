"""The actor's state machine: when to step, when to reset, and when to require the operator."""

import time
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import numpy as np

from ddpg_ros.control.observations.channels import DEADMAN, SILENT, STALE, Fault
from ddpg_ros.control.observations.inputs import Inputs, InputSnapshot
from ddpg_ros.control.observations.signals import SignalSynchroniser
from ddpg_ros.control.port import Port
from ddpg_ros.control.reset.operations import ResetOperations
from ddpg_ros.control.reset.resetter import Resetter
from ddpg_ros.control.statistics import LoopStatistics
from ddpg_ros.control.step import ControlStep, StepResult
from ddpg_ros.errors import OperatorRequiredError, RunError
from ddpg_ros.messages.encoders import Command
from ddpg_ros.task.schema.episode import Reset
from ddpg_ros.task.schema.task import Task

EPISODE_ENDED_MESSAGE = "the episode is over: reset the robot, then activate the actor"

_CLOCK_TIMEOUT_S = 0.5
_NO_CLOCK = Fault("/clock", SILENT, "use_sim_time is set, but no clock message has arrived")
_STALLED_CLOCK = Fault(
    "/clock", STALE, f"use_sim_time is set, and time has not advanced for {_CLOCK_TIMEOUT_S} s"
)
_FIRST_MESSAGE_TIMEOUT_S = 5.0
_MAX_FAILED_RESETS = 3
_EMPTY_RESULT = StepResult()


class ActorState(Enum):
    """The actor's state. Only `ControlLoop` changes it."""

    AWAITING_AUTOSTART = auto()
    """Inactive until nothing blocks the automatic activation."""
    INACTIVE = auto()
    """Inactive until the operator activates the actor."""
    RESETTING = auto()
    """Active; no step runs until `episode.reset` has finished."""
    RUNNING = auto()
    """Active and stepping."""


_ACTIVE_STATES = ActorState.RESETTING, ActorState.RUNNING


class ControlLoop:
    """Runs the control step and the resets on one robot.

    `run_step` and `poll` raise `RunError` if the robot must not continue. The caller must then
    call `deactivate`.

    Attributes:
        inputs: The latest value of every topic.
        statistics: The timing and saturation metrics.
        last_result: The result of the latest control step.
    """

    def __init__(
        self,
        task: Task,
        control: ControlStep,
        port: Port,
        seed: int,
        report_fault: Callable[[Fault], None],
        blocking: bool = False,
    ) -> None:
        """Initialise the loop in an inactive state.

        Args:
            task: The resolved task.
            control: The control step to run.
            port: The connection to the robot.
            seed: The seed of the reset function's random number generator.
            report_fault: Called for a fault that stops the robot without deactivating the actor.
            blocking: Wait for the reset function's own code, so that no simulated time passes.
        """
        self.inputs = Inputs(task)
        self.statistics = LoopStatistics(task)
        self.last_result = _EMPTY_RESULT
        self._state = ActorState.AWAITING_AUTOSTART if task.starts_active else ActorState.INACTIVE
        self._initial_active_state = ActorState.RESETTING if task.reset else ActorState.RUNNING
        self._task = task
        self._control = control
        self._port = port
        self._report_fault = report_fault
        self._synchroniser = None
        if task.trigger and self.inputs.events:
            self._synchroniser = SignalSynchroniser(self.inputs.events)
        self._resetter = None
        if isinstance(reset := task.reset, Reset):
            operations = ResetOperations(task, self.inputs, control, port, reset.timeout_s)
            self._resetter = Resetter(reset, operations, np.random.default_rng(seed), blocking)
        self._channel_limits = [
            (limit, self.inputs.observations[limit.name])
            for limit in control.limits
            if limit.name in self.inputs.observations
        ]
        """The limits that are checked on every message. A feature's needs a control step."""
        self._failed_reset_count = 0
        self._fault_since_s: float | None = None
        self._clock_ns, self._clock_changed_at = 0, 0.0
        self._sent_at = 0.0

    @property
    def state(self) -> ActorState:
        """The current state."""
        return self._state

    @property
    def is_active(self) -> bool:
        """Whether the state is `RESETTING` or `RUNNING`."""
        return self._state in _ACTIVE_STATES

    def activate(self) -> None:
        """Begin an episode, with a reset if the task has one."""
        self._state = self._initial_active_state

    def cancel_autostart(self) -> None:
        """Require the operator for the first activation."""
        if self._state is ActorState.AWAITING_AUTOSTART:
            self._state = ActorState.INACTIVE

    def deactivate(self) -> None:
        """Stop the robot, truncate the episode and cancel a running reset."""
        self._state = ActorState.INACTIVE
        observations = self.sample_inputs(self._port.get_time_ns()).observations
        if stop_command := self._control.interrupt_episode(observations):
            self._port.send_command(stop_command)
        if self._resetter:
            self._resetter.cancel_reset()
        self.statistics.record_pause()
        self._failed_reset_count, self._fault_since_s = 0, None

    def sample_inputs(self, now_ns: int) -> InputSnapshot:
        """Update the clock watchdog, and return the inputs at `now_ns` with any clock fault."""
        snapshot = self.inputs.get_snapshot(now_ns)
        if not now_ns:
            return snapshot._replace(fault=_NO_CLOCK)
        if self._detect_clock_stall(now_ns):
            return snapshot._replace(fault=_STALLED_CLOCK)
        return snapshot

    def receive_message(self, topic: str, message: Any, latched: bool = False) -> bool:
        """Store `message`, and return whether the caller must now call `run_step`."""
        # An invalid message stops the robot now, even if a valid one follows before the next step.
        if fault := self.inputs.receive_message(topic, message, self._port.get_time_ns(), latched):
            self._report_fault(fault)
            return True
        is_trigger = self.inputs.is_trigger(topic, message)
        if is_trigger and self._synchroniser is None:
            return True
        if self._control.is_moving and any(
            limit.describe_violation(channel.value)
            for limit, channel in self._channel_limits
            if channel.source.topic == topic and channel.value is not None
        ):
            return True
        if self._synchroniser is None:
            return False
        if is_trigger:
            is_first_step = not self._control.is_moving
            self._synchroniser.begin_step(self._port.get_steady_time_s(), is_first_step)
        return self._synchroniser.poll_step(self._port.get_steady_time_s())

    def run_step(self, transition_limit: float) -> None:
        """Run one control step if the state is `RUNNING`, and handle its faults."""
        if self._state is not ActorState.RUNNING:
            return
        started_at, now_ns = time.perf_counter(), self._port.get_time_ns()
        snapshot, was_moving = self.sample_inputs(now_ns), self._control.is_moving
        self.last_result = _EMPTY_RESULT
        try:
            result = self._control.run_step(now_ns, snapshot, self._send_command, transition_limit)
        finally:
            self.inputs.clear_events()
        self.last_result = result
        if result.needs_reset:
            self._state = ActorState.RESETTING
        if result.command and result.has_acted:
            latency_s = self._sent_at - started_at
            self.statistics.record_step(
                now_ns, latency_s, result.command.values, snapshot.observations
            )
            self._failed_reset_count = 0
        else:
            self.statistics.record_pause()
        if snapshot.fault:
            self._handle_input_fault(snapshot.fault, was_moving)
            return
        self._fault_since_s = None
        if result.limit_fault:
            self._handle_limit_fault(result.limit_fault, was_moving)
        elif result.needs_reset and self._resetter is None:
            raise OperatorRequiredError(EPISODE_ENDED_MESSAGE)

    def poll(self, transition_limit: float) -> None:
        """Advance a reset, or run a step for a stale input or a signal timeout. Call it often."""
        if self._state is ActorState.RESETTING:
            self._poll_reset(transition_limit)
        elif self.sample_inputs(self._port.get_time_ns()).fault or (
            self._synchroniser and self._synchroniser.poll_step(self._port.get_steady_time_s())
        ):
            self.run_step(transition_limit)

    def _send_command(self, command: Command) -> None:
        self._port.send_command(command)
        self._sent_at = time.perf_counter()

    def _detect_clock_stall(self, now_ns: int) -> bool:
        """Hardware keeps moving while a stalled ROS clock keeps every message's age constant."""
        if self._task.sim:
            return False
        if now_ns != self._clock_ns:
            self._clock_ns, self._clock_changed_at = now_ns, self._port.get_steady_time_s()
            return False
        return self._port.get_steady_time_s() - self._clock_changed_at > _CLOCK_TIMEOUT_S

    def _poll_reset(self, transition_limit: float) -> None:
        now_ns, deadman = self._port.get_time_ns(), self.inputs.deadman
        if self._control.is_moving and self._detect_clock_stall(now_ns):
            raise RunError(f"the reset failed: {_STALLED_CLOCK.detail}")
        # A reset moves the robot, so it requires the deadman, and an episode that follows it.
        is_released = deadman and deadman.find_fault(now_ns)
        if is_released or self._control.recorder.transition_count >= transition_limit:
            if self._resetter:
                self._resetter.cancel_reset()
        elif now_ns and (self._resetter is None or self._resetter.poll()):
            self.inputs.discard_observations(self._port.get_time_ns())
            self._state = ActorState.RUNNING

    def _handle_input_fault(self, fault: Fault, was_moving: bool) -> None:
        now_s = self._port.get_steady_time_s()
        if fault.kind.startswith(DEADMAN):
            self._fault_since_s = None
            needs_operator = was_moving and self._task.safety.on_stop is not None
            is_overdue = True
        else:
            self._fault_since_s = self._fault_since_s or now_s
            # After an activation or a reset, a topic's first message can be late.
            is_overdue = was_moving or now_s - self._fault_since_s > _FIRST_MESSAGE_TIMEOUT_S
            # The robot must not resume while a person is repairing its sensor.
            needs_operator = is_overdue and not self._task.resumes_automatically
        if needs_operator:
            raise OperatorRequiredError(f"{self._port.resolve_topic(fault.topic)}: {fault.detail}")
        if is_overdue or fault.kind != SILENT:
            self._report_fault(fault)

    def _handle_limit_fault(self, fault: Fault, was_moving: bool) -> None:
        if self._resetter is None:
            if self._task.reset or not self._task.resumes_automatically:
                raise OperatorRequiredError(
                    f"{fault.detail}; move the robot back within safety.limits"
                )
        elif was_moving:
            self._port.call_stop_service()
        else:
            self._failed_reset_count += 1
            if self._failed_reset_count >= _MAX_FAILED_RESETS:
                raise RunError(f"after {_MAX_FAILED_RESETS} resets, {fault.detail}")
            self._state = ActorState.RESETTING
        self._report_fault(fault)
