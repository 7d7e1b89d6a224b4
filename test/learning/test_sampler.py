from dataclasses import replace

import numpy as np
import pytest
import torch

from ddpg_ros import Source
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.learning.replay.sampler import ReplaySampler

from support.external_policies import write_onnx_policy
from support.tasks import create_random_transitions, load_robot_task


def sample_batch(task, batches, favour_recent=False):
    sampler = ReplaySampler(task, TaskSpec.from_task(task), "cpu")
    for batch in batches:
        sampler.insert_transitions(InterleavedTransitions.from_batch(batch))
    return sampler.sample_batches(1, torch.Generator().manual_seed(0), favour_recent)


@pytest.mark.parametrize("prioritised", [False, True])
def test_demonstrations_fill_half_of_each_batch_after_eviction_from_replay(prioritised):
    keys = {"replay_size": 50, "prioritised": prioritised, "discount": 1, "batch_size": 200}
    task = load_robot_task({"learner": keys})
    mixed = replace(
        create_random_transitions(task, 5),
        source=np.uint8([0, Source.TAKEOVER, Source.TAKEOVER, 0, Source.DEMONSTRATION]),
        reward=np.array([[1000.0], [1], [10], [1000], [100]]),
    )
    later = create_random_transitions(task, 60, actor="later", reward=[0])
    batches, indices, importance = sample_batch(task, [mixed, later])
    rewards = batches.reward[0, :, 0]
    assert len(indices) == 100 and not rewards[:100].any()
    assert set(rewards[100:].tolist()) == {11, 10, 100}, "n-step sums end with the takeover"
    assert importance is None or importance.shape == (200, 1)


@pytest.mark.parametrize(
    ("favour_recent", "expected_weights"), [(False, [4, 4, 4, 4]), (True, [1, 3, 5, 7])]
)
def test_sampling_probability_follows_rank_after_wraparound(favour_recent, expected_weights):
    task = load_robot_task({"learner": {"replay_size": 4, "n_step": 1, "batch_size": 8000}})
    rows = replace(create_random_transitions(task, 6), reward=np.arange(6.0)[:, None])
    counts = np.bincount(sample_batch(task, [rows], favour_recent).batches.reward.int().ravel())
    assert 16 * counts / counts.sum() == pytest.approx([0, 0, *expected_weights], abs=0.3)


def test_takeover_on_residual_without_action_column_is_clipped_to_policy_space():
    write_onnx_policy("base.onnx", np.zeros((3, 1)))
    base = {"file": "base.onnx", "inputs": {"state": {}}, "scale": 1, "offset": 0, "residual": 0.1}
    task = load_robot_task({"base": base})
    rows = create_random_transitions(task, 3, source=Source.TAKEOVER)
    rows.observations["base_command"][:] = 0
    rows.command[:, 0] = -1.6, 0.05, 1.6
    assert set(sample_batch(task, [rows]).batches.action.ravel().tolist()) == {-1, 0.5, 1}


def test_stored_action_column_takes_precedence_over_command():
    task = load_robot_task()
    rows = replace(create_random_transitions(task, 3), action=np.full((3, 1), 0.25, np.float32))
    assert (sample_batch(task, [rows]).batches.action == 0.25).all()
