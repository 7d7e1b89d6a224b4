"""The files in which one actor process stores its unacknowledged transitions."""

import fcntl
import os
import shutil
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ddpg_ros.storage.files import append_bytes, write_atomically
from ddpg_ros.storage.frames import decode_frames, encode_frames

_SEQUENCE_RANGE = struct.Struct("<QQ")


class EncodedBatch(NamedTuple):
    """A `ddpg/transitions` payload with the sequence numbers `[first, end)`."""

    first: int
    end: int
    payload: bytes


class Spool:
    """A directory of segment files, locked while an actor owns it. Every method may block.

    A segment is identified by the sequence number of its first transition.
    """

    def __init__(self, parent: Path, task_digest: str, actor: str) -> None:
        self.actor = actor
        self.directory = parent / f"{task_digest}-{actor}"
        self.run_id = ""
        """The run that has the actor's earlier transitions; empty until a status is received."""
        self._written_run_id = ""
        self._lock_descriptor: int | None = None

    @classmethod
    def lock_orphaned_spools(cls, parent: Path, task_digest: str, run_id: str) -> Iterator["Spool"]:
        """Lock and yield the spools that no live actor owns and that belong to no other run."""
        for directory in sorted({path.parent for path in parent.glob(f"{task_digest}-*/*.log")}):
            spool = cls(parent, task_digest, directory.name.partition("-")[2])
            run_file = directory / "run"
            with suppress(OSError):
                if not run_file.exists() or run_file.read_bytes() == run_id.encode():
                    spool.run_id = run_id
                    spool._prepare_directory()
                    yield spool

    def list_segments(self) -> list[int]:
        """Return the IDs of the segments on disk, in ascending order."""
        stems = (path.stem for path in self.directory.glob("*.log"))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def append_batches(
        self, segment_id: int, batches: Sequence[EncodedBatch], durable: bool
    ) -> None:
        """Append `batches` to a segment, with fsync if `durable`, or raise OSError."""
        self._prepare_directory()
        content = encode_frames(
            _SEQUENCE_RANGE.pack(first, end) + payload for first, end, payload in batches
        )
        append_bytes(self._get_path(segment_id), content, durable=durable)

    def read_batches(self, segment_id: int) -> list[EncodedBatch]:
        """Return a segment's valid batches. The learner logs any gap when it is notified of it."""
        try:
            frames = decode_frames(self._get_path(segment_id).read_bytes()).payloads
        except OSError:
            return []
        return [
            EncodedBatch._make((*_SEQUENCE_RANGE.unpack_from(frame), frame[_SEQUENCE_RANGE.size :]))
            for frame in frames
            if len(frame) > _SEQUENCE_RANGE.size
        ]

    def delete_segment(self, segment_id: int) -> None:
        """Delete a segment's file, ignoring any OSError."""
        with suppress(OSError):
            self._get_path(segment_id).unlink()

    def close(self, keep_files: bool) -> None:
        """Release the lock, after deleting the directory unless `keep_files`."""
        if self._lock_descriptor is not None:
            if not keep_files:
                shutil.rmtree(self.directory, ignore_errors=True)
            os.close(self._lock_descriptor)

    def _prepare_directory(self) -> None:
        """Create and lock the directory, and write `run_id` if it has changed."""
        if self._lock_descriptor is None:
            self.directory.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.directory, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                os.close(descriptor)
                raise
            self._lock_descriptor = descriptor
        if (run_id := self.run_id) != self._written_run_id:
            write_atomically(self.directory / "run", run_id.encode())
            self._written_run_id = run_id

    def _get_path(self, segment_id: int) -> Path:
        return self.directory / f"{segment_id:012}.log"
