"""Transition counts and episode returns, computed from transitions."""

from statistics import fmean
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.transitions import Source

RECENT_EPISODE_COUNT = 10


class EpisodeSummary(NamedTuple):
    transitions: int
    """The run's transition count after the episode's last row."""
    total_reward: float
    """The undiscounted return, with `reward.weights` applied."""
    length: int
    evaluated: int | None
    """The policy version if this was a complete evaluation episode, otherwise None."""


class EpisodeStatistics(BaseModel, extra="forbid"):
    """Running statistics of constant size per actor. A checkpoint stores them as `tally`."""

    reward_weights: list[float]
    transitions: int = 0
    episodes: int = 0
    recent_returns: list[float] = []
    received: dict[str, int] = {}
    """The next sequence number of each actor, with the most recently active actor last."""
    unfinished: dict[str, tuple[int, EpisodeSummary]] = {}
    """The number and the partial summary of each actor's current episode."""

    @property
    def recent_return(self) -> float | None:
        return fmean(self.recent_returns) if self.recent_returns else None

    def add_transitions(
        self, block: InterleavedTransitions, first: int | None = None
    ) -> list[EpisodeSummary]:
        """Count the rows of `block`, and return the episodes that end in it, in order.

        Args:
            block: The next transitions of the run.
            first: The run's transition count before `block`, if earlier rows were lost.
        """
        self.transitions = self.transitions if first is None else first
        rows, finished = block.rows, []
        rewards = rows.reward @ self.reward_weights
        is_evaluation = (rows.source == Source.EVALUATION) & ~rows.interrupted
        for actor, indices, continues in block.group_by_actor():
            episode, partial = self.unfinished.pop(actor, (None, None))
            if block.sequence[indices[0]] != self.received.pop(actor, 0):
                partial = None
            for segment in np.split(indices, np.flatnonzero(~continues) + 1):
                first_row, last_row = int(segment[0]), int(segment[-1])
                if partial is None or episode != rows.episode[first_row]:
                    partial = EpisodeSummary(0, 0.0, 0, int(rows.policy_version[first_row]))
                summary = EpisodeSummary(
                    self.transitions + last_row + 1,
                    partial.total_reward + float(rewards[segment].sum()),
                    partial.length + len(segment),
                    partial.evaluated if is_evaluation[segment].all() else None,
                )
                partial = None
                if rows.terminated[last_row] or rows.truncated[last_row]:
                    finished.append(summary)
                elif last_row == indices[-1]:
                    self.unfinished[actor] = int(rows.episode[last_row]), summary
            self.received[actor] = int(block.sequence[last_row]) + 1
        self.transitions += len(block)
        if finished:
            finished.sort()
            self.episodes += len(finished)
            returns = [*self.recent_returns, *(summary.total_reward for summary in finished)]
            self.recent_returns = returns[-RECENT_EPISODE_COUNT:]
        return finished
