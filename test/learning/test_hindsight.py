from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ddpg_ros import InputError, Learner, Transitions
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.learning.replay.batch import ReplayBatch
from ddpg_ros.learning.replay.hindsight import HindsightRelabeller
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.user_functions import NumericFunction
from ddpg_ros.training.trainer import Trainer

from support.tasks import ARRAY_MESSAGE_TYPE, load_robot_task, write_function

SCALAR = {"type": ARRAY_MESSAGE_TYPE, "fields": "data", "size": 1}


class RelabelledTransition(NamedTuple):
    obs: dict
    reward: float
    next_obs: dict
    discount: float


def load_goal_task(n_step=1, **keys):
    """The state counts steps. Reaching the goal adds 100 to the reward and terminates."""
    reward = "lambda obs, action, next_obs: action[0] + 100 * (next_obs['error'][0] == 0)"
    terminated = "lambda obs, action, next_obs: next_obs['error'][0] == 0"
    error = "lambda obs: obs['goal'] - obs['state']"
    return load_robot_task(
        {
            "observations": {name: SCALAR | {"topic": name} for name in ("state", "goal")},
            "features.error": {"function": write_function("compute_error", error), "size": 1},
            "reward.function": write_function("compute_reward", reward),
            "episode.terminated.function": write_function("is_at_goal", terminated),
            "learner.hindsight": {"achieved": "state", "desired": "goal"},
            "learner.n_step": n_step,
            "learner.discount": 0.5,
        }
        | keys
    )


def create_episodes(actor, lengths, start=0, is_truncated=True):
    rows = []
    for episode, length in enumerate(lengths):
        for step in range(length):
            state = float(start + 100 * episode + step)
            obs, next_obs = (
                {"state": [value], "goal": [-1.0], "error": [-1 - value]}
                for value in (state, state + 1)
            )
            row = {"episode": episode, "observations": obs, "next_observations": next_obs}
            row |= {"command": [1], "last_command": [0], "reward": [1], "terminated": False}
            row |= {"truncated": is_truncated and step == length - 1}
            rows.append(row | {"stamp_ns": 0, "policy_version": 0, "source": 0})
    return Transitions.from_rows(actor, 0, rows)


def create_relabeller(task):
    return HindsightRelabeller(task, TaskSpec.from_task(task))


def collect_copies(relabeller, batches):
    def get_row(observations, row):
        return {name: tensor[row].item() for name, tensor in observations.items()}

    return [
        RelabelledTransition(
            get_row(item.observations, row),
            item.reward[row].item(),
            get_row(item.next_observations, row),
            item.discount[row].item(),
        )
        for batch in batches
        for item in relabeller.add_batch(batch)
        if isinstance(item, ReplayBatch)
        for row in range(len(item.action))
    ]


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    lengths=st.lists(st.integers(1, 8), min_size=1, max_size=4),
    n_step=st.integers(1, 4),
    batch_size=st.integers(1, 9),
    is_truncated=st.booleans(),
)
def test_copies_use_future_goal_from_same_episode(lengths, n_step, batch_size, is_truncated):
    task = load_goal_task(n_step)
    streams = [
        create_episodes(actor, lengths, start, is_truncated)
        for actor, start in (("a", 0), ("b", 10_000))
    ]
    originals = [
        {name: column.copy() for name, column in stream.get_columns().items()} for stream in streams
    ]
    batches = [
        stream.slice_rows(start, start + batch_size)
        for start in range(0, sum(lengths), batch_size)
        for stream in streams
    ]
    copies = collect_copies(create_relabeller(task), batches)

    counts = Counter(copy.obs["state"] for copy in copies)
    assert set(counts.values()) <= {4}
    assert len(counts) == 2 * sum(lengths if is_truncated else lengths[:-1])
    for copy in copies:
        state, goal = copy.obs["state"], copy.obs["goal"]
        episode, step = divmod(int(state) % 10_000, 100)
        assert state < goal <= state - step + lengths[episode]
        step_count = int(min(n_step, goal - state))
        reaches_goal = step_count == goal - state
        bonus = reaches_goal * 100 * 0.5 ** (step_count - 1)
        assert copy.reward == sum(0.5**index for index in range(step_count)) + bonus
        assert copy.discount == (0 if reaches_goal else 0.5**step_count)
        next_state = state + step_count
        assert copy.next_obs == {"state": next_state, "goal": goal, "error": goal - next_state}
        assert copy.obs["error"] == goal - state
    for stream, original in zip(streams, originals, strict=True):
        np.testing.assert_equal(stream.get_columns(), original)
    unbatched = collect_copies(create_relabeller(task), streams)
    assert sorted(map(str, copies)) == sorted(map(str, unbatched)), "batching changed the goals"


