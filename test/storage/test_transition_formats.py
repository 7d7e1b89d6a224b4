"""Version 2 of `ddpg_ros.transitions` and `ddpg_ros.experience`, and migration from version 1."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from std_msgs.msg import UInt8MultiArray

from ddpg_ros import InputError, Transitions, read_transitions
from ddpg_ros.cli.main import main
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.storage.experience_log import LogEntry, decode_entry, encode_entry
from ddpg_ros.storage.frames import encode_frames
from ddpg_ros.storage.payload import parse_json
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.fingerprint import compute_digest
from ddpg_ros.training.trainer import Trainer
from ddpg_ros.transport.protocol import decode_transitions, encode_transitions
from ddpg_ros.transport.status import Status

from support.bags import write_bag
from support.payloads import edit_payload, encode_v1_entry, encode_v1_transitions, split_payload
from support.tasks import (
    create_random_transitions,
    load_robot_task,
    read_all_transitions,
    write_robot_task,
)


def create_trajectory(row_count, actor="a", shape=(17,), dtype=np.float64, episode_length=1000):
    """Return consecutive steps with HalfCheetah's sizes, and a reset after each episode."""
    rng = np.random.default_rng(list(actor.encode()))
    rows = []
    for index in range(row_count):
        if index % episode_length == 0:
            state, last_command = rng.uniform(0, 255, shape).astype(dtype), np.zeros(6)
        next_state, command = rng.uniform(0, 255, shape).astype(dtype), rng.uniform(-1, 1, 6)
        rows.append(
            {
                "episode": index // episode_length,
                "stamp_ns": index,
                "observations": {"state": state},
                "last_command": last_command,
                "command": command,
                "action": command,
                "reward": [rng.normal()],
                "next_observations": {"state": next_state},
                "terminated": False,
                "truncated": (index + 1) % episode_length == 0,
                "policy_version": index,
                "source": 0,
            }
        )
        state, last_command = next_state, command
    return Transitions.from_rows(actor, 0, rows)


def assert_bit_equal(actual, expected):
    actual_columns, expected_columns = actual.get_columns(), expected.get_columns()
    assert actual_columns.keys() == expected_columns.keys()
    for name, column in expected_columns.items():
        result = actual_columns[name]
        assert (result.dtype, result.shape) == (column.dtype, column.shape), name
        assert result.tobytes() == column.tobytes(), name


def encode_batch(format_name, batch, version=2):
    block = InterleavedTransitions.from_batch(batch)
    if format_name == "transitions":
        return (encode_transitions if version == 2 else encode_v1_transitions)(batch, "digest")
    return encode_entry(LogEntry(0, block)) if version == 2 else encode_v1_entry(0, block)


def decode_batch(format_name, payload):
    if format_name == "transitions":
        return decode_transitions(payload, "digest").batch
    return decode_entry(payload).block.rows


@pytest.fixture(params=["transitions", "experience"])
def format_name(request):
    return request.param


@pytest.mark.parametrize(
    ("shape", "dtype"), [((17,), np.float64), ((3,), np.float32), ((8, 8, 3), np.uint8)]
)
def test_each_observation_is_stored_once_in_its_dtype_and_shape(format_name, shape, dtype):
    batch = create_trajectory(10, shape=shape, dtype=dtype, episode_length=4)
    payload = encode_batch(format_name, batch)
    metadata, tensors = split_payload(payload)
    assert metadata["format_version"] == "2"
    assert tensors["observations/state"].dtype == dtype
    assert tensors["next_observations/state"].shape == (3, *shape), "one row per episode"
    assert len(tensors["last_command"]) == 3
    assert_bit_equal(decode_batch(format_name, payload), batch)


def test_round_trip_preserves_negative_zero_and_nan(format_name):
    batch = create_trajectory(4, shape=(1,))
    batch.observations["state"][:, 0] = [1, -0.0, np.nan, 2]
    batch.next_observations["state"][:, 0] = [0.0, np.nan, 2, 3]
    assert_bit_equal(decode_batch(format_name, encode_batch(format_name, batch)), batch)


def test_round_trip_preserves_next_observations_of_another_dtype(format_name):
    batch = create_trajectory(4, dtype=np.int64)
    batch = replace(batch, next_observations={"state": 1.0 * batch.next_observations["state"]})
    assert_bit_equal(decode_batch(format_name, encode_batch(format_name, batch)), batch)


