"""`ddpg_actor`: runs the control loop on the robot's topics."""

import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from ddpg_ros.arrays import Array
from ddpg_ros.control.loop import EPISODE_ENDED_MESSAGE, ActorState, ControlLoop
from ddpg_ros.control.step import ControlStep
from ddpg_ros.errors import OperatorRequiredError, RunError
from ddpg_ros.messages.encoders import Command
from ddpg_ros.nodes.actor.clock_jumps import ClockJumpDetector
from ddpg_ros.nodes.actor.health import ActorHealth
from ddpg_ros.nodes.actor.interlocks import Interlocks
from ddpg_ros.nodes.actor.learner_client import LearnerClient
from ddpg_ros.nodes.common import diagnostics
from ddpg_ros.nodes.common.dds_transport import disable_shared_memory
from ddpg_ros.nodes.common.guard_protocol import STOP_DELIVERY_TIMEOUT_S
from ddpg_ros.nodes.common.parameters import (
    NODE_OPTIONS,
    add_parameter_callback,
    configure_sim_time,
    derive_node_seed,
    load_task_from_parameters,
)
from ddpg_ros.nodes.common.process import NodeProcess, create_steady_timer
from ddpg_ros.nodes.common.robot_port import RobotPort
from ddpg_ros.nodes.common.sensor_subscriptions import subscribe_observations
from ddpg_ros.nodes.common.services import create_trigger_services, reject_invalid_transitions
from ddpg_ros.nodes.common.stop_repeater import StopRepeater
from ddpg_ros.policy.backends.device import select_device
from ddpg_ros.policy.policy import Policy
from ddpg_ros.policy.warm_up import warm_up_policy
from ddpg_ros.sim.in_process import derive_training_seed

_WATCHDOG_PERIOD_S = 0.02
_POLL_PERIOD_S = 0.005
_FLUSH_TIMEOUT_S = 3.0
_ACKNOWLEDGEMENT_TIMEOUT_S = 0.5
_GIL_SWITCH_INTERVAL_S = 0.0001
_SCALE_PARAMETER = "exploration.scale"
_FINISHED = "training has finished"
_NOT_ACTIVATED = "it has not been activated"


