"""The Gymnasium tasks of the comparison with the baselines."""

from typing import NamedTuple

MAX_TRANSITIONS = 100_000
"""A run that has not reached its threshold stops here."""


class BenchmarkTask(NamedTuple):
    """A Gymnasium environment with its target return and evaluation schedule."""

    environment_id: str
    threshold: float
    """The mean return that counts as solved."""
    evaluation_interval: int
    """Transitions between evaluations."""
    evaluation_episodes: int
    discount: float = 0.99
    """Applies to ddpg_ros only; the baselines keep their own discount."""
    sb3_min_transitions: int = 0
    """In `full` mode, Stable-Baselines3 trains at least this long, even past the threshold."""


SHORT_TASKS = {
    "Pendulum": BenchmarkTask("Pendulum-v1", -200, 250, 10),
    "Reacher": BenchmarkTask("Reacher-v5", -4.5, 500, 50, 0.95, sb3_min_transitions=40_000),
    "InvertedDoublePendulum": BenchmarkTask("InvertedDoublePendulum-v5", 9000, 500, 5),
}
LONG_TASKS = {
    "Hopper": BenchmarkTask("Hopper-v5", 2000, 2000, 5),
    "HalfCheetah": BenchmarkTask("HalfCheetah-v5", 4000, 2000, 5),
    "Walker2d": BenchmarkTask("Walker2d-v5", 1500, 2000, 5),
}
TASKS = SHORT_TASKS | LONG_TASKS
