"""Schedules policy evaluations, tracks the best policy, and rolls back after a regression."""

import math
from dataclasses import replace
from statistics import fmean, stdev
from typing import NamedTuple

from ddpg_ros.learning.base import BaseLearner
from ddpg_ros.policy.weights import Weights
from ddpg_ros.task.schema.task import Task

_TARGET_STEPS, _MIN_EPISODES, _MAX_EPISODES = 1000, 2, 10
_MIN_PERIOD_STEPS = 10_000
# Training steps between two evaluations, per step of the last evaluation.
_FROM_SCRATCH_STEP_RATIO, _FINE_TUNING_STEP_RATIO = 10, 4
_STANDARD_ERROR_COUNT = 3


class EvaluationResult(NamedTuple):
    """The outcome of a completed evaluation."""

    version: int
    mean_return: float
    rolled_back: bool


def is_significantly_worse(
    returns: list[float], best_returns: list[float], tolerance: float
) -> bool:
    """Return whether the mean of `returns` is significantly below that of `best_returns`.

    The difference must exceed three standard errors, and `tolerance` times the best mean.
    """
    # Only the best policy's variance is used: occasional failures would widen the margin.
    std = stdev(best_returns) if len(best_returns) > 1 else 0.0
    margin = _STANDARD_ERROR_COUNT * std * math.sqrt(1 / len(returns) + 1 / len(best_returns))
    best_mean = fmean(best_returns)
    return best_mean - fmean(returns) > max(margin, tolerance * abs(best_mean))


class PolicyEvaluator:
    """Selects a candidate, a snapshot of the policy, for actors to evaluate during training."""

    def __init__(self, task: Task, learner: BaseLearner, best: Weights | None) -> None:
        self.best = best
        """The best policy. If its `origin.returns` is empty, it is the next candidate."""
        self.candidate: Weights | None = None
        self._settings = task.evaluation
        self._is_enabled = task.is_evaluation_enabled(learner.counters.pretrained)
        self._learner = learner
        self._returns: list[float] = []
        self._step_count = 0
        if best is None and learner.counters.pretrained:
            self.best = learner.get_weights()

    def record_episode(
        self, version: int, episode_return: float, length: int
    ) -> EvaluationResult | None:
        """Record a complete episode of policy `version`; return a result if the evaluation ends."""
        if self.candidate is None or version != self.candidate.origin.version:
            return None
        self._returns.append(episode_return)
        self._step_count += length
        if len(self._returns) < self._get_required_episode_count():
            return None
        return self._finish_evaluation(self.candidate)

    def start_evaluation_if_due(self) -> None:
        """Set `candidate` if the best policy has no returns or the evaluation period is over."""
        learner, best, counters = self._learner, self.best, self._learner.counters
        if self.candidate or not self._is_enabled or learner.warming_up or counters.frozen:
            return
        if best and not best.origin.returns:
            self._start_evaluation(best)
        elif counters.transitions >= counters.evaluated_at + self._get_period_steps():
            self._start_evaluation(learner.get_weights())

    def restore_best_policy(self) -> None:
        """Roll the learner back to `best`, and schedule `best` for a new evaluation."""
        assert self.best is not None
        self._learner.roll_back(self.best)
        # Its returns may have been outliers, or the robot may have changed since.
        self.best, self.candidate = _replace_returns(self.best, []), None

    def _start_evaluation(self, candidate: Weights) -> None:
        self.candidate, self._returns, self._step_count = candidate, [], 0

    def _get_required_episode_count(self) -> int:
        estimate = math.ceil(_TARGET_STEPS * len(self._returns) / max(1, self._step_count))
        return self._settings.episodes or min(max(estimate, _MIN_EPISODES), _MAX_EPISODES)

    def _get_period_steps(self) -> int:
        counters = self._learner.counters
        if self._settings.every_steps:
            return self._settings.every_steps
        if counters.pretrained:
            return _FINE_TUNING_STEP_RATIO * counters.evaluation_steps
        return max(_MIN_PERIOD_STEPS, _FROM_SCRATCH_STEP_RATIO * counters.evaluation_steps)

    def _finish_evaluation(self, candidate: Weights) -> EvaluationResult:
        settings, counters, returns = self._settings, self._learner.counters, self._returns
        counters.evaluated_at, counters.evaluation_steps = counters.transitions, self._step_count
        self.candidate = None
        best_returns = self.best.origin.returns if self.best else []
        may_roll_back = counters.pretrained if settings.roll_back is None else settings.roll_back
        rolled_back = False
        if not best_returns or fmean(returns) > fmean(best_returns):
            self.best = _replace_returns(candidate, returns)
        elif may_roll_back and is_significantly_worse(returns, best_returns, settings.tolerance):
            self.restore_best_policy()
            rolled_back = True
        return EvaluationResult(candidate.origin.version, fmean(returns), rolled_back)


def _replace_returns(weights: Weights, returns: list[float]) -> Weights:
    return replace(weights, origin=weights.origin.model_copy(update={"returns": returns}))
