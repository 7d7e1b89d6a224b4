"""`ddpg-ros eval`: evaluates a policy in a built-in simulator."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from statistics import fmean

from ddpg_ros.errors import InputError
from ddpg_ros.loader.load import load_task
from ddpg_ros.policy.backends.device import select_device
from ddpg_ros.policy.policy import Policy
from ddpg_ros.sim.evaluation import Evaluation, evaluate_policy
from ddpg_ros.sim.in_process import require_built_in_simulator
from ddpg_ros.storage.policy_file import load_acting_weights
from ddpg_ros.task.task_file import parse_assignments


def run_command(arguments: Namespace) -> None:
    """Evaluate the policy and print the result as text or JSON."""
    overrides = parse_assignments(arguments.set)
    if arguments.policy:
        overrides["policy"] = arguments.policy
    # Keep the environment's output out of stdout, which may be parsed as JSON.
    with redirect_stdout(sys.stderr):
        task = load_task(arguments.task, overrides)
        require_built_in_simulator(task, "eval")
        weights = load_acting_weights(task)
        if weights is None:
            raise InputError("there is no policy to evaluate: pass --policy FILE")
        policy = Policy(weights, select_device(task.device), task.learner)
        result = evaluate_policy(task, policy, arguments.episodes, arguments.seed, arguments.video)
    if arguments.json:
        success = {"success_rate": fmean(result.successes)} if result.successes else {}
        print(json.dumps({"mean_return": result.mean_return, "returns": result.returns} | success))
    else:
        print(format_evaluation(result, arguments.seed))


def format_evaluation(result: Evaluation, seed: int) -> str:
    """Return a one-line summary of an evaluation whose first episode used `seed`."""
    returns = result.returns
    success = f"; {sum(result.successes)} succeeded" if result.successes else ""
    return (
        f"Evaluation: mean return {result.mean_return:.1f} over {len(returns)} episodes "
        f"from seed {seed} (worst {min(returns):.1f}, best {max(returns):.1f}){success}"
    )
