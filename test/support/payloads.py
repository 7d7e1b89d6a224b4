"""Reads, edits and writes raw safetensors payloads, independently of the package's codecs."""

import json

import numpy as np
import safetensors.numpy


def split_payload(payload):
    """Return the metadata, without its checksum, and the tensors of `payload`."""
    metadata = json.loads(payload[8 : 8 + int.from_bytes(payload[:8], "little")])["__metadata__"]
    metadata.pop("crc32", None)
    return metadata, safetensors.numpy.load(payload)


def edit_payload(payload, tensors=None, **metadata):
    """Return `payload` with `tensors` and `metadata` replaced; a tensor of None is deleted."""
    old_metadata, old_tensors = split_payload(payload)
    merged = old_tensors | (tensors or {})
    merged = {name: tensor for name, tensor in merged.items() if tensor is not None}
    return safetensors.numpy.save(merged, old_metadata | metadata)


def encode_v1_transitions(batch, task_digest):
    """Return `batch` as a version 1 `ddpg_ros.transitions` payload."""
    header = {"actor": batch.actor, "first": batch.first, "task": task_digest, "oldest": False}
    return _encode_v1("ddpg_ros.transitions", header, batch, {})


def encode_v1_entry(first, block):
    """Return interleaved transitions as a version 1 `ddpg_ros.experience` payload."""
    tensors = {"owner": block.owner, "sequence": block.sequence}
    header = {"first": first, "actors": block.actors}
    return _encode_v1("ddpg_ros.experience", header, block.rows, tensors)


def _encode_v1(format_name, header, batch, extra_tensors):
    columns = batch.get_columns() | extra_tensors
    columns.pop("action", None)
    header_json = json.dumps(header, separators=(",", ":"))
    metadata = {"format": format_name, "format_version": "1", "header": header_json}
    tensors = {name: np.ascontiguousarray(column) for name, column in columns.items()}
    return safetensors.numpy.save(tensors, metadata)
