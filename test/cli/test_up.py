import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from ddpg_ros import load_policy

from support.processes import is_alive, list_children, wait_until
from support.tasks import assert_counted_exactly, read_all_transitions, write_counting_task


def test_up_trains_pendulum_above_return_threshold(processes):
    """A random policy's return is about -1200. The trained return varies with the CPU."""
    up_process = processes.start_process("ddpg-ros", "up", "pendulum")
    assert up_process.wait(300) == 0
    assert (
        float(re.search(r"mean return (\S+) over 10 episodes from seed 1000", up_process.output)[1])
        > -500
    )
    assert re.search(r"steps 4000/4000  return \S+  \S+ steps/s  policy v\d+", up_process.output)
    assert "\x1b" not in up_process.output and "WARN" not in up_process.output
    assert Path(re.search("Learning curve: (.*)", up_process.output)[1]).is_file()


def test_concurrent_up_runs_are_isolated_and_match_in_process_training(processes):
    task = write_counting_task()
    command_by_directory = {"one: 'é' #1": "up", "123": "up", "plain": "train"}
    children = [
        processes.start_process("ddpg-ros", command, task, "--run-dir", run_directory)
        for run_directory, command in command_by_directory.items()
    ]
    assert [child.wait_for_exit() for child in children] == [0, 0, 0]
    for run_directory in command_by_directory:
        assert_counted_exactly(read_all_transitions(run_directory), 200)
        np.testing.assert_array_equal(
            read_all_transitions(run_directory).command, read_all_transitions("plain").command
        )
        assert (load_policy(run_directory).act([1] * 4) == load_policy("plain").act([1] * 4)).all()


@pytest.mark.parametrize(
    ("signal_number", "expected_status"),
    [(signal.SIGINT, 0), (signal.SIGTERM, 0), (signal.SIGKILL, -9)],
)
def test_signal_to_up_terminates_all_nodes_and_stores_all_transitions(
    processes, signal_number, expected_status
):
    up_process = processes.start_process(
        "ddpg-ros", "up", write_counting_task(steps=None), "--run-dir", "run"
    )
    wait_until(lambda: Path("run/experience").exists())
    node_pids = list_children(up_process.pid)
    assert len(node_pids) == 3
    assert up_process.stop_process(signal_number) == expected_status
    wait_until(lambda: not any(map(is_alive, node_pids)))
    transitions = read_all_transitions("run")
    assert (
        transitions.truncated[-1] or transitions.terminated[-1] or (len(transitions) - 40) % 16 == 0
    )
    assert not list(Path("run/actors").glob("*/*")), "no transition remains in the spool"


def test_node_failure_terminates_other_nodes(processes):
    task = write_counting_task()
    up_process = processes.start_process(
        "ddpg-ros", "up", task, "--set", "sim.kwargs.raise_at=[7, 2]"
    )
    node_pids = wait_until(
        lambda: len(list_children(up_process.pid)) == 3 and list_children(up_process.pid)
    )
    assert up_process.wait_for_exit() == 1
    assert (
        "injected step failure" in up_process.output
        and "ddpg_gym_bridge exited with status 1" in up_process.output
    )
    assert not any(map(is_alive, node_pids))


def test_deploy_mode_starts_no_learner_and_creates_no_run_directory(processes, pendulum_policy):
    assignments = "mode=deploy", f"policy={pendulum_policy}", "episode.max_steps=5"
    up_process = processes.start_process(
        "ddpg-ros", "up", "pendulum", *(f"--set={assignment}" for assignment in assignments)
    )
    wait_until(lambda: up_process.output.count("Episode return") >= 2)
    assert len(list_children(up_process.pid)) == 2
    assert up_process.stop_process() == 0
    assert not Path("runs").exists()


def test_up_shows_progress_bar_when_stdout_is_terminal():
    master_descriptor, terminal_descriptor = pty.openpty()
    command = [Path(sys.executable).with_name("ddpg-ros"), "up", write_counting_task()]
    output = b""
    with subprocess.Popen(
        command, stdout=terminal_descriptor, env=os.environ | {"TERM": "xterm"}
    ) as up_process:
        os.close(terminal_descriptor)
        with suppress(OSError), open(master_descriptor, "rb", buffering=0) as reader:
            while chunk := reader.read(4096):
                output += chunk
    assert up_process.returncode == 0
    assert b"\x1b[2K" in output and b"steps 200/200" in output
