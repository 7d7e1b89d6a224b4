"""Restores a learner from its checkpoint and the experience log."""

from ddpg_ros.errors import InputError
from ddpg_ros.learning.base import BaseLearner, Counters
from ddpg_ros.reporting import WarningCallback
from ddpg_ros.storage.checkpoint import Checkpoint
from ddpg_ros.storage.experience_log import read_log
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.schema.task import Task
from ddpg_ros.training.initial_learner import create_run_learner


def resume_learner(
    task: Task, directory: RunDirectory, checkpoint: Checkpoint, warn: WarningCallback
) -> BaseLearner:
    """Return the checkpoint's learner, with every logged transition added.

    Transitions that are newer than the checkpoint are counted again, and are added to
    `checkpoint.statistics` in place.

    Raises:
        InputError: The checkpoint's state does not match the task's learner.
    """
    learner = create_run_learner(task, directory, checkpoint.weights)
    statistics = checkpoint.statistics
    try:
        learner.restore_state(Counters(**checkpoint.counters), checkpoint.state)
    except (ValueError, KeyError) as error:
        raise InputError(f"{directory.checkpoint}: damaged: {error}") from None
    counters, checkpointed_count = learner.counters, statistics.transitions
    new_entries, log_end = [], 0
    for entry in read_log(directory.experience, warn, learner.spec):
        log_end = entry.end
        if entry.first < checkpointed_count:
            learner.insert_transitions(entry.block.slice_rows(0, checkpointed_count - entry.first))
        if new_entry := entry.slice_after(checkpointed_count):
            new_entries.append(new_entry)
            # Do not reuse a version number that actors received after the checkpoint.
            logged_version = int(new_entry.block.rows.policy_version.max())
            counters.policy_version = max(counters.policy_version, logged_version)
    learner.restore_replay_state(checkpoint.state)
    for first, block in new_entries:
        for batch in block.iterate_batches():
            learner.add(batch)
        statistics.add_transitions(block, first)
    if log_end < checkpointed_count:
        warn(
            f"{directory.experience} ends after {log_end} transitions, but the checkpoint counts "
            f"{checkpointed_count}; continuing with the stored transitions"
        )
    if task.policy:
        warn(f"resuming from {directory.checkpoint}; `policy` only starts a new run")
    if counters.frozen:
        warn("this run is frozen: no updates are performed until `ddpg-ros resume`")
    return learner
