import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from ddpg_ros import Learner, load_policy, load_task, save_policy
from ddpg_ros.cli.main import main
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.policy.action_transforms import ActionScaler
from ddpg_ros.policy.external.base_policy import BasePolicy
from ddpg_ros.policy.onnx_export import export_policy
from ddpg_ros.policy.weights import Architecture, Weights

from support.external_policies import write_onnx_policy, write_sb3_zip
from support.tasks import (
    REPOSITORY,
    create_random_transitions,
    load_arm_task,
    load_robot_task,
    write_arm_task,
    write_robot_task,
)

RNG = np.random.default_rng(0)


def save_random_policy(task):
    learner = Learner(task)
    learner.add(create_random_transitions(task, 50))
    weights = learner.get_weights()
    tensors = {
        name: 4 * values + np.float32(RNG.normal(0, 0.02, values.shape))
        for name, values in weights.tensors.items()
    }
    save_policy(replace(weights, tensors=tensors), "policy")


def export_session(*arguments):
    """Run `ddpg-ros export`, and return a session and the size of each part of `obs`."""
    assert main(["export", *map(str, arguments), "a policy.onnx"]) == 0
    onnx.checker.check_model("a policy.onnx")
    session = onnxruntime.InferenceSession("a policy.onnx")
    return session, json.loads(session.get_modelmeta().custom_metadata_map["inputs"])


def split_row(row, sizes):
    return dict(zip(sizes, np.split(row, np.cumsum([*sizes.values()])[:-1]), strict=True))


def assert_commands_match(session, sizes, policy):
    rows = RNG.normal(size=(30, sum(sizes.values()))).astype(np.float32)
    rows[0] *= 100
    inputs = [split_row(row, sizes) for row in rows]
    expected = [policy.act(obs, obs.get("last_command")) for obs in inputs]
    np.testing.assert_allclose(session.run(["command"], {"obs": rows})[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    "keys",
    [
        {"action.low": [-3, 0.5], "action.max_rate": [1, 1]},
        {
            "learner.activation": "silu",
            "learner.squash": "softsign",
            "action.max_change": [0.2, 0.1],
        },
        {"learner.activation": "elu", "learner.squash": "clip", "learner.layer_norm": False},
    ],
    ids=str,
)
def test_exported_model_returns_same_commands_and_contains_no_local_paths(keys):
    save_random_policy(load_arm_task(keys))
    assert_commands_match(*export_session("policy"), load_policy("policy"))
    assert b".py" not in Path("a policy.onnx").read_bytes()


def test_user_networks_are_exported_only_with_their_task(capsys):
    run_directory = REPOSITORY / "test/fixtures/format_1/user_networks"
    assert main(["export", str(run_directory), "policy.onnx"]) == 2
    assert "pass --task" in capsys.readouterr().err
    task_path = run_directory / "task.yaml"
    policy = load_policy(run_directory, task=load_task(task_path))
    assert_commands_match(*export_session("--task", task_path, run_directory), policy)


def test_export_memory_is_linear_in_input_width():
    spec = TaskSpec.from_task(load_robot_task({"observations.state.size": 20_000}))
    weights = Weights.create_zeros(spec, Architecture(activation="relu"))
    tracemalloc.start()
    try:
        model = export_policy(weights)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 400e6 and model.ByteSize() < 2e6


@pytest.mark.parametrize("base_kind", ["feedforward", "recurrent", "sb3"])
def test_exported_residual_includes_base_if_task_is_given(base_kind):
    if base_kind == "sb3":
        write_sb3_zip("base.zip")
        base = {"file": "base.zip", "inputs": {"state": {}}, "scale": -0.5, "offset": 1}
        task_path = write_robot_task(base=base | {"residual": 0.3})
    else:
        write_onnx_policy("base.onnx", RNG.normal(0, 0.3, (4, 2)), base_kind == "recurrent")
        inputs = {"last_output": {}, "arm": {"offset": [0.1, -0.2], "scale": 2, "clip": 1}}
        base = {"file": "base.onnx", "inputs": inputs, "scale": 0.25, "offset": [0.3, -0.3]}
        task_path = write_arm_task(base=base | {"rate_hz": 10, "residual": [0.05, 0.1]})
    overrides = {"action.max_change": "[0.6, 0.6]"} if base_kind == "recurrent" else {}
    task = load_task(task_path, overrides)
    save_random_policy(task)
    assignments = [f"--set={key}={value}" for key, value in overrides.items()]
    session, sizes = export_session("--task", task_path, *assignments, "policy")
    assert "base_command" not in sizes

    base_policy, residual = BasePolicy(task), load_policy("policy")
    scaler = ActionScaler(TaskSpec.from_task(task.copy_without_base()))
    last_output = np.zeros(sizes.get("last_output", 0))
    states = {value.name: np.zeros(value.shape, "f4") for value in session.get_inputs()[1:]}
    for _ in range(10):
        row = np.float32(
            [*RNG.uniform(-1, 1, sum(sizes.values()) - len(last_output)), *last_output]
        )
        obs = split_row(row, sizes)
        obs["base_command"] = scaler.limit_command(base_policy.compute_command(obs, None), obs)
        base_policy.commit_state()
        command, *outputs = session.run(None, {"obs": row[None]} | states)
        np.testing.assert_allclose(
            command[0], scaler.limit_command(residual.act(obs), obs), atol=1e-5
        )
        last_output = outputs.pop(0)[0] if len(last_output) else last_output
        states = dict(zip(states, outputs, strict=True))


def test_exporting_residual_without_task_reports_missing_base(capsys):
    run_directory = REPOSITORY / "test/fixtures/format_1/residual"
    session, sizes = export_session(run_directory)
    assert "base policy is NOT included" in capsys.readouterr().out and "base_command" in sizes
    assert_commands_match(session, sizes, load_policy(run_directory))
