"""Measure the transitions that the rover needs with and without 20 scripted demonstrations.

A scripted controller drives the simulated rover, its topics are recorded to a bag, and
`ddpg-ros import` reads that bag.
"""

import argparse
import math
import tempfile
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from processes import run_cli
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scripted_policy import ScriptedPolicy
from tables import format_header, print_row

from ddpg_ros import load_policy, load_task, read_transitions
from ddpg_ros.cli.main import EVALUATION_SEED
from ddpg_ros.control.step import ControlStep
from ddpg_ros.sim.evaluation import evaluate_policy
from ddpg_ros.sim.mujoco.in_process import MujocoActor

DEMONSTRATION_EPISODES, EVALUATION_EPISODES = 20, 100
TARGET_SUCCESS_RATE = 0.8
EVALUATION_SCHEDULE = 0, 125, 250, 500, 750, 1000, 1250, 1500, 2000, 2500, 3000, 4000
"""The online transition counts at which the policy is evaluated."""
FIRST_EVALUATION_AFTER_WARM_UP = 750
SECTOR_ANGLES = np.radians(np.arange(-82.5, 90, 15))


class TrainingResult(NamedTuple):
    """The online transitions to `TARGET_SUCCESS_RATE`, which are infinite if it was not reached."""

    transition_count: float
    success_rate: float
    demonstration_count: int


def compute_steering_action(inputs):
    """Return [speed, turn rate]: steer towards the goal and away from nearby obstacles."""
    distance, cosine, sine = inputs["to_goal"]
    repulsion = np.maximum(0, inputs["nearness"] - 1 / min(0.8, distance + 0.2))
    repulsion *= np.cos(SECTOR_ANGLES / 1.3)
    left, right = repulsion[6:].max(), repulsion[:6].max()
    turn_rate = np.arctan2(sine, cosine) / (1 + left + right) + 0.6 * (right - left)
    return [1 - 1.5 * abs(turn_rate) - repulsion[4:8].max() / 1.5, turn_rate]


def record_demonstrations(task, seed, bag_path, episode_count):
    """Drive the rover with the scripted controller, and write its topics to an MCAP bag."""
    typestore, connections = get_typestore(Stores.ROS2_JAZZY), {}
    task = task.model_copy(update={"mode": "deploy"})
    control = ControlStep(task, ScriptedPolicy(task, compute_steering_action))
    actor = MujocoActor(task, control, 10_000 + seed, lambda _: None)
    robot, tick, receive = actor.robot, actor.robot.advance_tick, actor.robot.receive_message
    with Writer(bag_path, version=9, storage_plugin=StoragePlugin.MCAP) as bag:

        def write_message(topic, message):
            if topic not in connections:
                package = type(message).__module__.partition(".")[0]
                type_name = f"{package}/msg/{type(message).__name__}"
                connections[topic] = bag.add_connection(f"/{topic}", type_name, typestore=typestore)
            # Add 1 ns to a command, so that it sorts after the sensor messages of its tick.
            stamp_ns = robot.now_ns + (topic == "cmd_vel")
            bag.write(connections[topic], stamp_ns, serialize_message(message))
            return topic, message

        robot.advance_tick = lambda topics: [write_message(*delivery) for delivery in tick(topics)]
        robot.receive_message = lambda topic, message: receive(*write_message(topic, message))
        while control.recorder.episode_count < episode_count:
            actor.run_step()


def compute_success_rate(task, policy):
    """Return the fraction of evaluation episodes that succeed."""
    return fmean(evaluate_policy(task, policy, EVALUATION_EPISODES, EVALUATION_SEED).successes)


def train_to_target(task, seed, run_directory, bag_path=None):
    """Train until `TARGET_SUCCESS_RATE`: from scratch, or after offline training on `bag_path`."""
    options, demonstration_count = ["--set", f"seed={seed}", "--run-dir", run_directory], 0
    if bag_path:
        run_cli("import", "rover", bag_path, *options)
        run_cli("train", "rover", "--offline", *options)
        demonstration_count = sum(map(len, read_transitions(run_directory)))
    for count in EVALUATION_SCHEDULE:
        if not bag_path and count < FIRST_EVALUATION_AFTER_WARM_UP:
            continue
        if count:
            run_cli("train", "rover", "--set", f"steps={demonstration_count + count}", *options)
        success_rate = compute_success_rate(task, load_policy(run_directory))
        if success_rate >= TARGET_SUCCESS_RATE:
            return TrainingResult(count, success_rate, demonstration_count)
    return TrainingResult(math.inf, success_rate, demonstration_count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    seeds = parser.parse_args().seeds
    task, transition_counts = load_task("rover"), []
    success_rate = compute_success_rate(task, ScriptedPolicy(task, compute_steering_action))
    print(f"Success rate of the scripted controller: {success_rate:.0%}", flush=True)
    print(format_header("Seed", "From scratch", "With demonstrations", "Demonstration transitions"))
    for seed in seeds:
        with tempfile.TemporaryDirectory() as directory:
            bag_path = Path(directory, "bag")
            record_demonstrations(task, seed, bag_path, DEMONSTRATION_EPISODES)
            pretrained = train_to_target(task, seed, Path(directory, "pretrained"), bag_path)
            from_scratch = train_to_target(task, seed, Path(directory, "from_scratch"))
        transition_counts.append((from_scratch.transition_count, pretrained.transition_count))
        cells = [f"{count:,} ({rate:.0%})" for count, rate, _ in (from_scratch, pretrained)]
        print_row(seed, *cells, f"{pretrained.demonstration_count:,}")
    if transition_counts:
        print("Medians:", *map(median, zip(*transition_counts, strict=True)))


if __name__ == "__main__":
    main()
