"""Samples batches from the replay buffer, its hindsight copies and the demonstrations."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddpg_ros.arrays import ArrayDict
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.data.transitions import DEMONSTRATION_SOURCES
from ddpg_ros.learning.replay.batch import BatchConverter, ReplayBatch, map_tensors
from ddpg_ros.learning.replay.buffer import ReplayBuffer
from ddpg_ros.learning.replay.hindsight import HindsightRelabeller
from ddpg_ros.learning.replay.value_scale import ValueScaleEstimator
from ddpg_ros.task.schema.task import Task

_MAX_PREFETCHED_VALUES = 500_000


class SampledBatches(NamedTuple):
    batches: ReplayBatch
    """With the leading dimensions (batches, batch_size). Demonstrations end each batch."""
    indices: Tensor
    """The replay buffer's index of each row that is not a demonstration, flattened."""
    importance: Tensor | None
    """Under prioritised replay, which samples one batch at a time: shaped (batch_size, 1)."""


class ReplaySampler:
    """Owns the replay buffer, and a second one in which new data cannot evict demonstrations."""

    def __init__(self, task: Task, spec: TaskSpec, device: str) -> None:
        self._settings = settings = task.learner
        self.converter = BatchConverter(spec, settings.discount)
        self.buffer = ReplayBuffer(settings, spec, device)
        self.value_scale = ValueScaleEstimator(spec.reward_size)
        self.has_terminal_states = False
        self.hindsight = HindsightRelabeller(task, spec) if settings.hindsight else None
        row_size = 2 * spec.input_size + spec.action_size + spec.reward_size + 1
        batch_count = max(1, _MAX_PREFETCHED_VALUES // (settings.batch_size * row_size))
        # Priorities change with each update.
        self.max_batch_count = 1 if settings.prioritised else batch_count
        uniform_settings = settings.model_copy(update={"prioritised": None})
        self._demonstrations = ReplayBuffer(uniform_settings, spec, device)

    @property
    def demonstration_row_count(self) -> int:
        """The number of demonstrations in each batch."""
        fraction = self._settings.demonstration_share if len(self._demonstrations) else 0
        return int(self._settings.batch_size * fraction)

    @property
    def allocation(self) -> tuple[int, ...]:
        """It changes whenever a tensor that sampling reads is reallocated."""
        return self.buffer.allocation + self._demonstrations.allocation

    def insert_transitions(self, block: InterleavedTransitions) -> ArrayDict:
        """Insert `block` and its hindsight copies, and return the policy inputs of all new rows."""
        inserted = (
            self._insert_with_copies(block) if self.hindsight else [self._insert_steps(block)]
        )
        rows = map_tensors(lambda *tensors: torch.cat(tensors), *inserted)
        self.value_scale.add_rows(rows.reward.numpy(), rows.discount.numpy()[:, 0])
        return {name: tensor.numpy() for name, tensor in rows.observations.items()}

    def sample_batches(
        self,
        count: int,
        generator: torch.Generator,
        favour_recent: bool = False,
        importance_exponent: Tensor | float = 0.0,
    ) -> SampledBatches:
        """Sample `count` batches, at most `max_batch_count`, in one vectorised operation."""
        demonstration_count, importance = self.demonstration_row_count, None
        row_count = count * (self._settings.batch_size - demonstration_count)
        if priorities := self.buffer.priorities:
            indices, importance = priorities.sample_indices(
                row_count, importance_exponent, generator
            )
        else:
            indices = self.buffer.sample_indices(row_count, generator, favour_recent)
        parts = [self.buffer.gather_batch(indices)]
        if demonstration_count:
            buffer = self._demonstrations
            parts.append(
                buffer.gather_batch(
                    buffer.sample_indices(count * demonstration_count, generator, False)
                )
            )
            if importance is not None:
                importance = torch.cat([importance, importance.new_ones(demonstration_count, 1)])

        def join_parts(*tensors: Tensor) -> Tensor:
            batches = [tensor.view(count, -1, *tensor.shape[1:]) for tensor in tensors]
            return torch.cat(batches, dim=1) if demonstration_count else batches[0]

        return SampledBatches(map_tensors(join_parts, *parts), indices, importance)

    def _insert_with_copies(self, block: InterleavedTransitions) -> list[ReplayBatch]:
        assert self.hindsight is not None
        # Relabelling comes first, so that an error in a user function leaves the buffer unchanged.
        items = [
            item for batch in block.iterate_batches() for item in self.hindsight.add_batch(batch)
        ]
        inserted = []
        for item in items:
            if isinstance(item, ReplayBatch):
                self.buffer.insert_unlinked(item)
                self.has_terminal_states |= not item.discount.all()
                inserted.append(item)
            else:
                inserted.append(self._insert_steps(InterleavedTransitions.from_batch(item)))
        return inserted

    def _insert_steps(self, block: InterleavedTransitions) -> ReplayBatch:
        rows = self.converter.convert_transitions(block.rows)
        self.buffer.insert_transitions(block, rows)
        self.has_terminal_states |= bool(block.rows.terminated.any())
        is_demonstration = np.isin(block.rows.source, DEMONSTRATION_SOURCES)
        boundaries = np.flatnonzero(np.diff(is_demonstration, prepend=False, append=False))
        for start, stop in boundaries.reshape(-1, 2).tolist():
            segment = map_tensors(itemgetter(slice(start, stop)), rows)
            self._demonstrations.insert_transitions(block.slice_rows(start, stop), segment)
        return rows
