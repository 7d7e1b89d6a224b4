"""Converts a rosbag2 recording to transitions of a task."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ddpg_ros.bags.reader import BagReader
from ddpg_ros.bags.recording import Recording
from ddpg_ros.data.limits import apply_penalty
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.errors import InputError, prefix_errors
from ddpg_ros.messages.values import to_nanoseconds
from ddpg_ros.task.fingerprint import compute_digest
from ddpg_ros.task.schema.task import Task
from ddpg_ros.transport.protocol import decode_transitions

_CLOCK, _EPISODE_END = "<clock>", "<episode end>"
"""Message keys that cannot collide with a topic name."""


class ImportOptions(NamedTuple):
    """The options of `ddpg-ros import`."""

    max_gap_s: float
    """A longer interval between two steps ends the episode."""
    episode_topic: str | None
    """A topic whose messages mark the ends of episodes."""
    success_reward: float | None
    """If set, each marked episode end is a terminal state with this additional reward."""


class ImportResult(NamedTuple):
    """The transitions of one bag."""

    batches: list[Transitions]
    """Each starts at sequence number 0, and has an actor ID derived from its content."""
    clipped_count: int
    """The number of commands that were clipped to the task's bounds."""
    drop_counts: Counter[str]
    """The number of dropped steps, by reason."""


def import_bag(
    bag: BagReader, task: Task, options: ImportOptions, received: Mapping[str, int]
) -> ImportResult:
    """Return the bag's recorded `ddpg/transitions`, or else transitions built from its topics.

    Args:
        bag: The open bag.
        task: The task that defines the topics, observations and reward.
        options: The episode options; they do not apply to `ddpg/transitions`.
        received: The number of transitions that the run already has, by actor ID.

    Raises:
        InputError: The bag is unreadable or does not match `task`.
    """
    if recorded := bag.find_topic("ddpg/transitions"):
        return _read_recorded_transitions(bag, recorded, task, received)
    if task.control.stepping:
        raise InputError(
            f"{bag.path}: a task with control.stepping requires a recorded ddpg/transitions"
        )
    names = {
        bag.require_topic(action.topic, action.type, "command topic"): action.topic
        for action in task.actions.values()
    }
    for source in [
        *task.observations.values(),
        *(signal.source for signal in task.signals.values()),
    ]:
        if source:
            names[bag.require_topic(source.topic, source.type, "topic")] = source.topic
    if options.episode_topic:
        names[bag.require_topic(options.episode_topic, None, "episode topic")] = _EPISODE_END
    if clock := bag.find_topic("/clock"):
        names[clock] = _CLOCK
    latched = {topic for recorded, topic in names.items() if bag.is_latched(recorded)}

    recording, now_ns = Recording(task, options.max_gap_s), 0
    for topic, received_ns, message in bag.read_messages(names):
        if topic == _CLOCK:
            now_ns = to_nanoseconds(message.clock)
        elif topic == _EPISODE_END:
            recording.end_episode()
        else:
            recording.receive_message(
                topic, message, now_ns if clock else received_ns, topic in latched
            )
    if not options.episode_topic:
        recording.end_episode()
    rows = recording.pop_transitions()
    if rows and options.success_reward is not None:
        rows = _mark_successes(
            rows, recording.episode_end_indices, options.success_reward, task.reward_weights
        )
    batches = [replace(rows, actor=f"bag-{bag.digest}")] if rows else []
    return ImportResult(batches, recording.clipped_count, recording.dropped_counts)


def _mark_successes(
    rows: Transitions, ends: list[int], reward: float, weights: list[float]
) -> Transitions:
    """Terminate the rows at indices `ends` and add `reward`, unless they are already terminal."""
    marked = np.isin(np.arange(len(rows)), ends) & ~rows.terminated
    return replace(
        rows,
        reward=np.where(marked[:, None], apply_penalty(rows.reward, -reward, weights), rows.reward),
        terminated=rows.terminated | marked,
        truncated=rows.truncated & ~marked,
        interrupted=rows.interrupted & ~marked,
    )


def _read_recorded_transitions(
    bag: BagReader, topic: str, task: Task, received: Mapping[str, int]
) -> ImportResult:
    # A segment is a list of consecutive batches of one actor.
    segments: list[list[Transitions]] = []
    last_segments: dict[str, list[Transitions]] = {}
    drop_counts: Counter[str] = Counter()
    task_digest = compute_digest(task)
    for _, _, message in bag.read_messages({topic: topic}):
        with prefix_errors(f"{bag.path}: {topic}"):
            batch = decode_transitions(bytes(message.data), task_digest).batch
        segment = last_segments.get(batch.actor)
        expected = max(received.get(batch.actor, 0), segment[-1].end if segment else 0)
        duplicate_count = min(len(batch), max(0, expected - batch.first))
        drop_counts["retransmitted, or already stored by this run's learner"] += duplicate_count
        if len(batch := batch.slice_rows(duplicate_count, None)):
            if not segment or segment[-1].end != batch.first:
                segments.append([])
                last_segments[batch.actor] = segments[-1]
            last_segments[batch.actor].append(batch)
    # A recording may start mid-run or miss a batch, but an actor's sequence must have no gap.
    batches = [
        replace(rows, actor=f"bag-{rows.actor:.40}-{rows.first}", first=0, trial=0 * rows.trial)
        for rows in map(Transitions.concatenate, segments)
    ]
    return ImportResult(batches, 0, +drop_counts)
