"""The learner's status: progress, acknowledgements and flow control. All counts are cumulative."""

import math
from typing import Any, Literal

from ddpg_ros.data.record import Record
from ddpg_ros.policy.trial import Trial
from ddpg_ros.task.schema.task import Task


class Allowance(Record):
    """Flow control: how many transitions the actors may produce."""

    received: dict[str, int] = {}
    """The number of received transitions, by actor ID."""
    room: int
    """The window: how many transitions beyond `received` a lock-step actor may produce."""
    remaining: int | None
    """The number of transitions until the task's `steps`; None if `steps` is unset."""
    trials: dict[str, Trial] = {}
    """The assigned ARS trial, by actor ID."""

    @classmethod
    def create_without_learner(cls, task: Task, transition_count: int) -> "Allowance":
        """Allow the warm-up after the first `transition_count` steps, which needs no updates."""
        return cls.from_progress(task, transition_count, 0, {}, {})

    @classmethod
    def from_progress(
        cls,
        task: Task,
        transition_count: int,
        window_size: int,
        received: dict[str, int],
        trials: dict[str, Trial],
    ) -> "Allowance":
        """Return the allowance at `transition_count`; `window_size` applies after the warm-up."""
        if transition_count < task.warmup_steps:
            window_size = task.warmup_steps - transition_count
        elif task.learner.is_ars:
            # No window: a trial lasts an episode, and no update occurs during it.
            window_size = 2**31
        remaining = None if task.steps is None else max(0, task.steps - transition_count)
        window_size = window_size if remaining is None else min(window_size, remaining)
        return cls(received=received, room=window_size, remaining=remaining, trials=trials)

    def get_transition_limit(self, actor: str, lockstep: bool) -> float:
        """Return the transition count at which `actor` must pause; inf if there is none."""
        window = self.room if lockstep else self.remaining
        return math.inf if window is None else self.received.get(actor, 0) + window


class Status(Record):
    """The JSON message of `ddpg/status`, and the content of `status.json`."""

    format_version: Literal[1] = 1
    run: str
    start: int
    task_digest: str
    task_keys: dict[str, Any] = {}
    """The values that `task_digest` hashes, so that an actor can report a mismatch by key."""
    policy_version: int
    transitions: int
    episodes: int
    updates: int
    recent_return: float | None
    """The mean return of the last ten episodes, including exploration noise."""
    best_return: float | None = None
    """The mean evaluation return of the best policy."""
    rollbacks: int = 0
    frozen: bool = False
    trouble: str | None = None
    """The error that prevents the learner from accepting transitions."""
    finished: bool
    candidate: int | None = None
    """The policy version that actors must evaluate."""
    allowance: Allowance
    stored: dict[str, int]
    """The number of transitions on disk, by actor ID."""

    @property
    def mode_label(self) -> str | None:
        """The state "frozen" or "evaluating"; None during normal training."""
        return "frozen" if self.frozen else None if self.candidate is None else "evaluating"
