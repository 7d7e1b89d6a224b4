"""The shapes, dtypes, names and bounds of a task's observations and commands."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.data.record import Record
from ddpg_ros.task.measured_positions import MeasuredPosition, find_measured_positions
from ddpg_ros.task.schema.action import Action
from ddpg_ros.task.schema.base import BASE_COMMAND, LAST_COMMAND
from ddpg_ros.task.schema.observation import PAST_COMMANDS, PAST_OBSERVATIONS
from ddpg_ros.task.schema.task import Task


class ObservationSpec(Record):
    """One named array of a step: an observation, a feature, a history or a base's command."""

    name: str
    shape: tuple[PositiveInt, ...] = Field(min_length=1)
    dtype: Literal["float64", "uint8"] = "float64"
    elements: list[str] | None = None
    """The name of each element, if the task gives them."""
    policy: bool = True
    """Whether it is an input of the policy."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def input_dtype(self) -> str:
        """The dtype in the replay buffer and at a network's input."""
        return "float32" if self.dtype == "float64" else self.dtype


class DeltaSpec(Record):
    """A command element that is a measured value plus a delta of at most `limit`."""

    element: int = Field(ge=0)
    measured: MeasuredPosition
    limit: float = Field(gt=0)


class TaskSpec(Record):
    """The interface between a task and its policy. A policy file stores it as `layout`."""

    observations: list[ObservationSpec]
    action_elements: list[str] | None = None
    low: list[float] = Field(min_length=1)
    high: list[float]
    changes: list[DeltaSpec] = []
    base: str | None = None
    """For a residual policy, the digest of the base policy's file."""
    period_s: float | None = Field(default=None, gt=0)
    sees_last_command: bool = False
    reward_weights: list[float] = Field(default=[1.0], min_length=1)

    @model_validator(mode="after")
    def _validate_indices(self) -> "TaskSpec":
        if len(self.low) != len(self.high) or np.any(np.greater(self.low, self.high)):
            raise ValueError("low and high must have equal lengths, with low <= high")
        sizes = {observation.name: observation.size for observation in self.observations}
        for delta in self.changes:
            name, index = delta.measured
            if delta.element >= len(self.low) or not 0 <= index < sizes.get(name, 0):
                raise ValueError(
                    f"changes: element {delta.element} or {name}[{index}] is out of range"
                )
        return self

    @classmethod
    def from_task(cls, task: Task) -> "TaskSpec":
        """Return the spec of a task whose observation sizes are resolved."""
        has_element_names = task.sim_kind != "gym"
        command = task.command
        action_elements = [
            name
            for key_path, action in task.actions.items()
            for name in _list_action_elements(key_path, action)
        ]
        return cls(
            observations=_create_observation_specs(task, has_element_names),
            action_elements=action_elements if has_element_names else None,
            low=command.low,
            high=command.high,
            changes=_create_delta_specs(task),
            base=task.base.digest if task.base else None,
            period_s=task.period_s,
            sees_last_command=command.rate_limited,
            reward_weights=task.reward_weights,
        )

    @cached_property
    def policy_observations(self) -> list[ObservationSpec]:
        return [observation for observation in self.observations if observation.policy]

    @cached_property
    def policy_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        """The name and shape of each of `policy_observations`."""
        return [(observation.name, observation.shape) for observation in self.policy_observations]

    @property
    def inputs(self) -> list[ObservationSpec]:
        """The policy's inputs in order: its observations, then `last_command` if rate-limited."""
        if not self.sees_last_command:
            return self.policy_observations
        last_command = ObservationSpec(name=LAST_COMMAND, shape=(self.action_size,))
        return [*self.policy_observations, last_command]

    @property
    def observation_size(self) -> int:
        return sum(observation.size for observation in self.policy_observations)

    @property
    def input_size(self) -> int:
        return sum(observation.size for observation in self.inputs)

    @property
    def action_size(self) -> int:
        return len(self.low)

    @property
    def reward_size(self) -> int:
        return len(self.reward_weights)

    @property
    def transition_size(self) -> int:
        """The approximate number of values in a transition with both of its observations."""
        observation_size = sum(observation.size for observation in self.observations)
        return 2 * (observation_size + self.action_size) + self.reward_size

    def select_inputs(self, observations: Mapping[str, Array], last_command: Array) -> ArrayDict:
        """Return the policy's inputs by name, each in its `input_dtype`."""
        arrays = {**observations, LAST_COMMAND: last_command}
        return {spec.name: np.asarray(arrays[spec.name], spec.input_dtype) for spec in self.inputs}

    def split_inputs(self, vector: Array) -> ArrayDict:
        """Split flattened policy inputs, shaped (..., input_size), by name."""
        return split_vector(self.inputs, vector)

    def find_mismatch(self, task: "TaskSpec") -> str | None:
        """Return why a policy with this spec cannot control `task`, or None if it can."""
        if self.base != task.base:
            return (
                f"the policy's base digest is {self.base or 'none'}, "
                f"the task's is {task.base or 'none'}"
            )
        if (self.observation_size, self.action_size) != (task.observation_size, task.action_size):
            return f"the policy maps {self.format_summary()}, the task {task.format_summary()}"
        # Gymnasium stores its bounds in float32.
        bounds = zip(self.low + self.high, task.low + task.high, strict=True)
        if not all(math.isclose(actual, expected, rel_tol=1e-6) for actual, expected in bounds):
            return (
                f"the policy's bounds are {self.low} to {self.high}, "
                f"the task's {task.low} to {task.high}"
            )
        if (mode := self._describe_action_mode()) != (task_mode := task._describe_action_mode()):
            return f"the policy's commands are {mode}, the task's {task_mode}"
        if self.action_elements is None or task.action_elements is None:
            return None
        for actual, expected in zip(self._list_elements(), task._list_elements(), strict=True):
            if actual != expected:
                return f"the policy has the element {actual} where the task has {expected}"
        if self.period_s and task.period_s and not np.isclose(self.period_s, task.period_s):
            return f"the policy acts every {self.period_s:g} s, the task every {task.period_s:g} s"
        return None

    def format_summary(self) -> str:
        """Return a text such as `state[3] to action[1]`."""
        inputs = ", ".join(f"{spec.name}{list(spec.shape)}" for spec in self.policy_observations)
        return f"{inputs} to action[{self.action_size}]"

    def _describe_action_mode(self) -> str:
        limits = {delta.element: delta.limit for delta in self.changes}
        return f"deltas with the limits {limits} by element index" if limits else "absolute"

    def _list_elements(self) -> list[str]:
        inputs = [
            f"{spec.name}.{spec.elements[index] if spec.elements else index}"
            for spec in self.policy_observations
            for index in range(spec.size)
        ]
        return inputs + [f"action.{name}" for name in self.action_elements or ()]


