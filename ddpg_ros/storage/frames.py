"""Checksummed frames for append-only files. Corruption invalidates only the frames it overlaps."""

import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

_MAGIC = b"DDPG"
_FRAME_HEADER = struct.Struct("<4sII")
"""The magic bytes, then the length and the CRC-32 of the payload that follows."""


class DecodedFrames(NamedTuple):
    """The valid frames of a file, and where it is corrupt."""

    payloads: list[bytes]
    corrupt_offset: int | None
    """The offset of the first invalid byte range that precedes a valid frame."""
    is_truncated: bool
    """Whether the file ends in an invalid frame, as after a crash or during a write."""


def encode_frames(payloads: Iterable[bytes]) -> bytes:
    """Return the concatenated frames of `payloads`."""
    return b"".join(
        _FRAME_HEADER.pack(_MAGIC, len(payload), zlib.crc32(payload)) + payload
        for payload in payloads
    )


def decode_frames(content: bytes) -> DecodedFrames:
    """Return every frame of `content` that has a valid checksum."""
    payloads, corrupt_offset, valid_end = [], None, 0
    start, view = content.find(_MAGIC), memoryview(content)
    while 0 <= start <= len(content) - _FRAME_HEADER.size:
        _, length, checksum = _FRAME_HEADER.unpack_from(content, start)
        end = start + _FRAME_HEADER.size + length
        if length and end <= len(content) and zlib.crc32(view[end - length : end]) == checksum:
            payloads.append(content[end - length : end])
            if start != valid_end and corrupt_offset is None:
                corrupt_offset = valid_end
            valid_end = end
        start = content.find(_MAGIC, max(valid_end, start + 1))
    return DecodedFrames(payloads, corrupt_offset, valid_end < len(content))
