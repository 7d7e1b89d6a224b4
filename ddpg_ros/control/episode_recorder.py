"""Records transitions and counts episodes, after the step's command has been published."""

import uuid
from dataclasses import replace
from typing import Any, NamedTuple

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.data.limits import LimitViolation
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.data.step_outcome import OutcomeEvaluator
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.policy.action_transforms import ActionScaler

Row = dict[str, Any]
"""One transition, by the column names of `Transitions`."""


class TransitionEnd(NamedTuple):
    """The part of a transition that is known one step after its command."""

    executed_command: Array
    next_observations: ArrayDict
    received_reward: Array | None
    violation: LimitViolation | None
    terminated: bool
    truncated: bool


class EpisodeRecorder:
    """Buffers an actor's transitions until they are popped.

    Attributes:
        actor: The id of this start of the actor.
        transition_count: The number of transitions so far, and so the next sequence number.
        episode_count: The number of finished episodes, and so the current episode's index.
        episode_length: The number of transitions in the current episode.
        open_row: The transition whose command was sent and whose outcome is not yet known.
    """

    def __init__(self, spec: TaskSpec, outcome_evaluator: OutcomeEvaluator) -> None:
        self.actor = uuid.uuid4().hex[:12]
        self.transition_count = self.episode_count = self.episode_length = 0
        self.open_row: Row | None = None
        self._outcome_evaluator = outcome_evaluator
        self._scaler = ActionScaler(spec)
        self._rows: list[Row] = []

    @property
    def pending_count(self) -> int:
        """The number of transitions that have not been popped."""
        return len(self._rows)

    @property
    def finalised_count(self) -> int:
        """`transition_count`, minus the last transition if `truncate_episode` may still mark it."""
        return self.transition_count - bool(self.open_row and self._has_row_in_episode())

    def record_step(self, end: TransitionEnd | None, next_row: Row | None) -> None:
        """Complete `open_row` with `end`, and open `next_row`.

        Raises:
            RunError: The reward function failed. Its transition is dropped.
        """
        row, self.open_row = self.open_row, next_row
        if row is None or end is None:
            return
        self.episode_length += 1
        step = row["observations"], end.executed_command, end.next_observations
        row |= {
            "reward": self._outcome_evaluator.compute_reward(
                step, end.violation, end.received_reward
            ),
            "episode": self.episode_count,
            "command": end.executed_command,
            "next_observations": end.next_observations,
            "terminated": end.terminated,
            "truncated": end.truncated,
        }
        self._rows.append(row)
        self.transition_count += 1
        if end.terminated or end.truncated:
            self._finish_episode()

    def truncate_episode(self) -> None:
        """Discard `open_row`, and truncate the episode at its last complete transition."""
        self.open_row = None
        if self._has_row_in_episode():
            self._rows[-1] |= {"truncated": True, "interrupted": True}
        if self.episode_length:
            self._finish_episode()

    def pop_transitions(self) -> Transitions | None:
        """Remove and return the finalised transitions, or None if there are none."""
        first, rows = self.pop_rows()
        return self.pack_rows(first, rows) if rows else None

    def pop_rows(self) -> tuple[int, list[Row]]:
        """Remove the finalised transitions; return their first sequence number and their rows."""
        first = self.transition_count - len(self._rows)
        row_count = self.finalised_count - first
        rows, self._rows = self._rows[:row_count], self._rows[row_count:]
        return first, rows

    def pack_rows(self, first: int, rows: list[Row]) -> Transitions:
        """Return a non-empty result of `pop_rows` as columns. Any thread may call this.

        The `action` column is the executed command in policy space, clipped to [-1, 1]: a takeover
        or the rate limit can execute a command that no action maps to.
        """
        batch = Transitions.from_rows(self.actor, first, rows)
        return replace(batch, action=self._scaler.compute_action(batch.command, batch.observations))

    def _has_row_in_episode(self) -> bool:
        return bool(self._rows) and self._rows[-1]["episode"] == self.episode_count

    def _finish_episode(self) -> None:
        self.episode_count += 1
        self.episode_length = 0
