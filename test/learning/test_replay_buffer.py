from dataclasses import replace

import numpy as np
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.spec import ObservationSpec, TaskSpec
from ddpg_ros.learning.networks import ActorCriticNetworks
from ddpg_ros.learning.replay.batch import BatchConverter
from ddpg_ros.learning.replay.buffer import ReplayBuffer
from ddpg_ros.policy.weights import Architecture
from ddpg_ros.task.schema.learner import LearnerSettings

from support.tasks import create_random_transitions, load_robot_task

ENDINGS = st.sampled_from([None, None, None, "terminated", "truncated", "unflagged"])
BATCHES = st.lists(st.tuples(st.sampled_from("ab"), st.lists(ENDINGS, min_size=1)), min_size=1)


def insert_batches(buffer, spec, batches):
    block = InterleavedTransitions.concatenate([*map(InterleavedTransitions.from_batch, batches)])
    buffer.insert_transitions(block, BatchConverter(spec, 0.5).convert_transitions(block.rows))


@settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.integers(1, 30), st.integers(1, 4), BATCHES, st.booleans(), st.integers(1, 5))
def test_n_step_rows_stay_in_one_episode_of_one_actor_after_wraparound(
    capacity, n_step, batch_endings, is_continuous, batches_per_insert
):
    task = load_robot_task({"observations.state.size": 1})
    spec = TaskSpec.from_task(task)
    buffer = ReplayBuffer(LearnerSettings(replay_size=capacity, n_step=n_step), spec, "cpu")
    history, batches = [], []
    for actor, endings in batch_endings:
        previous = [ending for owner, ending, *_ in history if owner == actor]
        sequence = len(previous) + np.arange(len(endings))[:, None]
        state = sequence + 1000.0 * (actor == "b")
        next_state = state + (1 if is_continuous else 0.5)
        rewards = len(history) + np.arange(len(endings), dtype=float)[:, None]
        batches.append(
            replace(
                create_random_transitions(task, len(endings), len(previous), actor),
                episode=np.cumsum([0, *map(bool, previous + endings)])[len(previous) : -1],
                observations={"state": state},
                next_observations={"state": next_state},
                reward=rewards,
                action=np.float32(rewards / 1024),
                **{flag: np.array(endings) == flag for flag in ("terminated", "truncated")},
            )
        )
        history += zip([actor] * len(endings), endings, state[:, 0], next_state[:, 0], strict=True)
    for start in range(0, len(batches), batches_per_insert):
        insert_batches(buffer, spec, batches[start : start + batches_per_insert])

    def compute_expected_row(start):
        rows = []
        for row in range(start, len(history)):
            if history[row][0] == history[start][0] and len(rows) < n_step:
                rows.append(row)
                if history[row][1]:
                    break
        reward = sum(row * 0.5**step for step, row in enumerate(rows))
        discount = 0 if history[rows[-1]][1] == "terminated" else 0.5 ** len(rows)
        return history[start][2], start / 1024, reward, history[rows[-1]][3], discount

    batch = buffer.gather_batch(
        buffer.sample_indices(2000, torch.Generator().manual_seed(0), False)
    )
    columns = [batch.observations["state"], batch.action, batch.reward]
    columns += [batch.next_observations["state"], batch.discount]
    retained = range(max(0, len(history) - capacity), len(history))
    sampled = set(map(tuple, torch.cat(columns, dim=1).tolist()))
    assert sampled == set(map(compute_expected_row, retained))
    last_rows = {history[row][0]: row for row in retained}.values()
    final_count = sum(
        not is_continuous or bool(history[row][1]) or row in last_rows for row in retained
    )
    assert len(buffer.observations) == len(retained) + final_count, "no duplicate or leaked slot"


def test_uint8_image_is_stored_once_in_its_dtype_and_reaches_the_network():
    image_spec = ObservationSpec(name="image", shape=(4, 5, 3), dtype="uint8")
    task = load_robot_task()
    spec = TaskSpec.from_task(task)
    spec = TaskSpec(observations=[*spec.observations, image_spec], low=spec.low, high=spec.high)
    images = np.random.default_rng(0).integers(256, size=(21, 4, 5, 3), dtype=np.uint8)
    states = np.arange(63.0).reshape(21, 3)
    rows = replace(
        create_random_transitions(task, 20),
        observations={"state": states[:-1], "image": images[:-1]},
        next_observations={"state": states[1:], "image": images[1:]},
    )
    learner_settings = LearnerSettings(n_step=1)
    buffer = ReplayBuffer(learner_settings, spec, "cpu")
    for start in range(0, 20, 5):
        insert_batches(buffer, spec, [rows.slice_rows(start, start + 5)])

    assert len(buffer.observations) == 21
    batch = buffer.gather_batch(torch.arange(20))
    np.testing.assert_array_equal(batch.next_observations["image"].numpy(), images[1:], strict=True)
    architecture = Architecture.from_settings(learner_settings)
    networks = ActorCriticNetworks(spec, architecture, learner_settings, torch.Generator())
    assert networks(batch.observations).shape == (20, 1)
