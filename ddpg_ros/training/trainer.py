"""A learner with its run directory. The learner node and `ddpg-ros train` both use it."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice

from ddpg_ros.data.episode_statistics import EpisodeStatistics, EpisodeSummary
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.policy.trial import Trial
from ddpg_ros.reporting import WarningCallback
from ddpg_ros.storage.checkpoint import Checkpoint, encode_checkpoint
from ddpg_ros.storage.experience_log import LogWriter
from ddpg_ros.storage.files import write_atomically
from ddpg_ros.storage.migrations.transitions import derive_missing_action
from ddpg_ros.storage.policy_file import save_policy
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.fingerprint import compute_digest, get_fixed_keys, get_shared_keys
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.task_file import dump_task
from ddpg_ros.training.evaluator import PolicyEvaluator
from ddpg_ros.training.initial_learner import create_initial_learner
from ddpg_ros.training.metrics import MetricsLogger, StatusFileSink
from ddpg_ros.training.resume import resume_learner
from ddpg_ros.training.tensorboard_sink import TensorBoardSink
from ddpg_ros.transport.status import Allowance, Status

_SYNC_PERIOD_S = 0.5
_MAX_ACTORS_IN_STATUS = 256
_OFFLINE_ROUND_UPDATES = 50


class Trainer:
    """Starts or resumes the run in `directory`. As a context manager, it saves on exit.

    Every method that writes can raise OSError. No data is lost then, and the call can be repeated.

    Args:
        task: The task to learn. To resume, its fixed keys must equal those of the checkpoint.
        directory: The run directory, which is locked until exit.
        warn: Called with each warning.
    """

    def __init__(self, task: Task, directory: RunDirectory, warn: WarningCallback) -> None:
        self.directory = directory
        self.task_digest = compute_digest(task)
        self._task = task
        self._warn = warn
        self._shared_keys = get_shared_keys(task)
        self._was_finished = False
        self._trials: dict[str, Trial] = {}
        self._unsynced_blocks: list[InterleavedTransitions] = []
        with ExitStack() as resources:
            resources.enter_context(directory.acquire_lock())
            checkpoint = directory.find_resume_checkpoint(task)
            uses_previous_checkpoint = directory.quarantine_corrupt_files(warn)
            self._statistics = (
                checkpoint.statistics
                if checkpoint
                else EpisodeStatistics(reward_weights=task.reward_weights)
            )
            self._checkpointed_count = self._statistics.transitions
            self.learner = (
                resume_learner(task, directory, checkpoint, warn)
                if checkpoint
                else create_initial_learner(task, directory)
            )
            counters = self.learner.counters
            rates = task.learner.get_update_rates(counters.pretrained)
            self._round_updates = math.ceil(task.learner.round_steps * rates.updates_per_step)
            # The corrupt checkpoint may have had a higher `start`, which actors have received.
            counters.start += 1 + uses_previous_checkpoint
            self._saved_best = directory.read_best_weights()
            self.evaluator = PolicyEvaluator(task, self.learner, self._saved_best)
            self._stored_counts = self._get_received_counts()
            self._synced_at = time.monotonic()
            self._log = LogWriter(directory.experience, task.storage.experience_mb, warn)
            self.metrics = MetricsLogger(
                [
                    TensorBoardSink(directory.events, counters.start),
                    StatusFileSink(directory.status),
                ]
            )
            self._logged_update_count = counters.updates
            self._write_checkpoint()
            write_atomically(directory.task, dump_task(task).encode())
            self._resources = resources.pop_all()

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._resources:
            self.sync_to_disk()
            # After an error the networks may be diverged or partially updated.
            if error_type is None:
                self._write_checkpoint()

    @property
    def is_finished(self) -> bool:
        """Whether the run has reached `task.steps` transitions with no update pending."""
        has_all_steps = self._statistics.transitions >= (self._task.steps or math.inf)
        return self._was_finished or (has_all_steps and not self.learner.owed_updates)

    def get_status(self) -> Status:
        """Return the run's progress, acknowledgements and flow control, without side effects."""
        counters, statistics = self.learner.counters, self._statistics
        best, candidate = self.evaluator.best, self.evaluator.candidate
        # Lock-step actors collect at most one round ahead of the updates.
        is_caught_up = self.learner.owed_updates <= self._round_updates
        window = self._task.learner.round_steps if is_caught_up else 0
        return Status(
            run=counters.run,
            start=counters.start,
            task_digest=self.task_digest,
            task_keys=self._shared_keys,
            policy_version=counters.policy_version,
            transitions=statistics.transitions,
            episodes=statistics.episodes,
            updates=counters.updates,
            recent_return=statistics.recent_return,
            best_return=best.origin.mean_return if best else None,
            rollbacks=counters.rollbacks,
            frozen=counters.frozen,
            finished=self.is_finished,
            candidate=candidate.origin.version if candidate else None,
            allowance=Allowance.from_progress(
                self._task,
                statistics.transitions,
                window,
                self._get_received_counts(),
                self._trials,
            ),
            stored=self._stored_counts,
        )

    def receive_transitions(self, batch: Transitions, oldest: bool = False) -> bool:
        """Add the rows of `batch` that are next in its actor's sequence.

        Duplicate rows are ignored, and so is a batch after a gap, which its actor retransmits.

        Args:
            batch: An actor's transitions. An empty batch requests an ARS trial.
            oldest: Whether the actor has no earlier rows, so that a gap is skipped with a warning.

        Returns:
            Whether any row was added.

        Raises:
            InputError: `batch` does not match the task.
        """
        self._latch_finished()
        received_counts = self._statistics.received
        expected = received_counts.get(batch.actor, 0)
        if oldest and batch.first > expected:
            self._warn(
                f"actor {batch.actor} no longer has its transitions {expected} to "
                f"{batch.first - 1}; skipping them"
            )
            expected = received_counts[batch.actor] = batch.first
            self._statistics.unfinished.pop(batch.actor, None)
        if not len(batch) and not oldest:
            self.learner.add(batch)
            self.assign_trials()
        if not batch.first <= expected < batch.end:
            if expected:
                # Move the actor to the end, so that it stays in the status.
                received_counts[batch.actor] = received_counts.pop(batch.actor)
            return False
        if batch.first < expected:
            batch.validate_columns(self.learner.spec)
            batch = batch.slice_rows(expected - batch.first, None)
        batch = derive_missing_action(batch, self.learner.spec)
        self.learner.add(batch)
        self._unsynced_blocks.append(block := InterleavedTransitions.from_batch(batch))
        for episode in self._statistics.add_transitions(block):
            self._record_episode(episode)
        self.evaluator.start_evaluation_if_due()
        return True

    def assign_trials(self) -> None:
        """Expire ARS trial leases and assign trials to idle actors. `get_status` reports them."""
        self._trials = self.learner.hand_out()

    def set_frozen(self, frozen: bool) -> None:
        """Suspend or resume updates, and cancel the current evaluation."""
        self._latch_finished()
        self.learner.counters.frozen, self.evaluator.candidate = frozen, None
        self._schedule_checkpoint()

    def restore_best_policy(self) -> str | None:
        """Roll back to the best policy. Return None on success, otherwise the reason."""
        if self.evaluator.best is None:
            return "no policy has been evaluated yet"
        self.evaluator.restore_best_policy()
        self._schedule_checkpoint()
        return None

    def train_round(self, interrupted: Callable[[], bool]) -> None:
        """Perform up to one round of pending updates, until `interrupted()`, and save if due."""
        update_count = min(self.learner.owed_updates, self._round_updates)
        self.learner.train(update_count, interrupted=interrupted)
        self.save_run_if_due()

    def train_offline(self, update_count: int, interrupted: Callable[[], bool]) -> Iterator[int]:
        """Perform `update_count` TD3+BC updates on the stored transitions, until `interrupted()`.

        The transition count is constant, so the metrics are also logged by update, as `offline/*`.

        Yields:
            The number of completed updates, after each round. The updates run during iteration.
        """
        # Imported here, so that an ARS run does not import torch.
        from ddpg_ros.learning.td3.learner import Learner

        learner = self.learner
        assert isinstance(learner, Learner), "offline training requires a critic"
        for start in range(0, update_count, _OFFLINE_ROUND_UPDATES):
            end = min(start + _OFFLINE_ROUND_UPDATES, update_count)
            learner.train(end - start, offline=True, interrupted=interrupted)
            self.metrics.log_scalars("offline", learner.counters.updates, learner.metrics())
            self.save_run_if_due()
            if interrupted():
                return
            yield end

    def save_run_if_due(self) -> None:
        """Save a checkpoint every `learner.save_period_s`, and sync the log every 0.5 s."""
        now = time.monotonic()
        is_checkpoint_due = now - self._saved_at >= self._task.learner.save_period_s
        if is_checkpoint_due and self.learner.counters != self._saved_counters:
            self.save_checkpoint()
        elif now - self._synced_at >= _SYNC_PERIOD_S:
            self.sync_to_disk()

    def save_checkpoint(self) -> None:
        """Sync the log, then write the checkpoint and the policy files."""
        self.sync_to_disk()
        self._write_checkpoint()

    def sync_to_disk(self) -> None:
        """Write received transitions and metrics to disk. The status then acknowledges them."""
        self._synced_at = time.monotonic()
        transition_count, update_count = self._statistics.transitions, self.learner.counters.updates
        unsynced_count = sum(map(len, self._unsynced_blocks))
        if unsynced_count:
            self._log.append_blocks(transition_count - unsynced_count, self._unsynced_blocks)
            self._unsynced_blocks.clear()
        self._stored_counts = self._get_received_counts()
        if unsynced_count or update_count != self._logged_update_count:
            scalars = self.learner.metrics() | {"updates": update_count}
            self.metrics.log_scalars("learner", transition_count, scalars)
            self._logged_update_count = update_count
        self.metrics.log_status(self.get_status())
        self.metrics.flush()

    def _latch_finished(self) -> None:
        """Keep a finished run finished, even if a fleet's last batches add pending updates."""
        self._was_finished = self.is_finished

    def _get_received_counts(self) -> dict[str, int]:
        """Return the counts of the most recent actors only: each restart adds an actor ID."""
        return dict(islice(reversed(self._statistics.received.items()), _MAX_ACTORS_IN_STATUS))

    def _record_episode(self, episode: EpisodeSummary) -> None:
        step, episode_return, length, evaluated_version = episode
        self.metrics.log_scalars("episode", step, {"return": episode_return, "length": length})
        if evaluated_version is None:
            return
        if result := self.evaluator.record_episode(evaluated_version, episode_return, length):
            self.metrics.log_scalars("evaluation", step, {"return": result.mean_return})
            self._schedule_checkpoint()
            if result.rolled_back:
                self._warn(
                    f"Policy v{evaluated_version} has mean return {result.mean_return:.4g}, "
                    "significantly below the best policy's; rolled back to the best policy."
                )

    def _schedule_checkpoint(self) -> None:
        self._saved_at = -math.inf

    def _write_checkpoint(self) -> None:
        learner, directory, best = self.learner, self.directory, self.evaluator.best
        weights, counters = learner.get_weights(), learner.counters.model_dump()
        checkpoint = Checkpoint(
            weights, counters, learner.state(), get_fixed_keys(self._task), self._statistics
        )
        content = encode_checkpoint(checkpoint)
        write_atomically(directory.checkpoint, content, backup_path=directory.previous_checkpoint)
        previous_count = self._checkpointed_count
        self._checkpointed_count = self._statistics.transitions
        save_policy(weights, directory.policy)
        if best and best is not self._saved_best:
            save_policy(best, directory.best)
        self._saved_best, self._saved_at = best, time.monotonic()
        self._saved_counters = learner.counters.model_copy()
        # The previous checkpoint is the fallback, and needs all transitions after it.
        self._log.enforce_size_limit(previous_count)
