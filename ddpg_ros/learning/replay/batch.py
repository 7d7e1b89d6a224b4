"""Transitions as the tensors that the replay buffer stores and returns."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddpg_ros.arrays import Array
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.policy.action_transforms import ActionScaler


class ReplayBatch(NamedTuple):
    """Rows of one or several steps. Every tensor has the rows as its leading dimensions."""

    observations: dict[str, Tensor]
    """The policy's inputs by name, each in its `input_dtype`."""
    action: Tensor
    """In policy space, [-1, 1]."""
    reward: Tensor
    """The discounted sum over the steps, with one column for each reward component."""
    next_observations: dict[str, Tensor]
    discount: Tensor
    """One column: the factor on the value of `next_observations`; 0 at a terminal state."""


def map_tensors(function: Callable[..., Tensor], *batches: ReplayBatch) -> ReplayBatch:
    """Return the batch of `function` applied to the corresponding tensors of `batches`."""

    def map_field(*fields: Any) -> Any:
        if isinstance(fields[0], dict):
            return {name: function(*(field[name] for field in fields)) for name in fields[0]}
        return function(*fields)

    return ReplayBatch(*map(map_field, *batches))


def accumulate_n_step(steps: Iterable[tuple[Any, Any]]) -> tuple[Any, Any]:
    """Return the n-step reward and discount of consecutive `(reward, discount)` pairs."""
    (total_reward, total_discount), *later_steps = steps
    for reward, discount in later_steps:
        total_reward = total_reward + total_discount * reward
        total_discount = total_discount * discount
    return total_reward, total_discount


class BatchConverter:
    """Converts arrays in sensor and command units to a `ReplayBatch` on the CPU."""

    def __init__(self, spec: TaskSpec, discount: float) -> None:
        self.reward_scale = np.abs([weight or 1 for weight in spec.reward_weights])
        """Each reward component is learnt at its weighted size, so that its unit has no effect."""
        self._spec = spec
        self._scaler = ActionScaler(spec)
        self._discount = discount

    def convert_transitions(self, rows: Transitions) -> ReplayBatch:
        """Return one single-step row for each transition."""
        return self.convert_columns(
            self._spec.select_inputs(rows.observations, rows.last_command),
            self.get_actions(rows),
            rows.reward,
            self._spec.select_inputs(rows.next_observations, rows.command),
            # A terminal state stops the bootstrap; a truncation does not.
            self._discount * ~rows.terminated,
        )

    def get_actions(self, rows: Transitions) -> Array:
        """Return the `action` column, or derive it from `command` if `rows` have none."""
        if rows.action is None:
            return self._scaler.compute_action(rows.command, rows.observations)
        return rows.action

    def convert_columns(
        self,
        inputs: Mapping[str, Array],
        action: Array,
        reward: Array,
        next_inputs: Mapping[str, Array],
        discount: Array,
    ) -> ReplayBatch:
        """Return a batch for policy inputs, unscaled rewards and discounts shaped (rows,)."""
        return ReplayBatch(
            {name: torch.tensor(values) for name, values in inputs.items()},
            torch.tensor(action, dtype=torch.float32),
            torch.tensor(reward * self.reward_scale, dtype=torch.float32),
            {name: torch.tensor(values) for name, values in next_inputs.items()},
            torch.tensor(discount[:, None], dtype=torch.float32),
        )
