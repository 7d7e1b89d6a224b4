"""The control step without a harness: transitions, limits, noise and step ids."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ddpg_ros import RunError, Source
from ddpg_ros.control.observations.inputs import Inputs, InputSnapshot
from ddpg_ros.control.step import ControlStep
from ddpg_ros.messages.encoders import NO_STEP
from ddpg_ros.policy.policy import Policy

from support.tasks import create_constant_weights, load_counting_task, load_robot_task

PERIOD_NS = 50_000_000


class StepHarness:
    """Delivers one observation per step."""

    def __init__(self, task, action=None, **origin):
        policy = None if action is None else Policy(create_constant_weights(task, action, **origin))
        self.control = ControlStep(task, policy)
        self._inputs, self._topic, self._now_ns = Inputs(task), task.trigger.topic, 0

    def run_step(self, data=None, after_ns=PERIOD_NS, transition_limit=math.inf):
        self._now_ns += after_ns
        if data is not None:
            self._inputs.receive_message(self._topic, SimpleNamespace(data=data), self._now_ns)
        snapshot = self._inputs.get_snapshot(self._now_ns)
        sent = []
        self.result = self.control.run_step(self._now_ns, snapshot, sent.append, transition_limit)
        assert sent == ([self.result.command] if self.result.command else [])
        return self.result.command

    def pop_transitions(self):
        self.control.interrupt_episode({})
        return self.control.recorder.pop_transitions()


def test_transition_pairs_sent_command_with_next_observation():
    task = load_robot_task(
        {"episode.max_steps": 3, "episode.terminated.function": "robot.py:has_fallen"}
    )
    harness = StepHarness(task, 0.2)
    sent = [harness.run_step([k, -1 if k == 5 else 1, 0]).values[0] for k in range(8)]
    batch = harness.pop_transitions()
    assert batch.observations["state"][:, 0].tolist() == list(range(7))
    assert batch.next_observations["state"][:, 0].tolist() == list(range(1, 8))
    assert batch.command[:, 0].tolist() == sent[:7]
    assert batch.last_command[:, 0].tolist() == [-9, *sent[:6]]
    assert batch.reward[:, 0].tolist() == [1 + 1000 * command for command in sent[:7]]
    assert batch.episode.tolist() == [0, 0, 0, 1, 1, 2, 2]
    assert np.flatnonzero(batch.terminated).tolist() == [4]
    assert np.flatnonzero(batch.truncated).tolist() == [2, 6]


@pytest.mark.parametrize(
    "invalid_data", [[1, 2], [1, 2, 3, 4], [], [np.nan, 0, 0], [0, -np.inf, 0], [1e39] * 3]
)
def test_invalid_observation_sends_one_stop_command_and_truncates_episode(invalid_data):
    harness = StepHarness(load_robot_task(), 0.2)
    harness.run_step([0, 0, 0])
    harness.run_step([1, 0, 0])
    assert harness.control.recorder.pop_transitions() is None, (
        "the latest transition is held back, since a stop may truncate it"
    )
    assert harness.run_step(invalid_data).values.tolist() == [-9]
    assert harness.run_step(invalid_data) is None
    harness.run_step([2, 0, 0])
    harness.run_step([3, 0, 0])
    batch = harness.pop_transitions()
    assert batch.observations["state"][:, 0].tolist() == [0, 2]
    assert batch.truncated.all() and not batch.terminated.any()


@pytest.mark.parametrize("after_ns", [101_000_000, -1])
def test_stale_observation_or_backward_clock_jump_stops_robot(after_ns):
    harness = StepHarness(load_robot_task({"observations.state.max_age_s": 0.1}), 0.2)
    assert harness.run_step() is None, "nothing is sent before the first observation"
    harness.run_step([0, 0, 0])
    assert harness.run_step(after_ns=after_ns).values.tolist() == [-9]


@settings(
    max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
@given(
    low=st.floats(-100, 100),
    width=st.floats(0, 50),
    rate=st.floats(0.1, 1000),
    action=st.none() | st.floats(-0.9999, 0.9999),
    gaps=st.lists(st.integers(0, 5 * PERIOD_NS), min_size=1, max_size=30),
)
def test_commands_respect_bounds_and_rate_limit_under_large_noise(low, width, rate, action, gaps):
    limits = {"low": low, "high": low + width, "stop": low, "max_rate": rate}
    overrides = {f"action.{name}": [value] for name, value in limits.items()}
    harness = StepHarness(
        load_robot_task(overrides | {"control.rate_hz": 20, "exploration.noise": 5}), action
    )
    previous = low
    for index, gap in enumerate(gaps):
        (command,) = harness.run_step([1, 2, 3], gap).values
        allowed_s = min(gap, PERIOD_NS) / 1e9 if index else 0.05
        assert low <= command <= low + width
        assert abs(command - previous) <= rate * allowed_s + 1e-12
        previous = command


def test_float32_rounding_keeps_command_within_bounds():
    harness = StepHarness(
        load_robot_task({"action.low": -0.3, "action.high": 0.3, "exploration.noise": 9}), 0
    )
    commands = np.array([harness.run_step([0, 0, 0]).values[0] for _ in range(50)])
    assert 0.2999 < np.abs(commands).max() <= 0.3
    assert (commands.astype(np.float32) == commands).all()


def test_noise_scales_with_bounds_and_is_disabled_in_deploy_mode():
    harness = StepHarness(load_robot_task({"exploration.noise": 0.1}), 0.25)
    commands = [harness.run_step([0, 0, 0]).values[0] for _ in range(1000)]
    assert (np.mean(commands), np.std(commands)) == pytest.approx((0.5, 0.2), abs=0.02)
    harness = StepHarness(load_robot_task({"mode": "deploy", "policy": "p"}), 0.25, warming_up=True)
    assert [harness.run_step([0, 0, 0]).values[0] for _ in range(3)] == pytest.approx([0.5] * 3)
    assert harness.pop_transitions() is None


def test_warm_up_actions_are_correlated_and_cover_action_range():
    harness = StepHarness(load_robot_task({"action.stop": 0}))
    commands = np.array([harness.run_step([0, 0, 0]).values[0] for _ in range(2000)])
    assert commands.min() < -1.8 and commands.max() > 1.8
    assert np.corrcoef(commands[1:], commands[:-1])[0, 1] > 0.8
    assert (harness.pop_transitions().source == Source.WARMUP).all()


def test_pretrained_policy_acts_during_warm_up():
    harness = StepHarness(
        load_robot_task({"exploration.noise": 0}), 0.25, warming_up=True, pretrained=True
    )
    assert harness.run_step([0, 0, 0]).values == pytest.approx([0.5])


def test_reward_function_error_drops_only_its_transition():
    harness = StepHarness(load_robot_task({"reward.function": "robot.py:broken"}), 0.2)
    harness.run_step([0, 1, 0])
    harness.run_step([1, 1, 0])
    with pytest.raises(RunError, match="reward function raised ZeroDivisionError"):
        harness.run_step([2, 0, 0])
    batch = harness.pop_transitions()
    assert (batch.first, len(batch), batch.truncated[0]) == (0, 1, True)


def create_step_message(step, executed=(0, 2), terminated=0):
    return [step, terminated, 0, 1.5, *executed, step, 0, 0, 0]


def test_repeated_step_id_resends_command_and_skipped_step_id_truncates_episode():
    harness = StepHarness(load_counting_task(), 0.2)
    first = harness.run_step(create_step_message(10))
    assert harness.run_step(create_step_message(10)) is first and first.step_id == 10
    for step in 11, 20, 21:
        harness.run_step(create_step_message(step, executed=(step / 10, 2)))
    assert harness.control.interrupt_episode({}).step_id == NO_STEP
    batch = harness.pop_transitions()
    assert batch.observations["state"][:, 0].tolist() == [10, 20]
    assert batch.command[:, 0].tolist() == [1.1, 2.1], (
        "the executed command that the simulator reports"
    )
    assert batch.episode.tolist() == [0, 1]


def test_lockstep_command_is_withheld_until_transition_limit_rises():
    harness = StepHarness(load_counting_task(), 0.2)
    harness.run_step(create_step_message(1), transition_limit=1)
    assert (
        harness.run_step(create_step_message(2), transition_limit=1) is None
        and harness.result.is_withheld
    )
    assert len(harness.control.recorder.pop_transitions()) == 1
    assert harness.run_step(transition_limit=5).step_id == 2
    harness.run_step(create_step_message(3, terminated=1), transition_limit=5)
    batch = harness.pop_transitions()
    assert (batch.first, batch.episode.tolist(), batch.terminated.tolist()) == (1, [0], [True])


def test_command_is_sent_before_reward_function_runs():
    harness = StepHarness(load_robot_task({"reward.function": "robot.py:broken"}), 0.2)
    harness.run_step([0, 1, 0])
    snapshot, sent = InputSnapshot({"state": np.zeros(3)}, {}, None), []
    with pytest.raises(RunError, match="reward function raised"):
        harness.control.run_step(2 * PERIOD_NS, snapshot, sent.append)
    assert len(sent) == 1
