"""The message format of `ddpg/transitions`: one batch of one actor."""

from typing import NamedTuple

from pydantic import Field

from ddpg_ros.data.record import Record
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.errors import InputError
from ddpg_ros.storage.migrations.transitions import migrate_transitions_v1
from ddpg_ros.storage.payload import Format
from ddpg_ros.storage.transition_codec import pack_transitions, unpack_transitions
from ddpg_ros.task.size_limits import MAX_TRANSITIONS_BYTES


class _Header(Record):
    actor: str = Field(min_length=1, max_length=64)
    first: int = Field(ge=0, lt=2**62)
    task: str
    oldest: bool = False


_FORMAT = Format(
    "ddpg_ros.transitions",
    2,
    _Header,
    MAX_TRANSITIONS_BYTES,
    migrations={1: migrate_transitions_v1},
)


class TransitionMessage(NamedTuple):
    """A decoded `ddpg/transitions` message."""

    batch: Transitions
    oldest: bool
    """Whether the actor has no earlier rows, so the learner must skip any gap before `batch`."""


def encode_transitions(batch: Transitions, task_digest: str, oldest: bool = False) -> bytes:
    """Serialise `batch` for a learner whose task has the digest `task_digest`."""
    header = _Header(actor=batch.actor, first=batch.first, task=task_digest, oldest=oldest)
    return _FORMAT.encode(header, pack_transitions(batch))


def decode_transitions(payload: bytes, task_digest: str) -> TransitionMessage:
    """Deserialise a message of any released version. Version 1 has no `action`.

    Raises:
        InputError: The payload is invalid, or its task digest is not `task_digest`.
    """
    header, tensors = _FORMAT.decode(payload)
    if task_digest != header.task:
        raise InputError(
            f"actor {header.actor} runs a task with other fields, bounds or reward "
            f"(task digest {header.task:.64}, expected {task_digest})"
        )
    return TransitionMessage(unpack_transitions(header.actor, header.first, tensors), header.oldest)
