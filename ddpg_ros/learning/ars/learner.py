"""Augmented random search, version V2-t (Mania et al., 2018). It does not import torch."""

import time
from dataclasses import replace

import numpy as np

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.data.episode_statistics import EpisodeStatistics
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.errors import InputError
from ddpg_ros.learning.ars.trial_scheduler import TrialScheduler
from ddpg_ros.learning.base import BaseLearner
from ddpg_ros.policy.trial import Trial, sample_direction
from ddpg_ros.policy.weights import Architecture, Weights
from ddpg_ros.task.schema.task import Task


def compute_search_step(
    directions: Array, returns: Array, top_count: int, step_size: float
) -> Array:
    """Return the parameter offset of one iteration.

    Args:
        directions: Shaped (directions, parameters).
        returns: Shaped (directions, 2): of the positive and of the negative perturbation.
        top_count: The number of best directions to use.
        step_size: The learning rate, which the returns' standard deviation divides.
    """
    best = np.argsort(-returns.max(axis=1), kind="stable")[:top_count]
    positive, negative = returns[best].T
    # Equal returns give a step of zero.
    std = returns[best].std() or np.inf
    step: Array = step_size / (top_count * std) * ((positive - negative) @ directions[best])
    return step


class ArsLearner(BaseLearner):
    """One update is one iteration. Trial ids are consecutive across iterations."""

    def __init__(self, task: Task, weights: Weights | None = None) -> None:
        """Create a learner for `task`, from scratch or starting from `weights`."""
        super().__init__(task, weights)
        if not task.learner.is_ars:
            raise InputError(
                f"learner.algorithm is {task.learner.algorithm}, not ars: use ddpg_ros.Learner"
            )
        self._ars = task.learner.ars
        self._seed = task.seed
        self._scheduler = TrialScheduler(self._ars.patience_s)
        self._episodes = EpisodeStatistics(reward_weights=self.spec.reward_weights)
        self._returns: dict[int, float] = {}
        """By trial id, for the current iteration."""
        self._metrics: dict[str, float] = {}
        self._weights = self._create_initial_weights()
        if weights is not None:
            self._start_fine_tuning(weights)

    @property
    def owed_updates(self) -> int:
        """1 once all trials of the iteration have returned, otherwise 0."""
        return int(not self.counters.frozen and not self._list_pending_trials())

    def hand_out(self) -> dict[str, Trial]:
        pending = [] if self.counters.frozen else self._list_pending_trials()
        assignments = self._scheduler.assign_trials(pending, time.monotonic())
        return {
            actor: Trial(
                id=trial,
                ticket=(self.counters.start << 32) + ticket,
                seed=self._derive_seed(trial),
                step=self._ars.deviation if trial % 2 else -self._ars.deviation,
                biases=self._ars.biases,
            )
            for actor, (trial, ticket) in assignments.items()
        }

    def insert_transitions(self, block: InterleavedTransitions) -> ArrayDict:
        if block.rows.trial.max() >= self._trial_ids.start:
            self._record_returns(block)
        return self.spec.select_inputs(block.rows.observations, block.rows.last_command)

    def update(self) -> None:
        if not self.owed_updates:
            raise InputError("cannot update: not all trials of the iteration have returned")
        trials, weights, ars = self._trial_ids, self._weights, self._ars
        returns = np.array([self._returns.pop(trial) for trial in trials]).reshape(-1, 2)
        seeds = map(self._derive_seed, trials[::2])
        directions = np.array([sample_direction(seed, weights, ars.biases) for seed in seeds])
        top_count = ars.kept or max(1, ars.directions // 2)
        step = compute_search_step(directions, returns, top_count, ars.step_size)
        self._weights = weights.add_offset(step, weights.architecture.layer_tensor_names)
        if not self.counters.normaliser_frozen:
            mean, scale = self._normaliser.compute_mean_and_scale()
            self._weights = replace(self._weights, mean=mean, scale=scale)
        self.counters.updates += 1
        self.counters.policy_version += 1
        self._metrics = {
            "return_mean": float(returns.mean()),
            "return_max": float(returns.max()),
            "return_deviation": float(returns.std()),
        }

    def metrics(self) -> dict[str, float]:
        return dict(self._metrics)

    def get_weights(self) -> Weights:
        tensors = {name: values.copy() for name, values in self._weights.tensors.items()}
        return replace(self._weights, tensors=tensors, origin=self._get_origin())

    def _replace_policy(self, weights: Weights) -> None:
        weights.check_compatibility(self.spec)
        weights.architecture.check_user_networks(self._settings)
        self._weights = replace(weights, spec=self.spec)
        if self.counters.transitions:
            # The iteration's trials perturbed the previous weights, so it is skipped.
            self._returns.clear()
            self.counters.updates += 1

    def _record_returns(self, block: InterleavedTransitions) -> None:
        for episode in self._episodes.add_transitions(block, first=0):
            last_row = episode.transitions - 1
            trial = int(block.rows.trial[last_row])
            self._scheduler.release_lease(block.actors[block.owner[last_row]], trial)
            # The return of an interrupted episode does not measure its weights.
            if not block.rows.interrupted[last_row] and trial >= self._trial_ids.start:
                alive_bonus = self._ars.alive_bonus * episode.length
                self._returns.setdefault(trial, episode.total_reward - alive_bonus)

    def _on_transitions(self, transitions: Transitions) -> None:
        self._scheduler.record_message(transitions.actor, time.monotonic(), len(transitions) > 0)

    @property
    def _trial_ids(self) -> range:
        """An odd id is the positive perturbation of a direction, and the next id the negative."""
        count = 2 * self._ars.directions
        return range(self.counters.updates * count + 1, (self.counters.updates + 1) * count + 1)

    def _list_pending_trials(self) -> list[int]:
        return [trial for trial in self._trial_ids if trial not in self._returns]

    def _derive_seed(self, trial: int) -> int:
        return int(np.random.SeedSequence([self._seed, (trial + 1) // 2]).generate_state(1)[0])

    def _create_initial_weights(self) -> Weights:
        """The output layer is zero. Hidden weights are random, to break their symmetry."""
        rng = np.random.default_rng(self._seed)
        weights = Weights.create_zeros(self.spec, Architecture.from_settings(self._settings))
        for name in weights.architecture.layer_tensor_names[:-2:2]:
            values = weights.tensors[name]
            values[:] = rng.uniform(-1, 1, values.shape) / len(values) ** 0.5
        return weights
