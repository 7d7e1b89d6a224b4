"""The checkpoint format: a learner's complete state except the experience, which is in the log."""

from typing import Any, NamedTuple

from ddpg_ros.arrays import ArrayDict
from ddpg_ros.data.episode_statistics import EpisodeStatistics
from ddpg_ros.data.record import Record
from ddpg_ros.policy.weights import Weights
from ddpg_ros.storage.migrations.checkpoint import migrate_checkpoint_v1
from ddpg_ros.storage.payload import Format
from ddpg_ros.storage.policy_file import PolicyHeader, join_weights, split_weights


class _Header(Record):
    policy: PolicyHeader
    counters: dict[str, Any]
    fixed_keys: dict[str, Any]
    tally: EpisodeStatistics


_FORMAT = Format(
    "ddpg_ros.checkpoint", 2, _Header, checksummed=True, migrations={1: migrate_checkpoint_v1}
)


class Checkpoint(NamedTuple):
    weights: Weights
    counters: dict[str, Any]
    state: ArrayDict
    """The result of the learner's `state()`."""
    fixed_keys: dict[str, Any]
    """The values that a task must have to resume this run, by key path."""
    statistics: EpisodeStatistics


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    """Serialise `checkpoint` in the current format version."""
    policy, arrays = split_weights(checkpoint.weights)
    header = _Header(
        policy=policy,
        counters=checkpoint.counters,
        fixed_keys=checkpoint.fixed_keys,
        tally=checkpoint.statistics,
    )
    return _FORMAT.encode(header, arrays | checkpoint.state)


def decode_checkpoint(payload: bytes) -> Checkpoint:
    """Parse a checkpoint of any released version. Raise InputError if it is invalid."""
    header, arrays = _FORMAT.decode(payload)
    weights = join_weights(header.policy, arrays)
    return Checkpoint(weights, header.counters, arrays, header.fixed_keys, header.tally)
