"""The experience log: a run's transitions in numbered files, of which only the newest grows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field

from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.record import Record
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.data.transitions import DEMONSTRATION_SOURCES
from ddpg_ros.errors import InputError
from ddpg_ros.reporting import WarningCallback
from ddpg_ros.storage.files import append_bytes, decode_file, write_atomically
from ddpg_ros.storage.frames import decode_frames, encode_frames
from ddpg_ros.storage.migrations.transitions import derive_missing_action, migrate_transitions_v1
from ddpg_ros.storage.payload import Format
from ddpg_ros.storage.transition_codec import pack_transitions, unpack_transitions

_MAX_FILE_BYTES = 16 * 2**20
_MAX_FILE_FRAMES = 256
_MAX_FRAME_BYTES = _MAX_FILE_BYTES // 4
_SMALL_FRAME_BYTES = 2**16


class _Header(Record):
    first: int = Field(ge=0, lt=2**62)
    actors: list[str]


_FORMAT = Format("ddpg_ros.experience", 2, _Header, migrations={1: migrate_transitions_v1})


class LogEntry(NamedTuple):
    """The content of one frame of the log."""

    first: int
    """The run's transition count before `block`."""
    block: InterleavedTransitions

    @property
    def end(self) -> int:
        """The run's transition count after `block`."""
        return self.first + len(self.block)

    def slice_after(self, count: int) -> "LogEntry | None":
        """Return the rows after the run's first `count` transitions, or None if there are none."""
        if self.end <= count:
            return None
        start = max(0, count - self.first)
        return LogEntry(self.first + start, self.block.slice_rows(start, None))


def encode_entry(entry: LogEntry) -> bytes:
    """Serialise `entry` as a `ddpg_ros.experience` payload."""
    block = entry.block
    tensors = pack_transitions(block.rows, block.owner)
    tensors |= {"owner": block.owner, "sequence": block.sequence}
    return _FORMAT.encode(_Header(first=entry.first, actors=block.actors), tensors)


def decode_entry(payload: bytes) -> LogEntry:
    """Deserialise a payload of any released version, or raise InputError."""
    header, tensors = _FORMAT.decode(payload)
    owner, sequence = (tensors.pop(name, np.empty(0)) for name in ("owner", "sequence"))
    if owner.dtype != np.int32 or sequence.dtype != np.int64 or owner.shape != sequence.shape:
        raise InputError(
            f"'owner' is {owner.dtype}{list(owner.shape)} and 'sequence' is "
            f"{sequence.dtype}{list(sequence.shape)}; expected int32 and int64 of equal shape"
        )
    actor_count = len(header.actors)
    if owner.ndim != 1 or not owner.size or not 0 <= owner.min() <= owner.max() < actor_count:
        raise InputError(f"'owner' is not a non-empty vector of indices in [0, {actor_count})")
    rows = unpack_transitions("", 0, tensors, owner)
    return LogEntry(header.first, InterleavedTransitions(rows, header.actors, owner, sequence))


def list_log_files(directory: Path) -> list[Path]:
    """Return the log files in `directory`, oldest first."""
    paths = (path for path in directory.glob("*.log") if path.stem.isdecimal())
    return sorted(paths, key=lambda path: int(path.stem))


def read_log(
    directory: Path, warn: WarningCallback, spec: TaskSpec | None = None
) -> Iterator[LogEntry]:
    """Yield every valid frame of the log in `directory`, oldest first.

    Args:
        directory: The run's `experience` directory.
        warn: Called for a corrupt frame, except at the end of a file: a learner may be writing it.
        spec: If given, it is used to derive `action` for version 1 frames, which have none.
    """
    for path in list_log_files(directory):
        # A learner at storage.experience_mb can delete an old file at any time.
        if not path.exists():
            continue
        log_file = decode_file(_decode_log_file, path)
        if log_file.corrupt_offset is not None:
            warn(f"{path}: damaged at byte {log_file.corrupt_offset}; reading the valid frames")
        for first, block in log_file.entries:
            if spec is not None:
                block = replace(block, rows=derive_missing_action(block.rows, spec))
            yield LogEntry(first, block)


class _LogFile(NamedTuple):
    entries: list[LogEntry]
    corrupt_offset: int | None
    is_truncated: bool
    is_current_version: bool


def _decode_log_file(content: bytes) -> _LogFile:
    payloads, corrupt_offset, is_truncated = decode_frames(content)
    entries = [decode_entry(payload) for payload in payloads]
    # One writer creates a file, so all of its frames have one version.
    is_current_version = not payloads or _FORMAT.is_current_version(payloads[0])
    return _LogFile(entries, corrupt_offset, is_truncated, is_current_version)


