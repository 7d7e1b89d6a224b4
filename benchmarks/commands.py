"""Measure the run time of each `ddpg-ros` command on small and large inputs."""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from timeit import timeit
from types import SimpleNamespace

import latency
import numpy as np
from demonstrations import record_demonstrations
from processes import build_node_command, restrict_ros_to_localhost, run_cli, start_process
from tables import format_header, print_row

from ddpg_ros import load_task
from ddpg_ros.messages.decoders import ScanDecoder

CHEETAH_TASK = "pendulum --set sim.gym=HalfCheetah-v5"
HER_TASK = "arm --set learner.hindsight.achieved=tip --set learner.hindsight.desired=goal"
ROUND_COUNT, START_UP_ROUND_COUNT = 3, 5
TRAINING_STEPS = 5000
HIDDEN_SIZES = 128, 1024
BAG_EPISODE_COUNTS = 10, 100
HER_STEP_COUNTS = 1000, 10_000
ARS_STEP_COUNTS = 4000, 40_000
BEAM_COUNTS, SCAN_REPETITIONS = (360, 10_000), 500


def time_command(arguments, directory):
    """Return the seconds that `ddpg-ros` takes with the space-separated `arguments`."""
    start_s = time.perf_counter()
    run_cli(*arguments.split(), cwd=directory)
    return time.perf_counter() - start_s


def measure_actor_start_up(directory):
    """Return a deploy-mode actor's seconds until ready, and its peak memory in MB 2 s later."""
    command = build_node_command("ddpg_actor", mode="deploy", **latency.ACTOR_PARAMETERS)
    start_s = time.perf_counter()
    with start_process(command, cwd=directory, stderr=subprocess.PIPE) as actor:
        if not any("Ready to deploy" in line for line in actor.stderr):
            sys.exit(f"ddpg_actor exited with status {actor.wait()} before it was ready")
        ready_s = time.perf_counter() - start_s
        time.sleep(2)
        status = Path(f"/proc/{actor.pid}/status").read_text()
    return ready_s, int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measure_start_up(directory, device):
    """Yield (label, result) rows for `--help`, `check` and the start of an actor."""
    latency.write_task(directory, "auto")
    for arguments in "--help", "check task.yaml", "check pendulum", "check rover":
        duration_s = median(time_command(arguments, directory) for _ in range(START_UP_ROUND_COUNT))
        yield f"`{arguments}`", f"{duration_s:.2f} s"
    latency.write_task(directory, device)
    samples = [measure_actor_start_up(directory) for _ in range(ROUND_COUNT)]
    ready_s, memory_mb = map(median, zip(*samples, strict=True))
    yield "Actor start-up in deploy mode", f"{ready_s:.2f} s, {memory_mb:.0f} MB"


def measure_lockstep_training(directory, device):
    """Yield (label, result) rows for the same training run under `train` and under `up`."""
    durations_s = {"train": [], "up": []}
    for seed in range(ROUND_COUNT):
        for subcommand, samples in durations_s.items():
            options = f"--set steps={TRAINING_STEPS} --set seed={seed} --set device={device}"
            arguments = f"{subcommand} {CHEETAH_TASK} {options} --run-dir {subcommand}{seed}"
            samples.append(time_command(arguments, directory))
    for subcommand, samples in durations_s.items():
        label = f"`{subcommand}`, {TRAINING_STEPS:,} steps of HalfCheetah"
        yield label, f"{median(samples):.1f} s"


def measure_features(directory, device):
    """Yield (label, result) rows for `eval`, `export`, `import`, HER, ARS and scan decoding."""

    def measure_command(arguments):
        options = "" if arguments.startswith("export") else f" --set device={device}"
        return f"{time_command(arguments + options, directory):.1f} s"

    for size in HIDDEN_SIZES:
        options = f"--set steps=1 --set learner.actor_hidden=[{size},{size}]"
        time_command(f"train {CHEETAH_TASK} {options} --run-dir {size}", directory)
        arguments = f"eval {CHEETAH_TASK} --policy {size}"
        yield f"`eval`, 10,000 steps at {size}-{size}", measure_command(arguments)
        yield f"`export` at {size}-{size}", measure_command(f"export {size} {size}.onnx")
    for count in BAG_EPISODE_COUNTS:
        record_demonstrations(load_task("rover"), 0, directory / f"bag{count}", count)
        arguments = f"import rover bag{count} --run-dir imported{count}"
        yield f"`import`, {count} episodes of the rover", measure_command(arguments)
    for count in HER_STEP_COUNTS:
        options = f"--set steps={count} --set learner.updates_per_step=0.001"
        arguments = f"train {HER_TASK} {options} --run-dir her{count}"
        yield f"HER, {count:,} steps of the arm", measure_command(arguments)
        yield f"Resuming HER after {count:,} steps", measure_command(arguments)
    for count in ARS_STEP_COUNTS:
        arguments = f"train swimmer --set steps={count}"
        yield f"ARS, {count:,} steps of Swimmer", measure_command(arguments)
    for count in BEAM_COUNTS:
        yield f"Decoding {count:,} beams into 24 bins", f"{time_scan_decoder(count):.0f} µs"


def time_scan_decoder(beam_count):
    """Return the mean microseconds to decode a LaserScan of `beam_count` beams into 24 bins."""
    scan = SimpleNamespace(
        angle_min=0,
        angle_increment=2 * np.pi / beam_count,
        range_min=0.1,
        range_max=8,
        ranges=np.linspace(0, 9, beam_count, dtype=np.float32),
    )
    decode_scan = partial(ScanDecoder(24, [-np.pi, np.pi], mask=()).decode_message, scan)
    return 1e6 * timeit(decode_scan, number=SCAN_REPETITIONS) / SCAN_REPETITIONS


def main():
    parts = {
        "start_up": measure_start_up,
        "lock_step": measure_lockstep_training,
        "features": measure_features,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    restrict_ros_to_localhost()
    print(format_header("Operation", "Duration"))
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as directory:
            for row in parts[name](Path(directory), arguments.device):
                print_row(*row)


if __name__ == "__main__":
    main()