class ActorNode(LifecycleNode):
    """The lifecycle node that connects the control loop to topics, interlocks and the learner."""

    def __init__(self, process: NodeProcess) -> None:
        with disable_shared_memory():
            super().__init__("ddpg_actor", **NODE_OPTIONS)
        task, directory = load_task_from_parameters(self, adjustable=[_SCALE_PARAMETER])
        task = derive_node_seed(self, task)
        configure_sim_time(self, task)
        self._task = task
        self._is_automatic_activation = self._is_step_deferred = False
        self._needs_stop_service = False
        """The robot has moved since the last call of `safety.on_stop` at a deactivation."""
        self._inactive_reason = _NOT_ACTIVATED

        device = select_device(task.device)
        weights = directory.load_initial_weights(task)
        self._device_fault = warm_up_policy(task, device, weights)
        policy = Policy(weights, device, task.learner) if weights else None
        progress = policy.origin.transitions if policy else 0
        self._control = control = ControlStep(task, policy, progress)
        self._port = port = RobotPort(self, task, self._on_command_sent)
        self._stop_repeater = StopRepeater(task, port, self._has_stale_observation)
        self._interlocks = Interlocks(
            self,
            process,
            task,
            port,
            self._stop_repeater,
            is_active=lambda: self._loop.is_active,
            get_stop_command=self._compute_guard_stop_command,
            on_event=self._run_watchdog,
        )
        self._learner_client = None
        if task.learns:
            schedule = process.executor.create_task
            self._learner_client = LearnerClient(
                self, task, directory, control, device, self._on_allowance, schedule
            )
        self._health = ActorHealth(self, task, control, self._learner_client)
        seed = derive_training_seed(task, progress)
        self._loop: ControlLoop = ControlLoop(task, control, port, seed, self._health.report_fault)
        self._clock_jumps = ClockJumpDetector(self)
        subscribe_observations(self, task, self._on_message)
        self._step_timer = None
        if task.trigger is None:
            self._step_timer = self.create_timer(task.period_s, self._run_step)
        elif not task.lockstep:
            # Without timer steps, only this timer detects a stale observation promptly.
            period_s = min(_POLL_PERIOD_S, (task.period_s or math.inf) / 2)
            create_steady_timer(self, period_s, self._poll_loop)
        create_steady_timer(self, _WATCHDOG_PERIOD_S, self._run_watchdog)
        create_steady_timer(self, diagnostics.PERIOD_S, self._publish_diagnostics)
        reject_invalid_transitions(self)
        add_parameter_callback(self, _SCALE_PARAMETER, partial(setattr, control.explorer, "scale"))
        create_trigger_services(
            self,
            {
                "activate": self._on_activate_request,
                "deactivate": self._on_deactivate_request,
                "clear_estop": self._on_clear_estop_request,
            },
        )

        self.trigger_configure()
        self.get_logger().info(f"Ready to {task.mode}, with the policy on {device}.")
        if self._loop.state is ActorState.INACTIVE:
            command = f"ddpg-ros activate --namespace {self.get_namespace()}"
            self.get_logger().info(f"The actor is inactive. To activate it, run: {command}")
        self._run_watchdog()

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        """Activate the control loop, unless there is a blocking reason."""
        if reason := self._poll_blocking_reason():
            self.get_logger().warning(f"Not activating: {reason}.")
            return TransitionCallbackReturn.FAILURE
        self._loop.activate()
        self._inactive_reason = "it was deactivated"
        self._interlocks.activate(by_operator=not self._is_automatic_activation)
        self._loop.inputs.reset_stamp_offsets(only_stepped_back=True)
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        """Stop the robot and truncate the episode."""
        self._stop_robot()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_deactivate

    def close(self, process: NodeProcess) -> None:
        """Stop the robot, then wait until the learner or the spool has the last transitions."""
        client = self._learner_client
        try:
            self._interlocks.is_exiting = True
            self._stop_robot()
            started_at = time.monotonic()

            def poll_shutdown() -> bool:
                elapsed_s = time.monotonic() - started_at
                if self._port.poll_stop_service() or self._interlocks.is_stopping:
                    return elapsed_s > STOP_DELIVERY_TIMEOUT_S
                is_flushed = not client or not client.sender.is_awaiting_acknowledgement()
                return is_flushed or elapsed_s > _FLUSH_TIMEOUT_S

            process.spin_until(poll_shutdown)
        finally:
            self._health.destroy()
            if client:
                client.close()
            self._interlocks.destroy()

    def _on_message(self, topic: str, latched: bool, message: Any) -> None:
        loop, interlocks = self._loop, self._interlocks
        is_step_due = loop.receive_message(topic, message, latched)
        if loop.state is ActorState.RESETTING:
            # A fast simulator should not wait for the next watchdog period.
            self._poll_loop()
        elif is_step_due:
            self._is_step_deferred = loop.is_active and not (
                time.monotonic() < interlocks.motion_deadline or interlocks.allows_motion
            )
            self._run_step()

    def _on_command_sent(self, command: Command) -> None:
        self._needs_stop_service |= not command.is_stop
        self._stop_repeater.track_command(command)

    def _on_allowance(self) -> None:
        """A lock-step simulator may be waiting for the command that the learner now allows."""
        if self._loop.last_result.is_withheld:
            self._run_step()

    def _run_step(self) -> None:
        self._run_operation(self._loop.run_step)

    def _poll_loop(self) -> None:
        self._run_operation(self._loop.poll)

    def _run_operation(self, operation: Callable[[float], None]) -> None:
        """Call `operation(transition_limit)` if the robot may move, and deactivate on a fault."""
        if not self._loop.is_active:
            return
        client = self._learner_client
        try:
            if self._check_interlocks() and not self._port.poll_stop_service():
                operation(client.transition_limit if client else math.inf)
        except RunError as error:
            # A simulation that starts automatically has no operator to activate it again.
            is_unattended = self._task.sim and self._task.starts_active
            if is_unattended and not isinstance(error, OperatorRequiredError):
                raise
            self._deactivate_with_reason(str(error))
        if client:
            client.sender.flush_batch_if_due(client.transition_limit)

    def _check_interlocks(self) -> bool:
        """Return whether the robot may move. Raise `OperatorRequiredError` for a watchdog fault."""
        if time.monotonic() < self._interlocks.motion_deadline:
            return True
        # After a hang, the actor must neither record a transition across it nor continue.
        if fault := self._interlocks.heartbeat.detect_fault():
            raise OperatorRequiredError(fault)
        return self._interlocks.allows_motion

    def _run_watchdog(self) -> None:
        """Check the conditions that no message signals, and send the heartbeat."""
        reason = self._poll_blocking_reason()
        if self._loop.is_active and reason:
            self._deactivate_with_reason(reason)
        elif self._loop.state is ActorState.AWAITING_AUTOSTART:
            self._attempt_autostart(reason)
        self._interlocks.update_state()
        self._port.poll_stop_service()
        if self._clock_jumps.detect_jump():
            self._loop.inputs.reset_stamp_offsets()
            if self._step_timer:
                # After a step back of the system clock, the timer would wait for the old time.
                self._step_timer.reset()
        if deadman := self._loop.inputs.deadman:
            topic = self._port.resolve_topic(deadman.source.topic)
            deadman.has_several_publishers = self.count_publishers(topic) > 1
        if client := self._learner_client:
            client.raise_worker_error()
            client.sender.flush_batch_if_due(client.transition_limit)
            if self._loop.state is ActorState.RUNNING:
                client.sender.request_trial_if_due()
        if self._is_step_deferred and self._interlocks.allows_motion:
            # A simulator may wait for the reply to an observation sent during the handshake.
            self._is_step_deferred = False
            self._run_step()
        self._poll_loop()

    def _poll_blocking_reason(self) -> str | None:
        client, reason = self._learner_client, self._interlocks.poll_blocking_reason()
        if client and client.status and client.status.finished:
            return _FINISHED
        return (
            reason
            or self._device_fault
            or self._port.find_blocking_reason()
            or (client.find_blocking_reason() if client else None)
        )

    def _attempt_autostart(self, blocking_reason: str | None) -> None:
        if reason := self._interlocks.find_autostart_cancellation():
            # Releasing an e-stop, or stopping another actor, must never start the robot.
            self._loop.cancel_autostart()
            self._inactive_reason = reason
            self.get_logger().warning(f"Not activating: {reason}.")
        elif blocking_reason:
            self._health.report_waiting(blocking_reason)
        else:
            self._is_automatic_activation = True
            self.trigger_activate()
            self._is_automatic_activation = False

    def _on_activate_request(self) -> str | None:
        """Activate, and return the reason if that fails."""
        reason = self._poll_blocking_reason()
        if not reason and not self._loop.is_active:
            self.trigger_activate()
            if not self._loop.is_active:
                return self._poll_blocking_reason() or "the lifecycle transition 'activate' failed"
        return reason

    def _on_deactivate_request(self) -> str | None:
        """Deactivate, and return why the robot may still be moving."""
        self._loop.cancel_autostart()
        if self._loop.is_active:
            self.trigger_deactivate()
        if claim := self._interlocks.claim:
            if conflict := claim.find_conflict():
                return conflict
            if claim.pop_expired_owner():
                self._port.send_command(Command(self._compute_guard_stop_command(), is_stop=True))
        deadline = time.monotonic() + _ACKNOWLEDGEMENT_TIMEOUT_S
        while not self._port.wait_for_acknowledgement(_WATCHDOG_PERIOD_S):
            self._interlocks.update_state()
            if time.monotonic() > deadline:
                return (
                    "the actor is inactive, but a subscriber has not acknowledged the stop command "
                    f"within {_ACKNOWLEDGEMENT_TIMEOUT_S:g} s"
                )
        return None

    def _on_clear_estop_request(self) -> str | None:
        """Return the e-stop's blocking reason; without one, clear the last stop's reason."""
        self._interlocks.poll_blocking_reason()
        estop = self._interlocks.estop
        reason = estop.get_blocking_reason(self._loop.is_active) if estop else None
        if not reason and not self._loop.is_active:
            self._inactive_reason = _NOT_ACTIVATED
        return reason

    def _deactivate_with_reason(self, reason: str) -> None:
        self.trigger_deactivate()
        self._inactive_reason = reason
        if reason == EPISODE_ENDED_MESSAGE:
            self.get_logger().info(f"Deactivated: {reason}.")
        elif reason != _FINISHED:
            self.get_logger().error(f"Stopped and deactivated: {reason}.")

    def _stop_robot(self) -> None:
        self._is_step_deferred = False
        self._loop.deactivate()
        if self._needs_stop_service:
            self._needs_stop_service = False
            self._port.call_stop_service()
        self._interlocks.deactivate()
        self._interlocks.update_state()
        if self._learner_client:
            self._learner_client.sender.flush()

    def _has_stale_observation(self) -> bool:
        return self._loop.inputs.has_stale_observation(self._port.get_time_ns())

    def _compute_guard_stop_command(self) -> Array:
        limiter = self._control.rate_limiter
        if not limiter.measured_positions:
            return limiter.compute_stop_command({})
        observations = self._loop.inputs.get_snapshot(self._port.get_time_ns()).observations
        if limiter.is_stop_command_current(observations):
            return limiter.compute_stop_command(observations)
        return np.array(self._task.command.stop)

    def _publish_diagnostics(self) -> None:
        loop = self._loop
        fault = loop.sample_inputs(self._port.get_time_ns()).fault or loop.last_result.limit_fault
        state_label, reason = "active", fault and self._health.describe_fault(fault)
        if not loop.is_active:
            state_label, reason = "inactive", self._poll_blocking_reason() or self._inactive_reason
        elif waiting_reason := self._interlocks.waiting_reason:
            reason = waiting_reason
            self._health.report_waiting(waiting_reason, "Not moving")
        elif loop.state is ActorState.RESETTING:
            state_label = "resetting"
        metrics = loop.statistics.pop_metrics() | {"guarded": self._interlocks.heartbeat.has_guard}
        self._health.publish_diagnostics(state_label, reason, metrics)


def serve_node(process: NodeProcess) -> None:
    """Run the actor until a signal requests a stop."""
    # The longest that a worker thread may block the control thread; the default is 5 ms.
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    actor = ActorNode(process)
    process.executor.add_node(actor)
    try:
        process.spin_until(process.stop_requested)
    finally:
        actor.close(process)
