"""Measure the observation-to-command round trip of `ddpg_actor` and of reference nodes.

The task has 17 observations, a 256-256 policy and 6 actions, and runs on localhost. `idle`
publishes an observation every 2 ms. `loaded` publishes one every millisecond, while a learner
on the other core publishes weights at 10 Hz.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from array import array
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import rclpy
from processes import build_node_command, restrict_ros_to_localhost, start_process
from std_msgs.msg import Float32MultiArray
from tables import format_header, print_row

from ddpg_ros.nodes.common.process import NodeProcess
from ddpg_ros.signals import StopRequest

WARM_UP_COUNT = 300
SAMPLE_COUNTS = {"idle": 2000, "loaded": 4000}
PERIODS_S = {"idle": 0.002, "loaded": 0.001}
REPLY_TIMEOUT_S, DRAIN_DURATION_S = 0.1, 0.05
ARRAY_MESSAGE = {"type": "std_msgs/msg/Float32MultiArray", "fields": ["data"]}
ACTION_LIMITS = {"low": [-1] * 6, "high": [1] * 6, "stop": [0] * 6, "max_rate": [100] * 6}
TASK = {
    "autostart": True,
    "control": {"on_message": "state"},
    "observations": {"state": ARRAY_MESSAGE | {"topic": "state", "size": 17}},
    "action": ARRAY_MESSAGE | ACTION_LIMITS | {"topic": "command"},
    "reward": {"function": "reward.py:reward"},
    "safety": {"estop_topic": "none", "limits": {"state": {"low": -99, "high": 99, "penalty": 1}}},
    "learner": {"actor_hidden": [256, 256]},
}
ACTOR_PARAMETERS = {"task": "task.yaml", "policy": "start.safetensors"}
REFERENCE_COMMAND = [sys.executable, Path(__file__).absolute().with_name("latency_nodes.py")]
NODE_COMMANDS = {
    "Echo": [*REFERENCE_COMMAND, "echo"],
    "The policy alone": [*REFERENCE_COMMAND, "inference"],
    "Stable-Baselines3": [*REFERENCE_COMMAND, "sb3"],
    "Actor, deploying": build_node_command(
        "ddpg_actor", "error", mode="deploy", **ACTOR_PARAMETERS
    ),
    "Actor, exploring and recording": build_node_command("ddpg_actor", "error", **ACTOR_PARAMETERS),
}


def write_task(directory, device):
    """Write the task file, its reward function and an untrained policy into `directory`."""
    from ddpg_ros import Learner, load_task, save_policy

    (directory / "reward.py").write_text("def reward(obs, action, next_obs): return action[0]")
    (directory / "task.yaml").write_text(json.dumps(TASK | {"device": device}))
    weights = Learner(load_task(directory / "task.yaml")).get_weights()
    save_policy(weights, directory / "start.safetensors")


def start_pinned_process(command, directory, cores):
    """Return a context manager that runs `command` in `directory` on the CPU indices `cores`."""
    pinned_command = ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]
    return start_process(pinned_command, cwd=directory, stdout=subprocess.PIPE)


class LatencyClient:
    """Publishes observations and timestamps the commands that a node returns."""

    def __init__(self):
        self._process, node = NodeProcess(StopRequest()), rclpy.create_node("robot")
        self._process.executor.add_node(node)
        self._reply_times = reply_times = []
        self._publisher = node.create_publisher(Float32MultiArray, "state", 10)
        node.create_subscription(
            Float32MultiArray, "command", lambda _: reply_times.append(time.perf_counter()), 10
        )

    def measure_round_trips(self, sample_count, period_s, node_process):
        """Return `sample_count` round-trip times in microseconds, after a warm-up.

        A late reply delays the next observation. A missing reply counts as `REPLY_TIMEOUT_S`,
        so no sample is dropped.
        """
        message, round_trips_s, sent_s = Float32MultiArray(data=array("f", range(17))), [], 0.0
        process, reply_times = self._process, self._reply_times
        process.executor.spin_once(0.2)
        while len(round_trips_s) < WARM_UP_COUNT + sample_count:
            if process.stop_requested():
                sys.exit(f"interrupted after {len(round_trips_s)} round trips")
            if node_process.poll() is not None:
                sys.exit(f"the measured node exited with status {node_process.returncode}")
            time.sleep(max(0, sent_s + period_s - time.perf_counter()))
            if len(round_trips_s) == WARM_UP_COUNT // 2:
                # Drain late replies from start-up, or each would be paired with a later request.
                process.spin_until(
                    lambda sent_s=sent_s: time.perf_counter() > sent_s + DRAIN_DURATION_S
                )
            reply_times.clear()
            sent_s = time.perf_counter()
            self._publisher.publish(message)
            process.spin_until(
                lambda sent_s=sent_s: reply_times or time.perf_counter() > sent_s + REPLY_TIMEOUT_S
            )
            if reply_times or len(round_trips_s) >= WARM_UP_COUNT:
                round_trips_s.append((reply_times or [time.perf_counter()])[0] - sent_s)
        return 1e6 * np.array(round_trips_s[WARM_UP_COUNT:])


def print_percentiles(percentiles_by_node):
    """Print a table from each node's list of (median, p99) pairs, one pair per round."""
    print(format_header("Node", "Median, µs", "Per round", "p99, µs", "Per round"))
    for name, percentiles in percentiles_by_node.items():
        cells = []
        for values in np.transpose(percentiles):
            cells += [f"{np.median(values):.0f}", " / ".join(f"{value:.0f}" for value in values)]
        print_row(name, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=SAMPLE_COUNTS)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="inference device of ddpg_actor"
    )
    parser.add_argument("--rounds", type=int, default=3, help="measurements per node")
    parser.add_argument(
        "--nodes",
        nargs="+",
        default=NODE_COMMANDS,
        choices=NODE_COMMANDS,
        metavar="NAME",
        help=f"nodes to measure; by default all of {list(NODE_COMMANDS)}",
    )
    arguments = parser.parse_args()
    is_loaded = arguments.mode == "loaded"
    sample_count, period_s = SAMPLE_COUNTS[arguments.mode], PERIODS_S[arguments.mode]
    first_core, second_core, *_ = sorted(os.sched_getaffinity(0))
    cores = [first_core] if is_loaded else [first_core, second_core]
    os.sched_setaffinity(0, cores)
    restrict_ros_to_localhost()
    client, percentiles_by_node = LatencyClient(), {name: [] for name in arguments.nodes}
    with tempfile.TemporaryDirectory() as directory:
        write_task(Path(directory), arguments.device)
        # Interleave the nodes, so that drift in CPU speed affects all of them equally.
        for name in [*percentiles_by_node] * arguments.rounds:
            with ExitStack() as stack:
                if is_loaded:
                    command = [*REFERENCE_COMMAND, "learner", tempfile.mkdtemp(dir=directory)]
                    learner = start_pinned_process(command, directory, [second_core])
                    if not stack.enter_context(learner).stdout.readline():
                        sys.exit("the background learner exited before it was ready")
                node = start_pinned_process(NODE_COMMANDS[name], directory, cores)
                round_trips_us = client.measure_round_trips(
                    sample_count, period_s, stack.enter_context(node)
                )
            percentiles_by_node[name].append(np.percentile(round_trips_us, [50, 99]))
    print_percentiles(percentiles_by_node)


if __name__ == "__main__":
    main()
