"""The final report of `up` and `train`: evaluation, learning curve and follow-up commands."""

import shlex
import shutil
import signal
import sys
from argparse import Namespace
from pathlib import Path

from ddpg_ros.cli.eval import format_evaluation
from ddpg_ros.cli.main import EVALUATION_EPISODES, EVALUATION_SEED
from ddpg_ros.errors import RunError
from ddpg_ros.sim.evaluation import evaluate_policy
from ddpg_ros.sim.in_process import has_built_in_simulator
from ddpg_ros.storage.files import write_atomically
from ddpg_ros.storage.policy_file import load_policy
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.storage.run_summary import summarise_run
from ddpg_ros.task.schema.task import Task


def print_run_summary(task: Task, directory: RunDirectory, arguments: Namespace) -> None:
    """Evaluate the final policy, write the learning curve, and print the follow-up commands."""
    # The run is saved, so restore the default handlers, which terminate immediately.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    from ddpg_ros.cli.curve import draw_curves

    _, statistics, stored_count, episodes = summarise_run(directory)
    print(f"Stored {stored_count} transitions in {directory.path}", flush=True)
    title = task.gym_sim.gym if task.sim_kind == "gym" else Path(arguments.task).stem
    mean_return = _evaluate_final_policy(task, directory) if has_built_in_simulator(task) else None
    runs = {directory.path.name: episodes}
    evaluation_point = None if mean_return is None else (statistics.transitions, mean_return)
    write_atomically(directory.curve, draw_curves(title, runs, evaluation_point))
    print(f"Learning curve: {directory.curve}")

    if (best := directory.read_best_weights()) and (
        best_return := best.origin.mean_return
    ) is not None:
        print(
            f"Best while training: {directory.best}, with a mean return of {best_return:.1f} "
            f"after {best.origin.transitions} transitions"
        )

    deploy_command = _build_command_line("up", arguments, mode="deploy", policy=directory.policy)
    print(f"Next, deploy it:  {shlex.join(deploy_command)}")
    step_override = (
        {"steps": 2 * statistics.transitions}
        if statistics.transitions >= (task.steps or 2**63)
        else {}
    )
    subcommand = arguments.command if has_built_in_simulator(task) else "up"
    resume_command = [
        *_build_command_line(subcommand, arguments, **step_override),
        "--run-dir",
        str(directory.path),
    ]
    if getattr(arguments, "role", "all") != "all":
        resume_command += ["--role", arguments.role]
    if getattr(arguments, "actors", None):
        resume_command += ["--actors", str(arguments.actors)]
    print(f"Or train further: {shlex.join(resume_command)}")


def _evaluate_final_policy(task: Task, directory: RunDirectory) -> float | None:
    try:
        result = evaluate_policy(
            task, load_policy(directory.policy, task=task), EVALUATION_EPISODES, EVALUATION_SEED
        )
    except RunError as error:
        # A failed evaluation is not fatal: the run is already saved.
        print(f"No evaluation: {error}")
        return None
    print(format_evaluation(result, EVALUATION_SEED))
    return result.mean_return


def _build_command_line(name: str, arguments: Namespace, **overrides: object) -> list[str]:
    """Return the user's command line with the subcommand `name` and additional `overrides`."""
    executable = Path(sys.argv[0])
    program = [sys.executable, "-m", "ddpg_ros"]
    if executable.name == "ddpg-ros":
        program = [executable.name if shutil.which("ddpg-ros") == sys.argv[0] else sys.argv[0]]
    retained = [
        assignment for assignment in arguments.set if assignment.partition("=")[0] not in overrides
    ]
    assignments = retained + [f"{key}={value}" for key, value in overrides.items()]
    tokens = [*program, name, arguments.task]
    if getattr(arguments, "namespace", None):
        tokens += ["--namespace", arguments.namespace]
    if getattr(arguments, "network", False):
        tokens.append("--network")
    return tokens + [token for assignment in assignments for token in ("--set", assignment)]
