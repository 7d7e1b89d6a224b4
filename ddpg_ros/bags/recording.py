"""Replays recorded messages through the control step, with the recorded commands as takeovers."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ddpg_ros.control.observations.channels import NANOSECONDS_PER_SECOND
from ddpg_ros.control.observations.inputs import Inputs
from ddpg_ros.control.step import ControlStep
from ddpg_ros.data.transitions import Source, Transitions
from ddpg_ros.task.schema.action import Takeover
from ddpg_ros.task.schema.task import Task

_JITTER_PERIODS = 0.25
"""A command within this fraction of a period from a timer step belongs to that step."""
_CLIP_TOLERANCE = 1e-6


class Recording:
    """Converts a bag's messages to demonstration transitions.

    A step runs when its command arrives, or with the previous command once its own is overdue.

    Attributes:
        clipped: The number of recorded commands that the task's bounds changed.
        dropped: The number of dropped steps, by reason.
        marked: The index of the last transition of each episode that `end_episode` ended.
    """

    def __init__(self, task: Task, max_gap_s: float) -> None:
        """A recorded command remains valid for `max_gap_s`."""
        self.clipped_count = 0
        self.dropped_counts: Counter[str] = Counter()
        self.episode_end_indices: list[int] = []
        self._has_reset = task.reset is not None
        self._stop_command = np.array(task.command.stop)
        self._command_topics = {action.topic for action in task.actions.values()}
        task = _create_replay_task(task, max_gap_s)
        # A bag without /clock holds simulated stamps together with wall-clock arrival times.
        self._inputs = Inputs(task, checks_stamps=False)
        self._control = ControlStep(task, None)
        self._period_ns = (
            None if task.trigger else round(NANOSECONDS_PER_SECOND * (task.period_s or 0))
        )
        self._due_ns: int | None = None
        """The time of the next step: the timer's, or the arrival of its trigger message."""
        self._now_ns = self._last_step_ns = 0
        self._max_step_interval_ns = NANOSECONDS_PER_SECOND * max(
            max_gap_s, 2 * (task.period_s or 0)
        )
        self._received_command_topics: set[str] = set()
        """The command topics with a message for the next step."""

    def receive_message(self, topic: str, message: Any, now_ns: int, latched: bool) -> None:
        """Process the bag's next message, recorded at `now_ns`, and run the steps that are due."""
        self._advance_clock(now_ns)
        is_trigger = self._inputs.is_trigger(topic, message)
        if is_trigger and self._due_ns is not None:
            self._run_step(now_ns)
        # A live actor receives a latched topic's message on both of its subscriptions.
        for is_latched_copy in {False, latched}:
            fault = self._inputs.receive_message(topic, message, now_ns, is_latched_copy)
            if fault and self._control.is_moving:
                self._truncate_episode(fault.detail)
        if is_trigger:
            self._due_ns = now_ns
        if topic in self._command_topics:
            self._on_command(topic, now_ns)

    def end_episode(self) -> None:
        """End the current episode, and add its last transition to `marked`."""
        if transition_count := self._control.recorder.transition_count:
            self.episode_end_indices.append(transition_count - 1)
        self._truncate_episode()

    def pop_transitions(self) -> Transitions | None:
        """Truncate the current episode; remove and return all transitions, if there are any."""
        self._truncate_episode()
        batch = self._control.recorder.pop_transitions()
        return batch and replace(batch, source=np.full_like(batch.source, Source.DEMONSTRATION))

    def _advance_clock(self, now_ns: int) -> None:
        if now_ns < self._now_ns:
            self._truncate_episode("the clock jumped back")
        self._now_ns = now_ns
        while self._period_ns and self._due_ns is not None:
            deadline_ns = self._due_ns + round(_JITTER_PERIODS * self._period_ns)
            if now_ns <= deadline_ns:
                break
            self._run_step(deadline_ns)

    def _on_command(self, topic: str, now_ns: int) -> None:
        command = self._inputs.get_snapshot(now_ns).takeover
        if self._has_reset and command is not None and np.array_equal(command, self._stop_command):
            # A reset may follow, which no transition may span. The step before it is valid.
            if self._control.is_moving and self._is_step_due(now_ns):
                self._run_step(now_ns)
            self._truncate_episode()
            return
        if self._period_ns and self._due_ns is None:
            self._due_ns = now_ns
        if self._is_step_due(now_ns):
            self._received_command_topics.add(topic)
            if self._received_command_topics == self._command_topics:
                self._run_step(now_ns)

    def _is_step_due(self, now_ns: int) -> bool:
        jitter_ns = _JITTER_PERIODS * (self._period_ns or 0)
        return self._due_ns is not None and now_ns >= self._due_ns - jitter_ns

    def _run_step(self, now_ns: int) -> None:
        control, snapshot = self._control, self._inputs.get_snapshot(now_ns)
        self._received_command_topics.clear()
        self._due_ns = self._due_ns + self._period_ns if self._due_ns and self._period_ns else None
        if snapshot.takeover is None or np.isnan(snapshot.takeover).any():
            self._truncate_episode("there was no command")
            return
        if control.is_moving and now_ns - self._last_step_ns > self._max_step_interval_ns:
            self.dropped_counts["the next step came after more than --max-gap"] += 1
            control.interrupt_episode(snapshot.observations)
        self._last_step_ns = now_ns
        episode_index = control.recorder.episode_count
        result = control.run_step(now_ns, snapshot, send_command=lambda command: None)
        self._inputs.clear_events()
        if snapshot.fault:
            self.dropped_counts[snapshot.fault.detail] += 1
        elif result.limit_fault:
            self.dropped_counts[f"beyond the {result.limit_fault.kind}"] += 1
        elif self._has_reset and control.recorder.episode_count > episode_index:
            self._truncate_episode()
        elif result.command and not np.allclose(
            result.command.values, snapshot.takeover, _CLIP_TOLERANCE, _CLIP_TOLERANCE
        ):
            self.clipped_count += 1

    def _truncate_episode(self, drop_reason: str | None = None) -> None:
        """The next episode begins with the next recorded command."""
        if drop_reason:
            self.dropped_counts[drop_reason] += 1
        self._control.interrupt_episode(self._inputs.get_snapshot(self._now_ns).observations)
        self._inputs.discard_takeover()
        self._due_ns = None


def _create_replay_task(task: Task, max_gap_s: float) -> Task:
    """Return `task` with its command topics as takeovers, and no rate limit, reset or deadman."""
    groups = {
        key_path.removeprefix("action."): action.model_copy(
            update={
                "takeover": Takeover(topic=action.topic, max_age_s=max_gap_s),
                "max_rate": "none",
            }
        )
        for key_path, action in task.actions.items()
    }
    return task.model_copy(
        update={
            "action": groups if isinstance(task.action, dict) else groups["action"],
            "episode": task.episode.model_copy(update={"reset": None}),
            "safety": task.safety.model_copy(update={"deadman": None}),
        }
    )
