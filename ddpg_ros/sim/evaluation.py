"""Evaluation of a policy in a built-in simulator."""

from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ddpg_ros.policy.policy import Policy
from ddpg_ros.sim.registry import require_simulator
from ddpg_ros.task.schema.task import Task


class Evaluation(NamedTuple):
    """The undiscounted return and the success of each evaluation episode."""

    returns: list[float]
    successes: list[bool]
    """Empty unless the task has `episode.success`, or its environment reports success."""

    @property
    def mean_return(self) -> float:
        """The mean of `returns`."""
        return fmean(self.returns)


def evaluate_policy(
    task: Task, policy: Policy, episodes: int, seed: int, video: Path | None = None
) -> Evaluation:
    """Run evaluation episodes in deploy mode.

    Args:
        task: A resolved task with a built-in simulator.
        policy: The policy to evaluate.
        episodes: The number of episodes.
        seed: Episode k is reset with `seed + k`.
        video: The output file of a video of all episodes, if any.

    Raises:
        RunError: The simulator or a user function failed, or an episode did not end.
    """
    deployed_task = task.model_copy(update={"mode": "deploy"})
    simulator = require_simulator(task, "an evaluation")
    results = simulator.run_episodes(deployed_task, policy, range(seed, seed + episodes), video)
    return Evaluation(
        [result.episode_return for result in results],
        [result.success for result in results if result.success is not None],
    )