@pytest.mark.parametrize("row_count", [0, 1])
def test_message_round_trip_preserves_batch_without_adjacent_rows(row_count):
    batch = create_trajectory(row_count)
    assert_bit_equal(decode_batch("transitions", encode_batch("transitions", batch)), batch)


def test_log_entry_deduplicates_observations_per_actor():
    trajectories = [create_trajectory(12, actor) for actor in "abc"]
    block = InterleavedTransitions.concatenate(
        [
            InterleavedTransitions.from_batch(trajectory.slice_rows(start, start + 2))
            for start in range(0, 12, 2)
            for trajectory in trajectories
        ]
    )
    payload = encode_entry(LogEntry(0, block))
    _, tensors = split_payload(payload)
    assert len(tensors["next_observations/state"]) == len(tensors["last_command"]) == 3
    decoded = decode_entry(payload).block
    assert_bit_equal(decoded.rows, block.rows)
    assert (decoded.actors, decoded.owner.tolist()) == (block.actors, block.owner.tolist())


# At HalfCheetah's 20 Hz, a real-time batch has 5 rows, and a frame of the log 10.
@pytest.mark.parametrize("frame_rows", [5, 10, 50, 2000])
def test_half_cheetah_log_is_at_most_three_quarters_of_version_1_size(frame_rows):
    trajectory = create_trajectory(2000)
    batches = [
        trajectory.slice_rows(start, start + frame_rows) for start in range(0, 2000, frame_rows)
    ]
    v1_bytes, v2_bytes = (
        len(encode_frames(encode_batch("experience", batch, version) for batch in batches))
        for version in (1, 2)
    )
    assert v2_bytes <= 0.75 * v1_bytes


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"is_explicit": None}, "no bool tensor 'is_explicit'"),
        ({"is_explicit": np.ones((2**40, 0), bool)}, "no bool tensor 'is_explicit'"),
        ({"is_explicit": np.ones((4, 2), bool)}, "'last_command' has shape .* not 4 rows"),
        ({"is_explicit": np.eye(4, 2, dtype=bool)}, "'next_observations/state' is inconsistent"),
        ({"observations/state": None}, "'next_observations/state' is inconsistent"),
        ({"episode": np.ones((2**40, 0), np.int64)}, "int64 column 'episode'"),
        ({"reward": None}, "no float64 column 'reward'"),
        ({"action": np.zeros((4, 6))}, "no float32 column 'action'"),
        ({"terminal": np.ones(4, bool)}, "unknown tensor 'terminal'"),
    ],
)
def test_inconsistent_tensors_are_rejected_by_name(format_name, tensors, message):
    payload = edit_payload(encode_batch(format_name, create_trajectory(4)), tensors)
    with pytest.raises(InputError, match=message):
        decode_batch(format_name, payload)


@pytest.mark.parametrize("version", [1, 2])
def test_unknown_header_field_is_rejected_by_name(format_name, version):
    payload = encode_batch(format_name, create_trajectory(2), version)
    header = json.loads(split_payload(payload)[0]["header"]) | {"priority": 1}
    with pytest.raises(InputError, match="unknown field priority"):
        decode_batch(format_name, edit_payload(payload, header=json.dumps(header)))


@pytest.mark.parametrize("version", ["0", "3", "x"])
def test_unknown_format_version_is_rejected_by_name(format_name, version):
    payload = edit_payload(encode_batch(format_name, create_trajectory(2)), format_version=version)
    expected = f"version {version} of ddpg_ros.{format_name}, but this release reads version 1 or 2"
    with pytest.raises(InputError, match=expected):
        decode_batch(format_name, payload)


def test_version_1_payload_decodes_without_action(format_name):
    batch = create_trajectory(10, episode_length=4)
    decoded = decode_batch(format_name, encode_batch(format_name, batch, version=1))
    assert_bit_equal(decoded, replace(batch, action=None))


def test_version_1_payload_with_missing_column_is_rejected(format_name):
    payload = encode_batch(format_name, create_trajectory(2), version=1)
    with pytest.raises(InputError, match="no column 'terminated'"):
        decode_batch(format_name, edit_payload(payload, {"terminated": None}))


