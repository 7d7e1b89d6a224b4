"""`ddpg-ros train`: trains in one process without ROS, on a simulator or offline."""

from argparse import Namespace

from ddpg_ros.cli.main import OFFLINE_UPDATES
from ddpg_ros.cli.progress import Progress
from ddpg_ros.cli.summary import print_run_summary
from ddpg_ros.errors import InputError
from ddpg_ros.loader.load import load_task
from ddpg_ros.signals import StopRequest
from ddpg_ros.sim.in_process import require_built_in_simulator
from ddpg_ros.storage.run_directory import RunDirectory, read_transitions
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.task_file import parse_assignments
from ddpg_ros.training.local_runner import train_in_process

_UPDATES_PER_LINE = 1000


def run_command(arguments: Namespace) -> None:
    """Train the task in `arguments`, then print a summary of the run."""
    overrides = parse_assignments(arguments.set)
    task = load_task(arguments.task, overrides)
    if arguments.updates and not arguments.offline:
        raise InputError(f"--updates={arguments.updates} requires --offline; otherwise set `steps`")
    if not arguments.offline:
        require_built_in_simulator(task, "train without --offline")
    if not task.training:
        raise InputError("the task's mode is deploy: add --set mode=train, or run it with `up`")
    if task.dry_run:
        raise InputError("train does not support dry_run=true: run the task with `up`")
    if task.control.stepping and not task.lockstep:
        task = load_task(arguments.task, overrides | {"sim.realtime": False})
    directory = RunDirectory.from_path_or_new(arguments.run_dir, arguments.task)
    # Rejects an incompatible run or policy before torch is imported.
    directory.load_initial_weights(task)
    if arguments.offline:
        _train_offline(task, directory, arguments.updates or OFFLINE_UPDATES)
    else:
        with Progress(task.steps) as progress:
            train_in_process(task, directory, progress.print_message, progress.show_status)
    print_run_summary(task, directory, arguments)


def _train_offline(task: Task, directory: RunDirectory, update_count: int) -> None:
    if task.learner.is_ars:
        raise InputError("--offline does not support learner.algorithm=ars, which is on-policy")
    if not directory.find_resume_checkpoint(task) or not next(
        read_transitions(directory.path), None
    ):
        raise InputError(
            f"--offline needs a --run-dir that holds transitions, but {directory.path} has none: "
            "see `ddpg-ros import`"
        )
    from ddpg_ros.training.trainer import Trainer

    stop_requested = StopRequest()
    with Trainer(task, directory, print) as trainer:
        for completed_count in trainer.train_offline(update_count, stop_requested):
            if completed_count % _UPDATES_PER_LINE == 0 or completed_count == update_count:
                mean_q = trainer.learner.metrics()["q"]
                print(f"updates {completed_count}/{update_count}  value {mean_q:.3g}", flush=True)
