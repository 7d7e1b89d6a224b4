"""File writes that are atomic under power loss or a full disk."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ddpg_ros.errors import InputError
from ddpg_ros.task.size_limits import MAX_FILE_BYTES, check_size

T = TypeVar("T")


def write_atomically(
    path: Path, content: bytes, *, durable: bool = True, backup_path: Path | None = None
) -> None:
    """Replace `path` so that readers see either the old or the new content.

    Args:
        path: The file to write.
        content: The new content.
        durable: Whether to fsync. If false, a power loss can destroy both contents.
        backup_path: If given, an existing file is renamed to it.
    """
    temporary_path = path.with_name(f".{path.name}.part")
    try:
        _write_bytes(temporary_path, "wb", content, durable)
    except OSError as error:
        with suppress(OSError):
            temporary_path.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
    if backup_path and path.exists():
        path.replace(backup_path)
    temporary_path.replace(path)
    if durable:
        _sync_directory(path.parent)


def append_bytes(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Append to `path`, with fsync if `durable`. On OSError the file keeps its previous size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    size = path.stat().st_size if path.exists() else 0
    try:
        _write_bytes(path, "ab", content, durable)
        if durable and not size:
            _sync_directory(path.parent)
            _sync_directory(path.parent.parent)
    except OSError as error:
        with suppress(OSError):
            os.truncate(path, size)
        raise OSError(error.errno, error.strerror, str(path)) from None


def decode_file(decode: Callable[[bytes], T], path: Path) -> T:
    """Return `decode` of the file's bytes, or raise InputError prefixed with `path`."""
    try:
        check_size("too large", path.stat().st_size, MAX_FILE_BYTES)
        return decode(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _write_bytes(path: Path, mode: str, content: bytes, durable: bool) -> None:
    with path.open(mode) as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
