"""The guard accepts only an actor with the same task, and the actor requires its guard."""

import signal
from array import array

import pytest
from geometry_msgs.msg import Twist
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Float32MultiArray, Float64MultiArray

from support.graph import STOP
from support.processes import find_child, is_alive, wait_until
from support.tasks import LONG_TIMEOUTS, write_robot_task

GUARD_OVERRIDES = LONG_TIMEOUTS | {"safety.needs_guard": True}
TWIST = {"topic": "cmd_vel", "type": "geometry_msgs/msg/Twist", "fields": ["linear.x"]}


def test_guard_ignores_actor_of_other_task_in_its_namespace(deploy_actor, processes, graph, robot):
    base_commands = graph.collect_messages(Twist, "cmd_vel")
    base_task = write_robot_task(action=TWIST | {"low": -0.3, "high": 0.3, "max_rate": 1})
    base_guard = processes.start_node("ddpg_guard", base_task.rename("base.yaml"))
    graph.wait_until(lambda: graph.node.count_publishers("cmd_vel"))
    actor = deploy_actor(GUARD_OVERRIDES)
    processes.start_node("ddpg_guard", "task.yaml", GUARD_OVERRIDES)
    robot.wait_for_command()
    robot.publish_state_until(lambda: "uarding" in base_guard.output)
    actor.stop_process(signal.SIGKILL)
    graph.wait_until(lambda: robot.commands[-1] == STOP)
    assert base_commands == [] and "Not guarding an actor with another task" in base_guard.output


def test_guard_rejects_heartbeat_with_wrong_stop_command(deploy_actor, processes, graph, robot):
    heartbeats = graph.collect_messages(
        Float64MultiArray, "ddpg/heartbeat", qos_profile_sensor_data
    )
    publisher = graph.node.create_publisher(Float64MultiArray, "ddpg/heartbeat", 10)
    deploy_actor({"autostart": False})
    guard = processes.start_node("ddpg_guard", "task.yaml")
    heartbeat = graph.wait_until(lambda: heartbeats)[0]
    heartbeat.data = array("d", [7, 1, 1.5])
    graph.repeat_until(lambda: publisher.publish(heartbeat), lambda: "uarding" in guard.output)
    assert "[1.5] is not action.stop" in guard.output and robot.commands == []


def test_actor_publishes_no_command_when_guard_has_other_action_topic(
    deploy_actor, processes, graph, robot
):
    graph.collect_messages(Float32MultiArray, "other")
    actor = deploy_actor(GUARD_OVERRIDES | {"action.topic": "torque"})
    guard = processes.start_node(
        "ddpg_guard", "task.yaml", GUARD_OVERRIDES | {"action.topic": "other"}
    )
    robot.publish_state_until(lambda: "it needs the same action" in actor.output or robot.commands)
    assert robot.commands == [] and "Guarding" not in guard.output


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_actor_stops_when_guard_is_lost(deploy_actor, processes, graph, robot, signal_number):
    overrides = GUARD_OVERRIDES | {"safety.hang_timeout_s": 1.5}
    actor = deploy_actor(overrides)
    guard = processes.start_node("ddpg_guard", "task.yaml", overrides)
    robot.wait_for_command()
    guard.send_signal(signal_number)
    robot.publish_state_until(lambda: "the guard has not replied" in actor.output)
    guard.send_signal(signal.SIGCONT)
    assert graph.get_actor_state() == "inactive"
    graph.wait_until(lambda: robot.commands[-1] == STOP)


def test_actor_on_hardware_starts_guard_if_none_is_running(deploy_actor, graph, robot):
    overrides = LONG_TIMEOUTS | {"safety.needs_guard": "null", "action.topic": "other"}
    actor = deploy_actor(overrides, "-r", "ddpg_actor:other:=torque")
    robot.wait_for_command()
    guard_pid = find_child(actor.pid, "ddpg_guard")
    assert guard_pid
    actor.stop_process(signal.SIGKILL)
    graph.wait_until(lambda: robot.commands[-1] == STOP)
    wait_until(lambda: not is_alive(guard_pid))


def test_activation_times_out_without_guard(deploy_actor, graph, robot):
    actor = deploy_actor(GUARD_OVERRIDES | {"autostart": False})
    assert graph.change_actor_state("activate")
    robot.publish_state_until(
        lambda: "10 s after the activation, the guard is not connected" in actor.output
    )
    assert graph.get_actor_state() == "inactive" and robot.commands == []
