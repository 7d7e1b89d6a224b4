import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from ddpg_ros import InputError, Learner, RunError, load_policy
from ddpg_ros.policy.backends.device import select_device
from ddpg_ros.policy.backends.torch import TorchBackend
from ddpg_ros.policy.normaliser import Normaliser
from ddpg_ros.policy.policy import Policy

from support.gpu import CUDA, needs_gpu
from support.tasks import create_constant_weights, create_random_transitions, load_robot_task


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(
    ("activation", "squash"),
    [("elu", "tanh"), ("relu", "clip"), ("silu", "softsign"), ("tanh", "tanh")],
)
def test_numpy_and_torch_backends_agree(activation, squash, device):
    keys = {"activation": activation, "squash": squash, "layer_norm": squash == "tanh"}
    task = load_robot_task({"learner": keys | {"actor_hidden": [32, 24]}})
    learner = Learner(task)
    learner.add(create_random_transitions(task, 50))
    weights = learner.get_weights()
    for state in np.random.default_rng(0).normal(0, 8, (20, 3)):
        inputs = {"state": state}
        expected = TorchBackend(weights, device, None).compute_action(inputs)
        np.testing.assert_allclose(Policy(weights).compute_action(inputs), expected, atol=1e-5)


@needs_gpu
def test_policies_sharing_cuda_graph_use_their_own_weights():
    tasks = [load_robot_task({"seed": seed}) for seed in range(2)]
    all_weights = [Learner(task).get_weights() for task in tasks]
    pairs = [(Policy(weights), Policy(weights, "cuda")) for weights in all_weights]
    for state in np.random.default_rng(0).normal(size=(20, 3)):
        inputs = {"state": state}
        for cpu, cuda in pairs:
            np.testing.assert_allclose(
                cuda.compute_action(inputs), cpu.compute_action(inputs), atol=1e-4
            )


def test_act_accepts_vector_or_mapping_and_rejects_invalid_input(pendulum_policy):
    policy = load_policy(pendulum_policy)
    assert policy.act([1, 0, 0.5]) == policy.act({"state": np.array([1, 0, 0.5])})
    for obs, message in ([1, 0], "2 values, not 3"), ([1, 0, np.nan], "NaN"), ({}, "lacks state"):
        with pytest.raises(InputError, match=message):
            policy.act(obs)


def test_rate_limited_policy_requires_last_command():
    policy = Policy(create_constant_weights(load_robot_task({"action.max_rate": 1}), 0.5))
    assert policy.act([0, 0, 0], last_command=[0]) == pytest.approx([1])
    with pytest.raises(InputError, match="pass last_command"):
        policy.act([0, 0, 0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overflow_in_forward_pass_raises_run_error():
    weights = create_constant_weights(load_robot_task(), 0)
    overflowing_tensors = {
        name: np.full_like(values, 3e38) for name, values in weights.tensors.items()
    }
    with pytest.raises(RunError, match="not finite"):
        Policy(replace(weights, tensors=overflowing_tensors)).act([5, 5, 5])


def test_cpu_inference_imports_neither_torch_nor_ros(pendulum_policy):
    program = (
        f"import sys, ddpg_ros; ddpg_ros.load_policy('{pendulum_policy}').act([1, 0, 0]);"
        "assert not {'torch', 'rclpy', 'gymnasium'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_device_cuda_fails_without_gpu_and_auto_selects_cpu():
    assert select_device("auto") == "cpu"
    with pytest.raises(InputError, match="no CUDA device"):
        select_device("cuda")


def test_normaliser_matches_batch_statistics_and_keeps_unit_scale_for_constants():
    rows = np.random.default_rng(0).normal([5000, 0, 7], [1000, 0.01, 0], (500, 3))
    normaliser = Normaliser.from_size(3)
    for part in np.split(rows, [1, 20, 300]):
        normaliser.update_statistics({"first": part[:, :1], "second": part[:, 1:]})
    mean, scale = normaliser.compute_mean_and_scale()
    np.testing.assert_allclose(mean, rows.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(scale, [*1 / rows.std(axis=0)[:2], 1], rtol=1e-6)