def split_vector(specs: list[ObservationSpec], vector: Any) -> dict[str, Any]:
    """Split an array or tensor shaped (..., total size) into parts shaped (..., *spec.shape)."""
    arrays, start = {}, 0
    for spec in specs:
        values = vector[..., start : start + spec.size]
        arrays[spec.name] = values.reshape(*vector.shape[:-1], *spec.shape)
        start += spec.size
    return arrays


def _create_observation_specs(task: Task, has_element_names: bool) -> list[ObservationSpec]:
    specs: list[ObservationSpec] = []

    def add_vector(
        name: str, size: int, elements: list[str] | None = None, policy: bool = True
    ) -> None:
        specs.append(ObservationSpec(name=name, shape=(size,), elements=elements, policy=policy))

    for name, source in task.observations.items():
        assert source.size is not None, "load_task resolves the sizes"
        elements = source.element_names or _list_field_elements(source.field_paths, source.size)
        add_vector(name, source.size, elements if has_element_names else None, source.policy)
    for name, feature in task.features.items():
        elements = _list_field_elements([feature.function.rpartition(":")[2]], feature.size)
        add_vector(name, feature.size, elements, feature.policy)
    action_size = len(task.command.low)
    if step_count := task.history.observations:
        add_vector(PAST_OBSERVATIONS, step_count * sum(spec.size for spec in specs if spec.policy))
    if step_count := task.history.actions:
        add_vector(PAST_COMMANDS, step_count * action_size)
    if task.base:
        add_vector(BASE_COMMAND, action_size)
    return specs


def _create_delta_specs(task: Task) -> list[DeltaSpec]:
    if task.base:
        # Without `base.residual` the residual policy is zero, so any limit is equivalent.
        limits = np.broadcast_to(task.base.residual or 1.0, len(task.command.low)).tolist()
        positions = {index: MeasuredPosition(BASE_COMMAND, index) for index in range(len(limits))}
    else:
        limits = [
            limit
            for action in task.actions.values()
            for limit in action.max_change or [0] * len(action.low)
        ]
        positions = find_measured_positions(task)
    return [
        DeltaSpec(element=index, measured=position, limit=limits[index])
        for index, position in positions.items()
        if limits[index]
    ]


def _list_action_elements(key_path: str, action: Action) -> list[str]:
    names = _list_field_elements(action.field_paths, len(action.low))
    if action.joints:
        fields = action.field_paths if action.has_joint_names else ["+".join(action.field_paths)]
        names = [f"{joint}.{field}" for field in fields for joint in action.joints]
    return [f"{key_path}.{name}".removeprefix("action.") for name in names]


def _list_field_elements(fields: list[str], size: int) -> list[str]:
    if len(fields) == size:
        return fields
    return [f"{'+'.join(fields)}[{index}]" for index in range(size)]
