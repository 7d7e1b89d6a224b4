"""Policies that were trained with other libraries."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from ddpg_ros import InputError, Learner, load_policy, load_task
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.loader.load import check_runtime_requirements
from ddpg_ros.policy.policy import Policy
from ddpg_ros.storage.policy_file import load_acting_weights, load_task_weights

from support.control_harness import ControlLoopHarness
from support.external_policies import write_onnx_policy, write_sb3_zip
from support.tasks import load_arm_task, load_robot_task

RNG = np.random.default_rng(0)
WEIGHT = np.random.default_rng(1).normal(0, 0.3, (4, 2))
BASE = {
    "file": "base.onnx",
    "inputs": {"last_output": {}, "arm": {"offset": [0.1, -0.2], "scale": 2, "clip": 1}},
    "scale": 0.25,
    "offset": [0.3, -0.3],
    "rate_hz": 10,
    "residual": [0.05, 0.1],
}


@pytest.mark.parametrize(("family", "activation"), [("td3", nn.ReLU), ("sac", nn.Tanh)])
def test_sb3_policy_reproduces_its_actions_and_loads_into_learner(family, activation):
    predict, task = (
        write_sb3_zip("sb3.zip", family, activation),
        load_task("pendulum", {"policy": "sb3.zip"}),
    )
    for policy in (
        load_policy("sb3.zip"),
        Policy(Learner(task, load_task_weights(task)).get_weights()),
    ):
        for obs in RNG.normal(0, 12, (20, 3)):
            np.testing.assert_allclose(policy.act(obs), predict(obs), atol=1e-5)


def test_malicious_or_unsupported_sb3_zip_is_rejected():
    class MaliciousObject:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    write_sb3_zip("sb3.zip"), torch.save({"actor.mu.0.weight": MaliciousObject()}, "policy.pth")
    with zipfile.ZipFile("malicious.zip", "w") as archive:
        archive.writestr("data", zipfile.Path("sb3.zip", "data").read_text())
        archive.write("policy.pth")
    (
        write_sb3_zip("ppo.zip", "common"),
        write_sb3_zip("sde.zip", use_sde=True),
        write_sb3_zip("gelu.zip", "td3", nn.GELU),
    )
    for name, message in (
        ("malicious", "not a readable"),
        ("ppo", "TD3, DDPG"),
        ("sde", "gSDE"),
        ("gelu", "GELU"),
    ):
        with pytest.raises(InputError, match=message):
            load_policy(f"{name}.zip")
    assert not Path("ran").exists()
    with pytest.raises(InputError, match="`base"):
        load_task_weights(load_robot_task({"policy": "sb3.zip"}))


def create_harness(task, weights=None):
    harness = ControlLoopHarness(task)
    harness.control.policies.policy = Policy(weights or load_acting_weights(task))
    return harness


@pytest.mark.parametrize("recurrent", [False, True])
def test_base_policy_receives_ordered_inputs_and_resets_state_on_stop(recurrent):
    write_onnx_policy("base.onnx", WEIGHT, recurrent)
    harness = create_harness(load_arm_task({"base": BASE, "mode": "deploy"}))
    for _ in "first episode", "second":
        output = np.zeros(2)
        for lift, elbow in RNG.uniform(-1, 1, (5, 2)):
            arm = np.clip(2 * (np.array([elbow, lift]) - [0.1, -0.2]), -1, 1)
            output = np.append(output, arm) @ WEIGHT + recurrent * 0.5 * output
            harness.run_step(lift, elbow)
            np.testing.assert_allclose(
                harness.commands[-1].values, [0.3, -0.3] + output / 4, atol=1e-5
            )
        harness.stop_robot()


def test_sb3_zip_works_as_base_policy():
    predict = write_sb3_zip("base.zip")
    base = {"file": "base.zip", "inputs": {"state": {}}, "scale": -0.5, "offset": 1}
    harness = create_harness(load_robot_task({"base": base, "mode": "deploy"}))
    harness.receive_message("state", data=[1, 2, 3])
    assert harness.commands[0].values == pytest.approx(1 - 0.5 * predict([1, 2, 3]), abs=1e-5)


def test_residual_starts_at_zero_respects_limit_and_records_base_digest():
    write_onnx_policy("base.onnx", WEIGHT)
    task = load_arm_task({"base": BASE})
    weights = Learner(task).get_weights()
    assert weights.origin.warming_up

    def measure_max_residual(task):
        harness = create_harness(task, weights)
        for joints in RNG.uniform(-1, 1, (40, 2)):
            harness.run_step(*joints)
        rows = harness.pop_transitions()
        return np.abs(rows.command - rows.observations["base_command"]).max(axis=0).tolist()

    assert measure_max_residual(task) == [0, 0], "the warm-up must not be random"
    assert measure_max_residual(
        load_arm_task({"base": BASE, "exploration.noise": 9})
    ) == pytest.approx([0.05, 0.1], abs=1e-6)
    write_onnx_policy("base.onnx", -WEIGHT)
    assert "base digest" in weights.spec.find_mismatch(
        TaskSpec.from_task(load_arm_task({"base": BASE}))
    )


def test_base_plus_residual_respects_max_change():
    write_onnx_policy("base.onnx", WEIGHT)
    keys = {"base": BASE, "action.max_change": [0.01, 0.01], "exploration.noise": 9}
    harness = create_harness(load_arm_task(keys))
    for _ in range(20):
        harness.run_step(-0.9, 0.9)
    assert np.abs(np.array(harness.command_values) - [-0.9, 0.9]).max() < 0.01001
    assert harness.loop.statistics.pop_metrics()["saturated_share"] > 0.3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scale": None}, "base.scale"),
        ({"residual": None}, "base.residual: required for training"),
        ({"rate_hz": 50}, "must equal control.rate_hz = 10, got 50"),
        ({"rate_hz": None}, "got no value"),
        ({"inputs": {"arm": {}}}, r"input size is 4, but base.inputs is arm\[2\]"),
        ({"inputs": {"ram": {}}}, "did you mean 'arm'"),
        ({"offset": [1, 2, 3]}, "3 values for 2 elements"),
        ({"file": "task.yaml"}, "not a readable ONNX model"),
        ({"file": "missing.onnx"}, "No such file"),
    ],
)
def test_invalid_base_section_is_rejected(keys, message):
    write_onnx_policy("base.onnx", WEIGHT)
    with pytest.raises(InputError, match=message):
        check_runtime_requirements(load_arm_task({"base": BASE | keys}))
