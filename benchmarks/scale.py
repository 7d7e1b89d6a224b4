"""Measure the learner's ingest rate, and how resume time and memory grow with the size of a run.

python benchmarks/scale.py ingest resume memory
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import rclpy
from processes import (
    build_cli_command,
    build_node_command,
    restrict_ros_to_localhost,
    run_cli,
    start_process,
)
from std_msgs.msg import String, UInt8MultiArray
from synthetic import create_transitions, renumber_transitions
from tables import format_header, print_row

from ddpg_ros import load_task
from ddpg_ros.nodes.common import topics
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.storage.run_summary import summarise_run
from ddpg_ros.task.fingerprint import compute_digest
from ddpg_ros.training.trainer import Trainer
from ddpg_ros.transport.protocol import encode_transitions

TASK = {"sim": {"gym": "HalfCheetah-v5"}}
TRANSITION_COUNTS = 200_000, 2_000_000
SENDER_COUNT, BATCH_ROW_COUNT, MAX_BATCHES_IN_FLIGHT = 64, 128, 4
INGEST_DURATION_S, RETRANSMIT_TIMEOUT_S = 30, 2
ROWS_PER_SYNC = 25
"""The transitions of a 50 Hz robot between two syncs of the experience log."""
CAPTURE_OUTPUT = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


def start_learner(task_file, run_directory):
    """Return a context manager that runs `ddpg_learner` with its output captured."""
    command = build_node_command("ddpg_learner", task=task_file, run_dir=run_directory)
    return start_process(command, **CAPTURE_OUTPUT)


def measure_ingest(task_file, run_directory):
    """Print the rate at which a training learner stores transitions from `SENDER_COUNT` senders."""
    task_digest, status = compute_digest(load_task(task_file)), {}
    template = create_transitions(BATCH_ROW_COUNT)
    rclpy.init()
    node = rclpy.create_node("senders")
    node.create_subscription(
        String,
        topics.STATUS,
        lambda message: status.update(json.loads(message.data)),
        topics.LATCHED_QOS,
    )
    publishers = {
        f"sender{index}": node.create_publisher(
            UInt8MultiArray, topics.TRANSITIONS, topics.RELIABLE_QOS
        )
        for index in range(SENDER_COUNT)
    }
    sent_counts, send_times_s = dict.fromkeys(publishers, 0), dict.fromkeys(publishers, 0.0)

    def publish_batches(actor, now_s):
        received_count = status["allowance"]["received"].get(actor, 0)
        if now_s - send_times_s[actor] > RETRANSMIT_TIMEOUT_S:
            sent_counts[actor] = received_count
        while sent_counts[actor] < received_count + MAX_BATCHES_IN_FLIGHT * BATCH_ROW_COUNT:
            batch = renumber_transitions(template, actor, sent_counts[actor])
            payload = encode_transitions(batch, task_digest)
            publishers[actor].publish(topics.create_bytes_message(payload))
            sent_counts[actor], send_times_s[actor] = batch.end, now_s

    with start_learner(task_file, run_directory):
        while not status or not all(
            publisher.get_subscription_count() for publisher in publishers.values()
        ):
            rclpy.spin_once(node, timeout_sec=0.1)
        deadline_s = time.monotonic() + INGEST_DURATION_S
        while (now_s := time.monotonic()) < deadline_s:
            for actor in publishers:
                publish_batches(actor, now_s)
            rclpy.spin_once(node, timeout_sec=0.1)
        acknowledged_count = sum(status["stored"].values())
    rclpy.shutdown()
    assert summarise_run(RunDirectory(run_directory)).stored_count >= acknowledged_count
    print(
        f"{SENDER_COUNT} senders: {acknowledged_count / INGEST_DURATION_S:,.0f} transitions/s "
        f"stored and acknowledged, {status['updates'] / INGEST_DURATION_S:.0f} updates/s"
    )


def measure_resume(task_file, run_directory):
    """Print file sizes and the durations of resuming and of `info`, at each run size."""
    task, directory = load_task(task_file), RunDirectory(run_directory)
    template, stored_count = create_transitions(ROWS_PER_SYNC), 0
    columns = "Log, MB", "Checkpoint, MB", "Write, µs per transition", "Resume, s", "`info`, s"
    print(format_header("Transitions", *columns))
    for target_count in TRANSITION_COUNTS:
        with Trainer(task, directory, print) as trainer:
            start_s, new_count = time.monotonic(), target_count - stored_count
            while stored_count < target_count:
                trainer.receive_transitions(renumber_transitions(template, "robot", stored_count))
                trainer.sync_to_disk()
                stored_count += ROWS_PER_SYNC
            write_us = 1e6 * (time.monotonic() - start_s) / new_count
        start_s = time.monotonic()
        with start_learner(task_file, run_directory) as learner:
            if not any("Training into" in line for line in learner.stdout):
                sys.exit(f"ddpg_learner exited with status {learner.wait()} before it was ready")
            resume_s = time.monotonic() - start_s
        start_s = time.monotonic()
        run_cli("info", run_directory)
        info_s = time.monotonic() - start_s
        log_bytes = sum(path.stat().st_size for path in directory.experience.iterdir())
        print_row(
            f"{target_count:,}",
            f"{log_bytes / 1e6:.0f}",
            f"{directory.checkpoint.stat().st_size / 1e6:.1f}",
            f"{write_us:.0f}",
            f"{resume_s:.1f}",
            f"{info_s:.1f}",
        )


def measure_memory(task_file, run_directory):
    """Print each node's resident memory at each run size, in lockstep with a full replay buffer."""
    settings = "replay_size=100000", "updates_per_step=0.002", "round_steps=1000"
    assignments = [f"learner.{setting}" for setting in settings]
    command = build_cli_command(
        "up", task_file, "--run-dir", run_directory, assignments=assignments
    )
    status_path = run_directory / "status.json"
    with start_process(command, **CAPTURE_OUTPUT) as supervisor:
        children_path = Path(f"/proc/{supervisor.pid}/task/{supervisor.pid}/children")
        for target_count in TRANSITION_COUNTS:
            for _ in supervisor.stdout:
                with suppress(FileNotFoundError):
                    if json.loads(status_path.read_text())["transitions"] >= target_count:
                        break
            usage = ", ".join(map(format_memory_usage, children_path.read_text().split()))
            print(f"At {target_count:,} transitions: {usage}", flush=True)


def format_memory_usage(pid):
    """Return the executable name and resident memory of a node that `ddpg-ros up` started."""
    name = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[4]
    page_count = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return f"{name} {page_count * 4096 / 1e6:.0f} MB"


def main():
    parts = {"ingest": measure_ingest, "resume": measure_resume, "memory": measure_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    restrict_ros_to_localhost()
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as directory:
            task_file = Path(directory, "task.yaml")
            task_file.write_text(json.dumps(TASK))
            parts[name](task_file, Path(directory, "run"))


if __name__ == "__main__":
    main()
