"""`safety.limits`: bounds on observations and features, and their penalties."""

from collections.abc import Iterable, Mapping
from operator import gt, lt
from typing import NamedTuple

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError
from ddpg_ros.task.schema.task import Task


class ObservationLimit:
    """The element-wise bounds of `safety.limits.<name>`, in the observation's units."""

    def __init__(self, task: Task, name: str) -> None:
        """Raise `InputError` if the bounds have the wrong length, or `low` is above `high`."""
        limit = task.safety.limits[name]
        self.name = name
        self.penalty = limit.penalty or 0.0
        spec = next(spec for spec in TaskSpec.from_task(task).observations if spec.name == name)
        self._element_names = spec.elements or []
        joints = task.observations[name].joints if name in task.observations else None
        self._low = _broadcast_bounds("low", limit.low, spec.size, len(joints or ()), -np.inf)
        self._high = _broadcast_bounds("high", limit.high, spec.size, len(joints or ()), np.inf)
        for index in np.flatnonzero(np.greater(self._low, self._high)):
            raise InputError(
                f"low is above high for {self._element_names[index]}: "
                f"{self._low[index]:g} > {self._high[index]:g}"
            )

    def describe_violation(self, values: Array) -> str | None:
        """Name the first element of `values`, shaped (size,), that is out of bounds, if any."""
        elements = values.tolist()
        if not (any(map(lt, elements, self._low)) or any(map(gt, elements, self._high))):
            return None
        index = int(((values < self._low) | (values > self._high)).argmax())
        bound = np.clip(values[index], self._low[index], self._high[index])
        return (
            f"'{self.name}' is beyond its limit of {bound:g}: "
            f"{self._element_names[index]} is {values[index]:.4g}"
        )


class LimitViolation(NamedTuple):
    """A violated limit's name, a description for the log, and its penalty in reward units."""

    name: str
    detail: str
    penalty: float


def find_violation(
    limits: Iterable[ObservationLimit], observations: Mapping[str, Array]
) -> LimitViolation | None:
    """Return the violation with the highest penalty, or None if all `limits` hold."""
    violation = None
    for limit in limits:
        detail = limit.describe_violation(observations[limit.name])
        if detail and (violation is None or limit.penalty > violation.penalty):
            violation = LimitViolation(limit.name, detail, limit.penalty)
    return violation


def apply_penalty(reward: Array, penalty: float, weights: list[float]) -> Array:
    """Return `reward`, shaped (..., reward_size), with `reward @ weights` reduced by `penalty`."""
    penalised: Array = reward - penalty * np.array(weights) / np.dot(weights, weights)
    return penalised


def _broadcast_bounds(
    key: str, configured: list[float | None] | None, size: int, joint_count: int, default: float
) -> list[float]:
    bounds = np.full(size, default)
    values = [default if value is None else value for value in configured or [None]]
    if len(values) not in (1, size, joint_count):
        raise InputError(f"{key} has {len(values)} values, but the group has {size}")
    # A single value must not limit a joint's velocity together with its position.
    bounds[: size if len(values) == size or not joint_count else joint_count] = values
    return list(map(float, bounds))
