"""The paths, the writer lock and the resume checks of a run directory."""

import fcntl
import secrets
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.errors import InputError
from ddpg_ros.policy.weights import Origin, Weights
from ddpg_ros.reporting import WarningCallback
from ddpg_ros.storage.checkpoint import Checkpoint, decode_checkpoint
from ddpg_ros.storage.experience_log import read_log
from ddpg_ros.storage.files import decode_file
from ddpg_ros.storage.policy_file import (
    POLICY_NAME,
    decode_weights,
    load_acting_weights,
    read_weights,
)
from ddpg_ros.task.fingerprint import describe_differences, get_fixed_keys
from ddpg_ros.task.schema.task import Task


class RunDirectory:
    """The paths of one run's files. Constructing it does not access the disk."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.policy = self.path / POLICY_NAME
        self.best = self.path / "best.safetensors"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.previous_checkpoint = self.path / "checkpoint.previous.safetensors"
        self.task = self.path / "resolved_task.yaml"
        self.experience = self.path / "experience"
        self.hindsight = self.path / "hindsight"
        self.events = self.path / "tensorboard"
        self.status = self.path / "status.json"
        self.curve = self.path / "learning_curve.png"
        self.actors = self.path / "actors"

    @classmethod
    def from_path_or_new(cls, path: str | Path | None, task_file: str | Path) -> "RunDirectory":
        """Use `path`, or if it is empty a unique name under `runs/` derived from `task_file`."""
        suffix = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        return cls(path or Path("runs") / f"{Path(task_file).stem}-{suffix}")

    def acquire_lock(self) -> IO[bytes]:
        """Create the directory and lock it against other learners until the result is closed."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            file = (self.path / ".lock").open("ab")
        except OSError as error:
            raise InputError(f"{self.path}: cannot write a run here: {error.strerror}") from None
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise InputError(f"{self.path}: another learner is writing this run") from None
        return file

    def read_checkpoint(self) -> Checkpoint:
        """Return the newest valid checkpoint, or raise InputError."""
        if not self._has_checkpoint():
            raise InputError(f"{self.path}: not a run directory: it has no {self.checkpoint.name}")
        try:
            return decode_file(decode_checkpoint, self.checkpoint)
        except InputError as error:
            with suppress(InputError):
                return decode_file(decode_checkpoint, self.previous_checkpoint)
            raise InputError(
                f"{error}. No earlier checkpoint is valid: {self.previous_checkpoint.name} is "
                "missing or unreadable"
            ) from None

    def quarantine_corrupt_files(self, warn: WarningCallback) -> bool:
        """Rename an unreadable best policy or checkpoint to `*.damaged`. Requires the lock.

        Returns:
            Whether only the previous checkpoint remains.
        """
        for path, decode, recovery_message in (
            (self.best, decode_weights, "the next evaluation selects a new best policy"),
            (self.checkpoint, decode_checkpoint, "resuming from the previous checkpoint"),
        ):
            try:
                if path.exists():
                    decode_file(decode, path)
            except InputError as error:
                renamed = path.replace(path.with_name(f"{path.name}.damaged"))
                warn(f"{error}. Renamed to {renamed.name}; {recovery_message}")
        return self._has_checkpoint() and not self.checkpoint.exists()

    def read_best_weights(self) -> Weights | None:
        """Return the best evaluated policy, or None if there is none."""
        return read_weights(self.best) if self.best.exists() else None

    def find_resume_checkpoint(self, task: Task) -> Checkpoint | None:
        """Return the checkpoint that `task` resumes from, or None for a new run.

        Raises:
            InputError: A fixed key of `task` differs, or there are run files but no checkpoint.
        """
        # A starting learner writes its checkpoint first. Listing these files before checking
        # for the checkpoint therefore never rejects a run that is being created.
        run_files = (self.policy, self.best, self.task, self.experience, self.status, self.curve)
        existing = [path.name for path in run_files if path.exists()]
        if not self._has_checkpoint():
            if existing:
                raise InputError(
                    f"{self.path}: contains {existing[0]} but no {self.checkpoint.name}, so it can "
                    "be neither resumed nor overwritten; choose another run directory"
                )
            return None
        checkpoint = self.read_checkpoint()
        if changes := describe_differences(
            checkpoint.fixed_keys, get_fixed_keys(task), "{} was {} and is now {}"
        ):
            raise InputError(
                f"{self.path}: the task does not fit this run: {changes}. "
                "Choose another run directory"
            )
        return checkpoint

    def load_initial_weights(self, task: Task) -> Weights | None:
        """Return an actor's initial weights: the checkpoint's, otherwise those of the task."""
        if not task.training:
            return load_acting_weights(task)
        if checkpoint := self.find_resume_checkpoint(task):
            return checkpoint.weights
        weights = load_acting_weights(task)
        return weights and replace(weights, origin=Origin(warming_up=True, pretrained=True))

    def _has_checkpoint(self) -> bool:
        return self.checkpoint.exists() or self.previous_checkpoint.exists()


def read_transitions(run_dir: str | Path) -> Iterator[Transitions]:
    """Return an iterator over a run's transitions, in batches, in the order of storage.

    A corrupt frame is skipped with a UserWarning. Rows of format version 1 get their `action`
    from the task spec in the run's checkpoint or policy file; without either, `action` is None.

    Raises:
        InputError: `run_dir` is not a run directory.
    """
    directory = RunDirectory(run_dir)
    if not directory.experience.is_dir():
        directory.read_checkpoint()
    entries = read_log(directory.experience, warnings.warn, _find_task_spec(directory))
    return (batch for entry in entries for batch in entry.block.iterate_batches())


def _find_task_spec(directory: RunDirectory) -> TaskSpec | None:
    with suppress(InputError):
        return directory.read_checkpoint().weights.spec
    with suppress(InputError):
        return read_weights(directory.policy).spec
    return None
