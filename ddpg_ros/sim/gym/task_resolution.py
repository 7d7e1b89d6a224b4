"""Derivation of a task's robot sections from its Gymnasium environment."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.errors import InputError
from ddpg_ros.sim.gym.spaces import ObservationFlattener, get_action_bounds, validate_space
from ddpg_ros.sim.gym.world import ID, REWARD, TERMINATED, TRUNCATED
from ddpg_ros.task.gym_environment import create_environment
from ddpg_ros.task.schema.keys import iterate_values
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.task_file import validate_task

_MESSAGE_TYPE = "std_msgs/msg/Float64MultiArray"
# The keys of derived sections that keep their configured values.
_PRESERVED_KEYS = {"episode": ["max_steps"], "reward": ["weights"]}
# The keys whose resolved value may differ from the configured value.
_REPLACEABLE_KEYS = (
    "exploration.warmup_smoothing_s",
    "control.stepping.lockstep",
    "sim.action_low",
    "sim.action_high",
)


def resolve_gym_task(task: Task) -> Task:
    """Return `task` with the topics, observations, action and signals of the Gymnasium bridge.

    Raises:
        InputError: The environment is unsupported, or the task contradicts a derived key.
    """
    sim = task.gym_sim
    with closing(create_environment(sim, task.episode.max_steps)) as environment:
        for name in "observation_space", "action_space":
            validate_space(getattr(environment, name), f"the {name} of '{sim.gym}'")
        sizes = ObservationFlattener(environment.observation_space).sizes
        space_low, space_high = get_action_bounds(environment.action_space)
        if (
            task.training
            and task.learner.hindsight
            and not environment.has_wrapper_attr("compute_reward")
        ):
            raise InputError(f"learner.hindsight: '{sim.gym}' has no compute_reward")
        has_time_limit = environment.spec and environment.spec.max_episode_steps
        dt = getattr(environment.unwrapped, "dt", None)
        environment_rate_hz = 1 / float(dt) if dt else environment.metadata.get("render_fps")

    low = _resolve_bound("sim.action_low", sim.action_low, space_low)
    high = _resolve_bound("sim.action_high", sim.action_high, space_high)
    if not np.isfinite([low, high]).all():
        raise InputError(f"sim: '{sim.gym}' has unbounded actions; set action_low and action_high")
    rate_hz = task.control.rate_hz or environment_rate_hz
    realtime = bool(rate_hz) and not task.training if sim.realtime is None else sim.realtime
    if realtime and not rate_hz:
        raise InputError(f"sim.realtime: '{sim.gym}' has no dt; set control.rate_hz")

    document = task.model_dump(mode="json", exclude_none=True)
    for name, bound in ("action_low", low), ("action_high", high):
        if name in document["sim"]:
            document["sim"][name] = bound
    for name, derived in _build_robot_sections(task, sizes, low, high, rate_hz, realtime).items():
        section, preserved_keys = document.get(name, {}), _PRESERVED_KEYS.get(name, ())
        document[name] = {key: section[key] for key in preserved_keys if key in section} | derived
    if "warmup_smoothing_s" not in task.exploration.model_fields_set:
        document["exploration"]["warmup_smoothing_s"] = 0.0
    if not has_time_limit:
        document["evaluation"].setdefault("enabled", False)
    resolved = validate_task(document, Path.cwd())
    _reject_conflicting_keys(task, resolved)
    return resolved


def _resolve_bound(key_path: str, override: list[float] | None, space_bound: Array) -> list[float]:
    """Return `override` broadcast to the size of the action space, or else `space_bound`."""
    if override and len(override) not in (1, len(space_bound)):
        raise InputError(
            f"{key_path}: {len(override)} values for {len(space_bound)} action elements"
        )
    return list(map(float, np.broadcast_to(override or space_bound, len(space_bound))))


def _build_robot_sections(
    task: Task,
    sizes: dict[str, int],
    low: list[float],
    high: list[float],
    rate_hz: float | None,
    realtime: bool,
) -> dict[str, Any]:
    step_source = {"topic": "sim/step", "type": _MESSAGE_TYPE}
    command_start = REWARD + len(task.reward_weights)
    observations: dict[str, Any] = {}
    start = command_start + len(low)
    for name, size in sizes.items():
        # The last slice is open-ended, so that an oversized observation is detected.
        stop = "" if len(observations) == len(sizes) - 1 else start + size
        observations[name] = step_source | {
            "fields": [f"data[{start}:{stop}]"],
            "size": size,
            "max_age_s": "none",
        }
        start += size
    return {
        "control": {
            "on_message": next(iter(sizes)),
            "rate_hz": rate_hz,
            "stepping": {
                "id": f"data[{ID}]",
                "executed": f"data[{command_start}:{command_start + len(low)}]",
                "answer": "data[0]",
                "lockstep": not realtime,
            },
        },
        "observations": observations,
        "action": {
            "topic": "sim/command",
            "type": _MESSAGE_TYPE,
            "fields": ["data[1:]"],
            "low": low,
            "high": high,
            "max_rate": "none",
            "stop": np.clip(0, low, high).tolist(),
        },
        "reward": step_source | {"field": f"data[{REWARD}:{command_start}]"},
        "episode": {
            "terminated": step_source | {"field": f"data[{TERMINATED}]"},
            "truncated": step_source | {"field": f"data[{TRUNCATED}]"},
        },
    }


def _reject_conflicting_keys(configured: Task, resolved: Task) -> None:
    """A derived key may be set only to its derived value, as in a resolved task file."""
    resolved_values = {key_path: value for key_path, _, value in iterate_values(resolved)}
    for key_path, _, value in iterate_values(configured):
        is_set = key_path not in _REPLACEABLE_KEYS and value not in (None, {})
        if is_set and value != resolved_values.get(key_path):
            raise InputError(f"{key_path}: derived from sim.gym; remove the value {value!r}")
