"""Policy evaluation, best-policy tracking and rollback."""

import numpy as np
import pytest

from ddpg_ros import Learner, Source, load_policy, save_policy
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.training.evaluator import PolicyEvaluator, is_significantly_worse
from ddpg_ros.training.trainer import Trainer

from support.tasks import create_constant_weights, create_random_transitions, load_robot_task

TASK_OVERRIDES = {"episode.max_steps": 5, "exploration.warmup_steps": 5}
TASK_OVERRIDES |= {"evaluation.episodes": 2, "evaluation.every_steps": 10}
TASK_OVERRIDES |= {"learner.fine_tuning.critic_updates": 0}


class EvaluatorHarness:
    """Sends complete episodes to a trainer, and runs the pending updates after each."""

    def __init__(self, trainer, task):
        self.trainer, self._task = trainer, task

    def run_episode(self, episode_return=0, **columns):
        first = self.trainer.get_status().transitions
        columns = {"episode": first, "reward": [episode_return / 5]} | columns
        self.trainer.receive_transitions(create_random_transitions(self._task, 4, first, **columns))
        self.trainer.receive_transitions(
            create_random_transitions(self._task, 1, first + 4, **columns, truncated=True)
        )
        while self.trainer.learner.owed_updates:
            self.trainer.train_round(lambda: False)
        self.trainer.save_run_if_due()

    def run_until_candidate(self):
        while self.trainer.evaluator.candidate is None:
            self.run_episode()
        return self.trainer.evaluator.candidate

    def evaluate_candidate(self, *returns, **columns):
        candidate = self.run_until_candidate()
        columns = {
            "source": Source.EVALUATION,
            "policy_version": candidate.origin.version,
        } | columns
        for episode_return in returns:
            self.run_episode(episode_return, **columns)
        return candidate


@pytest.fixture
def session_factory():
    trainers = []

    def start_session(keys=None, fine_tuning=True):
        if trainers:
            trainers.pop().__exit__(None)
        save_policy(create_constant_weights(load_robot_task(), 0.25), "start.safetensors")
        policy = {"policy": "start.safetensors"} if fine_tuning else {}
        task = load_robot_task(TASK_OVERRIDES | policy | (keys or {}))
        trainers.append(Trainer(task, RunDirectory("run"), print))
        return EvaluatorHarness(trainers[-1], task)

    yield start_session
    trainers.pop().__exit__(None)


def is_same_policy(actual, expected):
    pairs = zip(
        [actual.mean, *actual.tensors.values()],
        [expected.mean, *expected.tensors.values()],
        strict=True,
    )
    return all(np.array_equal(*pair) for pair in pairs)


def load_best_weights():
    return load_policy("run/best.safetensors").weights


def test_initial_policy_is_evaluated_first_and_replaced_only_by_higher_return(session_factory):
    session = session_factory()
    start = load_policy("start.safetensors").weights
    assert is_same_policy(session.evaluate_candidate(100, 102), start)
    assert not is_same_policy(session.evaluate_candidate(95, 97), start)
    assert is_same_policy(
        load_best_weights(), start
    ) and load_best_weights().origin.returns == pytest.approx([100, 102])
    improved_weights = session.evaluate_candidate(110, 112)
    session.run_episode()
    assert is_same_policy(load_best_weights(), improved_weights) and not is_same_policy(
        session.trainer.learner.get_weights(), improved_weights
    )
    status = session_factory().trainer.get_status()
    assert (status.best_return, status.rollbacks) == (pytest.approx(111), 0)


def test_significantly_worse_policy_is_rolled_back_with_new_version(session_factory):
    session = session_factory()
    start, worse = session.evaluate_candidate(100, 102), session.evaluate_candidate(20, 90)
    current = load_policy("run").weights
    assert is_same_policy(current, start) and current.origin.version > worse.origin.version
    assert session.trainer.get_status().rollbacks == 1
    # After a rollback the best policy is re-evaluated, so robot wear causes no rollback loop.
    assert is_same_policy(session.evaluate_candidate(50, 52), start)
    assert (
        is_same_policy(session.evaluate_candidate(55, 57), load_best_weights())
        and session.trainer.get_status().rollbacks == 1
    )


def test_training_from_scratch_rolls_back_only_on_request(session_factory):
    session = session_factory(fine_tuning=False)
    assert session.trainer.restore_best_policy() == "no policy has been evaluated yet"
    best_weights, _ = session.evaluate_candidate(100, 102), session.evaluate_candidate(0, 0)
    assert session.trainer.get_status().rollbacks == 0 and not is_same_policy(
        load_policy("run").weights, best_weights
    )
    assert session.trainer.restore_best_policy() is None
    session.trainer.save_run_if_due()
    assert is_same_policy(load_policy("run").weights, best_weights)
    assert not session.trainer.learner.counters.pretrained


@pytest.mark.parametrize(
    "invalid_columns", [{"interrupted": True}, {"source": Source.TAKEOVER}, {"policy_version": 999}]
)
def test_only_valid_candidate_episodes_are_scored_and_add_no_updates(
    session_factory, invalid_columns
):
    session = session_factory()
    session.evaluate_candidate(0, 0, **invalid_columns)
    updates = session.trainer.get_status().updates
    session.evaluate_candidate(7, 9)
    assert load_best_weights().origin.returns == pytest.approx([7, 9])
    assert session.trainer.get_status().updates == updates


def test_short_episodes_are_evaluated_ten_times_in_one_fifth_of_steps(session_factory):
    session = session_factory({"evaluation.episodes": None, "evaluation.every_steps": None})
    session.evaluate_candidate(*range(10))
    done_at = session.trainer.get_status().transitions
    assert len(load_best_weights().origin.returns) == 10
    session.run_until_candidate()
    assert session.trainer.get_status().transitions - done_at == 4 * 50


def test_frozen_run_stores_transitions_without_accruing_updates(session_factory):
    session = session_factory(fine_tuning=False)
    session.run_episode(), session.run_episode()
    session.trainer.set_frozen(True), session.trainer.save_run_if_due()
    before, updates = load_policy("run").weights, session.trainer.get_status().updates
    session = session_factory(fine_tuning=False)
    session.run_episode(), session.run_episode()
    after, status = session.trainer.learner.get_weights(), session.trainer.get_status()
    assert is_same_policy(after, before) and after.origin.version == before.origin.version
    assert (status.frozen, status.transitions, status.candidate) == (True, 20, None)
    session.trainer.set_frozen(False)
    session.run_episode()
    assert session.trainer.get_status().updates == updates + 5


@pytest.mark.parametrize(
    ("returns", "best_returns", "expected"),
    [
        ([80, 82], [100, 102], True),
        ([95, 95], [100, 100], False),
        ([-400, -300], [-100, -300], False),
        ([-1200, -100], [-100, -110], True),
        ([5], [10], True),
    ],
)
def test_is_significantly_worse_requires_standard_error_and_tolerance_margins(
    returns, best_returns, expected
):
    assert is_significantly_worse(returns, best_returns, 0.1) == expected


@pytest.mark.parametrize(("evaluation_steps", "period"), [(200, 10_000), (2000, 20_000)])
def test_evaluation_period_from_scratch_is_ten_times_evaluation_steps(evaluation_steps, period):
    task = load_robot_task({"episode.max_steps": 1000})
    evaluator = PolicyEvaluator(task, learner := Learner(task), None)
    learner.counters.evaluation_steps = evaluation_steps
    for learner.counters.transitions in period - 1, period:
        assert evaluator.candidate is None
        evaluator.start_evaluation_if_due()
    assert evaluator.candidate is not None
