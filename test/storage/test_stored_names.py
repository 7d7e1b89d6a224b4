"""The names that the current code writes. Changing one of them changes a file format."""

import json
import shutil
import struct
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ddpg_ros import load_task, read_transitions
from ddpg_ros.task.fingerprint import compute_digest, get_fixed_keys
from ddpg_ros.transport.send_queue import SendQueue

from support.tasks import REPOSITORY

FIXTURES = REPOSITORY / "test/fixtures/format_1"
RUN_NAMES = ["ars", "delta_action", "prioritised", "residual", "user_networks"]

# Computed by commit 8f57ab9, as is fixed_keys.json.
TASK_DIGESTS = {
    "config/arm.yaml": "ec0e0919f098eb22",
    "config/double_pendulum.yaml": "b0ceffd50653da0f",
    "config/mountain_car.yaml": "4c64d96772369955",
    "config/pendulum.yaml": "45152d8be0dc2585",
    "config/rover.yaml": "73ef459e4dfb42ff",
    "config/swimmer.yaml": "d86d65f1d6b27962",
    "config/templates/ros2_control_arm.yaml": "b7b1961247576551",
    "config/templates/turtlebot3.yaml": "d1190d9741762fa0",
    "test/fixtures/format_1/ars/task.yaml": "a613b42e8d1623e6",
    "test/fixtures/format_1/delta_action/task.yaml": "184fc08a05d5e1da",
    "test/fixtures/format_1/hindsight/task.yaml": "61e0952e2988044f",
    "test/fixtures/format_1/pendulum/task.yaml": "45152d8be0dc2585",
    "test/fixtures/format_1/prioritised/task.yaml": "45152d8be0dc2585",
    "test/fixtures/format_1/residual/task.yaml": "1d504af25f663de0",
    "test/fixtures/format_1/user_networks/task.yaml": "45152d8be0dc2585",
}


def expand_names(prefix, names):
    return {prefix + name for name in names.split()}


def expand_indices(prefix, count):
    return {f"{prefix}{index}" for index in range(count)}


def expand_adam_state(optimiser, parameter_count):
    prefixes = [f"{optimiser}/{index}." for index in range(parameter_count)]
    return {name for prefix in prefixes for name in expand_names(prefix, "step exp_avg exp_avg_sq")}


POLICY_KEYS = (
    {"layers"}
    | expand_names("layout.", "action_elements low high base period_s")
    | expand_names("layout.", "sees_last_command reward_weights")
    | expand_names("layout.observations.", "name shape dtype elements policy")
    | expand_names("layout.changes.", "element measured limit")
    | expand_names("architecture.", "activation layer_norm squash input_limit")
    | expand_names("architecture.", "hidden_sizes encoder actor_network")
    | expand_names("origin.", "run start version transitions warming_up pretrained returns")
)
CHECKPOINT_KEYS = (
    {"fixed_keys"}
    | {f"policy.{key}" for key in POLICY_KEYS}
    | expand_names("counters.", "run start policy_version transitions updates update_credit")
    | expand_names("counters.", "pretrained critics_pretrained normaliser_frozen frozen")
    | expand_names("counters.", "online_transitions evaluated_at evaluation_steps rollbacks")
    | expand_names("tally.", "reward_weights transitions episodes recent_returns")
    | expand_names("tally.", "received unfinished")
)
STATUS_KEYS = (
    expand_names("", "format_version run start task_digest task_keys policy_version transitions")
    | expand_names("", "episodes updates recent_return best_return rollbacks frozen trouble")
    | expand_names("", "finished candidate stored")
    | expand_names("allowance.", "received room remaining trials")
)
# Mappings whose keys are actor ids or task keys, not field names.
DATA_MAPPINGS = {"fixed_keys", "task_keys", "received", "unfinished", "stored", "trials"}