def test_version_1_log_resumes_with_derived_action_and_is_not_rewritten():
    task = load_robot_task()
    rows = create_random_transitions(task, 30)
    with Trainer(task, directory := RunDirectory("run"), print):
        pass
    content = encode_frames(
        encode_v1_entry(
            first, InterleavedTransitions.from_batch(rows.slice_rows(first, first + 10))
        )
        for first in (0, 10)
    )
    directory.experience.mkdir()
    (path := directory.experience / "000001.log").write_bytes(content)
    with Trainer(task, directory, print) as trainer:
        assert trainer.get_status().transitions == 20
        message = encode_v1_transitions(rows.slice_rows(20, None), trainer.task_digest)
        assert trainer.receive_transitions(*decode_transitions(message, trainer.task_digest))
    assert path.read_bytes() == content
    # The command bounds are [-2, 2].
    expected = replace(rows, action=np.float32(rows.command / 2))
    assert_bit_equal(read_all_transitions("run"), expected)

    for path in Path("run").glob("*.safetensors"):
        path.unlink()
    assert [batch.action is None for batch in read_transitions("run")] == [True, True, False]


def test_bag_with_version_1_messages_imports_with_derived_action():
    task = load_robot_task()
    rows = create_random_transitions(task, 10)
    payloads = [
        encode_v1_transitions(rows.slice_rows(first, first + 5), compute_digest(task))
        for first in (0, 5)
    ]
    records = [
        (time_s, "/ddpg/transitions", UInt8MultiArray(data=payload))
        for time_s, payload in enumerate(payloads)
    ]
    bag = write_bag("bag", records)
    assert main(["import", str(write_robot_task()), bag, "--run-dir", "run"]) == 0
    expected = replace(rows, action=np.float32(rows.command / 2))
    assert_bit_equal(read_all_transitions("run"), expected)


def test_trainer_logs_the_action_that_the_actor_sent():
    task = load_robot_task()
    rows = create_random_transitions(task, 5, action=[0.125])
    with Trainer(task, RunDirectory("run"), print) as trainer:
        trainer.receive_transitions(rows)
    assert_bit_equal(read_all_transitions("run"), rows)


def test_status_of_release_0_1_parses_and_unknown_field_is_rejected():
    released = """{"format_version":1,"run":"r","start":1,"task_digest":"d","task_keys":{},
        "policy_version":4,"transitions":520,"episodes":2,"updates":20,"recent_return":-9.5,
        "best_return":null,"rollbacks":0,"frozen":false,"trouble":null,"finished":true,
        "candidate":null,"stored":{"a":520},"allowance":{"received":{"a":520},"room":0,
        "remaining":0,"trials":{"a":{"id":1,"ticket":1,"seed":7,"step":0.1,"biases":false}}}}"""
    assert json.loads(parse_json(Status, released).model_dump_json()) == json.loads(released)
    with pytest.raises(InputError, match=r"unknown field allowance\.window"):
        parse_json(Status, released.replace('"room":0', '"room":0,"window":0'))


def test_action_column_survives_slicing_and_concatenation_only_if_complete():
    batch = create_trajectory(6)
    head, tail = batch.slice_rows(0, 2), batch.slice_rows(2, None)
    assert_bit_equal(Transitions.concatenate([head, tail]), batch)
    assert Transitions.concatenate([head, replace(tail, action=None)]).action is None
    assert Transitions.concatenate([replace(head, action=None), tail]).action is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"action": np.full((2, 1), 16, np.float32)}, "'action' has magnitude 16"),
        ({"action": np.full((2, 1), np.nan, np.float32)}, "'action' holds NaN"),
        ({"action": np.zeros((2, 2), np.float32)}, r"'action' has shape \(2, 2\), not \(2, 1\)"),
        ({"action": np.zeros((2, 1))}, "'action' has dtype float64"),
        ({"observations": {"state": np.zeros((2, 3, 1))}}, r"has shape \(2, 3, 1\), not \(2, 3\)"),
        ({"observations": {"state": np.full((2, 3), "x")}}, "has dtype <U1, not float64"),
    ],
)
def test_validate_rejects_invalid_action_or_observation(fields, message):
    task = load_robot_task()
    with pytest.raises(InputError, match=message):
        replace(create_random_transitions(task, 2), **fields).validate_columns(
            TaskSpec.from_task(task)
        )


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
def test_float_observation_of_another_real_dtype_is_accepted_and_stored(dtype):
    task = load_robot_task()
    rows = create_random_transitions(task, 2, observations={"state": np.ones(3, dtype)})
    with Trainer(task, RunDirectory("run"), print) as trainer:
        assert trainer.receive_transitions(rows)
    assert read_all_transitions("run").observations["state"].tolist() == [[1, 1, 1]] * 2
