"""Signals that a terminal sends to `ddpg-ros up` and to a node's process group."""

import os
import signal
from pathlib import Path

import pytest

from support.graph import STOP
from support.tasks import LONG_TIMEOUTS, write_robot_task


@pytest.mark.parametrize("signal_number", [signal.SIGTSTP, signal.SIGSTOP])
def test_suspending_up_stops_robot_until_activation(processes, graph, robot, signal_number):
    task = write_robot_task(safety={"estop_topic": "none", "hang_timeout_s": 3})
    arguments = "up", task, "--role", "robot", "--namespace", processes.namespace
    # Use a new process group, as a shell does; the kernel discards SIGTSTP otherwise.
    up = processes.start_process("ddpg-ros", *arguments, preexec_fn=os.setpgrp)
    robot.wait_for_command()
    up.send_signal(signal_number)
    try:
        robot.wait_for_command(STOP)
        assert not graph.change_actor_state("activate")
    finally:
        up.send_signal(signal.SIGCONT)
    robot.publish_state_until(lambda: "is suspended" in up.output)
    assert graph.get_actor_state() == "inactive" and robot.commands[-1] == STOP
    assert graph.change_actor_state("activate")
    robot.wait_for_command()


def test_sigtstp_to_actor_and_guard_stops_robot(processes, graph, robot):
    task = write_robot_task(
        safety={"estop_topic": "none", "needs_guard": True, "hang_timeout_s": 3}
    )
    arguments = "--ros-args", "-r", f"__ns:={processes.namespace}", "-p", f"task:={task}"
    nodes = [
        processes.start_process(name, *arguments, preexec_fn=os.setpgrp)
        for name in ("ddpg_actor", "ddpg_guard")
    ]
    robot.wait_for_command()
    for node in nodes:
        node.send_signal(signal.SIGTSTP)
    robot.wait_for_command(STOP)
    assert graph.get_actor_state() == "inactive" and "SIGTSTP" in nodes[0].output


def test_actor_and_guard_use_no_shared_memory_under_localhost_discovery(
    deploy_actor, processes, robot
):
    overrides = LONG_TIMEOUTS | {"safety.needs_guard": True}
    nodes = deploy_actor(overrides), processes.start_node("ddpg_guard", "task.yaml", overrides)
    robot.wait_for_command()
    for node in nodes:
        assert "/dev/shm/fast" not in Path(f"/proc/{node.pid}/maps").read_text()
        assert "SHM" not in node.output
