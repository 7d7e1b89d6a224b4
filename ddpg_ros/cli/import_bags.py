"""`ddpg-ros import`: adds the transitions of rosbag2 recordings to a run."""

from argparse import Namespace
from pathlib import Path

from ddpg_ros.bags.importer import ImportOptions, ImportResult, import_bag
from ddpg_ros.bags.reader import BagReader
from ddpg_ros.errors import InputError
from ddpg_ros.loader.load import load_task
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.storage.run_summary import summarise_run
from ddpg_ros.task.task_file import parse_assignments


def run_command(arguments: Namespace) -> None:
    """Import `arguments.bags` into the run directory, and print a report per bag."""
    task = load_task(arguments.task, parse_assignments(arguments.set))
    if not task.learns or task.learner.is_ars:
        raise InputError(
            "import requires mode=train, dry_run=false and a learner.algorithm other than ars"
        )
    directory = RunDirectory.from_path_or_new(arguments.run_dir, arguments.task)
    received_counts = (
        summarise_run(directory).statistics.received
        if directory.find_resume_checkpoint(task)
        else {}
    )
    options = ImportOptions(arguments.max_gap, arguments.episode_topic, arguments.successful)
    # All bags are read before any write, so that an invalid bag leaves the run unchanged.
    results: dict[str, ImportResult] = {}
    for name in arguments.bags:
        with BagReader(Path(name).expanduser()) as bag:
            results[name] = result = import_bag(bag, task, options, received_counts)
        if not result.batches and not received_counts:
            reasons = "; ".join(result.drop_counts) or "the bag has fewer than two steps"
            raise InputError(f"{name}: no transition could be made: {reasons}")
    from ddpg_ros.training.trainer import Trainer

    with Trainer(task, directory, print) as trainer:
        for name, result in results.items():
            status_before = trainer.get_status()
            for batch in result.batches:
                trainer.receive_transitions(batch)
            status_after = trainer.get_status()
            added_count = status_after.transitions - status_before.transitions
            _print_report(name, result, added_count, status_after.episodes - status_before.episodes)
    print(f"{directory.path} holds {status_after.transitions} transitions.")


def _print_report(name: str, result: ImportResult, added_count: int, episode_count: int) -> None:
    print(f"{name}: kept {added_count} transitions, in {episode_count} episodes")
    if duplicate_count := sum(map(len, result.batches)) - added_count:
        print(f"  {duplicate_count} were imported before")
    if result.clipped_count:
        print(f"  clipped {result.clipped_count} commands to the task's bounds")
    for reason, count in result.drop_counts.most_common():
        print(f"  dropped {count}: {reason}")
