"""Rewards and episode ends on separate topics."""

import numpy as np
import pytest

from support.control_harness import ControlLoopHarness
from support.tasks import load_robot_task

REWARD = {"topic": "reward", "type": "std_msgs/msg/Float64", "field": "data"}
DONE = {"topic": "done", "type": "std_msgs/msg/Bool", "field": "data"}


def create_harness(reward=None, **overrides):
    return ControlLoopHarness(
        load_robot_task(
            {"reward": REWARD | (reward or {}), "episode.terminated": DONE} | overrides
        ),
        0,
    )


@pytest.mark.parametrize("period_s", [0.004, 0.2])
@pytest.mark.parametrize("seed", range(4))
def test_signals_are_assigned_to_their_step_in_any_arrival_order(seed, period_s):
    harness, rng = create_harness(), np.random.default_rng(seed)
    for step in range(12):
        messages = {"state": [step, 0, 0], "reward": step, "done": step == 7}
        for topic in rng.permutation(list(messages)):
            harness.receive_message(str(topic), data=messages[topic])
        for _ in range(8):
            harness.advance_clock(period_s / 8)
    batch = harness.pop_transitions()
    next_states = batch.next_observations["state"][:, 0]
    assert len(batch) >= 10 and batch.reward[:, 0].tolist() == next_states.tolist()
    assert batch.terminated.tolist() == (next_states == 7).tolist()


def test_step_does_not_wait_for_flag_that_is_only_published_when_true():
    harness = create_harness()
    harness.receive_message("state", data=[0, 0, 0])
    harness.advance_clock(0.06)
    for step in 1, 2, 3:
        if step == 2:
            harness.receive_message("done", data=True)
        harness.receive_message("state", data=[step, 0, 0])
        harness.receive_message("reward", data=step)
        harness.advance_clock(0.06 if step == 1 else 0)
        assert len(harness.commands) == step + 1, "only the first step waits for `done`"
    assert harness.pop_transitions().terminated.tolist() == [False, True, False]


@pytest.mark.parametrize("late_step", [None, 1, 3])
def test_flag_arriving_after_observation_is_assigned_to_same_step(late_step):
    harness = create_harness()
    harness.receive_message("state", data=[0, 0, 0])
    harness.advance_clock(0.06)
    for step in range(1, 10):
        harness.receive_message("state", data=[step, 0, 0])
        harness.receive_message("reward", data=step)
        harness.advance_clock(0.06 if step == late_step else 0)
        harness.receive_message("done", data=step == 7)
        harness.advance_clock(0.1)
    batch = harness.pop_transitions()
    assert batch.next_observations["state"][batch.terminated, 0].tolist() == [7]


def test_missing_reward_truncates_episode_and_is_not_assigned_to_next_step():
    harness = create_harness()
    for step in range(6):
        harness.receive_message("state", data=[step, 0, 0])
        if step == 2:
            harness.advance_clock(0.06)
        harness.receive_message("reward", data=step)
        harness.advance_clock(0.1)
    batch = harness.pop_transitions()
    assert (
        batch.reward[:, 0].tolist() == batch.next_observations["state"][:, 0].tolist() == [1, 4, 5]
    )
    assert "set reward.events" in harness.faults[0].detail


def run_timer_steps(harness, rewards_by_step):
    for rewards in rewards_by_step:
        harness.receive_message("state", data=[0, 0, 0])
        for reward in rewards:
            harness.receive_message("reward", data=reward)
            harness.receive_message("done", data=reward == 5)
        harness.run_step()
    return harness.pop_transitions()


def test_event_rewards_are_summed_and_transient_flag_terminates_episode():
    harness = create_harness({"events": True}, control={"rate_hz": 10})
    batch = run_timer_steps(harness, [[100], [], [5, 2], [], [1]])
    assert batch.reward[:, 0].tolist() == [0, 7, 0, 1]
    assert batch.terminated.tolist() == [False, True, False, False]


def test_reward_stream_uses_latest_value_and_stops_robot_when_stale():
    harness = create_harness(control={"rate_hz": 10})
    batch = run_timer_steps(harness, [[1], [2, 3], *[[]] * 9])
    assert batch.reward[:, 0].tolist() == [3] * 5 and harness.command_values[-1] == [-9]


def test_nan_reward_stops_robot_and_is_not_recorded():
    harness = create_harness({"events": True}, control={"rate_hz": 10})
    batch = run_timer_steps(harness, [[], [1], [np.nan], [2]])
    assert batch.reward[:, 0].tolist() == [1, 2] and [-9] in harness.command_values