INPUT_TENSORS = {"input.mean", "input.scale"}
MLP_TENSORS = INPUT_TENSORS | {"layer0.weight", "layer0.bias", "layer1.weight", "layer1.bias"}
USER_MODULE_TENSORS = (
    expand_names("actor.", "0.weight 0.bias 2.weight 2.bias")
    | expand_names("encoder.", "0.weight 0.bias 1.weight 1.bias")
    | expand_names("encoder.1.", "running_mean running_var num_batches_tracked")
)
POLICY_TENSORS = {
    "ars": INPUT_TENSORS | {"layer0.weight", "layer0.bias"},
    "delta_action": MLP_TENSORS,
    "prioritised": MLP_TENSORS,
    "residual": MLP_TENSORS,
    "user_networks": INPUT_TENSORS | USER_MODULE_TENSORS,
}
NORMALISER_TENSORS = expand_names("normaliser/", "count mean variance")
TD3_TENSORS = (
    NORMALISER_TENSORS
    | {"generator/cpu", "has_terminal_states"}
    | expand_adam_state("actor_optimiser", 4)
)
BUILT_IN_TD3_TENSORS = (
    TD3_TENSORS
    | expand_names("online/actor.", "layer0.weight layer0.bias layer1.weight layer1.bias")
    | expand_names("online/critics.", "layer0.weight layer0.bias layer1.weight layer1.bias")
    | expand_adam_state("critic_optimiser", 4)
    | expand_indices("anchor/", 4)
)
LEARNER_TENSORS = {
    "ars": NORMALISER_TENSORS,
    "delta_action": BUILT_IN_TD3_TENSORS | expand_indices("targets/", 8),
    "prioritised": BUILT_IN_TD3_TENSORS | {"priorities", "greatest_priority"},
    "residual": BUILT_IN_TD3_TENSORS | expand_indices("targets/", 4),
    "user_networks": TD3_TENSORS
    | {f"online/{name}" for name in USER_MODULE_TENSORS}
    | expand_names("online/critics.0.", "hidden.weight hidden.bias output.weight output.bias")
    | expand_names("online/critics.1.", "hidden.weight hidden.bias output.weight output.bias")
    | expand_adam_state("critic_optimiser", 11)
    | expand_indices("anchor/", 11)
    | expand_indices("targets/", 19),
}

RESIDUAL_GROUPS = "joints effort position goal error base_command"
TRANSITION_DTYPES = (
    dict.fromkeys(["command", "last_command", "reward"], "F64")
    | dict.fromkeys(["episode", "stamp_ns", "policy_version"], "I64")
    | {"action": "F32", "is_explicit": "BOOL"}
    | dict.fromkeys(expand_names("observations/", RESIDUAL_GROUPS), "F64")
    | dict.fromkeys(expand_names("next_observations/", RESIDUAL_GROUPS), "F64")
)

# These columns are omitted if all their values are zero.
OPTIONAL_DTYPES = {"source": "U8", "trial": "I64"} | dict.fromkeys(
    ["terminated", "truncated", "interrupted"], "BOOL"
)

TRAIN_SCRIPT = """
import sys
from ddpg_ros.cli.main import main

for name in sys.argv[1:]:
    assert main(["train", f"{name}/task.yaml", "--run-dir", name, "--set", "device=cpu"]) == 0
"""


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    """New runs of the fixture tasks, written by the current code."""
    directory = tmp_path_factory.mktemp("runs")
    stored_files = shutil.ignore_patterns("*.safetensors", "*.json", "experience", "actors")
    for name in RUN_NAMES:
        shutil.copytree(FIXTURES / name, directory / name, ignore=stored_files)
    command = [sys.executable, "-c", TRAIN_SCRIPT, *RUN_NAMES]
    subprocess.run(command, cwd=directory, check=True, timeout=300)
    return directory


def parse_safetensors(payload):
    """Return the metadata without its header, the JSON header, and each tensor's dtype."""
    (length,) = struct.unpack_from("<Q", payload)
    index = json.loads(payload[8 : 8 + length])
    metadata = index.pop("__metadata__")
    header = json.loads(metadata.pop("header"))
    return metadata, header, {name: entry["dtype"] for name, entry in index.items()}


def read_first_frame(path):
    content = path.read_bytes()
    magic, length, checksum = struct.unpack_from("<4sII", content)
    payload = content[12 : 12 + length]
    assert (magic, checksum) == (b"DDPG", zlib.crc32(payload))
    return payload


