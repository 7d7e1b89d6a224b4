"""A batch of consecutive transitions of one actor, stored by column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from ddpg_ros.arrays import Array, ArrayDict, is_all_finite
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError


class Source(IntEnum):
    """The origin of a transition's command."""

    POLICY = 0
    WARMUP = 1
    TAKEOVER = 2
    DEMONSTRATION = 3
    EVALUATION = 4


DEMONSTRATION_SOURCES = [Source.DEMONSTRATION, Source.TAKEOVER]
"""The sources of commands that a human operator gave."""

COLUMN_DTYPES = {
    "episode": np.int64,
    "stamp_ns": np.int64,
    "last_command": np.float64,
    "command": np.float64,
    "reward": np.float64,
    "terminated": np.bool_,
    "truncated": np.bool_,
    "policy_version": np.int64,
    "source": np.uint8,
    "trial": np.int64,
    "interrupted": np.bool_,
}
"""The columns that every batch has, besides the observations."""
OBSERVATION_FIELDS = ("observations", "next_observations")
_OPTIONAL_ROW_KEYS = ("trial", "interrupted")
_MAX_POLICY_VERSION = 2**62 - 1


@dataclass(frozen=True, eq=False)
class Transitions:
    """Row i has the sequence number `first + i`. Values are in sensor and command units.

    A column has shape (rows,) unless its docstring gives another.
    """

    actor: str
    """The ID of one actor process; a restarted actor has a new ID."""
    first: int
    episode: Array
    stamp_ns: Array
    observations: Mapping[str, Array]
    """By name, each with shape (rows, *ObservationSpec.shape)."""
    last_command: Array
    """The command before `command`, with shape (rows, action_size)."""
    command: Array
    """The executed command, with shape (rows, action_size)."""
    reward: Array
    """The unweighted reward terms, with shape (rows, reward_size)."""
    next_observations: Mapping[str, Array]
    """The observations after `command`, shaped like `observations`."""
    terminated: Array
    truncated: Array
    policy_version: Array
    source: Array
    trial: Array
    """The ID of the ARS perturbation; 0 for none."""
    interrupted: Array
    """Whether a stop or a fault, rather than the task, truncated the episode."""
    action: Array | None = None
    """The executed command in policy space: float32 in [-1, 1], shaped like `command`.

    If it is None, the learner derives it from `command`.
    """

    def __len__(self) -> int:
        return len(self.command)

    @property
    def end(self) -> int:
        """The sequence number after the last row."""
        return self.first + len(self)

    @classmethod
    def from_rows(cls, actor: str, first: int, rows: Sequence[Mapping[str, Any]]) -> "Transitions":
        """Build a batch from one mapping per transition, keyed by column name.

        `trial` and `interrupted` default to 0. `action` is None unless every row has one.
        An empty batch only announces `actor` to the learner.
        """
        fields: dict[str, Any] = {
            name: np.array(
                [row.get(name, 0) if name in _OPTIONAL_ROW_KEYS else row[name] for row in rows],
                dtype,
            )
            for name, dtype in COLUMN_DTYPES.items()
        }
        for field in OBSERVATION_FIELDS:
            fields[field] = {
                name: np.array([row[field][name] for row in rows])
                for name in (rows[0][field] if rows else ())
            }
        if rows and all(row.get("action") is not None for row in rows):
            fields["action"] = np.array([row["action"] for row in rows], np.float32)
        return cls(actor, first, **fields)

    @classmethod
    def from_columns(cls, actor: str, first: int, columns: Mapping[str, Array]) -> "Transitions":
        """Build a batch from the result of `get_columns`.

        Raises:
            InputError: A column is missing or has the wrong dtype.
        """
        fields: dict[str, Any] = {field: {} for field in OBSERVATION_FIELDS}
        for key, column in columns.items():
            field, _, name = key.partition("/")
            if field in OBSERVATION_FIELDS:
                fields[field][name] = column
        dtypes = COLUMN_DTYPES | ({"action": np.float32} if "action" in columns else {})
        for name, dtype in dtypes.items():
            if name not in columns or columns[name].dtype != dtype or columns[name].ndim == 0:
                raise InputError(f"there is no {np.dtype(dtype)} column '{name}'")
            fields[name] = columns[name]
        return cls(actor, first, **fields)

    @classmethod
    def concatenate(cls, batches: Sequence["Transitions"]) -> "Transitions":
        """Join consecutive batches of one actor. `action` is None unless every batch has one."""
        parts = [batch.get_columns() for batch in batches]
        if any(batch.action is None for batch in batches):
            parts[0].pop("action", None)
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return cls.from_columns(batches[0].actor, batches[0].first, columns)

    def get_columns(self) -> ArrayDict:
        """Return every array under a flat name, such as `reward` or `observations/scan`."""
        columns = {name: getattr(self, name) for name in COLUMN_DTYPES}
        if self.action is not None:
            columns["action"] = self.action
        for field in OBSERVATION_FIELDS:
            columns |= {f"{field}/{name}": rows for name, rows in getattr(self, field).items()}
        return columns

    def get_step(self, row: int) -> tuple[ArrayDict, Array, ArrayDict]:
        """Return the observations, command and next observations at index `row`."""
        observations, next_observations = (
            {name: rows[row] for name, rows in getattr(self, field).items()}
            for field in OBSERVATION_FIELDS
        )
        return observations, self.command[row], next_observations

    def slice_rows(self, start: int, stop: int | None) -> "Transitions":
        """Return a view of the rows `[start:stop]`; `start` must not be negative."""
        columns = {name: column[start:stop] for name, column in self.get_columns().items()}
        return self.from_columns(self.actor, self.first + start, columns)

    def split_episodes(self) -> Iterator["Transitions"]:
        """Yield one batch per episode, in order. The first and last may be partial episodes."""
        is_boundary = (self.terminated | self.truncated)[:-1] | (np.diff(self.episode) != 0)
        starts = [0, *(np.flatnonzero(is_boundary) + 1).tolist()]
        for start, stop in zip(starts, [*starts[1:], None], strict=True):
            yield self.slice_rows(start, stop) if len(starts) > 1 else self

    def validate_columns(self, spec: TaskSpec) -> None:
        """Raise InputError unless the columns match `spec` and all values are finite.

        A floating-point observation may have any real dtype; any other must have the spec's dtype.
        """
        columns = self.get_columns()
        if not any(column.shape[:1] != (0,) for column in columns.values()):
            return
        row_shapes = _get_row_shapes(spec, has_action=self.action is not None)
        if mismatched := row_shapes.keys() ^ columns.keys():
            raise InputError(
                f"the transitions and the task differ in {', '.join(sorted(mismatched))}"
            )
        for observation in spec.observations:
            for field in OBSERVATION_FIELDS:
                name = f"{field}/{observation.name}"
                _validate_dtype(name, columns[name].dtype, np.dtype(observation.dtype))
        for name, row_shape in row_shapes.items():
            column, expected_shape = columns[name], (len(self), *row_shape)
            if column.shape != expected_shape:
                raise InputError(f"'{name}' has shape {column.shape}, not {expected_shape}")
            if column.dtype.kind == "f" and not is_all_finite(column):
                raise InputError(f"'{name}' holds NaN or inf")
        if self.action is not None:
            if self.action.dtype != np.float32:
                raise InputError(f"'action' has dtype {self.action.dtype}, not float32")
            if (magnitude := np.abs(self.action).max()) > 1:
                raise InputError(f"'action' has magnitude {magnitude:g}, outside [-1, 1]")
        # A resumed learner increments the highest logged version, which must not overflow int64.
        if (version := self.policy_version.max()) > _MAX_POLICY_VERSION:
            raise InputError(f"'policy_version' is out of range: {version} > {_MAX_POLICY_VERSION}")


def _get_row_shapes(spec: TaskSpec, has_action: bool) -> dict[str, tuple[int, ...]]:
    """Return the shape of one row of each column, by flat name."""
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(COLUMN_DTYPES, ())
    shapes["reward"] = (spec.reward_size,)
    shapes["command"] = shapes["last_command"] = (spec.action_size,)
    if has_action:
        shapes["action"] = (spec.action_size,)
    for field in OBSERVATION_FIELDS:
        for observation in spec.observations:
            shapes[f"{field}/{observation.name}"] = observation.shape
    return shapes


def _validate_dtype(name: str, actual: np.dtype[Any], expected: np.dtype[Any]) -> None:
    if actual != expected and not (expected.kind == "f" and actual.kind in "fiub"):
        raise InputError(f"'{name}' has dtype {actual}, not {expected}")
