"""Reads a `torch.save` state dict by parsing its pickle opcodes, without executing them."""

import io
import math
import pickletools
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.task.size_limits import MAX_NETWORK_PARAMETERS, MAX_ZIP_BYTES, check_size


def check_unpacked_size(archive: zipfile.ZipFile) -> None:
    """Raise InputError if the uncompressed size of `archive` exceeds MAX_ZIP_BYTES."""
    unpacked = sum(member.file_size for member in archive.infolist())
    check_size("the archive is too large when unpacked", unpacked, MAX_ZIP_BYTES)


def read_tensors(payload: bytes, prefix: str) -> dict[str, Array]:
    """Return the tensors whose names start with `prefix`. Raises ValueError unless float32."""
    tensors = {}
    with zipfile.ZipFile(io.BytesIO(payload)) as archive:
        check_unpacked_size(archive)
        directory = archive.namelist()[0].partition("/")[0]
        tokens = list(_iterate_tokens(archive.read(f"{directory}/data.pkl")))
        for position in (index for index, token in enumerate(tokens) if token == "BINPERSID"):
            name, _rebuild, _storage, storage_type, key, _device, _size = tokens[
                position - 7 : position
            ]
            if name.startswith(prefix):
                if storage_type != "torch FloatStorage":
                    raise ValueError(f"{name} is not float32: its storage type is {storage_type}")
                offset, *dimensions = tokens[position + 1 : tokens.index("NEWFALSE", position)]
                shape, strides = (
                    dimensions[: len(dimensions) // 2],
                    dimensions[len(dimensions) // 2 :],
                )
                check_size(name, math.prod(shape), MAX_NETWORK_PARAMETERS, "parameters")
                buffer = archive.read(f"{directory}/data/{key}")
                byte_strides = [4 * stride for stride in strides]
                tensors[name] = np.ndarray(shape, "<f4", buffer, 4 * offset, byte_strides)
    return tensors


def _iterate_tokens(pickled: bytes) -> Iterator[Any]:
    """Yield the pickle's strings and numbers, and the two opcodes that delimit a tensor's shape."""
    memo: dict[Any, Any] = {}
    last_value = None
    for opcode, argument, _ in pickletools.genops(pickled):
        if opcode.name.endswith("PUT"):
            memo[argument] = last_value
            continue
        last_value = memo[argument] if opcode.name.endswith("GET") else argument
        if opcode.name in ("BINPERSID", "NEWFALSE"):
            yield opcode.name
        elif last_value is not None:
            yield last_value
