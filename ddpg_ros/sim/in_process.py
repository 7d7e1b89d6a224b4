"""Running a task in a built-in simulator by function calls, without ROS."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ddpg_ros.sim.registry import find_simulator, require_simulator
from ddpg_ros.sim.simulator import InProcessActor
from ddpg_ros.task.schema.task import Task

if TYPE_CHECKING:
    from ddpg_ros.control.observations.channels import Fault
    from ddpg_ros.control.step import ControlStep


def has_built_in_simulator(task: Task) -> bool:
    """Return whether the task runs in a built-in simulator."""
    return find_simulator(task) is not None


def require_built_in_simulator(task: Task, operation: str) -> None:
    """Raise InputError unless the task has a built-in simulator with a valid model."""
    require_simulator(task, operation).validate_model(task)


def derive_training_seed(task: Task, transition_count: int) -> int:
    """Return the simulator's seed for a run that starts or resumes at `transition_count`.

    The seed is a 32-bit hash, so it is unlikely to equal one of the small evaluation seeds, and a
    resumed run does not repeat its first episodes.
    """
    return int(np.random.SeedSequence([task.seed, transition_count, 1]).generate_state(1)[0])


def create_in_process_actor(
    task: Task, control: "ControlStep", seed: int, on_fault: Callable[["Fault"], None]
) -> InProcessActor:
    """Create the task's simulator with `seed`, and connect `control` to it.

    Args:
        task: A resolved task with a built-in simulator.
        control: The control step that computes commands and records transitions.
        seed: The simulator's seed.
        on_fault: Called with each input fault.
    """
    simulator = require_simulator(task, "an in-process actor")
    return simulator.create_actor(task, control, seed, on_fault)
