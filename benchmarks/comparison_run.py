"""One training run of the comparison, in its own process on one core."""

import io
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

from benchmark_tasks import TASKS

DDPG_ROS = "ddpg_ros"
ALGORITHM_KEY = "contender"
"""The stored key of the algorithm's name in the records of `curves/`."""
_PACKAGES = {"ddpg": ["torch"], "sb3": ["stable-baselines3", "torch"], "sbx": ["sbx-rl", "jax"]}


def run_in_subprocess(algorithm, task_name, seed, min_transitions=0, assignments=()):
    """Call `record_run` in a new process, so that its time includes start-up and imports."""
    arguments = [algorithm, task_name, seed, min_transitions, list(assignments), time.time()]
    command = [sys.executable, __file__, json.dumps(arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def record_run(algorithm, task_name, seed, min_transitions, assignments, start_time):
    """Pin this process to one core, train to the threshold, and return the run's record.

    Args:
        algorithm: `DDPG_ROS`, or a key of `baselines.TRAINING_FUNCTIONS`.
        task_name: A key of `TASKS`.
        seed: The training seed.
        min_transitions: Training continues to this count even after the threshold.
        assignments: `KEY=VALUE` task overrides, for ddpg_ros only.
        start_time: The `time.time()` from which the wall-clock time of ddpg_ros counts.
    """
    # Libraries size their thread pools on import, so set the affinity first.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    from evaluator import Evaluator

    task = TASKS[task_name]
    if algorithm == DDPG_ROS:
        evaluator = Evaluator(task, min_transitions, lambda: time.time() - start_time)
        _train_ddpg_ros(task, seed, evaluator, assignments)
    else:
        from baselines import TRAINING_FUNCTIONS

        # A baseline can run for hours and be suspended meanwhile, so measure its CPU time.
        evaluator = Evaluator(task, min_transitions, time.process_time)
        TRAINING_FUNCTIONS[algorithm](task, seed, evaluator)
    packages = *_PACKAGES[algorithm.partition("_")[0]], "gymnasium", "mujoco"
    versions = {package: version(package) for package in packages}
    return {
        ALGORITHM_KEY: algorithm,
        "task": task_name,
        "seed": seed,
        "processor": _read_processor_name(),
        "versions": {"python": platform.python_version()} | versions,
        "curve": evaluator.curve,
    }


def _train_ddpg_ros(task, seed, evaluator, assignments):
    """Run `ddpg-ros train` in this process, calling `evaluator` before each training round."""
    from ddpg_ros.cli.main import main
    from ddpg_ros.policy.policy import Policy
    from ddpg_ros.training.trainer import Trainer

    train_round = Trainer.train_round

    def evaluate_and_train(trainer, *arguments):
        def create_action_function():
            policy = Policy(trainer.learner.get_weights())
            return lambda observations: map(policy.act, observations)

        evaluator.evaluate_policy_if_due(trainer.get_status().transitions, create_action_function)
        if evaluator.is_finished:
            signal.raise_signal(signal.SIGINT)
        train_round(trainer, *arguments)

    with tempfile.TemporaryDirectory() as directory:
        task_file = Path(directory, "task.yaml")
        settings = {"sim": {"gym": task.environment_id}, "learner": {"discount": task.discount}}
        task_file.write_text(json.dumps(settings | {"seed": seed}))
        command = ["ddpg-ros", "train", str(task_file), "--run-dir", f"{directory}/run"]
        command += [f"--set={assignment}" for assignment in ("device=cpu", *assignments)]
        with patch.object(Trainer, "train_round", evaluate_and_train), patch("sys.argv", command):
            if exit_status := main():
                sys.exit(exit_status)


def _read_processor_name():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


if __name__ == "__main__":
    with redirect_stdout(io.StringIO()):
        record = record_run(*json.loads(sys.argv[1]))
    print(json.dumps(record, separators=(",", ":")))
