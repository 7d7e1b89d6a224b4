"""Sensors that keep publishing stale data."""

import pytest
from geometry_msgs.msg import PoseStamped
from rosgraph_msgs.msg import Clock

from support.graph import LATCHED_QOS, STOP
from support.mobile_base import MockBase, write_base_task
from support.processes import wait_until
from support.tasks import write_robot_task

POSE = {"topic": "pose", "type": "geometry_msgs/msg/PoseStamped", "fields": ["pose.position.x"]}


@pytest.mark.parametrize(("fault", "clock_offset_s"), [("frozen", 100), ("lagging", -100)])
def test_frozen_or_lagging_stamp_stops_robot(processes, fault, clock_offset_s):
    base = MockBase(processes, clock_offset_s=clock_offset_s)
    task = write_base_task(autostart=True, safety={"estop_topic": "none", "needs_guard": False})
    actor = processes.start_node("ddpg_actor", task)
    wait_until(lambda: len(base.read_commands()) > 75)
    base.update_settings(sensor=fault)
    wait_until(lambda: "'speed' is older" in actor.output and not base.is_moving())
    base.update_settings(sensor="ok")
    wait_until(base.is_moving)


@pytest.mark.parametrize("is_stream_latched", [True, False])
def test_periodic_topic_expires_even_after_latched_message(
    processes, graph, robot, is_stream_latched
):
    stream = graph.node.create_publisher(PoseStamped, "pose", LATCHED_QOS)
    stream.publish(PoseStamped())
    if not is_stream_latched:
        stream = graph.node.create_publisher(PoseStamped, "pose", 10)
    actor = processes.start_node(
        "ddpg_actor", write_robot_task(control={"rate_hz": 20}, observations={"state": POSE})
    )
    graph.repeat_until(lambda: stream.publish(PoseStamped()), lambda: len(robot.commands) > 20)
    graph.wait_until(lambda: robot.commands[-1] == STOP and "'state' is older" in actor.output)


def test_hardware_stops_when_simulated_clock_is_paused(deploy_actor, graph, robot):
    clock, publisher = Clock(), graph.node.create_publisher(Clock, "/clock", 10)
    actor = deploy_actor({"use_sim_time": True})

    def advance_clock():
        clock.clock.sec += 1
        publisher.publish(clock)
        robot.publish_state([1, 0, 0])

    graph.repeat_until(advance_clock, lambda: robot.commands and robot.commands[-1] != STOP)
    graph.wait_until(lambda: robot.commands[-1] == STOP and "time has not advanced" in actor.output)
