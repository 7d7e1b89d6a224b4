"""The built-in simulators by `Task.sim_kind`.

To add one, declare its section in `task/schema/sim.py`, subclass `Simulator`, and list it here.
"""

from ddpg_ros.errors import InputError
from ddpg_ros.sim.gym.simulator import GymSimulator
from ddpg_ros.sim.mujoco.simulator import MujocoSimulator
from ddpg_ros.sim.simulator import Simulator
from ddpg_ros.task.schema.task import Task

SIMULATORS: dict[str, Simulator] = {"gym": GymSimulator(), "mujoco": MujocoSimulator()}


def find_simulator(task: Task) -> Simulator | None:
    """Return the task's built-in simulator, or None for hardware and `sim: external`."""
    return SIMULATORS.get(task.sim_kind)


def require_simulator(task: Task, operation: str) -> Simulator:
    """Return the task's built-in simulator, or raise an InputError that names `operation`."""
    if (simulator := find_simulator(task)) is None:
        options = " or ".join(f"`{simulator.syntax}`" for simulator in SIMULATORS.values())
        raise InputError(f"{operation} needs a task with {options}")
    return simulator


def is_emulated_hardware(task: Task) -> bool:
    """Return whether a built-in simulator serves the task's robot topics and `/clock`."""
    simulator = find_simulator(task)
    return simulator is not None and simulator.emulates_hardware


def has_robot_interface(task: Task) -> bool:
    """Return whether the task declares a robot's topics, and so can run under a guard."""
    return find_simulator(task) is None or is_emulated_hardware(task)
