"""`ddpg-ros info`: prints a summary of a run directory."""

import json
from argparse import Namespace

from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.storage.run_summary import summarise_run


def run_command(arguments: Namespace) -> None:
    """Print the summary of `arguments.run_dir`, as a table or as JSON."""
    directory = RunDirectory(arguments.run_dir)
    checkpoint, statistics, stored_count, _ = summarise_run(directory)
    best = directory.read_best_weights()
    summary = {
        "transitions": stored_count,
        "deleted_or_lost": statistics.transitions - stored_count,
        "episodes": statistics.episodes,
        "updates": checkpoint.counters["updates"],
        "policy_version": checkpoint.weights.origin.version,
        "recent_return": statistics.recent_return,
        "best_return": best and best.origin.mean_return,
        "best_version": best and best.origin.version,
        "rollbacks": checkpoint.counters["rollbacks"],
        "learner_starts": checkpoint.weights.origin.start,
        "run": checkpoint.weights.origin.run,
        "layout": checkpoint.weights.spec.format_summary(),
        "policy": str(directory.policy),
    }
    if arguments.json:
        print(json.dumps(summary))
        return
    for name, value in summary.items():
        text = f"{value:.1f}" if isinstance(value, float) else "-" if value is None else value
        print(f"{name.replace('_', ' '):15} {text}")
