"""The interface and state that all learners share: counters, versions and the normaliser."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.errors import RunError
from ddpg_ros.policy.normaliser import Normaliser
from ddpg_ros.policy.trial import Trial
from ddpg_ros.policy.weights import Origin, Weights
from ddpg_ros.task.schema.task import Task

if TYPE_CHECKING:
    from ddpg_ros.learning.replay.hindsight import RelabellingCache


class Counters(BaseModel, extra="forbid"):
    """A learner's scalar state. The field names are stored in checkpoints."""

    run: str
    start: int = 0
    policy_version: int = 0
    """It increases whenever the result of `get_weights` may act differently."""
    transitions: int = 0
    updates: int = 0
    update_credit: float = 0.0
    """The number of updates that `updates_per_step` allows and that are not yet done."""
    pretrained: bool = False
    """The run started from a policy, which acts in the warm-up; the critics are trained first."""
    critics_pretrained: bool = False
    normaliser_frozen: bool = False
    online_transitions: int = 0
    """The number of transitions that have added to `update_credit`."""
    frozen: bool = False
    """Set by the operator: transitions are stored, but the policy does not change."""
    evaluated_at: int = 0
    """The transition count at the end of the last evaluation."""
    evaluation_steps: int = 0
    """The number of transitions in the last evaluation."""
    rollbacks: int = 0


class BaseLearner(ABC):
    """Trains a policy on transitions. It uses neither ROS nor the disk."""

    def __init__(self, task: Task, weights: Weights | None) -> None:
        self.spec = TaskSpec.from_task(task)
        if weights is not None:
            update = {"sees_last_command": weights.spec.sees_last_command}
            self.spec = self.spec.model_copy(update=update)
        self.counters = Counters(
            run=uuid.uuid4().hex[:12],
            normaliser_frozen=not task.learner.normalise,
            pretrained=task.base is not None,
        )
        self._settings = task.learner
        self._warmup_steps = task.warmup_steps
        self._normaliser = Normaliser.from_size(self.spec.input_size)

    @property
    def warming_up(self) -> bool:
        # A policy that was trained offline needs no random actions.
        return self.counters.transitions < self._warmup_steps and not self.counters.updates

    @property
    def policy_version(self) -> int:
        """The version of the weights that `get_weights` returns."""
        return self.counters.policy_version

    @property
    @abstractmethod
    def owed_updates(self) -> int:
        """The number of updates that the transitions so far allow."""

    def add(self, transitions: Transitions) -> None:
        """Add new transitions, or raise InputError and add none."""
        transitions.validate_columns(self.spec)
        if len(transitions):
            inputs = self.insert_transitions(InterleavedTransitions.from_batch(transitions))
            self.counters.transitions += len(transitions)
            if not (self.counters.normaliser_frozen or self.counters.frozen):
                self._normaliser.update_statistics(inputs)
        self._on_transitions(transitions)

    @abstractmethod
    def insert_transitions(self, block: InterleavedTransitions) -> ArrayDict:
        """Store `block` without counting it, as on resume. Return the new rows' policy inputs."""

    @abstractmethod
    def update(self) -> None:
        """Do one update."""

    def train(self, updates: int, *, interrupted: Callable[[], bool] = bool) -> None:
        """Do `updates` updates, or fewer if `interrupted()` returns true."""
        for _ in range(updates):
            if not interrupted():
                self.update()

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """Return the metrics of the latest update."""

    @abstractmethod
    def get_weights(self) -> Weights:
        """Return a copy of the policy. Raise RunError if training has diverged."""

    def set_weights(self, weights: Weights) -> None:
        """Fine-tune `weights` from now on, with their normaliser frozen."""
        self._start_fine_tuning(weights)
        self.counters.policy_version += 1

    def roll_back(self, weights: Weights) -> None:
        """Continue from earlier `weights` of this run, under a new version."""
        self._replace_policy(weights)
        self.counters.normaliser_frozen = True
        self.counters.policy_version += 1
        self.counters.rollbacks += 1

    def set_hindsight_cache(self, cache: "RelabellingCache") -> None:
        """Use `cache` for hindsight copies, if there are any. Call it before adding transitions."""
        return

    def hand_out(self) -> dict[str, Trial]:
        """Assign random search trials to idle actors, and return each actor's trial."""
        return {}

    def state(self) -> ArrayDict:
        """Return what a checkpoint needs besides the weights, the counters and the experience."""
        statistics = vars(self._normaliser).items()
        return {f"normaliser/{name}": np.asarray(values) for name, values in statistics}

    def restore_state(self, counters: Counters, state: Mapping[str, Array]) -> None:
        """Load a checkpoint's `state` into a learner that was created with its weights."""
        count, mean, variance = (state[f"normaliser/{name}"] for name in vars(self._normaliser))
        self._normaliser = Normaliser(int(count), mean, variance)
        self.counters = counters

    def restore_replay_state(self, state: Mapping[str, Array]) -> None:
        """Load the per-row part of `state`, once the checkpoint's transitions are inserted."""
        return

    @abstractmethod
    def _replace_policy(self, weights: Weights) -> None: ...

    @abstractmethod
    def _on_transitions(self, transitions: Transitions) -> None:
        """Called at the end of `add`. An empty batch means that its actor requests a trial."""

    def _start_fine_tuning(self, weights: Weights) -> None:
        self._replace_policy(weights)
        self.counters.pretrained = self.counters.normaliser_frozen = True

    def _get_origin(self) -> Origin:
        counters = self.counters
        return Origin(
            run=counters.run,
            start=counters.start,
            version=counters.policy_version,
            transitions=counters.transitions,
            warming_up=self.warming_up,
            pretrained=counters.pretrained,
        )

    def _require_finite_arrays(self, arrays: Iterable[Array]) -> None:
        if not all(np.isfinite(values).all() for values in arrays):
            raise RunError(
                f"training diverged to NaN or inf by update {self.counters.updates}; "
                "lower the learning rates or the scale of the reward"
            )
