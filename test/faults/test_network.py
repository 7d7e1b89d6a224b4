"""`up --role robot` and `up --role learner` on two hosts, with DDS over UDP only."""

import re
import time
from pathlib import Path

import numpy as np
import pytest

from support.hosts import VirtualLink
from support.processes import wait_until
from support.realtime_run import (
    RATE_HZ,
    has_spool_warning,
    measure_timing,
    read_complete_run,
    read_status_value,
    wait_for_more_transitions,
    write_realtime_task,
)
from support.tasks import SMALL_LEARNER, write_robot_task

PROBE_PATH = Path(__file__).parents[1] / "support/weights_probe.py"
DRIVER_PROGRAM = """
import rclpy
from std_msgs.msg import Float32MultiArray
rclpy.init()
node, commands = rclpy.create_node("driver"), []
node.create_subscription(Float32MultiArray, "torque", commands.append, 10)
state = node.create_publisher(Float32MultiArray, "state", 10)
node.create_timer(0.05, lambda: state.publish(Float32MultiArray(data=[0.0] * 5000)))
while not commands:
    rclpy.spin_once(node)
"""
HIDDEN_SIZES = {"300 kB": [270, 270], "5 MB": [1120, 1120]}


@pytest.fixture
def link():
    link = VirtualLink()
    yield link
    link.close()


def start_roles(processes, link, hidden_sizes):
    task = write_realtime_task(
        learner=SMALL_LEARNER | {"actor_hidden": hidden_sizes, "updates_per_step": 0.2}
    )
    up = "ddpg-ros", "up", task, "--namespace", "lab", "--network", "--role"
    robot = processes.start_process(*up, "robot", host=link.robot)
    return robot, processes.start_process(*up, "learner", "--run-dir", "run", host=link.workstation)


def stop_roles(robot, workstation):
    assert robot.stop_process() == 0 and workstation.stop_process() == 0
    assert not has_spool_warning(robot)
    return read_complete_run()


@pytest.mark.parametrize("size", HIDDEN_SIZES)
def test_weights_and_transitions_are_delivered_at_10_percent_packet_loss(
    link, processes, size, full
):
    if size == "5 MB" and not full:
        pytest.skip("requires --full")
    link.set_packet_loss(10)
    roles = start_roles(processes, link, HIDDEN_SIZES[size])
    probe = processes.start_process(
        "python", PROBE_PATH, "/lab/ddpg/weights", host=link.workstation
    )

    def read_publications():
        return np.array(re.findall(r"^(\d+) (\d+) (\d+)$", probe.output, re.M), np.int64)

    wait_for_more_transitions(40)
    wait_until(lambda: len(read_publications()) > 5)
    wait_for_more_transitions((60 if full else 2) * RATE_HZ)
    dropped, delivered = link.count_packets()
    assert dropped > 100 and 0.08 < dropped / (dropped + delivered) < 0.12
    link.set_packet_loss(0)
    rows = stop_roles(*roles)
    # Skip the first version (the probe may have subscribed late) and versions never used.
    versions, sent_ns, sizes = read_publications()[1:].T
    is_used = versions <= rows.policy_version.max()
    first_use_indices = np.searchsorted(rows.policy_version, versions[is_used])
    delays_s = (rows.stamp_ns[first_use_indices] - sent_ns[is_used]) / 1e9
    assert len(set(rows.policy_version)) > 2
    print(
        f"FAULTS {sizes[0]:,} bytes with {dropped} of {dropped + delivered} packets dropped: "
        f"median {np.median(delays_s):.2f} s, worst {delays_s.max():.2f} s of {is_used.sum()}; "
        f"{measure_timing(rows)}"
    )


def test_network_partition_loses_no_transitions_and_backlog_drains(link, processes, full):
    link.set_packet_loss(0)
    roles = start_roles(processes, link, [16])
    wait_for_more_transitions(50)
    link.set_packet_loss(100)
    partitioned_at, stored_count = time.monotonic(), read_status_value("transitions")
    # The sleep sets the partition's duration; it does not synchronise processes.
    time.sleep(60 if full else 3)
    dropped, delivered = link.count_packets()
    assert dropped > 0 == delivered
    assert read_status_value("transitions") < stored_count + 2 * RATE_HZ
    link.set_packet_loss(10)
    reconnected_at = time.monotonic()
    # One step in ten is a reset, which produces no transition.
    wait_until(
        lambda: (
            read_status_value("transitions")
            > stored_count + 0.9 * RATE_HZ * (reconnected_at - partitioned_at)
        )
    )
    drained_s = time.monotonic() - reconnected_at
    link.set_packet_loss(0)
    rows = stop_roles(*roles)
    print(
        f"FAULTS {reconnected_at - partitioned_at:.0f} s partition, drained in {drained_s:.1f} s; "
        f"{measure_timing(rows)}"
    )


def test_large_driver_messages_arrive_under_lossy_link_profile(link, processes):
    """The driver uses the Fast DDS defaults, so its datagrams are up to 64 kB."""
    arguments = "--set", "observations.state.size=5000", "--role", "robot"
    robot = processes.start_process(
        "ddpg-ros", "up", write_robot_task(), *arguments, host=link.robot
    )
    driver = processes.start_process("python", "-c", DRIVER_PROGRAM, host=link.robot)
    assert driver.wait_for_exit() == 0 and robot.stop_process() == 0