class _FileSummary(NamedTuple):
    """The fields are in the order of the deletion sort key."""

    has_demonstrations: bool
    end: int


class LogWriter:
    """Appends to the log. Each instance starts a new file, so it never extends a truncated one.

    Args:
        directory: The run's `experience` directory.
        limit_mb: The size limit of all files together, in megabytes; None for no limit.
        warn: Called for a truncated file, and when the limit first deletes a file.
    """

    def __init__(self, directory: Path, limit_mb: float | None, warn: WarningCallback) -> None:
        self._directory = directory
        self._limit_bytes = limit_mb and limit_mb * 1e6
        self._max_file_bytes = min(_MAX_FILE_BYTES, (self._limit_bytes or np.inf) / 8)
        self._warn = warn
        self._has_deleted = False
        self._summaries: dict[Path, _FileSummary] = {}
        self._file_number = self._frame_count = self._file_bytes = 0
        if paths := list_log_files(directory):
            self._file_number = int(paths[-1].stem)
            self._compact_file(paths[-1])
        self._file_number += 1

    def append_blocks(self, first: int, blocks: Sequence[InterleavedTransitions]) -> None:
        """Write `blocks` durably, after the run's `first` transitions; on OSError, write none."""
        if self._frame_count >= _MAX_FILE_FRAMES or self._file_bytes >= self._max_file_bytes:
            finished_path = self._path
            self._file_number += 1
            self._frame_count = self._file_bytes = 0
            self._compact_file(finished_path)
        block = InterleavedTransitions.concatenate(blocks)
        row_bytes = sum(column[:1].nbytes for column in block.rows.get_columns().values())
        # A large import is split, because one corrupt byte invalidates its entire frame.
        frame_rows = max(1, _MAX_FRAME_BYTES // row_bytes)
        payloads = [
            encode_entry(LogEntry(first + start, block.slice_rows(start, start + frame_rows)))
            for start in range(0, len(block), frame_rows)
        ]
        content = encode_frames(payloads)
        append_bytes(self._path, content)
        self._frame_count += len(payloads)
        self._file_bytes += len(content)

    def enforce_size_limit(self, checkpointed_count: int) -> None:
        """Delete files within the first `checkpointed_count` transitions until the log fits.

        The oldest are deleted first, and files with demonstrations last.
        """
        if not self._limit_bytes:
            return
        sizes = {path: path.stat().st_size for path in list_log_files(self._directory)}
        excess_bytes = sum(sizes.values()) - self._limit_bytes
        if excess_bytes <= 0:
            return
        for path in sorted(sizes.keys() - {self._path}, key=self._summarise_file):
            if excess_bytes > 0 and self._summarise_file(path).end <= checkpointed_count:
                path.unlink()
                del self._summaries[path]
                excess_bytes -= sizes[path]
                if not self._has_deleted:
                    self._warn(
                        f"{self._directory} has reached storage.experience_mb="
                        f"{self._limit_bytes / 1e6:g}: deleting the oldest files"
                    )
                self._has_deleted = True

    @property
    def _path(self) -> Path:
        return self._directory / f"{self._file_number:06}.log"

    def _summarise_file(self, path: Path) -> _FileSummary:
        """Return the cached summary of a finished file."""
        if path not in self._summaries:
            entries = decode_file(_decode_log_file, path).entries
            has_demonstrations = any(
                np.isin(entry.block.rows.source, DEMONSTRATION_SOURCES).any() for entry in entries
            )
            end = max((entry.end for entry in entries), default=0)
            self._summaries[path] = _FileSummary(has_demonstrations, end)
        return self._summaries[path]

    def _compact_file(self, path: Path) -> None:
        """Merge a finished file's small frames, which would take minutes to read at low rates.

        A file that is corrupt, or of an older format version, is never rewritten.
        """
        entries, corrupt_offset, is_truncated, is_current = decode_file(_decode_log_file, path)
        if is_truncated:
            self._warn(
                f"{path}: the last frame is truncated or corrupt. Earlier frames are kept, and "
                "actors retransmit their unacknowledged transitions"
            )
        if is_truncated or corrupt_offset is not None or not is_current:
            return
        if len(entries) > 1 and path.stat().st_size < len(entries) * _SMALL_FRAME_BYTES:
            block = InterleavedTransitions.concatenate([entry.block for entry in entries])
            write_atomically(path, encode_frames([encode_entry(LogEntry(entries[0].first, block))]))
