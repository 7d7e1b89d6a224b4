"""Synthetic transitions with the sizes of HalfCheetah-v5."""

from dataclasses import replace

import numpy as np

from ddpg_ros import Source, Transitions

OBSERVATION_SIZE, ACTION_SIZE = 17, 6
EPISODE_LENGTH = 1000


def create_transitions(row_count):
    """Return `row_count` random transitions of one episode.

    Each next observation is the following row's observation, as on a robot. The last row wraps
    around to the first, so repetitions of the batch form one continuous trajectory.
    """
    rng = np.random.default_rng(0)
    states = rng.normal(size=(row_count, OBSERVATION_SIZE))
    commands = rng.uniform(-1, 1, (row_count, ACTION_SIZE))
    constants = dict.fromkeys(
        ("episode", "stamp_ns", "terminated", "truncated", "policy_version"), 0
    )
    rows = [
        {
            "observations": {"state": states[index]},
            "last_command": commands[index - 1],
            "command": commands[index],
            "reward": next_state[:1],
            "next_observations": {"state": next_state},
            "source": Source.POLICY,
            **constants,
        }
        for index, next_state in enumerate(np.roll(states, -1, axis=0))
    ]
    return Transitions.from_rows("benchmark", 0, rows)


def renumber_transitions(batch, actor, first):
    """Return `batch` as rows `first` onwards of `actor`, in episodes of `EPISODE_LENGTH` steps."""
    episode, step = np.divmod(np.arange(first, first + len(batch)), EPISODE_LENGTH)
    truncated = step == EPISODE_LENGTH - 1
    return replace(batch, actor=actor, first=first, episode=episode, truncated=truncated)
