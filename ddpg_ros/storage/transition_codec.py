"""Lossless packing of transitions into tensors, for the topic and for the experience log.

Within an episode, a row's next observation repeats the following row's observation, and its
`last_command` repeats the preceding row's `command`. Such duplicates are omitted: the tensors
`last_command` and `next_observations/<name>` have only the rows that the boolean tensor
`is_explicit` marks. It has shape (rows, 1 + observation count): column 0 is for `last_command`,
and the others are for the next observations, sorted by name.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.data.transitions import COLUMN_DTYPES, Transitions
from ddpg_ros.errors import InputError

_MASK = "is_explicit"
_OBSERVATION_PREFIXES = ("observations/", "next_observations/")
# Omitted if all zero: in a batch of a few rows, a tensor's descriptor is larger than its data.
_SPARSE_COLUMNS = ("terminated", "truncated", "interrupted", "source", "trial")


class _DuplicateColumn(NamedTuple):
    """A column whose `rows` usually equal the `source_rows` of the column `source_name`."""

    name: str
    rows: Array | slice
    source_name: str
    source_rows: Array | slice


def pack_transitions(batch: Transitions, owner: Array | None = None) -> ArrayDict:
    """Return the tensors that store `batch`.

    Args:
        batch: The rows to store.
        owner: The actor index of each row, with shape (rows,); None if all are of one actor.
    """
    tensors = batch.get_columns()
    duplicates = _list_duplicate_columns(tensors, owner)
    mask = tensors[_MASK] = np.ones((len(batch), len(duplicates)), np.bool_)
    for is_explicit, duplicate in zip(mask.T, duplicates, strict=True):
        column, source = tensors[duplicate.name], tensors.get(duplicate.source_name)
        if source is None or not _has_same_row_type(column, source):
            continue
        if len(column) == len(source) == len(batch):
            is_explicit[duplicate.rows] = _find_differing_rows(
                column[duplicate.rows], source[duplicate.source_rows]
            )
            tensors[duplicate.name] = column[is_explicit]
    for name in _SPARSE_COLUMNS:
        if not np.count_nonzero(tensors[name]):
            del tensors[name]
    return tensors


def unpack_transitions(
    actor: str, first: int, tensors: Mapping[str, Array], owner: Array | None = None
) -> Transitions:
    """Return the batch that `pack_transitions` stored in `tensors` with the same `owner`.

    For any input, the result is at most about twice the size of `tensors`.

    Raises:
        InputError: A tensor is unknown or missing, or the tensors are inconsistent.
    """
    columns = dict(tensors)
    mask = columns.pop(_MASK, None)
    row_count = _count_rows(columns)
    if owner is not None and owner.shape != (row_count,):
        raise InputError(f"'owner' has shape {owner.shape}, not {(row_count,)}")
    duplicates = _list_duplicate_columns(columns, owner)
    mask_shape = (row_count, len(duplicates))
    if mask is None or mask.dtype != np.bool_ or mask.shape != mask_shape:
        raise InputError(f"there is no bool tensor '{_MASK}' of shape {mask_shape}")
    # The comparison normalises bytes other than 0 and 1.
    for is_explicit, duplicate in zip(mask.view(np.uint8).T != 0, duplicates, strict=True):
        if not is_explicit.all():
            columns[duplicate.name] = _restore_column(columns, duplicate, is_explicit)
    for name in _SPARSE_COLUMNS:
        if name not in columns:
            columns[name] = np.zeros(row_count, COLUMN_DTYPES[name])
    for name, column in columns.items():
        if not (
            name in COLUMN_DTYPES or name == "action" or name.startswith(_OBSERVATION_PREFIXES)
        ):
            raise InputError(f"unknown tensor {name!r:.60}")
        if column.shape[:1] != (row_count,):
            raise InputError(f"{name!r:.60} has shape {column.shape}, not {row_count} rows")
    return Transitions.from_columns(actor, first, columns)


def _count_rows(columns: Mapping[str, Array]) -> int:
    """Return the length of `episode`. At 8 bytes per row, the payload's size bounds it."""
    episode = columns.get("episode")
    if episode is None or episode.dtype != np.int64 or episode.ndim != 1:
        raise InputError("there is no one-dimensional int64 column 'episode'")
    return len(episode)


def _list_duplicate_columns(names: Iterable[str], owner: Array | None) -> list[_DuplicateColumn]:
    """Return the deduplicated columns in the order of the mask's columns."""
    preceding, following = _find_adjacent_rows(owner)
    return [_DuplicateColumn("last_command", following, "command", preceding)] + [
        _DuplicateColumn(name, preceding, name.removeprefix("next_"), following)
        for name in sorted(names)
        if name.startswith("next_observations/")
    ]


def _find_adjacent_rows(owner: Array | None) -> tuple[Array | slice, Array | slice]:
    """Return two row indices: element i of the second is the same actor's next row."""
    if owner is None or not np.count_nonzero(owner):
        return slice(None, -1), slice(1, None)
    order = np.argsort(owner, kind="stable")
    is_same_actor = owner[order[:-1]] == owner[order[1:]]
    return order[:-1][is_same_actor], order[1:][is_same_actor]


def _has_same_row_type(column: Array, other: Array) -> bool:
    """Return whether both have rows, of equal dtype and shape."""
    return (
        column.dtype == other.dtype
        and column.ndim == other.ndim > 0
        and column.shape[1:] == other.shape[1:]
    )


def _find_differing_rows(column: Array, other: Array) -> Array:
    """Return a boolean per row. Bits are compared, so -0.0 differs from 0.0 and NaN equals NaN."""
    unsigned = f"u{column.itemsize}"
    differs = column.view(unsigned) != other.view(unsigned)
    return np.asarray(differs.any(axis=tuple(range(1, column.ndim))))


def _restore_column(
    columns: Mapping[str, Array], duplicate: _DuplicateColumn, is_explicit: Array
) -> Array:
    """Return the complete column: its explicit rows, and copies of the source for the others."""
    stored, source = columns.get(duplicate.name), columns.get(duplicate.source_name)
    is_restorable = is_explicit.copy()
    is_restorable[duplicate.rows] = True
    if (
        stored is None
        or source is None
        or not _has_same_row_type(stored, source)
        or len(source) != len(is_explicit)
        or len(stored) != np.count_nonzero(is_explicit)
        or not is_restorable.all()
    ):
        raise InputError(
            f"{duplicate.name!r:.60} is inconsistent with '{_MASK}' or "
            f"{duplicate.source_name!r:.60}"
        )
    column = np.empty_like(source)
    column[duplicate.rows] = source[duplicate.source_rows]
    column[is_explicit] = stored
    return column
