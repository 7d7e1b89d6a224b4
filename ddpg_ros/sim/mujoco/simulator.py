"""The registry entry of `sim: {mujoco: ...}`."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ddpg_ros.errors import InputError
from ddpg_ros.sim.simulator import EpisodeResult, InProcessActor, Simulator
from ddpg_ros.task.schema.task import Task

if TYPE_CHECKING:
    from ddpg_ros.control.observations.channels import Fault
    from ddpg_ros.control.step import ControlStep
    from ddpg_ros.policy.policy import Policy


class MujocoSimulator(Simulator):
    """An MJCF model behind the topics that the task declares."""

    syntax = "sim: {mujoco: FILE}"
    bridge_executable = "ddpg_mujoco_bridge"
    emulates_hardware = True

    def resolve_task(self, task: Task) -> Task:
        """Return `task` unchanged, so that only the bridge node imports MuJoCo."""
        return task

    def validate_model(self, task: Task) -> None:
        """Raise InputError if the model lacks a joint, site, body or actuator of the task."""
        if find_spec("mujoco") is None:
            raise InputError("sim.mujoco: MuJoCo is not installed; install the extra `mujoco`")
        from ddpg_ros.sim.mujoco.robot import SimulatedRobot

        SimulatedRobot(task, 0)

    def describe_simulation(self, task: Task) -> str:
        """Return the model's file name and the real-time factor."""
        return f"{task.mujoco_sim.mujoco.name}, at {task.mujoco_sim.speed:g} times real time"

    def create_actor(
        self, task: Task, control: "ControlStep", seed: int, on_fault: Callable[["Fault"], None]
    ) -> InProcessActor:
        """Create the simulated robot with `seed`, and connect `control` to it."""
        from ddpg_ros.sim.mujoco.in_process import MujocoActor

        return MujocoActor(task, control, seed, on_fault)

    def run_episodes(
        self, task: Task, policy: "Policy", seeds: range, video_path: Path | None
    ) -> list[EpisodeResult]:
        """Run one evaluation episode per seed."""
        from ddpg_ros.sim.mujoco.evaluation import run_episodes

        return run_episodes(task, policy, seeds, video_path)
