"""Stores the recomputed rewards and features of hindsight copies, so that resuming is fast."""

from contextlib import suppress
from pathlib import Path

from ddpg_ros.arrays import ArrayDict
from ddpg_ros.data.record import Record
from ddpg_ros.errors import InputError
from ddpg_ros.storage.files import append_bytes, decode_file
from ddpg_ros.storage.frames import decode_frames, encode_frames
from ddpg_ros.storage.payload import Format

_MAX_FILE_MB = 256


class _Header(Record):
    key: str


_FORMAT = Format("ddpg_ros.hindsight", 2, _Header)


class HindsightCache:
    """Two append-only files of frames. An entry that is missing or corrupt is recomputed."""

    def __init__(self, directory: Path, experience_mb: float | None) -> None:
        """Load the entries in `directory`, which uses at most half of `experience_mb`."""
        self._current, self._previous = directory / "current.log", directory / "previous.log"
        self._max_file_bytes = 1e6 * min(_MAX_FILE_MB, (experience_mb or float("inf")) / 4)
        self._entries: dict[str, ArrayDict] = {}
        for path in self._previous, self._current:
            with suppress(InputError):
                for header, arrays in map(
                    _FORMAT.decode, decode_file(decode_frames, path).payloads
                ):
                    self._entries[header.key] = arrays

    def pop_entry(self, key: str) -> ArrayDict | None:
        """Return the arrays that an earlier start added under `key`, if they still exist."""
        return self._entries.pop(key, None)

    def add_entry(self, key: str, arrays: ArrayDict) -> None:
        """Append an entry. A write error is ignored: the experience log reports a full disk."""
        frame = encode_frames([_FORMAT.encode(_Header(key=key), arrays)])
        with suppress(OSError):
            append_bytes(self._current, frame, durable=False)
            if self._current.stat().st_size > self._max_file_bytes:
                self._current.replace(self._previous)
