"""Mutual exclusion of actors on a command topic, and warnings about other publishers."""

from contextlib import closing

import pytest
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from ddpg_ros import save_policy

from support.graph import STOP
from support.hosts import VirtualLink
from support.mobile_base import MockBase, write_base_task
from support.processes import wait_until
from support.tasks import create_constant_weights, load_robot_task, write_arm_task, write_robot_task


def start_actor(processes, command, *ros_arguments, **overrides):
    """Start an actor whose policy always sends `command`."""
    save_policy(create_constant_weights(load_robot_task(), command / 2), f"{command}.safetensors")
    task = write_robot_task(mode="deploy", policy="unused").rename(f"{command}.yaml")
    overrides |= {"policy": f"{command}.safetensors"}
    return processes.start_node("ddpg_actor", task, overrides, *ros_arguments)


def test_second_actor_stays_inactive_until_explicitly_activated(processes, graph, robot):
    start_actor(processes, 1.0)
    robot.wait_for_command(1.0)
    second_actor = start_actor(processes, -1.0, "-r", "__node:=second")
    robot.publish_state_until(
        lambda: "another actor is active" in second_actor.output or min(robot.commands) < 0
    )
    assert min(robot.commands) > 0
    for service in "activate", "deactivate":
        response = graph.call_service(Trigger, f"second/{service}", Trigger.Request())
        assert not response.success and f"{processes.namespace}/torque" in response.message
    assert graph.change_actor_state("deactivate")
    robot.publish_state_until(
        lambda: graph.call_service(Trigger, "second/deactivate", Trigger.Request()).success
    )
    assert robot.commands[-1] == STOP and -1 not in robot.commands
    assert graph.call_service(Trigger, "second/activate", Trigger.Request()).success
    robot.wait_for_command(-1.0)


def test_deactivate_fails_while_actor_in_other_namespace_is_active(processes, graph, robot):
    namespace = processes.namespace
    start_actor(processes, 1.0)
    robot.wait_for_command(1.0)
    processes.namespace += "/other"
    remappings = [f"{topic}:={namespace}/{topic}" for topic in ("torque", "state")]
    second_actor = start_actor(processes, -1.0, "-r", remappings[0], "-r", remappings[1])
    robot.publish_state_until(
        lambda: "another actor is active" in second_actor.output or min(robot.commands) < 0
    )
    command = processes.start_process("ddpg-ros", "deactivate", "--namespace", processes.namespace)
    robot.publish_state_until(lambda: command.poll() is not None)
    assert command.returncode == 1 and "the robot may still be moving" in command.output


def test_only_one_of_two_actors_with_same_name_is_active_and_deactivate_stops_it(
    processes, graph, robot
):
    actors = [start_actor(processes, command) for command in (1.0, -1.0)]
    robot.publish_state_until(lambda: len(robot.commands) > 40)
    assert len(set(robot.commands)) == 1
    assert sum("another actor is active" in actor.output for actor in actors) == 1
    command = processes.start_process("ddpg-ros", "deactivate", "--namespace", processes.namespace)
    robot.publish_state_until(lambda: command.poll() is not None)
    assert command.returncode == 0
    graph.wait_until(lambda: robot.commands[-1] == STOP)


@pytest.mark.parametrize("reporter", ["check", "actor"])
def test_other_command_publisher_and_duplicate_joint_are_reported(processes, graph, reporter):
    task = write_arm_task()
    graph.collect_messages(JointState, "targets")
    graph.node.create_publisher(JointState, "targets", 10)
    publishers = [graph.node.create_publisher(JointState, "joint_states", 10) for _ in range(3)]

    def publish_joints():
        for publisher, joint in zip(publishers, ["elbow", "lift", "lift"], strict=True):
            publisher.publish(JointState(name=[joint], position=[0.0]))

    name = f"{processes.namespace}/test"
    expected_lines = [
        f"/targets: {name} also publishes commands",
        f"/joint_states: {name} and {name} both publish the joint lift",
    ]
    if reporter == "check":
        child = processes.start_process(
            "ddpg-ros", "check", task, "--live", "--namespace", processes.namespace
        )
        graph.repeat_until(publish_joints, lambda: child.poll() is not None)
        assert child.returncode == 1
    else:
        child = processes.start_node("ddpg_actor", task)
        graph.repeat_until(
            publish_joints, lambda: all(line in child.output for line in expected_lines)
        )
    assert all(line in child.output for line in expected_lines)
    assert "joint elbow" not in child.output


def test_only_one_of_two_actors_on_different_hosts_is_active(processes):
    with closing(VirtualLink()) as link:
        processes.namespace, processes.host = "/", link.robot
        base = MockBase(processes)
        task = write_base_task(autostart=True, safety={"estop_topic": "none", "needs_guard": False})
        processes.start_node("ddpg_actor", task)
        wait_until(base.is_moving)
        processes.host = link.workstation
        second_actor = processes.start_node("ddpg_actor", task, {"run_dir": "second"})
        wait_until(lambda: "another actor is active on /cmd_vel" in second_actor.output)
        assert base.is_moving()
