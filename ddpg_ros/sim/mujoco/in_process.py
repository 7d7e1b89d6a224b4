"""Connects the control loop to a MuJoCo robot by function calls instead of topics."""

import math
from collections.abc import Callable
from typing import Any

from ddpg_ros.control.loop import ControlLoop
from ddpg_ros.control.observations.channels import NANOSECONDS_PER_SECOND, Fault
from ddpg_ros.control.step import ControlStep
from ddpg_ros.errors import RunError
from ddpg_ros.messages.encoders import Command, CommandEncoder
from ddpg_ros.messages.types import import_message_type
from ddpg_ros.sim.mujoco.robot import RESET_SERVICE, SimulatedRobot
from ddpg_ros.task.schema.task import Task

_IDLE_TIMEOUT_S = 120


class _CompletedCall:
    """A `Call` whose response is available immediately."""

    is_sent = True

    def __init__(self, response: Any) -> None:
        self._response = response

    def poll_response(self) -> Any:
        return self._response

    def cancel_request(self) -> None:
        pass


class MujocoActor:
    """An in-process actor, and its own loop's `Port`. The simulation advances only in `step`."""

    def __init__(
        self, task: Task, control: ControlStep, seed: int, report_fault: Callable[[Fault], None]
    ) -> None:
        # There is no operator to hold a deadman switch.
        task = task.model_copy(update={"safety": task.safety.model_copy(update={"deadman": None})})
        self.robot = SimulatedRobot(task, seed)
        self.after_tick: Callable[[], None] = lambda: None
        self._control = control
        self._encoder = CommandEncoder(task)
        self._topics = {source.topic for source in task.sources}
        self._loop = ControlLoop(task, control, self, seed, report_fault, blocking=True)
        self._loop.activate()
        self._period_ns = (
            None if task.trigger else round(NANOSECONDS_PER_SECOND * (task.period_s or 0))
        )
        self._next_step_ns = 0

    def run_step(self, transition_limit: float = math.inf) -> None:
        """Simulate until one more transition exists. None begins at `transition_limit`."""
        robot, loop, recorder = self.robot, self._loop, self._control.recorder
        initial_count = recorder.transition_count
        deadline_ns = robot.now_ns + _IDLE_TIMEOUT_S * NANOSECONDS_PER_SECOND
        while recorder.transition_count == initial_count:
            if robot.now_ns > deadline_ns:
                fault = loop.sample_inputs(robot.now_ns).fault or loop.last_result.limit_fault
                raise RunError(
                    f"the actor recorded no transition in {_IDLE_TIMEOUT_S} s of simulated time: "
                    f"{fault.detail if fault else 'episode.reset has not finished'}"
                )
            for topic, message in robot.advance_tick(self._topics):
                if loop.receive_message(topic, message):
                    loop.run_step(transition_limit)
            if self._period_ns and robot.now_ns >= self._next_step_ns:
                self._next_step_ns += self._period_ns
                loop.run_step(transition_limit)
            loop.poll(transition_limit)
            self.after_tick()

    def close(self) -> None:
        """Stop the robot and truncate the episode."""
        self._loop.deactivate()

    def get_time_ns(self) -> int:
        """Return the simulated time."""
        return self.robot.now_ns

    def get_steady_time_s(self) -> float:
        """Return the simulated time, so that timeouts do not depend on the host's speed."""
        return self.robot.now_ns / NANOSECONDS_PER_SECOND

    def send_command(self, command: Command) -> None:
        """Pass the messages of `command` to the simulated controllers."""
        for topic, message in self._encoder.encode_command(command, self.robot.now_ns):
            self.robot.receive_message(topic, message)

    def publish_latched(self, topic: str, message: Any) -> None:
        """Pass a reset function's `message` to the simulated robot."""
        self.robot.receive_message(self.resolve_topic(topic), message)

    def call_service(self, service: str, service_type: str, request: Any) -> _CompletedCall:
        """Reset the simulation. Raise `RunError` for any other `service`."""
        if self.resolve_topic(service) != RESET_SERVICE:
            raise RunError(
                f"cannot call the service '{service}': without ROS there is only the service "
                f"'{RESET_SERVICE}'; use `ddpg-ros up`"
            )
        self.robot.world.reset()
        trigger_type = import_message_type("std_srvs/srv/Trigger", "srv")
        return _CompletedCall(trigger_type.Response(success=True))

    def resolve_topic(self, topic: str) -> str:
        """Return `topic` as a relative name."""
        return topic.removeprefix("/")

    def call_stop_service(self) -> None:
        """Do nothing: the simulated robot has no stop service."""
