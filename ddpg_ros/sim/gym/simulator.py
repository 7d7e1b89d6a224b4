"""The registry entry of `sim: {gym: ...}`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ddpg_ros.sim.simulator import EpisodeResult, InProcessActor, Simulator
from ddpg_ros.task.schema.task import Task

if TYPE_CHECKING:
    from ddpg_ros.control.observations.channels import Fault
    from ddpg_ros.control.step import ControlStep
    from ddpg_ros.policy.policy import Policy


class GymSimulator(Simulator):
    """A Gymnasium environment, which defines the task's observations, action and reward."""

    syntax = "sim: {gym: ID}"
    bridge_executable = "ddpg_gym_bridge"
    emulates_hardware = False

    def resolve_task(self, task: Task) -> Task:
        """Derive the robot sections from the environment's spaces."""
        from ddpg_ros.sim.gym.task_resolution import resolve_gym_task

        return resolve_gym_task(task)

    def validate_model(self, task: Task) -> None:
        """Do nothing: `resolve_task` has already created and validated the environment."""

    def describe_simulation(self, task: Task) -> str:
        """Return the environment id, and whether it runs in lock-step."""
        return f"{task.gym_sim.gym}, {'lock-step' if task.lockstep else 'in real time'}"

    def create_actor(
        self, task: Task, control: "ControlStep", seed: int, on_fault: Callable[["Fault"], None]
    ) -> InProcessActor:
        """Create the environment, reset it with `seed`, and connect `control` to it."""
        from ddpg_ros.sim.gym.in_process import GymActor

        actor = GymActor(task, control, on_fault)
        actor.world.reset(seed)
        return actor

    def run_episodes(
        self, task: Task, policy: "Policy", seeds: range, video_path: Path | None
    ) -> list[EpisodeResult]:
        """Run one evaluation episode per seed."""
        from ddpg_ros.sim.gym.evaluation import run_episodes

        return run_episodes(task, policy, seeds, video_path)
