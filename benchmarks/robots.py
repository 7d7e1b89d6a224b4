"""Train a shipped MuJoCo task over topics for each seed, and print its success rates.

python benchmarks/robots.py arm --seeds 0 1 2
"""

import argparse
import runpy
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
from learning import FROZEN_POLICY_ASSIGNMENTS
from processes import restrict_ros_to_localhost, run_cli
from scripted_policy import ScriptedPolicy, create_random_policy
from tables import format_header, print_row

from ddpg_ros import Transitions, load_policy, load_task, read_transitions
from ddpg_ros.cli.main import EVALUATION_SEED
from ddpg_ros.sim.evaluation import evaluate_policy
from ddpg_ros.task.user_functions import STEP_PARAMETERS, load_function

EVALUATION_EPISODES = 200
LIVE_EVALUATION_STEPS = {"arm": 3000, "rover": 4500}


def run_over_topics(task_name, run_directory, assignments):
    """Run `ddpg-ros up` with the `KEY=VALUE` assignments, and return the stored transitions."""
    run_cli("up", task_name, "--run-dir", run_directory, assignments=assignments)
    return Transitions.concatenate(list(read_transitions(run_directory)))


def evaluate_over_topics(task_name, policy_path, run_directory):
    """Run a policy under `ddpg-ros up` without noise, and return each episode's success flag."""
    assignments = [f"policy={policy_path}", f"seed={EVALUATION_SEED}", *FROZEN_POLICY_ASSIGNMENTS]
    assignments.append(f"steps={LIVE_EVALUATION_STEPS[task_name]}")
    transitions = run_over_topics(task_name, run_directory, assignments)
    is_success = load_function(load_task(task_name).episode.success, STEP_PARAMETERS)
    last_indices = np.flatnonzero(transitions.terminated | transitions.truncated)
    return [bool(is_success(*transitions.get_step(index))) for index in last_indices]


def create_rover_controller(task):
    """Return a policy that turns towards the goal and drives at it, ignoring obstacles."""

    def compute_action(inputs):
        _, cosine, sine = inputs["to_goal"]
        return [1 if cosine > 0.9 else -1, np.arctan2(sine, cosine)]

    return ScriptedPolicy(task, compute_action)


def create_arm_controller(task):
    """Return a policy that moves the tip straight to the goal, using the inverse Jacobian."""
    task_functions = runpy.run_path(task.sim.mujoco.with_suffix(".py"))
    compute_tip_position = task_functions["compute_tip_position"]

    def compute_action(inputs):
        # `to_goal` is in the frame of the rotating column, where the first joint angle is 0.
        angles = np.array([0, *inputs["arm"][1:3]], np.float64)
        jacobian_columns = [
            (compute_tip_position(angles + delta) - compute_tip_position(angles)) / 1e-4
            for delta in 1e-4 * np.eye(3)
        ]
        jacobian = np.transpose(jacobian_columns)
        action = np.linalg.lstsq(jacobian, inputs["to_goal"][:3], 0.01)[0] / 0.2
        return action / max(1, np.abs(action).max())

    return ScriptedPolicy(task, compute_action)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=LIVE_EVALUATION_STEPS)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    arguments = parser.parse_args()
    task_name, task = arguments.task, load_task(arguments.task)
    restrict_ros_to_localhost()

    def format_success_rate(policy):
        evaluation = evaluate_policy(task, policy, EVALUATION_EPISODES, EVALUATION_SEED)
        return f"{fmean(evaluation.successes):.1%}"

    print(format_header("Policy", "Robot minutes", "Success over topics", "Success in `eval`"))
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as directory:
            run_directory = Path(directory, "training")
            transitions = run_over_topics(task_name, run_directory, [f"seed={seed}"])
            successes = evaluate_over_topics(task_name, run_directory, Path(directory, "live"))
            policy = load_policy(run_directory)
        print_row(
            f"Trained, seed {seed}",
            f"{transitions.stamp_ns[-1] / 60e9:.1f}",
            f"{sum(successes)} of {len(successes)}",
            format_success_rate(policy),
        )
    create_controller = create_rover_controller if task_name == "rover" else create_arm_controller
    print_row("Random actions", "", "", format_success_rate(create_random_policy(task)))
    print_row("Scripted, straight to goal", "", "", format_success_rate(create_controller(task)))


if __name__ == "__main__":
    main()
