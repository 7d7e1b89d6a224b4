"""Pretrain a policy, change the dynamics, and fine-tune the policy over topics.

python benchmarks/fine_tuning.py arm --seeds 0 1 2 --output-directory runs/fine_tuning

Finished runs in the output directory are reused, so seeds can run in parallel processes.
"""

import argparse
import json
import re
import shutil
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from learning import FROZEN_POLICY_ASSIGNMENTS, train_and_collect_policies
from matplotlib.figure import Figure
from processes import restrict_ros_to_localhost, run_cli
from scripted_policy import create_random_policy
from tables import format_header, print_row

from ddpg_ros import load_policy, load_task
from ddpg_ros.cli.main import EVALUATION_SEED
from ddpg_ros.policy.policy import Policy
from ddpg_ros.sim.evaluation import evaluate_policy
from ddpg_ros.storage.policy_file import load_acting_weights
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.storage.run_summary import summarise_run
from ddpg_ros.task.task_file import find_task, parse_assignments

MOVING_AVERAGE_EPISODES = 5
MIN_RETURN_LOSS = 0.25
"""The fraction of the return range (pretrained minus random) that the new dynamics must cost."""
RECOVERY_FRACTION = 0.8
"""The fraction of the lost return that fine-tuning must recover."""
BASE_OFFSET, BASE_SCALE = [0, 1.1, -1.4], 0.25
NO_EVALUATION = "evaluation.enabled=false"
NAIVE_ASSIGNMENTS = [
    NO_EVALUATION,
    "learner.fine_tuning={critic_updates: 0, critic_rate_share: 1, trust_region: false}",
    "exploration.noise=0.3",
]
CURVE_COLOURS = {"default": "C0", "naive": "C3", "unchanged": "gray"}
COLUMNS = ["Seed", "Severity", "Return: random / pretrained / shifted / fine-tuned", "Return lost"]
COLUMNS += ["Transitions: default", "naive", "from scratch", "Worst drop: default", "naive"]


def write_arm_tasks(directory, severity):
    """Remove gravity compensation and add a payload of `severity` / 10 kg.

    Returns:
        The paths of the original and the shifted task file.
    """
    original_path = find_task("arm")
    payload = f'<geom type="sphere" size="0.015" mass="{severity / 10}"/>'
    model = original_path.with_suffix(".xml").read_text().replace(' gravcomp="1"', "")
    model = model.replace("<site", f'<body pos="0.25 0 0">{payload}</body><site')
    (directory / "arm.xml").write_text(model)
    shutil.copy(original_path.with_suffix(".py"), directory)
    return original_path, shutil.copy(original_path, directory / "shifted.yaml")


def write_cheetah_tasks(directory, severity):
    """Reduce the joint stiffness by 5% per unit of `severity`.

    Returns:
        The paths of the original and the shifted task file.
    """
    scale, model_path = 1 - severity / 20, directory / "cheetah.xml"
    model = (files("gymnasium") / "envs/mujoco/assets/half_cheetah.xml").read_text()
    model_path.write_text(
        re.sub(r'stiffness="(\d\d+)"', lambda match: f'stiffness="{int(match[1]) * scale}"', model)
    )
    for name, kwargs in ("original", {}), ("shifted", {"xml_file": str(model_path)}):
        task = {"sim": {"gym": "HalfCheetah-v5", "kwargs": kwargs}}
        (directory / f"{name}.yaml").write_text(json.dumps(task))
    return directory / "original.yaml", directory / "shifted.yaml"


def configure_onnx_base(run_directory):
    """Export a policy with unscaled actions, as Isaac Lab does; return the `base` assignment."""
    path = run_directory.with_name("base.onnx")
    run_cli("export", run_directory, path)
    model = onnx.load(path)
    graph = model.graph
    for name, values in ("base_offset", BASE_OFFSET), ("base_scale", [BASE_SCALE]):
        graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    graph.node.append(onnx.helper.make_node("Sub", ["command", "base_offset"], ["base_delta"]))
    graph.node.append(onnx.helper.make_node("Div", ["base_delta", "base_scale"], ["actions"]))
    graph.output[0].name = "actions"
    onnx.save(model, path)
    base = {"file": str(path), "rate_hz": 10, "inputs": {"arm": {}, "to_goal": {}}}
    base |= {"scale": BASE_SCALE, "offset": BASE_OFFSET, "residual": 0.1}
    return f"base={json.dumps(base)}"


