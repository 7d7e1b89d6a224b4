"""The interface that each built-in simulator implements."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

from ddpg_ros.task.schema.task import Task

if TYPE_CHECKING:
    from ddpg_ros.control.observations.channels import Fault
    from ddpg_ros.control.step import ControlStep
    from ddpg_ros.policy.policy import Policy

DEFAULT_MAX_EPISODE_STEPS = 100_000
EPISODE_TIMEOUT_ERROR = (
    f"evaluation episode did not end within {DEFAULT_MAX_EPISODE_STEPS:,} steps; "
    "set episode.max_steps"
)


class EpisodeResult(NamedTuple):
    """The outcome of one evaluation episode."""

    episode_return: float
    success: bool | None
    """None if neither the task nor the environment defines success."""


class InProcessActor(Protocol):
    """An actor that is connected to its simulator by function calls instead of topics."""

    def run_step(self, limit: float = math.inf) -> None:
        """Advance by about one transition. No transition starts once `limit` of them exist."""

    def close(self) -> None:
        """Release the simulator."""


class Simulator(ABC):
    """All behaviour that differs between the built-in simulators.

    Every process that loads a task imports the subclasses, so they import their physics library
    and the control loop inside their methods.
    """

    syntax: ClassVar[str]
    """The `sim` section that selects this simulator, for error messages."""
    bridge_executable: ClassVar[str]
    """The node that serves this simulator on ROS topics."""
    emulates_hardware: ClassVar[bool]
    """Whether the task declares a robot's topics, which the bridge serves in simulated time."""

    @abstractmethod
    def resolve_task(self, task: Task) -> Task:
        """Return `task` with the keys that the simulator defines, or raise InputError."""

    @abstractmethod
    def validate_model(self, task: Task) -> None:
        """Run the checks that are too slow for `resolve_task`, or raise InputError."""

    @abstractmethod
    def describe_simulation(self, task: Task) -> str:
        """Return the model's name and pacing, for `ddpg-ros check`."""

    @abstractmethod
    def create_actor(
        self, task: Task, control: "ControlStep", seed: int, on_fault: Callable[["Fault"], None]
    ) -> InProcessActor:
        """Create a simulation seeded with `seed`, and connect `control` to it."""

    @abstractmethod
    def run_episodes(
        self, task: Task, policy: "Policy", seeds: range, video_path: Path | None
    ) -> list[EpisodeResult]:
        """Run one evaluation episode per seed, recording to `video_path` if it is not None."""
