"""Measure the command period of a 50 Hz actor with a 10 MB policy, with and without new weights."""

import argparse
import json
import sys
import tempfile
import time
from array import array
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from processes import build_node_command, restrict_ros_to_localhost, start_process
from std_msgs.msg import Float32MultiArray, UInt8MultiArray
from tables import format_header, print_row

from ddpg_ros.nodes.common import topics
from ddpg_ros.nodes.common.process import NodeProcess
from ddpg_ros.policy.weights import Origin
from ddpg_ros.signals import StopRequest
from ddpg_ros.storage.policy_file import encode_weights, read_weights

RATE_HZ = 50
WARM_UP_STEPS = 2 * RATE_HZ
ARRAY_MESSAGE = {"type": "std_msgs/msg/Float32MultiArray", "fields": ["data"]}
ACTION_LIMITS = {"low": -1, "high": 1, "stop": -9, "max_rate": "none"}
TASK = {
    "autostart": True,
    "policy": "start.safetensors",
    "control": {"rate_hz": RATE_HZ},
    "observations": {"state": ARRAY_MESSAGE | {"topic": "state", "size": 17}},
    "action": ARRAY_MESSAGE | ACTION_LIMITS | {"topic": "command"},
    "reward": {"function": "reward.py:reward"},
    "safety": {"estop_topic": "none"},
    "learner": {"actor_hidden": [1600, 1600]},
}


def write_task(directory):
    """Write the task file, its reward function and an untrained policy into `directory`."""
    from ddpg_ros import Learner, load_task, save_policy

    (directory / "reward.py").write_text("def reward(obs, action, next_obs): return 0")
    (directory / "task.yaml").write_text(json.dumps(TASK))
    weights = Learner(load_task(directory / "task.yaml")).get_weights()
    save_policy(weights, directory / "start.safetensors")


def publish_weights():
    """Publish the policy with a new version about once a second, until terminated."""
    process, node = NodeProcess(StopRequest()), rclpy.create_node("weights")
    publisher = node.create_publisher(UInt8MultiArray, topics.WEIGHTS, topics.LATCHED_QOS)
    weights, versions = read_weights("start.safetensors"), iter(range(1, 10**9))

    def publish_next_version():
        payload = encode_weights(replace(weights, origin=Origin(version=next(versions))))
        publisher.publish(topics.create_bytes_message(payload))

    # Not a multiple of the control period, so that weights arrive at every phase of it.
    node.create_timer(0.9973, publish_next_version)
    process.executor.add_node(node)
    process.spin_until(process.stop_requested)


def measure_periods(process, directory, seconds, sends_weights):
    """Return the periods in ms, the number of policy versions in use, and the number of stops."""
    node, arrivals, versions = rclpy.create_node("robot"), [], set()
    process.executor.add_node(node)
    publisher = node.create_publisher(Float32MultiArray, "state", 10)
    state = Float32MultiArray(data=array("f", range(17)))
    node.create_timer(0.01, lambda: publisher.publish(state))

    def on_diagnostics(report):
        versions.update(
            item.value for item in report.status[0].values if item.key == "policy_version"
        )

    def on_command(command):
        arrivals.append((time.perf_counter(), command.data[0]))

    node.create_subscription(Float32MultiArray, "command", on_command, 100)
    node.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 10)
    commands = [build_node_command("ddpg_actor", "error", task="task.yaml")]
    if sends_weights:
        commands.append([sys.executable, Path(__file__).absolute(), "--publish"])
    step_count, deadline = WARM_UP_STEPS + seconds * RATE_HZ, time.monotonic() + seconds + 30
    with ExitStack() as stack:
        for command in commands:
            stack.enter_context(start_process(command, cwd=directory))
        process.spin_until(lambda: len(arrivals) > step_count or time.monotonic() > deadline)
    process.executor.remove_node(node)
    node.destroy_node()
    times, values = np.transpose(arrivals[WARM_UP_STEPS:])
    return 1e3 * np.diff(times), len(versions), (values == TASK["action"]["stop"]).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="duration of each measurement")
    parser.add_argument("--publish", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.publish:
        return publish_weights()
    restrict_ros_to_localhost()
    print(format_header("Weights", "Median, ms", "p99", "Maximum", "Versions used", "Stops"))
    with NodeProcess(StopRequest()) as process, tempfile.TemporaryDirectory() as directory:
        # Keep torch out of this process: its objects would lengthen garbage collection pauses.
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            executor.submit(write_task, Path(directory)).result()
        for name, sends_weights in ("None", False), ("10 MB each second", True):
            periods, *counts = measure_periods(process, directory, arguments.seconds, sends_weights)
            cells = [f"{value:.2f}" for value in np.percentile(periods, [50, 99, 100])]
            print_row(name, *cells, *counts)
    return None


if __name__ == "__main__":
    main()
