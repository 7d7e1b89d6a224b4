"""Hindsight experience replay (Andrychowicz et al., 2017), with the `future` strategy."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ddpg_ros.arrays import Array, ArrayDict, make_read_only
from ddpg_ros.data.features import Features
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.learning.replay.batch import BatchConverter, ReplayBatch, accumulate_n_step
from ddpg_ros.learning.replay.rescoring import create_rescore_function
from ddpg_ros.task.schema.task import Task

_MAX_SEGMENT_LENGTH = 1000
"""A longer episode is relabelled in segments of this many steps."""
_MIN_IDLE_ROWS, _IDLE_ROWS_PER_ACTOR = 1000, 100
"""An actor counts as terminated once other actors have added this many rows since its last."""


class RelabellingCache(Protocol):
    """Keeps the results of the user's functions, which would dominate the time to resume."""

    def pop_entry(self, key: str) -> ArrayDict | None:
        """Return the arrays that an earlier start added under `key`, if they still exist."""

    def add_entry(self, key: str, arrays: ArrayDict) -> None:
        """Store `arrays` for later starts."""


@dataclass
class _PendingEpisode:
    segments: list[Transitions] = field(default_factory=list)
    length: int = 0
    updated_at: int = 0
    """The relabeller's row count after the episode's last row."""


class HindsightRelabeller:
    """Copies each step of a finished episode with goals that the episode achieved later."""

    def __init__(self, task: Task, spec: TaskSpec) -> None:
        assert task.learner.hindsight is not None
        self.cache: RelabellingCache | None = None
        self._goal_keys = task.learner.hindsight
        self._settings = settings = task.learner
        self._spec = spec
        self._seed = task.seed
        self._converter = BatchConverter(spec, settings.discount)
        self._features = Features(task)
        self._recomputed_names = [
            observation.name
            for observation in spec.policy_observations
            if observation.name in task.features and observation.name != self._goal_keys.desired
        ]
        self._rescore_step = create_rescore_function(task)
        self._pending: dict[str, _PendingEpisode] = {}
        self._row_count = 0
        parameters = (
            (task.seed, self._goal_keys.copies, settings.window_steps, settings.discount),
            {name: limit.model_dump() for name, limit in task.safety.limits.items()},
        )
        self._cache_salt = repr(parameters).encode()

    @property
    def pending_row_count(self) -> int:
        """The number of rows that are held until their episodes end."""
        return sum(episode.length for episode in self._pending.values())

    def add_batch(self, batch: Transitions) -> Iterator[Transitions | ReplayBatch]:
        """Yield the segments of `batch` and the copies that become due, in insertion order.

        The order does not depend on how the rows were batched, so a resumed run rebuilds the
        same replay buffer.
        """
        for rows in batch.split_episodes():
            if pending := self._pending.get(rows.actor):
                last = pending.segments[-1]
                if (last.episode[0], last.end) != (rows.episode[0], rows.first):
                    yield self._relabel_episode(rows.actor)
            while len(rows):
                if rows.actor not in self._pending:
                    yield from map(self._relabel_episode, self._find_idle_actors())
                pending = self._pending.setdefault(rows.actor, _PendingEpisode())
                segment = rows.slice_rows(0, _MAX_SEGMENT_LENGTH - pending.length)
                rows = rows.slice_rows(len(segment), None)
                self._row_count += len(segment)
                pending.segments.append(segment)
                pending.length += len(segment)
                pending.updated_at = self._row_count
                yield segment
                is_last = segment.terminated[-1] or segment.truncated[-1]
                if is_last or pending.length == _MAX_SEGMENT_LENGTH:
                    yield self._relabel_episode(segment.actor)

    def _find_idle_actors(self) -> list[str]:
        """A killed actor never ends its episode. Rows, not seconds, keep this reproducible."""
        timeout = max(_MIN_IDLE_ROWS, _IDLE_ROWS_PER_ACTOR * len(self._pending))
        return [
            actor
            for actor, episode in self._pending.items()
            if self._row_count - episode.updated_at >= timeout
        ]

    def _relabel_episode(self, actor: str) -> ReplayBatch:
        episode = Transitions.concatenate(self._pending.pop(actor).segments)
        for column in episode.get_columns().values():
            make_read_only(column)
        rng = np.random.default_rng([self._seed, episode.first])
        first_rows = np.repeat(np.arange(len(episode)), self._goal_keys.copies)
        goal_rows = rng.integers(first_rows, len(episode))
        goals = episode.next_observations[self._goal_keys.achieved][goal_rows]

        key = self._compute_cache_key(episode)
        results = (self.cache.pop_entry(key) if self.cache else None) or {}
        if not results:
            results = self._evaluate_copies(episode, first_rows, make_read_only(goals))
            if self.cache:
                self.cache.add_entry(key, results)

        def select_inputs(column_name: str, rows: Array, last_command: Array) -> ArrayDict:
            observations = {
                name: column[rows] for name, column in getattr(episode, column_name).items()
            }
            observations |= {
                name: results[f"{column_name}/{name}"] for name in self._recomputed_names
            }
            observations[self._goal_keys.desired] = goals
            return self._spec.select_inputs(observations, last_command[rows])

        return self._converter.convert_columns(
            select_inputs("observations", first_rows, episode.last_command),
            self._converter.get_actions(episode)[first_rows],
            results["reward"],
            select_inputs("next_observations", results["last_row"], episode.command),
            results["discount"],
        )

    def _evaluate_copies(self, episode: Transitions, first_rows: Array, goals: Array) -> ArrayDict:
        """Call the user's functions on each copy's n steps, and return one row for each copy."""
        steps = [episode.get_step(row) for row in range(len(episode))]
        desired, settings = self._goal_keys.desired, self._settings
        copies = []
        for first_row, goal in zip(first_rows.tolist(), goals, strict=True):
            first_obs = obs = self._features.compute_features(
                steps[first_row][0] | {desired: goal}, desired
            )
            outcomes = []
            for row in range(first_row, min(first_row + settings.window_steps, len(episode))):
                _, command, next_obs = steps[row]
                next_obs = self._features.compute_features(next_obs | {desired: goal}, desired)
                reward, terminated = self._rescore_step(
                    obs, command, next_obs, episode.terminated[row]
                )
                outcomes.append((reward, 0.0 if terminated else settings.discount))
                obs = next_obs
                if terminated:
                    break
            reward, discount = accumulate_n_step(outcomes)
            copy = {"reward": reward, "discount": discount, "last_row": row}
            for name in self._recomputed_names:
                copy[f"observations/{name}"] = first_obs[name]
                copy[f"next_observations/{name}"] = obs[name]
            copies.append(copy)
        return {
            name: np.array([copy[name] for copy in copies], "i4" if name == "last_row" else "f4")
            for name in copies[0]
        }

    def _compute_cache_key(self, episode: Transitions) -> str:
        digest = hashlib.sha256(self._cache_salt + str(episode.first).encode())
        for observations in episode.observations, episode.next_observations:
            for name in sorted(observations):
                digest.update(observations[name].tobytes())
        digest.update(episode.command.tobytes() + episode.terminated.tobytes())
        return digest.hexdigest()[:32]
