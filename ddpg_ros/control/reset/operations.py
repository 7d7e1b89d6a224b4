"""Reset operations: generators that run on the control thread and yield instead of blocking."""

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ddpg_ros.arrays import Array, is_all_finite
from ddpg_ros.control.observations.channels import NANOSECONDS_PER_SECOND, SILENT
from ddpg_ros.control.observations.inputs import Inputs
from ddpg_ros.control.port import Port
from ddpg_ros.control.step import ControlStep
from ddpg_ros.errors import InputError, RunError, suggest_name
from ddpg_ros.messages.values import build_message, build_request, is_failure_response
from ddpg_ros.task.schema.task import Task

ResetOperation = Generator[None, None, Any]

_MOVE_PERIOD_S = 0.05


class ResetOperations:
    """Implements the `robot` API. `timeout_s` bounds each wait for a service or observation."""

    def __init__(
        self, task: Task, inputs: Inputs, control: ControlStep, port: Port, timeout_s: float
    ) -> None:
        self.timeout_s = timeout_s
        self._task = task
        self._inputs = inputs
        self._control = control
        self._port = port

    def call_service(
        self, service: str, service_type: str, request: Mapping[str, Any]
    ) -> ResetOperation:
        """Return the response. Raise RunError on a timeout or a failure response."""
        call = self._port.call_service(service, service_type, build_request(service_type, request))
        deadline = self._port.get_steady_time_s() + self.timeout_s
        try:
            while (response := call.poll_response()) is None:
                if self._port.get_steady_time_s() > deadline:
                    cause = "did not respond" if call.is_sent else "was not found"
                    raise RunError(
                        f"the service {service} {cause} in {self.timeout_s:g} s "
                        "(episode.reset.timeout_s)"
                    )
                yield
        finally:
            call.cancel_request()
        if is_failure_response(response):
            raise RunError(f"the service {service} failed: {response}")
        return response

    def publish_message(
        self, topic: str, type_name: str, fields: Mapping[str, Any]
    ) -> ResetOperation:
        """Publish a latched message, and apply it to the observations that read `topic`."""
        port, resolved_topic = self._port, self._port.resolve_topic(topic)
        if any(
            port.resolve_topic(action.topic) == resolved_topic
            for action in self._task.actions.values()
        ):
            raise InputError(
                f"{topic} is a command topic: use robot.move, which applies the limits"
            )
        message = build_message(type_name, fields)
        # Applied synchronously, so that the next episode cannot start with the previous goal.
        for source in self._task.observations.values():
            if port.resolve_topic(source.topic) == resolved_topic:
                if source.type.rpartition("/")[2] != type(message).__name__:
                    raise InputError(f"the task reads {topic} as {source.type}, not {type_name}")
                self._inputs.receive_message(
                    source.topic, message, port.get_time_ns(), latched=True
                )
        port.publish_latched(topic, message)
        yield from ()

    def read_observation(self, name: str) -> ResetOperation:
        """Wait until the observation `name` is valid, and return it in sensor units."""
        channels = self._inputs.observations
        if name not in channels:
            raise InputError(f"no observation is named '{name}'; {suggest_name(name, channels)}")
        deadline = self._port.get_steady_time_s() + self.timeout_s
        while fault := channels[name].find_fault(self._port.get_time_ns()):
            if self._port.get_steady_time_s() > deadline:
                raise RunError(
                    f"robot.observe timed out after episode.reset.timeout_s={self.timeout_s:g}: "
                    f"{fault.detail}"
                )
            yield
        return channels[name].value

    def wait_for_duration(self, seconds: float) -> ResetOperation:
        """Yield until `seconds` have elapsed on the robot's clock."""
        started_ns = now_ns = self._port.get_time_ns()
        while now_ns - started_ns < seconds * NANOSECONDS_PER_SECOND:
            yield
            now_ns = self._port.get_time_ns()
            # Resetting a simulator can move its clock backwards.
            started_ns = min(started_ns, now_ns)

    def move_robot(self, command: ArrayLike, seconds: float) -> ResetOperation:
        """Send `command`, of shape (action_size,), for `seconds`; then the stop command."""
        target_command: Array = np.array(command, np.float64).ravel()
        action_size = len(self._task.command.low)
        if len(target_command) != action_size or not is_all_finite(target_command):
            raise InputError(
                f"robot.move: command must be {action_size} finite numbers, "
                f"got {target_command.tolist()}"
            )
        for name in {
            position.observation
            for position in self._control.rate_limiter.measured_positions.values()
        }:
            yield from self.read_observation(name)
        period_s = self._task.period_s or _MOVE_PERIOD_S
        try:
            for _ in range(max(1, round(seconds / period_s))):
                self._send_command(target_command)
                for _ in self.wait_for_duration(period_s):
                    self._check_sensors()
                    yield
        finally:
            self._send_stop_command()

    def _check_sensors(self) -> None:
        for channel in self._inputs.observations.values():
            fault = channel.find_fault(self._port.get_time_ns())
            # A goal topic may have no message yet, because the reset function publishes it.
            if fault and fault.kind != SILENT:
                raise RunError(fault.detail)

    def _send_command(self, target_command: Array) -> None:
        self._check_sensors()
        now_ns = self._port.get_time_ns()
        observations = self._inputs.get_snapshot(now_ns).observations
        self._port.send_command(
            self._control.compute_reset_command(now_ns, observations, target_command)
        )

    def _send_stop_command(self) -> None:
        observations = self._inputs.get_snapshot(self._port.get_time_ns()).observations
        if stop_command := self._control.stop_moving(observations):
            self._port.send_command(stop_command)