def test_future_goals_are_sampled_uniformly():
    relabeller = create_relabeller(load_goal_task(**{"learner.hindsight.copies": 600}))
    copies = collect_copies(relabeller, [create_episodes("a", [3])])
    counts = Counter(copy.obs["goal"] for copy in copies[:600])
    assert [counts[goal] for goal in (1, 2, 3)] == pytest.approx([200] * 3, abs=40)


def test_unterminated_episode_is_relabelled_in_segments():
    rows = create_episodes("a", [1500], is_truncated=False)
    assert len(collect_copies(create_relabeller(load_goal_task()), [rows])) == 4000


def test_last_episode_of_killed_actor_is_relabelled_and_released():
    relabeller = create_relabeller(load_goal_task(**{"learner.hindsight.copies": 1}))
    killed = create_episodes("killed", [7], 50_000, is_truncated=False)
    assert collect_copies(relabeller, [killed]) == [] and relabeller.pending_row_count == 7
    copies = collect_copies(relabeller, [create_episodes("restarted", [50] * 21)])
    assert sum(copy.obs["state"] >= 50_000 for copy in copies) == 7
    assert relabeller.pending_row_count == 0


@pytest.mark.parametrize("cache_state", ["intact", "corrupt", "other_discount"])
def test_resume_calls_user_functions_only_without_valid_cache(cache_state, monkeypatch):
    task, directory = load_goal_task(3), RunDirectory("run")
    with Trainer(task, directory, pytest.fail) as trainer:
        trainer.receive_transitions(create_episodes("a", [5, 8]))
    if cache_state == "corrupt":
        for path in directory.hindsight.iterdir():
            path.write_bytes(path.read_bytes()[:100])
    if cache_state == "other_discount":
        task = load_goal_task(3, **{"learner.discount": 0.9})

    calls, call_function = [], NumericFunction.__call__

    def record_call(*arguments):
        calls.append(arguments)
        return call_function(*arguments)

    monkeypatch.setattr(NumericFunction, "__call__", record_call)
    with Trainer(task, directory, pytest.fail) as resumed:
        assert bool(calls) == (cache_state != "intact")
    expected = Learner(task)
    expected.add(create_episodes("a", [5, 8]))
    buffers = [learner.replay.buffer for learner in (resumed.learner, expected)]
    rows = [buffer.gather_batch(buffer.get_newest_indices(100)) for buffer in buffers]
    torch.testing.assert_close(*rows, rtol=0, atol=0)


def test_limit_violation_stays_terminal_and_penalised_for_every_goal():
    task = load_goal_task(**{"safety.limits.state": {"high": 2.5, "penalty": 7}})
    rows = replace(create_episodes("a", [3]), terminated=np.array([False, False, True]))
    last = collect_copies(create_relabeller(task), [rows])[-1]
    assert (last.reward, last.discount) == (1 + 100 - 7, 0)


def test_critics_learn_value_of_goal_that_appears_only_in_copies():
    keys = {"prioritised": True, "critics": 3, "critic_learning_rate": 0.03}
    learner = Learner(load_goal_task(2, **{f"learner.{name}": keys[name] for name in keys}))
    learner.add(create_episodes("a", [3]))
    learner.train(1500)
    step = create_episodes("a", [1])
    observations = step.observations | {"goal": np.ones((1, 1)), "error": np.ones((1, 1))}
    relabelled = replace(step, observations=observations)
    assert learner.counters.transitions == 3
    assert learner.q_values(relabelled).mean() == pytest.approx(101, abs=10)
    assert learner.q_values(step).mean() < 50


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"learner.hindsight.achieved": "stat"}, "did you mean 'state'"),
        ({"learner.hindsight.achieved": "goal"}, "are the same"),
        ({"observations.goal.size": 2}, "`achieved` has 1 numbers, `desired` 2"),
        ({"history.observations": 1}, "would keep the old goal"),
        ({"reward": {"topic": "r", "type": "std_msgs/Bool", "field": "data"}}, "as a function"),
    ],
)
def test_task_that_cannot_be_relabelled_is_rejected(keys, message):
    with pytest.raises(InputError, match=message):
        load_goal_task(**keys)
