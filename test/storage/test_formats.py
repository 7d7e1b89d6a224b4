"""The payload container: migrations, and rejection of invalid policies and checkpoints."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from ddpg_ros import InputError, load_policy
from ddpg_ros.data.record import Record
from ddpg_ros.storage.checkpoint import decode_checkpoint
from ddpg_ros.storage.payload import Format
from ddpg_ros.storage.policy_file import decode_weights

from support.payloads import edit_payload, split_payload


def test_load_policy_rejects_invalid_file_with_its_cause(pendulum_policy):
    payload = pendulum_policy.read_bytes()
    checkpoint = pendulum_policy.with_name("checkpoint.safetensors").read_bytes()
    cases = {
        payload[:-4]: "truncated",
        b"": "truncated",
        pickle.dumps({"weights": 1}): "not safetensors",
        safetensors.numpy.save({"x": np.zeros(1)}): "format is unknown",
        checkpoint: "format is ddpg_ros.checkpoint",
        edit_payload(payload, format_version="99"): "version 99 .* upgrade",
        payload[:-4] + bytes(4): "does not match the crc32",
        edit_payload(payload, header="{}"): "layout is invalid",
        edit_payload(payload, {"layer2.bias": np.float32([np.inf])}): "not finite",
        edit_payload(payload, {"layer2.bias": np.float32([1, 2])}): "layers do not map",
    }
    for content, cause in cases.items():
        Path("bad").write_bytes(content)
        with pytest.raises(InputError, match=f"bad: .*{cause}"):
            load_policy("bad")


@pytest.mark.parametrize(
    ("name", "decode"), [("policy", decode_weights), ("checkpoint", decode_checkpoint)]
)
def test_unknown_header_field_is_rejected_by_name(pendulum_policy, name, decode):
    payload = pendulum_policy.with_name(f"{name}.safetensors").read_bytes()
    header = json.loads(split_payload(payload)[0]["header"]) | {"priority": 1}
    with pytest.raises(InputError, match="unknown field priority"):
        decode(edit_payload(payload, header=json.dumps(header)))


class HeaderV1(Record):
    size: int


class HeaderV3(Record):
    length: int


FORMAT_V1 = Format("example", 1, HeaderV1, checksummed=True)
FORMAT_V3 = Format(
    "example",
    3,
    HeaderV3,
    checksummed=True,
    migrations={
        1: lambda header, tensors: ({"count": header["size"]}, {"y": tensors["x"]}),
        2: lambda header, tensors: ({"length": header["count"]}, {"z": tensors["y"]}),
    },
)


def test_decode_verifies_checksum_then_applies_migrations_in_order():
    payload = FORMAT_V1.encode(HeaderV1(size=2), {"x": np.ones(2)})
    header, tensors = FORMAT_V3.decode(payload)
    assert (header.length, list(tensors), tensors["z"].tolist()) == (2, ["z"], [1, 1])
    with pytest.raises(InputError, match="does not match the crc32"):
        FORMAT_V3.decode(payload[:-1] + b"\0")


@pytest.mark.parametrize("header", ["{}", "[]", "null", "not JSON"])
def test_failed_migration_raises_input_error(header):
    payload = edit_payload(FORMAT_V1.encode(HeaderV1(size=2), {"x": np.ones(2)}), header=header)
    with pytest.raises(InputError, match="cannot migrate version 1 of example"):
        FORMAT_V3.decode(payload)
