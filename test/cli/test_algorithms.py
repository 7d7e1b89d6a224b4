"""End-to-end training on small tasks, for each algorithm preset, exploration kind and option."""

import json
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest

from ddpg_ros import InputError, load_policy, load_task
from ddpg_ros.cli.main import main
from ddpg_ros.sim.evaluation import evaluate_policy

from support.external_policies import write_onnx_policy
from support.tasks import read_all_transitions, write_small_task

RETURN_THRESHOLD = -3.5
NETWORKS_SOURCE = """
import torch
from torch import nn

class Encoder(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(size, 16), nn.LayerNorm(16), nn.Tanh())
        self.decoder = nn.Linear(16, size)

    def forward(self, inputs):
        return self.body(inputs)

def create_actor(state_size, action_size):
    layers = nn.Linear(state_size, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.02)
    return nn.Sequential(*layers, nn.Linear(32, action_size))

class Critic(nn.Sequential):
    def __init__(self, state_size, action_size, reward_size):
        layers = nn.Linear(state_size + action_size, 32), nn.LayerNorm(32), nn.ReLU()
        super().__init__(*layers, nn.Linear(32, reward_size))

    def forward(self, state, action):
        return super().forward(torch.cat([state, action], 1))

def compute_reconstruction_loss(networks, batch):
    return (networks.encoder.decoder(networks.encoder(batch.state)) - batch.state).square().mean()
"""
USER_ENCODER_SETTINGS = {
    "encoder": "nets.py:Encoder",
    "auxiliary_loss": "nets.py:compute_reconstruction_loss",
}


def evaluate_run(task_file):
    task = load_task(task_file)
    return evaluate_policy(task, load_policy("run", task=task), 20, 1000)


def train_and_evaluate(processes, command, task_file):
    assert (
        processes.start_process("ddpg-ros", command, task_file, "--run-dir", "run").wait_for_exit()
        == 0
    )
    return evaluate_run(task_file)


@pytest.fixture
def trainer(monkeypatch):
    """A function that trains in this process, which avoids importing torch for each test."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run_training(task_file):
        assert main(["train", str(task_file), "--run-dir", "run"]) == 0
        return evaluate_run(task_file)

    return run_training


@pytest.mark.parametrize(
    ("learner", "exploration"),
    [
        ({"algorithm": "ddpg"}, {"kind": "ou"}),
        ({"algorithm": "bires_ddpg"}, {"kind": "parameter"}),
        ({"prioritised": True, "critics": 4, "critic_loss": "huber", "target_value": "min"}, {}),
    ],
    ids=str,
)
def test_algorithm_presets_and_exploration_kinds_reach_return_threshold(
    trainer, learner, exploration
):
    assert (
        trainer(write_small_task("PointGoal", learner, exploration)).mean_return > RETURN_THRESHOLD
    )


def test_training_supports_nested_spaces_discrete_actions_and_vector_reward(trainer):
    result = trainer(write_small_task("Nested", reward={"weights": [1, -0.001, 0]}))
    assert -4.5 < result.mean_return < 0
    transitions = read_all_transitions("run")
    assert {name: values.shape[1] for name, values in transitions.observations.items()} == {
        "more_0": 2,
        "more_1": 2,
        "x": 1,
    }
    assert (transitions.command.shape[1], transitions.reward.shape[1]) == (4, 3)
    assert json.loads(Path("run/status.json").read_text())["recent_return"] < 0


def test_user_networks_train_over_topics_and_load_only_with_matching_task(processes):
    Path("nets.py").write_text(NETWORKS_SOURCE)
    learner = USER_ENCODER_SETTINGS | {
        "actor_network": "nets.py:create_actor",
        "critic_network": "nets.py:Critic",
    }
    learner |= {"actor_hidden": [128, 128], "critic_hidden": [128, 128]}
    task_file = write_small_task("PointGoal", learner, {"kind": "parameter"})
    assert train_and_evaluate(processes, "up", task_file).mean_return > RETURN_THRESHOLD

    policy = load_policy("run", task=load_task(task_file))
    assert (policy.act([0.5, 0]) == policy.act([0.5, 0])).all(), "no dropout"
    modules = {name.rpartition(".")[0] for name in policy.perturbable_names}
    assert modules == {"encoder.body.0", "encoder.decoder", "actor.0", "actor.4"}, "no norm layers"
    with pytest.raises(InputError, match=r"the user's encoder 'Encoder', but learner.encoder"):
        load_policy("run")
    Path("other").mkdir()
    Path("other/nets.py").write_text(NETWORKS_SOURCE.replace("32", "33"))
    changed_task = load_task(task_file, {"learner.actor_network": "other/nets.py:create_actor"})
    with pytest.raises(InputError, match="do not fit the user's network"):
        load_policy("run", task=changed_task)


def test_user_encoder_with_built_in_networks_trains_and_resumes(trainer):
    Path("nets.py").write_text(NETWORKS_SOURCE)
    trainer(write_small_task("PointGoal", USER_ENCODER_SETTINGS, steps=300))
    assert (
        trainer(write_small_task("PointGoal", USER_ENCODER_SETTINGS)).mean_return > RETURN_THRESHOLD
    )


def test_residual_improves_biased_base_policy_and_eval_records_video(processes, capsys):
    write_onnx_policy("base.onnx", -3 * np.eye(2))
    base = {
        "file": "base.onnx",
        "inputs": {"state": {}},
        "scale": 1,
        "offset": 0.6,
        "residual": 0.8,
    }
    task_file = write_small_task("PointGoal", base=base, steps=2000)
    assert main(["eval", str(task_file), "--json", "--episodes", "20", "--video", "base.gif"]) == 0
    assert imageio.imread("base.gif", index=None).shape[1:3] == (8, 8)
    base_return = json.loads(capsys.readouterr().out)["mean_return"]
    assert train_and_evaluate(processes, "up", task_file).mean_return > base_return + 1


def test_hindsight_replay_solves_sparse_reward_task_over_topics(processes):
    learner = {"hindsight": True, "n_step": 1, "actor_hidden": [64, 64], "critic_hidden": [64, 64]}
    task_file = write_small_task("Sparse", learner | {"batch_size": 128}, steps=2000)
    assert np.mean(train_and_evaluate(processes, "up", task_file).successes) >= 0.6
