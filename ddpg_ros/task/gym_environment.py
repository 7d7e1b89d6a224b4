"""Instantiation of the Gymnasium environment that a task configures."""

import sys
from pathlib import Path
from typing import Any

import gymnasium

from ddpg_ros.errors import InputError, describe_exception
from ddpg_ros.task.schema.sim import GymSim


def create_environment(sim: GymSim, max_steps: int | None) -> gymnasium.Env[Any, Any]:
    """Create the environment `sim.gym`. The caller closes it.

    Args:
        sim: The task's `sim` section.
        max_steps: The episode time limit, or None for the environment's registered limit.

    Raises:
        InputError: `gymnasium.make` failed.
    """
    if ":" in sim.gym:
        sys.path += [
            str(path) for path in (sim.import_path, Path.cwd()) if str(path) not in sys.path
        ]
    arguments: dict[str, Any] = {"max_episode_steps": max_steps, "disable_env_checker": True}
    try:
        return gymnasium.make(sim.gym, **(arguments | sim.kwargs))
    except Exception as error:
        raise InputError(
            f"sim.gym: cannot make '{sim.gym}': {describe_exception(error)}"
        ) from error
