"""Statistics of a run, computed in one pass over its experience log."""

import sys
from functools import partial
from typing import NamedTuple

from ddpg_ros.data.episode_statistics import EpisodeStatistics, EpisodeSummary
from ddpg_ros.storage.checkpoint import Checkpoint
from ddpg_ros.storage.experience_log import read_log
from ddpg_ros.storage.run_directory import RunDirectory


class RunSummary(NamedTuple):
    """A run's checkpoint, and its statistics up to the end of the log."""

    checkpoint: Checkpoint
    statistics: EpisodeStatistics
    """Of all received transitions, including those that storage.experience_mb has deleted."""
    stored_count: int
    """The number of transitions in the log."""
    episodes: list[EpisodeSummary]
    """The episodes in the log."""


def summarise_run(directory: RunDirectory) -> RunSummary:
    """Read the checkpoint and the log of `directory`. Corrupt frames are reported on stderr."""
    checkpoint = directory.read_checkpoint()
    statistics, stored_count, episodes = checkpoint.statistics, 0, []
    log_statistics = EpisodeStatistics(reward_weights=statistics.reward_weights)
    for entry in read_log(directory.experience, partial(print, file=sys.stderr)):
        stored_count += len(entry.block)
        episodes += log_statistics.add_transitions(entry.block, entry.first)
        if new_entry := entry.slice_after(statistics.transitions):
            statistics.add_transitions(new_entry.block, new_entry.first)
    return RunSummary(checkpoint, statistics, stored_count, episodes)
