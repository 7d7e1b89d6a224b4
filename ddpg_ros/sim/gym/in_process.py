"""Connects the control step to a Gymnasium environment by function calls instead of topics."""

import math
import time
from collections.abc import Callable

from ddpg_ros.control.observations.channels import Fault
from ddpg_ros.control.observations.inputs import Inputs
from ddpg_ros.control.step import ControlStep
from ddpg_ros.messages.encoders import Command
from ddpg_ros.sim.gym.world import GymWorld
from ddpg_ros.task.schema.task import Task


class GymActor:
    """An in-process actor. The caller resets `world` before the first step."""

    def __init__(
        self, task: Task, control: ControlStep, report_fault: Callable[[Fault], None]
    ) -> None:
        assert task.trigger is not None
        self.world = GymWorld(task)
        self._topic = task.trigger.topic
        self._inputs = Inputs(task)
        self._control = control
        self._report_fault = report_fault

    def run_step(self, transition_limit: float = math.inf) -> None:
        """Act on the latest observation, unless `transition_limit` transitions exist."""
        now_ns = time.time_ns()
        if fault := self._inputs.receive_message(self._topic, self.world, now_ns):
            self._report_fault(fault)
        snapshot = self._inputs.get_snapshot(now_ns)
        self._control.run_step(now_ns, snapshot, self._send_command, transition_limit)

    def close(self) -> None:
        """Close the environment."""
        self.world.close()

    def _send_command(self, command: Command) -> None:
        self.world.execute_command(command.values)
