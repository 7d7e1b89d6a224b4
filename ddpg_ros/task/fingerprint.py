"""The task fingerprint: the keys that must be equal for transitions to be interchangeable."""

import hashlib
import json
from pathlib import PurePath
from typing import Any

from ddpg_ros.task.schema.keys import get_field_metadata, iterate_values
from ddpg_ros.task.schema.task import Task

_FILE_KEY_SUFFIXES = ".function", ".mujoco", "learner.encoder", "_network"
_MAX_REPORTED_DIFFERENCES = 3


def get_fixed_keys(task: Task) -> dict[str, Any]:
    """Return the values that cannot change within one run, by key path.

    The names in the result are stored in run directories and hashed, so they must not change.
    """
    values = {
        # Only file names are compared, so that the task's directory can be moved.
        key_path: PurePath(value).name if key_path.endswith(_FILE_KEY_SUFFIXES) else value
        for key_path, field, value in iterate_values(task)
        if get_field_metadata(field, "fixed") and value is not None
    }
    values["observations"] = [*task.observations, *task.features]
    values["base.inputs"] = list(task.base.inputs) if task.base else None
    values["action groups"] = list(task.actions)
    values["whether the algorithm is ars"] = task.learner.is_ars
    values["whether action.max_rate is set"] = task.command.rate_limited
    return values


def get_shared_keys(task: Task) -> dict[str, Any]:
    """Return the fixed keys on which an actor and a learner must agree: all but `learner.*`."""
    return {
        key_path: value
        for key_path, value in get_fixed_keys(task).items()
        if not key_path.startswith("learner.")
    }


def compute_digest(task: Task) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of the shared keys."""
    serialised = json.dumps(get_shared_keys(task), sort_keys=True)
    return hashlib.sha256(serialised.encode()).hexdigest()[:16]


def describe_differences(first: dict[str, Any], second: dict[str, Any], template: str) -> str:
    """Describe up to three keys whose values differ, or return "" if there are none.

    Args:
        first: Values by key path.
        second: The values to compare with.
        template: A format string that takes the key path, the first value and the second value.
    """
    differences = [
        template.format(key_path, json.dumps(first.get(key_path)), json.dumps(second.get(key_path)))
        for key_path in first | second
        if first.get(key_path) != second.get(key_path)
    ]
    return "; ".join(differences[:_MAX_REPORTED_DIFFERENCES])
