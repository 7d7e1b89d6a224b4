"""Delivery of the stop command over a link that drops packets."""

import signal
import time
from contextlib import closing

import pytest

from support.hosts import VirtualLink
from support.mobile_base import MockBase, write_base_task
from support.processes import wait_until


@pytest.fixture
def link(processes):
    with closing(VirtualLink()) as link:
        processes.namespace, processes.host = "/", link.robot
        yield link


@pytest.mark.parametrize("sender", ["actor", "guard"])
def test_best_effort_base_is_stopped_after_outage(link, processes, sender):
    base = MockBase(processes, link.workstation, is_reliable=False)
    task = write_base_task(safety={"estop_topic": "none", "needs_guard": True, "hang_timeout_s": 2})
    nodes = {name: processes.start_node(f"ddpg_{name}", task) for name in ("actor", "guard")}
    base.activate_actor()
    wait_until(base.is_moving)
    link.set_packet_loss(100)
    if sender == "guard":
        nodes["actor"].send_signal(signal.SIGKILL)
    wait_until(lambda: "ERROR" in nodes[sender].output)
    assert base.is_moving()
    link.set_packet_loss(0)
    wait_until(lambda: not base.is_moving())


def test_exiting_actor_delivers_stop_after_outage(link, processes):
    base = MockBase(processes, link.workstation, is_reliable=False)
    task = write_base_task(autostart=True, safety={"estop_topic": "none", "needs_guard": False})
    actor = processes.start_node("ddpg_actor", task)
    wait_until(base.is_moving)
    link.set_packet_loss(100)
    actor.terminate()
    # The sleep sets the outage duration, which exceeds the first repetitions of the stop command.
    time.sleep(2)
    link.set_packet_loss(0)
    wait_until(lambda: not base.is_moving())
    assert actor.wait_for_exit() == 0


def test_stop_is_repeated_to_best_effort_base_for_bounded_time(processes):
    base = MockBase(processes, is_reliable=False)
    task = write_base_task(autostart=True, safety={"estop_topic": "none", "needs_guard": False})
    actor = processes.start_node("ddpg_actor", task)
    wait_until(base.is_moving)
    assert actor.stop_process() == 0
    wait_until(lambda: sum(command.is_stop for command in base.read_commands()) > 5)


def test_deactivate_fails_while_stop_command_cannot_be_delivered(link, processes):
    base = MockBase(processes, link.workstation)
    task = write_base_task(autostart=True, safety={"estop_topic": "none", "needs_guard": False})
    processes.start_node("ddpg_actor", task, {"observations.speed.max_age_s": 60})
    wait_until(base.is_moving)
    link.set_packet_loss(100)
    command = processes.start_process("ddpg-ros", "deactivate")
    assert command.wait_for_exit() == 1
    assert "has not acknowledged the stop command" in command.output
    link.set_packet_loss(0)
    wait_until(lambda: not base.is_moving())
