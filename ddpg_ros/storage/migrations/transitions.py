"""Migration of `ddpg_ros.transitions` and `ddpg_ros.experience` payloads."""

from dataclasses import replace
from typing import Any

import numpy as np

from ddpg_ros.arrays import ArrayDict
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.errors import InputError
from ddpg_ros.policy.action_transforms import ActionScaler

_REQUIRED_IN_V1 = ("episode", "terminated", "truncated", "interrupted", "source", "trial")


def migrate_transitions_v1(
    header: dict[str, Any], tensors: ArrayDict
) -> tuple[dict[str, Any], ArrayDict]:
    """Convert version 1, which stores every row of every column, to version 2.

    The result has no `action`, because a payload has no task spec: see `derive_missing_action`.
    """
    for name in _REQUIRED_IN_V1:
        if name not in tensors:
            raise InputError(f"there is no column '{name}'")
    row_count = tensors["episode"].size
    explicit_sizes = [
        tensor.size for name, tensor in tensors.items() if name.startswith("next_observations/")
    ]
    # Checked first, so that the mask is no larger than the payload.
    if (size := min(explicit_sizes, default=row_count)) < row_count:
        raise InputError(f"a next observation has {size} values for {row_count} rows")
    is_explicit = np.ones((row_count, 1 + len(explicit_sizes)), np.bool_)
    return header, tensors | {"is_explicit": is_explicit}


def derive_missing_action(batch: Transitions, spec: TaskSpec) -> Transitions:
    """Return `batch`, with `action` derived from `command` if it has rows but no `action`.

    Raises:
        InputError: `action` must be derived, and `batch` does not match `spec`.
    """
    if batch.action is not None or not len(batch):
        return batch
    batch.validate_columns(spec)
    action = ActionScaler(spec).compute_action(batch.command, batch.observations)
    return replace(batch, action=action)