def configure_initial_policy(run_directory):
    """Return the assignment that starts training from a run's policy."""
    return f"policy={run_directory}"


class Scenario(NamedTuple):
    """A change of dynamics, and the training and evaluation budget to recover from it."""

    write_tasks: Callable
    configure_pretrained: Callable
    pretraining_steps: int
    fine_tuning_steps: int
    evaluation_interval: int
    """Transitions between evaluations."""
    evaluation_episodes: int


SCENARIOS = {
    "arm": Scenario(write_arm_tasks, configure_onnx_base, 5000, 2000, 100, 30),
    "cheetah": Scenario(write_cheetah_tasks, configure_initial_policy, 40_000, 30_000, 1000, 5),
}


class Experiment:
    """The runs of one scenario and seed, each in a subdirectory of `directory`."""

    def __init__(self, scenario, seed, directory):
        self._scenario = scenario
        self._seed = seed
        self._directory = directory
        self._original_path, self._shifted_path = scenario.write_tasks(directory, 1)

    def measure_recovery(self):
        """Return the table cells after "Seed", and the training curves by variant."""
        pretrained_directory = self._pretrain_policy()
        original_task = load_task(self._original_path)
        random_return = self._compute_return(original_task, create_random_policy(original_task))
        pretrained_return = self._compute_return(original_task, load_policy(pretrained_directory))
        return_range = pretrained_return - random_return
        assignment = self._scenario.configure_pretrained(pretrained_directory)
        severity, shifted_return = self._shift_dynamics(
            assignment, pretrained_return - MIN_RETURN_LOSS * return_range
        )
        lost_return = pretrained_return - shifted_return
        target_return = shifted_return + RECOVERY_FRACTION * lost_return
        evaluations = self._train_variants(assignment, target_return)
        curves = {name: compute_moving_average(self._directory / name) for name in CURVE_COLOURS}

        final_return = evaluations["default"][max(evaluations["default"])]
        summary_returns = random_return, pretrained_return, shifted_return, final_return
        cells = [severity, " / ".join(f"{value:,.0f}" for value in summary_returns)]
        cells.append(f"{lost_return / return_range:.0%}")
        for returns in evaluations.values():
            count = find_recovery_count(returns, target_return)
            cells.append(f"{count:,}" if count else f"over {max(returns):,}")
        for name in "default", "naive":
            pairs = zip(curves[name][1], curves["unchanged"][1], strict=False)
            worst_drop = min(value - reference for value, reference in pairs)
            cells.append(f"{worst_drop / return_range:+.1%}")
        return cells, curves

    def _compute_return(self, task, policy):
        episode_count = self._scenario.evaluation_episodes
        return evaluate_policy(task, policy, episode_count, EVALUATION_SEED).mean_return

    def _pretrain_policy(self):
        """Train on the original dynamics unless that run has finished; return its directory."""
        run_directory = self._directory / "pretrained"
        if not RunDirectory(run_directory).curve.exists():
            steps = self._scenario.pretraining_steps
            assignments = [f"seed={self._seed}", f"steps={steps}", NO_EVALUATION]
            train_and_collect_policies("train", self._original_path, assignments, run_directory)
        return run_directory

    def _shift_dynamics(self, pretrained_assignment, max_return):
        """Raise the severity until the pretrained policy returns at most `max_return`.

        Returns:
            The severity of the shifted task file, and the policy's return on it.
        """
        for severity in range(1, 20):
            self._scenario.write_tasks(self._directory, severity)
            task = load_task(self._shifted_path, parse_assignments([pretrained_assignment]))
            mean_return = self._compute_return(task, Policy(load_acting_weights(task)))
            if mean_return <= max_return:
                break
        return severity, mean_return

    def _train_variants(self, pretrained_assignment, target_return):
        """Return the evaluations of default fine-tuning, naive fine-tuning and a new policy."""
        steps, assignments = self._scenario.fine_tuning_steps, [pretrained_assignment]
        default = self._train_variant("default", "up", steps, assignments)
        self._train_variant("unchanged", "up", steps, assignments + FROZEN_POLICY_ASSIGNMENTS)
        naive = self._train_variant("naive", "train", steps, assignments + NAIVE_ASSIGNMENTS)
        # Train long enough to show whether a new policy needs three times as many transitions.
        recovery_count = find_recovery_count(default, target_return) or steps
        steps = max(3 * recovery_count, self._scenario.pretraining_steps)
        from_scratch = self._train_variant("from_scratch", "train", steps, [NO_EVALUATION])
        return {"default": default, "naive": naive, "from_scratch": from_scratch}

    def _train_variant(self, name, subcommand, steps, assignments):
        """Train on the shifted task, and return the mean returns keyed by transition count."""
        run_directory, cache_path = self._directory / name, self._directory / f"{name}.json"
        if not cache_path.exists():
            shutil.rmtree(run_directory, ignore_errors=True)
            assignments = [f"seed={self._seed}", *assignments]
            _, policies = train_and_collect_policies(
                subcommand, self._shifted_path, [f"steps={steps}", *assignments], run_directory
            )
            task = load_task(self._shifted_path, parse_assignments(assignments))
            # Evaluate the first policy of each interval, and the final policy.
            interval = self._scenario.evaluation_interval
            first_counts = {count // interval: count for count in sorted(policies, reverse=True)}
            counts = [] if name == "unchanged" else sorted({*first_counts.values(), max(policies)})
            returns = [(count, self._compute_return(task, policies[count])) for count in counts]
            cache_path.write_text(json.dumps(returns))
        return dict(json.loads(cache_path.read_text()))


def find_recovery_count(returns, target_return):
    """Return the first transition count in `returns` that reaches `target_return`, or None."""
    return next((count for count, value in returns.items() if value >= target_return), None)


def compute_moving_average(run_directory):
    """Return the transition counts and the moving average of a run's episode returns."""
    episodes = summarise_run(RunDirectory(run_directory)).episodes
    kernel = np.ones(MOVING_AVERAGE_EPISODES) / MOVING_AVERAGE_EPISODES
    averages = np.convolve([episode.total_reward for episode in episodes], kernel, "valid")
    return [episode.transitions for episode in episodes[len(kernel) - 1 :]], averages


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--output-directory",
        dest="output_directory",
        type=Path,
        default=Path("runs/fine_tuning"),
        help="directory for the runs and the plot",
    )
    arguments = parser.parse_args()
    name, output_directory = arguments.scenario, arguments.output_directory.absolute()
    restrict_ros_to_localhost()
    print(format_header(*COLUMNS))
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    subplots = figure.subplots(1, len(arguments.seeds), sharey=True, squeeze=False)[0]
    for seed, axes in zip(arguments.seeds, subplots, strict=True):
        directory = output_directory / f"{name}-{seed}"
        directory.mkdir(parents=True, exist_ok=True)
        cells, curves = Experiment(SCENARIOS[name], seed, directory).measure_recovery()
        print_row(seed, *cells)
        for variant, curve in curves.items():
            axes.plot(*curve, color=CURVE_COLOURS[variant], label=variant)
        axes.set(title=f"{name}, seed {seed}", xlabel="transitions", xlim=(0, None))
    subplots[0].set_ylabel(f"mean return of {MOVING_AVERAGE_EPISODES} episodes")
    subplots[-1].legend()
    figure.savefig(output_directory / f"fine_tuning_{name}.png", dpi=90)


if __name__ == "__main__":
    main()
