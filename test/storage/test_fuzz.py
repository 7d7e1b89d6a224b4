"""For any bytes, a decoder returns a valid value or raises InputError, with bounded memory."""

import json
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from ddpg_ros import InputError, load_policy
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.policy.external.sb3 import decode_sb3
from ddpg_ros.policy.policy import Policy
from ddpg_ros.storage.checkpoint import decode_checkpoint
from ddpg_ros.storage.experience_log import LogEntry, decode_entry, encode_entry
from ddpg_ros.storage.frames import decode_frames, encode_frames
from ddpg_ros.storage.payload import parse_json
from ddpg_ros.storage.policy_file import decode_weights, encode_weights
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.storage.run_summary import summarise_run
from ddpg_ros.task.task_file import find_task, read_task
from ddpg_ros.training.trainer import Trainer
from ddpg_ros.transport.protocol import decode_transitions, encode_transitions
from ddpg_ros.transport.status import Status

from support.external_policies import write_sb3_zip
from support.payloads import encode_v1_entry, encode_v1_transitions, split_payload
from support.tasks import create_constant_weights, create_random_transitions, load_robot_task

EDGE_VALUES = [None, -1, 0, 2**63, 2**70, 1e308, "", "x", "\ud800", [], [[]], {}, True, [2**40]]
EDGE_SHAPES = [(), (0,), (1,), (5,), (0, 2**40), (5, 0), (5, 1, 1), (3, 4)]
EDGE_DTYPES = [np.float16, np.float32, np.float64, np.int32, np.int64, np.uint8, np.bool_]


def choose_item(rng, choices):
    return choices[rng.integers(len(choices))]


def mutate_bytes(rng, payload):
    content = bytearray(payload)
    for _ in range(rng.integers(1, 4)):
        # Biased towards the start, where the header is.
        offset = int(len(content) * rng.random() ** 2)
        content[offset : offset + rng.integers(3)] = choose_item(
            rng, [b"", b"9" * 12, rng.bytes(1)]
        )
    return bytes(content[: choose_item(rng, [None, None, None, offset])])


def mutate_json(rng, value):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return choose_item(rng, EDGE_VALUES)
    key, changed = (
        choose_item(rng, list(value) if isinstance(value, dict) else range(len(value))),
        value.copy(),
    )
    changed[key] = mutate_json(rng, value[key])
    return changed


def mutate_content(rng, payload):
    """Change the header or one tensor, keeping a valid safetensors container."""
    metadata, arrays = split_payload(payload)
    name, mutation = choose_item(rng, sorted(arrays)), rng.integers(4)
    if mutation == 0:
        metadata["header"] = json.dumps(mutate_json(rng, json.loads(metadata["header"])))
    elif mutation == 1:
        arrays[name] = np.ones(
            choose_item(rng, EDGE_SHAPES), choose_item(rng, [arrays[name].dtype, *EDGE_DTYPES])
        )
    elif mutation == 2:
        arrays[name] = np.frombuffer(rng.bytes(arrays[name].nbytes), arrays[name].dtype).reshape(
            arrays[name].shape
        )
    else:
        del arrays[name]
    return safetensors.numpy.save(arrays, metadata)


@pytest.fixture
def decoders():
    task = load_robot_task()
    batch = create_random_transitions(task, 5, action=[0.5])
    # Repeated values exercise the restoration of omitted rows.
    batch.next_observations["state"][:2] = batch.observations["state"][1:3]
    batch.last_command[1:3] = batch.command[:2]
    block = InterleavedTransitions.from_batch(batch)
    write_sb3_zip("sb3.zip")

    def read_task_file(content):
        Path("fuzzed.yaml").write_bytes(content)
        read_task("fuzzed.yaml")

    def read_log_entry(payload):
        return list(decode_entry(payload).block.iterate_batches())

    def receive_message(payload):
        trainer._statistics.received.clear()
        trainer.receive_transitions(*decode_transitions(payload, "d"))
        if len(trainer._unsynced_blocks) > 20:
            trainer.sync_to_disk()

    with Trainer(task, RunDirectory("run"), lambda _: None) as trainer:
        yield {
            "weights": (
                encode_weights(create_constant_weights(task, 0)),
                lambda payload: Policy(decode_weights(payload)),
            ),
            "transitions": (encode_transitions(batch, "d"), receive_message),
            "checkpoint": (trainer.directory.checkpoint.read_bytes(), decode_checkpoint),
            "transitions v1": (encode_v1_transitions(batch, "d"), receive_message),
            "log entry": (encode_entry(LogEntry(0, block)), read_log_entry),
            "log entry v1": (encode_v1_entry(0, block), read_log_entry),
            "frames": (encode_frames([b"one", b"two"]), decode_frames),
            "status": (
                trainer.get_status().model_dump_json().encode(),
                lambda payload: parse_json(Status, payload),
            ),
            "sb3": (Path("sb3.zip").read_bytes(), decode_sb3),
            "task": (find_task("arm").read_bytes(), read_task_file),
        }
    assert summarise_run(RunDirectory("run")).stored_count == trainer.get_status().transitions


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "kind",
    [
        "weights",
        "transitions",
        "transitions v1",
        "checkpoint",
        "log entry",
        "log entry v1",
        "frames",
        "status",
        "sb3",
        "task",
    ],
)
def test_decoder_returns_or_raises_input_error_on_fuzzed_payload(decoders, kind, full):
    (valid_payload, decode), rng = decoders[kind], np.random.default_rng(0)
    decode(valid_payload)
    mutators = (
        [mutate_bytes, mutate_content] if b"__metadata__" in valid_payload else [mutate_bytes]
    )
    tracemalloc.start()
    try:
        for _ in range((30 if kind == "task" else 500) * (20 if full else 1)):
            with suppress(InputError):
                decode(choose_item(rng, mutators)(rng, valid_payload))
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_oversized_input_is_rejected_before_reading():
    with Path("huge").open("wb") as sparse:
        sparse.truncate(10**10)
    with pytest.raises(InputError, match="huge: too large: 10,000,000,000 bytes"):
        load_policy("huge")
    with pytest.raises(InputError, match="task file is too large"):
        read_task("huge")
    with pytest.raises(InputError, match="the limit is 16,000,000"):
        decode_transitions(bytes(16_000_001), "")
