"""Reads the messages of selected topics from a rosbag2 recording."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from ddpg_ros.errors import InputError, describe_exception
from ddpg_ros.messages.types import is_same_type

_STORAGE_PATTERNS = "*.mcap", "*.db3"


class BagReader(ExitStack):
    """An open bag. `path` is its directory or one of its storage files.

    Raises:
        InputError: `path` does not exist or is not a readable bag.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._digest = hashlib.sha256()
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        files = [path]
        if path.is_dir() and not (path / "metadata.yaml").exists():
            # The recorder writes metadata.yaml last, so it is missing after a power loss.
            files = sorted(file for pattern in _STORAGE_PATTERNS for file in path.glob(pattern))
            if not files:
                raise InputError(f"{path}: contains no metadata.yaml, .mcap or .db3 file")
        with self._convert_read_errors():
            for file in sorted(path.glob("*.db3")) if path.is_dir() else files:
                _check_last_page(file)
            # Older sqlite3 bags contain no message definitions.
            reader = AnyReader(files, default_typestore=get_typestore(Stores.ROS2_JAZZY))
            self._reader = self.enter_context(reader)
        self.types = {
            connection.topic: connection.msgtype
            for connection in reader.connections
            if connection.msgcount
        }
        """The message type of each topic that has messages."""

    @property
    def digest(self) -> str:
        """The hash of the messages read so far, independent of the path and storage format."""
        return self._digest.hexdigest()[:16]

    def find_topic(self, topic: str) -> str | None:
        """Return the recorded name of `topic`, which may have a namespace prefix, or None."""
        suffix = "/" + topic.removeprefix("/")
        matches = (
            [suffix]
            if suffix in self.types
            else [name for name in self.types if name.endswith(suffix)]
        )
        if len(matches) > 1:
            raise InputError(
                f"{self.path}: {topic} is ambiguous: {' or '.join(matches)}; use the absolute name"
            )
        return matches[0] if matches else None

    def require_topic(self, topic: str, message_type: str | None, role: str) -> str:
        """Return the recorded name of `topic`; `role` describes it in error messages.

        Raises:
            InputError: The topic is absent, or `message_type` is given and is not its type.
        """
        if (recorded := self.find_topic(topic)) is None:
            available = ", ".join(sorted(self.types)) or "none"
            raise InputError(f"{self.path}: has no {role} {topic}; its topics are: {available}")
        if message_type and not is_same_type(self.types[recorded], message_type):
            raise InputError(
                f"{self.path}: {recorded} is {self.types[recorded]}, "
                f"but the task expects {message_type}"
            )
        return recorded

    def is_latched(self, recorded: str) -> bool:
        """Return whether a publisher of topic `recorded` had transient-local durability."""
        return any(
            profile.durability.name == "TRANSIENT_LOCAL"
            for connection in self._reader.connections
            if connection.topic == recorded
            for profile in getattr(connection.ext, "offered_qos_profiles", ())
        )

    def read_messages(self, names: Mapping[str, str]) -> Iterator[tuple[str, int, Any]]:
        """Yield `(names[topic], receive time in ns, message)` for the topics in `names`."""
        connections = [
            connection for connection in self._reader.connections if connection.topic in names
        ]
        with self._convert_read_errors():
            for connection, received_ns, data in self._reader.messages(connections):
                self._digest.update(received_ns.to_bytes(8, "little") + data)
                message = self._reader.deserialize(data, connection.msgtype)
                yield names[connection.topic], received_ns, message

    @contextmanager
    def _convert_read_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError(
                f"{self.path}: cannot be read as a rosbag2 ({describe_exception(error):.200}). If "
                "the file is truncated, `mcap recover` or sqlite3's `.recover` restores the "
                "valid messages"
            ) from error


def _check_last_page(path: Path) -> None:
    """Raise ValueError for a truncated last page, which SQLite would silently pad with zeros."""
    with path.open("rb") as file:
        header = file.read(18)
    if header.startswith(b"SQLite"):
        # The value 1 encodes a page size of 65,536 bytes.
        page_size = int.from_bytes(header[16:], "big")
        page_size = page_size if page_size > 1 else 65_536
        if path.stat().st_size % page_size:
            raise ValueError(f"{path.name} is truncated: size is not a multiple of {page_size=}")
