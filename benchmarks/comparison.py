"""Compare ddpg_ros with Stable-Baselines3 and SBX: time and transitions to a threshold return.

quick   Run every algorithm on the three short tasks. Nothing is saved.
full    Run ddpg_ros on all six tasks, and each baseline run that is missing from curves/.
        Every finished run is saved there, so this mode can be interrupted.
report  Print the tables of the saved runs.

`full` and `report` also write docs/comparison.png.
"""

import argparse
import json
from itertools import product
from pathlib import Path

from benchmark_tasks import LONG_TASKS, MAX_TRANSITIONS, SHORT_TASKS, TASKS
from comparison_run import ALGORITHM_KEY, DDPG_ROS, run_in_subprocess
from report import SB3_TD3, SBX_ALGORITHMS, Report

CURVES_DIRECTORY = Path(__file__).with_name("curves")
PLOT_PATH = Path(__file__).parents[1] / "docs" / "comparison.png"
SEEDS = 0, 1, 2


def load_records():
    """Return the records of all saved runs."""
    paths = sorted(CURVES_DIRECTORY.glob("*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def save_record(new_record):
    """Save a record in its algorithm's file, replacing any with the same task and seed."""
    algorithm = new_record[ALGORITHM_KEY]
    records = {
        (record["task"], record["seed"]): record
        for record in [*load_records(), new_record]
        if record[ALGORITHM_KEY] == algorithm
    }
    lines = [json.dumps(records[key], separators=(",", ":")) + "\n" for key in sorted(records)]
    (CURVES_DIRECTORY / f"{algorithm}.jsonl").write_text("".join(lines))


def run_algorithm(algorithm, task_name, seed, min_transitions=0):
    """Train once, print the last evaluation, and return the run's record."""
    record = run_in_subprocess(algorithm, task_name, seed, min_transitions)
    transitions, seconds, mean_return = record["curve"][-1]
    summary = f"return {mean_return:g} at {transitions:,} transitions, {seconds:.0f} s"
    print(f"{algorithm}, {task_name}, seed {seed}: {summary}", flush=True)
    return record


def run_quick_comparison():
    """Run every algorithm on the short tasks, and return the records without saving them."""
    runs = product(SEEDS, SHORT_TASKS, (DDPG_ROS, SB3_TD3, *SBX_ALGORITHMS))
    return [run_algorithm(algorithm, task_name, seed) for seed, task_name, algorithm in runs]


def run_missing_baselines(algorithms, tasks):
    """Run and save each combination of algorithm, task and seed that has no saved record."""
    saved = {(record[ALGORITHM_KEY], record["task"], record["seed"]) for record in load_records()}
    for seed, task_name, algorithm in product(SEEDS, tasks, algorithms):
        if (algorithm, task_name, seed) not in saved:
            min_transitions = tasks[task_name].sb3_min_transitions if algorithm == SB3_TD3 else 0
            save_record(run_algorithm(algorithm, task_name, seed, min_transitions))


def run_full_comparison():
    """Run the missing baselines, then ddpg_ros on every task, and return all saved records."""
    run_missing_baselines([SB3_TD3, *SBX_ALGORITHMS], SHORT_TASKS)
    run_missing_baselines([SB3_TD3, Report(load_records()).find_faster_sbx()], LONG_TASKS)
    baselines = [record for record in load_records() if record[ALGORITHM_KEY] != DDPG_ROS]
    for task_name in TASKS:
        # Train as long as the longest baseline run, so that final returns can be compared.
        lengths = [record["curve"][-1][0] for record in baselines if record["task"] == task_name]
        min_transitions = MAX_TRANSITIONS if task_name in LONG_TASKS else max(lengths)
        for seed in SEEDS:
            save_record(run_algorithm(DDPG_ROS, task_name, seed, min_transitions))
    return load_records()


def main():
    modes = {"quick": run_quick_comparison, "full": run_full_comparison, "report": load_records}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=modes)
    mode = parser.parse_args().mode
    report = Report(modes[mode]())
    print(report.format_tables())
    if mode != "quick":
        report.plot_curves(PLOT_PATH)


if __name__ == "__main__":
    main()
