"""Train a task with `ddpg-ros up` or `train` for each seed, and print the transitions to threshold.

python benchmarks/learning.py pendulum --threshold -200 --seeds 0 1 2 3 4
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from processes import build_cli_command, restrict_ros_to_localhost
from tables import format_header, print_row

from ddpg_ros import load_policy, load_task
from ddpg_ros.cli.main import EVALUATION_EPISODES, EVALUATION_SEED
from ddpg_ros.sim.evaluation import evaluate_policy
from ddpg_ros.task.task_file import parse_assignments

POLL_PERIOD_S = 0.25
SUCCESS_EPISODES = 100
FROZEN_POLICY_ASSIGNMENTS = ["exploration.noise=0", "exploration.warmup_steps=1000000000"]
"""A pretrained policy acts during the warm-up, so an endless warm-up runs it without updates."""


def train_and_collect_policies(subcommand, task_file, assignments, run_directory):
    """Run `ddpg-ros up` or `train`, and load each policy that it saves.

    Returns:
        The command's duration in seconds, and the policies keyed by their transition count.
    """
    assignments = ["learner.save_period_s=2", *assignments]
    command = build_cli_command(
        subcommand, task_file, "--run-dir", run_directory, assignments=assignments
    )
    policies, start_s = {}, time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(POLL_PERIOD_S)
            if (run_directory / "policy.safetensors").exists():
                policy = load_policy(run_directory)
                policies[policy.origin.transitions] = policy
    if process.returncode:
        sys.exit(process.returncode)
    return time.monotonic() - start_s, policies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", help="task file, or name of a shipped task")
    parser.add_argument("--threshold", type=float, required=True, help="target score")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="task overrides")
    parser.add_argument("--command", choices=["up", "train"], default="up")
    parser.add_argument(
        "--success",
        action="store_true",
        help=f"score by the success rate in %% over {SUCCESS_EPISODES} episodes, not by the return",
    )
    arguments = parser.parse_args()
    task = load_task(arguments.task, parse_assignments(arguments.set))
    restrict_ros_to_localhost()

    def compute_score(policy):
        if arguments.success:
            successes = evaluate_policy(task, policy, SUCCESS_EPISODES, EVALUATION_SEED).successes
            return 100 * sum(successes) / SUCCESS_EPISODES
        return evaluate_policy(task, policy, EVALUATION_EPISODES, EVALUATION_SEED).mean_return

    print(format_header("Seed", "Transitions to threshold", "Final score", "Command duration, s"))
    transition_counts = []
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as directory:
            duration_s, policies = train_and_collect_policies(
                arguments.command, arguments.task, [f"seed={seed}", *arguments.set], Path(directory)
            )
        solved_counts = (
            count for count in policies if compute_score(policies[count]) >= arguments.threshold
        )
        transition_counts.append(next(solved_counts, math.inf))
        final_score = compute_score(policies[max(policies)])
        print_row(seed, f"{transition_counts[-1]:,}", f"{final_score:,.1f}", f"{duration_s:.1f}")
    print(f"Median transitions to {arguments.threshold:g}: {median(transition_counts):,}")


if __name__ == "__main__":
    main()
