"""Transitions of any number of actors, in the order in which the learner received them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.data.transitions import Transitions


@dataclass(frozen=True, eq=False)
class InterleavedTransitions:
    """Many small batches of several actors, merged into one block for storage and replay."""

    rows: Transitions
    """The columns. `rows.actor` and `rows.first` are unspecified."""
    actors: list[str]
    owner: Array
    """Each row's index into `actors`: int32 with shape (rows,)."""
    sequence: Array
    """Each row's sequence number within its actor: int64 with shape (rows,)."""

    def __len__(self) -> int:
        return len(self.owner)

    @classmethod
    def from_batch(cls, batch: Transitions) -> "InterleavedTransitions":
        """Wrap one actor's batch without copying its columns."""
        sequence = np.arange(batch.first, batch.end, dtype=np.int64)
        return cls(batch, [batch.actor], np.zeros(len(batch), np.int32), sequence)

    @classmethod
    def concatenate(cls, blocks: Sequence["InterleavedTransitions"]) -> "InterleavedTransitions":
        """Join `blocks` in order, merging their actor lists."""
        actor_indices: dict[str, int] = {}
        owners = []
        for block in blocks:
            indices = [
                actor_indices.setdefault(actor, len(actor_indices)) for actor in block.actors
            ]
            owners.append(np.array(indices, np.int32)[block.owner])
        rows = Transitions.concatenate([block.rows for block in blocks])
        sequence = np.concatenate([block.sequence for block in blocks])
        return cls(rows, list(actor_indices), np.concatenate(owners), sequence)

    def slice_rows(self, start: int, stop: int | None) -> "InterleavedTransitions":
        """Return a view of the rows `[start:stop]`."""
        index = slice(start, stop)
        return InterleavedTransitions(
            self.rows.slice_rows(start, stop), self.actors, self.owner[index], self.sequence[index]
        )

    def iterate_batches(self) -> Iterator[Transitions]:
        """Yield each maximal range of consecutive rows of one actor as a batch."""
        is_boundary = (np.diff(self.owner) != 0) | (np.diff(self.sequence) != 1)
        starts, columns = [0, *(np.flatnonzero(is_boundary) + 1).tolist()], self.rows.get_columns()
        for start, stop in zip(starts, [*starts[1:], None], strict=True):
            yield Transitions.from_columns(
                self.actors[self.owner[start]],
                int(self.sequence[start]),
                {name: column[start:stop] for name, column in columns.items()},
            )

    def group_by_actor(self) -> Iterator[tuple[str, Array, Array]]:
        """Yield `(actor, indices, is_continued)` for each actor that has rows.

        `indices` are the actor's n row indices. `is_continued` has shape (n - 1,), and element i
        is whether row `indices[i + 1]` is the next step of the episode of row `indices[i]`.
        """
        is_done, episode = self.rows.terminated | self.rows.truncated, self.rows.episode
        for actor_index, actor in enumerate(self.actors):
            if len(indices := np.flatnonzero(self.owner == actor_index)):
                current, following = indices[:-1], indices[1:]
                is_continued = ~is_done[current] & (episode[current] == episode[following])
                is_continued &= self.sequence[current] + 1 == self.sequence[following]
                yield actor, indices, is_continued