def collect_key_paths(mapping):
    """Return the key path of every leaf. Mappings in a list share the list's path."""
    paths = set()
    for key, value in mapping.items():
        items = value if isinstance(value, list) else [value]
        children = [item for item in items if isinstance(item, dict)]
        if children and key not in DATA_MAPPINGS:
            paths |= {f"{key}.{path}" for child in children for path in collect_key_paths(child)}
        else:
            paths.add(key)
    return paths


@pytest.mark.parametrize(
    ("file_name", "format_name", "expected_keys"),
    [
        ("policy.safetensors", "ddpg_ros.policy", POLICY_KEYS),
        ("best.safetensors", "ddpg_ros.policy", POLICY_KEYS),
        ("checkpoint.safetensors", "ddpg_ros.checkpoint", CHECKPOINT_KEYS),
    ],
)
def test_policy_and_checkpoint_header_keys(runs_directory, file_name, format_name, expected_keys):
    metadata, header, _ = parse_safetensors((runs_directory / "residual" / file_name).read_bytes())
    assert metadata.keys() == {"format", "format_version", "crc32"}
    assert (metadata["format"], metadata["format_version"]) == (format_name, "2")
    assert collect_key_paths(header) == expected_keys


@pytest.mark.parametrize("name", RUN_NAMES)
def test_policy_tensor_names(runs_directory, name):
    *_, dtypes = parse_safetensors((runs_directory / name / "policy.safetensors").read_bytes())
    assert set(dtypes) == POLICY_TENSORS[name]


@pytest.mark.parametrize("name", RUN_NAMES)
def test_checkpoint_tensor_names(runs_directory, name):
    *_, dtypes = parse_safetensors((runs_directory / name / "checkpoint.safetensors").read_bytes())
    assert set(dtypes) == POLICY_TENSORS[name] | LEARNER_TENSORS[name]


def test_experience_header_keys_and_columns(runs_directory):
    payload = read_first_frame(runs_directory / "residual/experience/000001.log")
    metadata, header, dtypes = parse_safetensors(payload)
    assert metadata == {"format": "ddpg_ros.experience", "format_version": "2"}
    assert collect_key_paths(header) == {"first", "actors"}
    required_dtypes = dict(dtypes.items() - OPTIONAL_DTYPES.items())
    assert required_dtypes == TRANSITION_DTYPES | {"owner": "I32", "sequence": "I64"}


def test_transition_message_header_keys_and_columns(runs_directory):
    batch = next(read_transitions(runs_directory / "residual"))
    batch = replace(batch, **{name: np.ones_like(getattr(batch, name)) for name in OPTIONAL_DTYPES})
    send_queue = SendQueue(Path("spool"), "0123456789abcdef", batch.actor, 1)
    message = send_queue.add_transitions(batch, 0)
    send_queue.close()

    metadata, header, dtypes = parse_safetensors(message)
    assert metadata == {"format": "ddpg_ros.transitions", "format_version": "2"}
    assert header == {"actor": batch.actor, "first": 0, "task": "0123456789abcdef", "oldest": False}
    assert dtypes == TRANSITION_DTYPES | OPTIONAL_DTYPES
    frame = read_first_frame(Path(f"spool/0123456789abcdef-{batch.actor}/000000000000.log"))
    assert frame == struct.pack("<QQ", 0, len(batch)) + message


def test_status_keys(runs_directory):
    status = json.loads((runs_directory / "ars/status.json").read_text())
    assert status["format_version"] == 1
    assert collect_key_paths(status) == STATUS_KEYS
    (trial,) = status["allowance"]["trials"].values()
    assert trial.keys() == {"id", "ticket", "seed", "step", "biases"}


@pytest.mark.parametrize("task_path", TASK_DIGESTS)
def test_task_digest_and_fixed_keys(task_path):
    expected_keys = json.loads((FIXTURES / "fixed_keys.json").read_text())[task_path]
    task = load_task(REPOSITORY / task_path)
    assert get_fixed_keys(task) == expected_keys
    assert compute_digest(task) == TASK_DIGESTS[task_path]
