"""The encoding of files and byte messages: safetensors with a versioned JSON header."""

import json
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.background import pause_in_background
from ddpg_ros.errors import InputError, describe_exception
from ddpg_ros.task.size_limits import MAX_FILE_BYTES, check_size

Header = TypeVar("Header", bound=BaseModel)
Migration = Callable[[dict[str, Any], ArrayDict], tuple[dict[str, Any], ArrayDict]]
"""Converts the unvalidated JSON header and the tensors of version n to version n + 1."""

_DTYPES = {
    "BOOL": np.dtype(np.bool_),
    **{f"F{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{
        f"{kind}{8 * size}": np.dtype(f"<{kind.lower()}{size}")
        for kind in "IU"
        for size in (1, 2, 4, 8)
    },
}
_MALFORMED_DATA_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class Format(Generic[Header]):
    """A named, versioned payload format."""

    name: str
    version: int
    """The version that `encode` writes."""
    header: type[Header]
    max_bytes: int = MAX_FILE_BYTES
    checksummed: bool = False
    """Whether the metadata includes a CRC-32. Payloads inside frames use the frame's CRC-32."""
    migrations: Mapping[int, Migration] = field(default_factory=dict)
    """Maps each older version n that `decode` accepts to its migration to version n + 1."""

    def encode(self, header: Header, arrays: Mapping[str, Array]) -> bytes:
        """Serialise `header` and the named tensors in the current version."""
        metadata = {
            "format": self.name,
            "format_version": str(self.version),
            "header": header.model_dump_json(),
        }
        contiguous = {name: np.asarray(values, order="C") for name, values in arrays.items()}
        if self.checksummed:
            metadata["crc32"] = _compute_checksum(metadata["header"], contiguous)
        return safetensors.numpy.save(contiguous, metadata)

    def decode(self, payload: bytes | memoryview) -> tuple[Header, ArrayDict]:
        """Return the header and copies of the tensors, migrated to the current version.

        Raises:
            InputError: The payload is too large, corrupt, or of another format or unknown version.
        """
        check_size("too large", len(payload), self.max_bytes)
        try:
            metadata, arrays = _read_safetensors(memoryview(payload))
        except _MALFORMED_DATA_ERRORS as error:
            raise InputError(f"truncated, damaged or not safetensors ({error})") from None
        version = self._validate_version(metadata)
        header_json = metadata.get("header", "")
        pause_in_background()
        if "crc32" in metadata and metadata["crc32"] != _compute_checksum(header_json, arrays):
            raise InputError("damaged or edited: it does not match the crc32 in its metadata")
        pause_in_background()
        if version != self.version:
            header_json, arrays = self._apply_migrations(version, header_json, arrays)
        return parse_json(self.header, header_json), arrays

    def is_current_version(self, payload: bytes) -> bool:
        """Return whether `payload`, which `decode` has accepted, needs no migration."""
        metadata, _, _ = _read_index(memoryview(payload))
        return self._validate_version(metadata) == self.version

    def _validate_version(self, metadata: Mapping[str, str]) -> int:
        """Return the payload's version, or raise InputError if this format cannot read it."""
        if metadata.get("format") != self.name:
            raise InputError(f"the format is {metadata.get('format', 'unknown')}, not {self.name}")
        supported = [str(version) for version in sorted({*self.migrations, self.version})]
        if (version := metadata.get("format_version")) not in supported:
            raise InputError(
                f"this is version {version} of {self.name}, but this release reads version "
                f"{' or '.join(supported)}; upgrade ddpg_ros"
            )
        return int(metadata["format_version"])

    def _apply_migrations(
        self, version: int, header_json: str, arrays: ArrayDict
    ) -> tuple[str, ArrayDict]:
        try:
            header = json.loads(header_json)
            for source_version in range(version, self.version):
                header, arrays = self.migrations[source_version](header, arrays)
            return json.dumps(header), arrays
        except InputError:
            raise
        except _MALFORMED_DATA_ERRORS as error:
            raise InputError(
                f"damaged: cannot migrate version {version} of {self.name} "
                f"({describe_exception(error):.200})"
            ) from None


def parse_json(model: type[Header], text: str | bytes) -> Header:
    """Validate `text` as `model`, or raise InputError that names the first invalid field."""
    try:
        return model.model_validate_json(text)
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
        key_path = ".".join(map(str, error["loc"])) or "the header"
        if error["type"] == "extra_forbidden":
            raise InputError(
                f"unknown field {key_path:.200}: damaged, or written by a newer ddpg_ros"
            ) from None
        raise InputError(f"{key_path} is invalid: {error['msg']}") from None


def _read_index(payload: memoryview) -> tuple[dict[str, str], dict[str, Any], int]:
    """Return the metadata, the tensor descriptors by name, and the offset of the tensor data."""
    data_start = 8 + int.from_bytes(payload[:8], "little")
    descriptors: dict[str, Any] = json.loads(bytes(payload[8:data_start]))
    metadata = descriptors.pop("__metadata__", None) or {}
    if not all(isinstance(value, str) for value in metadata.values()):
        raise ValueError("__metadata__ has a value that is not a string")
    return metadata, descriptors, data_start


def _read_safetensors(payload: memoryview) -> tuple[dict[str, str], ArrayDict]:
    """Return the metadata and copies of the tensors.

    `safetensors.numpy.load` holds the GIL while it copies, which would delay an actor's commands.
    """
    metadata, descriptors, data_start = _read_index(payload)
    arrays, data, offset = {}, payload[data_start:], 0
    for name, entry in sorted(descriptors.items(), key=lambda item: item[1]["data_offsets"]):
        dtype, shape = _DTYPES[entry["dtype"]], entry["shape"]
        end = offset + dtype.itemsize * math.prod(map(int.__index__, shape))
        if entry["data_offsets"] != [offset, end] or not offset <= end <= len(data):
            raise ValueError(f"the tensor {name!r:.60} does not match its data_offsets")
        arrays[name] = np.frombuffer(data[offset:end], dtype).reshape(shape).copy()
        offset = end
    if data_start + offset != len(payload):
        raise ValueError(f"the header accounts for {data_start + offset} of {len(payload)} bytes")
    return metadata, arrays


def _compute_checksum(header_json: str, arrays: Mapping[str, Array]) -> str:
    checksum = zlib.crc32(header_json.encode())
    for name in sorted(arrays):
        descriptor = f"{name}{arrays[name].dtype}{arrays[name].shape}".encode()
        checksum = zlib.crc32(arrays[name].data, zlib.crc32(descriptor, checksum))
    return f"{checksum:08x}"
