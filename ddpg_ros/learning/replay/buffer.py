"""A ring buffer of the newest transitions, sampled as n-step transitions."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddpg_ros.arrays import Array
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.learning.replay.batch import ReplayBatch, accumulate_n_step, map_tensors
from ddpg_ros.learning.replay.observation_store import ObservationStore, grow_tensor
from ddpg_ros.learning.replay.priorities import PriorityTree
from ddpg_ros.task.schema.learner import LearnerSettings


class _OpenEpisode(NamedTuple):
    episode: int
    next_sequence: int
    last_row_number: int
    """The number of rows that were inserted before the episode's last row."""


class ReplayBuffer:
    """Each row links to its successor, the next row of its episode, or to itself if it has none.

    A row owns the slot of its observation. Its next observation is the successor's slot, and has
    a slot of its own only if there is no successor or the two differ. Memory grows with the
    content. Sampling reads sizes from tensors, so a CUDA graph can contain it.
    """

    def __init__(self, settings: LearnerSettings, spec: TaskSpec, device: str) -> None:
        prioritised = settings.prioritised
        self.priorities = PriorityTree(prioritised.alpha, device) if prioritised else None
        self.observations = ObservationStore(spec.inputs, settings.replay_size, device)
        self._capacity = settings.replay_size
        self._n_step = settings.window_steps
        self._device = device
        widths = {"action": spec.action_size, "reward": spec.reward_size, "discount": 1}
        self._columns = {
            name: torch.empty(0, width, device=device) for name, width in widths.items()
        }
        for name in "slot", "next_slot", "successor":
            self._columns[name] = torch.empty(0, dtype=torch.int32, device=device)
        self._inserted_count = 0
        self._length_tensor = torch.zeros((), dtype=torch.int64, device=device)
        self._oldest_index = torch.zeros((), dtype=torch.int64, device=device)
        self._open_episodes: dict[str, _OpenEpisode] = {}

    def __len__(self) -> int:
        return min(self._inserted_count, self._capacity)

    @property
    def allocation(self) -> tuple[int, ...]:
        """The allocated lengths. They change exactly when tensors are reallocated."""
        return len(self._columns["slot"]), *map(len, self.observations.tensors.values())

    def insert_transitions(self, block: InterleavedTransitions, rows: ReplayBatch) -> None:
        """Insert `rows`, the single steps of `block`, and link those of one episode."""
        first_number, successors, links = self._inserted_count, np.arange(len(block)), []
        episodes, is_last = block.rows.episode, block.rows.terminated | block.rows.truncated
        for actor, indices, continues in block.group_by_actor():
            successors[indices[:-1][continues]] = indices[1:][continues]
            first, last = int(indices[0]), int(indices[-1])
            previous = self._open_episodes.pop(actor, None)
            if previous and previous[:2] == (episodes[first], block.sequence[first]):
                links.append((previous.last_row_number, first_number + first))
            if not is_last[last]:
                self._open_episodes[actor] = _OpenEpisode(
                    int(episodes[last]), int(block.sequence[last]) + 1, first_number + last
                )
        self._write_rows(rows, successors)
        for row_number, successor_number in links:
            if row_number >= self._inserted_count - len(self):
                self._link_rows(row_number % self._capacity, successor_number % self._capacity)

    def insert_unlinked(self, rows: ReplayBatch) -> None:
        """Insert rows that already are n-step transitions."""
        self._write_rows(rows, np.arange(len(rows.action)))

    def sample_indices(self, count: int, generator: torch.Generator, favour_recent: bool) -> Tensor:
        """Return `count` row indices: uniform, or with a probability that is linear in the rank."""
        shape = 2 if favour_recent else 1, count
        ranks = torch.randint(2**62, shape, generator=generator, device=self._device)
        # The maximum of two uniform ranks has a linear density.
        return ((ranks % self._length_tensor).amax(dim=0) + self._oldest_index) % self._capacity

    def get_newest_indices(self, count: int) -> Tensor:
        """Return the indices of the newest `count` rows, or of all rows, oldest first."""
        first_number = self._inserted_count - min(count, len(self))
        numbers = torch.arange(first_number, self._inserted_count, device=self._device)
        return numbers % self._capacity

    def gather_batch(self, indices: Tensor) -> ReplayBatch:
        """Return the n-step transition that starts at each of `indices`."""

        def gather_column(name: str, indices: Tensor) -> Tensor:
            return self._columns[name].index_select(0, indices)

        last = indices
        steps = [(gather_column("reward", last), gather_column("discount", last))]
        for _ in range(self._n_step - 1):
            previous, last = last, gather_column("successor", last)
            continues = (last != previous).unsqueeze(1)
            reward, discount = gather_column("reward", last), gather_column("discount", last)
            steps.append((reward.where(continues, 0), discount.where(continues, 1)))
        reward, discount = accumulate_n_step(steps)
        return ReplayBatch(
            self.observations.gather_rows(gather_column("slot", indices)),
            gather_column("action", indices),
            reward,
            self.observations.gather_rows(gather_column("next_slot", last)),
            discount,
        )

    def _write_rows(self, rows: ReplayBatch, successors: Array) -> None:
        """`successors` has the index in `rows` of each row's successor."""
        row_count = len(successors)
        self._evict_rows(min(len(self), len(self) + row_count - self._capacity))
        self._inserted_count += row_count
        skipped_count = max(0, row_count - self._capacity)
        rows = map_tensors(lambda tensor: tensor[skipped_count:], rows)
        successor = torch.from_numpy(successors[skipped_count:] - skipped_count)

        is_shared = successor != torch.arange(len(successor))
        for name, values in rows.observations.items():
            is_shared &= (values[successor] == rows.next_observations[name]).flatten(1).all(dim=1)
        unshared = {name: values[~is_shared] for name, values in rows.next_observations.items()}
        slots, successor = (
            self.observations.insert_rows(rows.observations),
            successor.to(self._device),
        )
        next_slots = slots[successor]
        next_slots[~is_shared.to(self._device)] = self.observations.insert_rows(unshared)

        indices = self.get_newest_indices(row_count)
        columns = {"action": rows.action, "reward": rows.reward, "discount": rows.discount}
        columns |= {"slot": slots, "next_slot": next_slots, "successor": indices[successor].int()}
        for name, values in columns.items():
            self._columns[name] = grow_tensor(self._columns[name], len(self), self._capacity)
            self._columns[name][indices] = values.to(self._device)
        self._length_tensor.fill_(len(self))
        self._oldest_index.fill_((self._inserted_count - len(self)) % self._capacity)
        if self.priorities:
            self.priorities.insert_rows(indices, len(self._columns["slot"]))

    def _link_rows(self, index: int, successor: int) -> None:
        columns = self._columns
        columns["successor"][index] = successor
        own_slot, successor_slot = int(columns["next_slot"][index]), int(columns["slot"][successor])
        tensors = self.observations.tensors.values()
        if all(torch.equal(tensor[own_slot], tensor[successor_slot]) for tensor in tensors):
            self.observations.release_slots(torch.tensor([own_slot]))
            columns["next_slot"][index] = successor_slot

    def _evict_rows(self, count: int) -> None:
        """Release the slots of the oldest `count` rows. A successor always outlives its row."""
        if count > 0:
            columns = self._columns
            indices = (
                torch.arange(count, device=self._device) + self._oldest_index
            ) % self._capacity
            next_slots = columns["next_slot"][indices]
            is_shared = next_slots == columns["slot"][columns["successor"][indices]]
            self.observations.release_slots(columns["slot"][indices])
            self.observations.release_slots(next_slots[~is_shared])
