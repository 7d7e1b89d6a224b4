"""Observations that are computed instead of received: features, history and the base's command."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from ddpg_ros.arrays import Array, ArrayDict, make_read_only
from ddpg_ros.data.features import Features
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.policy.action_transforms import ActionScaler
from ddpg_ros.policy.external.base_policy import BasePolicy
from ddpg_ros.task.schema.base import BASE_COMMAND
from ddpg_ros.task.schema.observation import PAST_COMMANDS, PAST_OBSERVATIONS
from ddpg_ros.task.schema.task import Task


class DerivedObservations:
    """Extends a step's observations, and holds the history and the base policy's state."""

    def __init__(self, task: Task) -> None:
        self._features = Features(task)
        lengths = {
            PAST_OBSERVATIONS: task.history.observations,
            PAST_COMMANDS: task.history.actions,
        }
        self._history_lengths = {name: length for name, length in lengths.items() if length}
        robot_spec = TaskSpec.from_task(task.copy_without_base())
        self._policy_input_names = [
            spec.name for spec in robot_spec.policy_observations if spec.name not in lengths
        ]
        self._base = BasePolicy(task) if task.base else None
        self._robot_scaler = ActionScaler(robot_spec)
        self._histories: dict[str, deque[Array]] = {}
        """Newest entry first."""

    @classmethod
    def from_task(cls, task: Task) -> "DerivedObservations | None":
        """Return None for a task without `features`, `history` and `base`."""
        has_history = task.history.observations or task.history.actions
        return cls(task) if task.features or has_history or task.base else None

    def compute_observations(self, received: Mapping[str, Array], last_command: Array) -> ArrayDict:
        """Return the `received` observations plus the derived ones."""
        observations = self._features.compute_features(received)
        for name, length in self._history_lengths.items():
            # At the start of an episode, the history repeats the current entry.
            history = (
                self._histories.get(name)
                or [self._build_history_entry(name, observations, last_command)] * length
            )
            observations[name] = make_read_only(np.concatenate(history))
        if self._base:
            base_command = self._base.compute_command(observations, last_command)
            base_command = self._robot_scaler.limit_command(base_command, observations)
            observations[BASE_COMMAND] = make_read_only(base_command.astype(np.float64))
        return observations

    def commit_step(self, observations: Mapping[str, Array], command: Array) -> None:
        """Advance the state with a result of `compute_observations` and its `command`."""
        if self._base:
            self._base.commit_state()
        for name, length in self._history_lengths.items():
            if name not in self._histories:
                self._histories[name] = deque(np.split(observations[name], length), length)
            self._histories[name].appendleft(self._build_history_entry(name, observations, command))

    def reset_state(self) -> None:
        """Clear the history and the base policy's recurrent state."""
        self._histories.clear()
        if self._base:
            self._base.reset_state()

    def _build_history_entry(
        self, history_name: str, observations: Mapping[str, Array], command: Array
    ) -> Array:
        if history_name == PAST_COMMANDS:
            return command
        return np.concatenate([observations[name] for name in self._policy_input_names])
