"""`ddpg_guard`, the watchdog that sends the stop command when the actor's heartbeat times out."""

import os
import signal
from functools import partial
from pathlib import Path

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Float32MultiArray, Float64MultiArray, Int64
from std_srvs.srv import SetBool

from support.graph import STOP
from support.tasks import LONG_TIMEOUTS, write_arm_task, write_robot_task


def wait_until_guarded(graph, robot):
    """Wait until the actor and the guard are discovered and the actor publishes commands."""
    graph.wait_until(lambda: graph.node.count_publishers("torque") == 2)
    robot.wait_for_command()


@pytest.fixture
def actor_and_guard(deploy_actor, processes, graph, robot):
    actor = deploy_actor(LONG_TIMEOUTS)
    guard = processes.start_node("ddpg_guard", "task.yaml", LONG_TIMEOUTS)
    robot.publish_state_until(lambda: "Guarding" in guard.output)
    wait_until_guarded(graph, robot)
    return actor, guard


def test_guard_repeats_stop_command_to_late_subscriber_after_actor_is_killed(
    actor_and_guard, graph, robot
):
    actor, guard = actor_and_guard
    assert STOP not in robot.commands
    assert "libtorch" not in Path(f"/proc/{guard.pid}/maps").read_text()
    # As under `ros2 launch`, the guard receives SIGINT while the actor is still active.
    guard.send_signal(signal.SIGINT)
    actor.stop_process(signal.SIGKILL)
    graph.wait_until(lambda: robot.commands[-1] == STOP)
    late_commands = graph.collect_messages(Float32MultiArray, "torque")
    assert list(graph.wait_until(lambda: late_commands)[0].data) == [STOP]
    assert guard.wait_for_exit() == 0 and "sent the stop command" in guard.output


def test_actor_resumed_after_sigstop_stays_inactive_until_activated(actor_and_guard, graph, robot):
    actor, _ = actor_and_guard
    actor.send_signal(signal.SIGSTOP)
    robot.wait_for_command(STOP)
    stop_index = robot.commands.index(STOP)
    actor.send_signal(signal.SIGCONT)
    robot.publish_state_until(lambda: "Stopped and deactivated" in actor.output)
    assert graph.get_actor_state() == "inactive"
    assert set(robot.commands[stop_index:]) == {STOP}
    assert graph.change_actor_state("activate")
    robot.wait_for_command()


def test_actor_deactivates_when_guard_reports_heartbeat_timeout(actor_and_guard, graph, robot):
    actor, _ = actor_and_guard
    heartbeats = graph.collect_messages(
        Float64MultiArray, "ddpg/heartbeat", qos_profile_sensor_data
    )
    fired_publisher = graph.node.create_publisher(Int64, "ddpg/guard_fired", 10)
    fired_message = Int64(data=int(graph.wait_until(lambda: heartbeats)[0].data[0]))
    graph.repeat_until(
        lambda: fired_publisher.publish(fired_message), lambda: robot.commands[-1] == STOP
    )
    assert graph.get_actor_state() == "inactive" and "the guard stopped" in actor.output


def test_actor_and_guard_both_call_stop_service(deploy_actor, processes, graph, robot):
    overrides = LONG_TIMEOUTS | {
        "safety.on_stop": "{service: damp, type: std_srvs/SetBool, request: {data: true}}"
    }
    actor = deploy_actor(overrides)
    guard = processes.start_node("ddpg_guard", "task.yaml", overrides)
    robot.publish_state_until(lambda: "the stop service damp is not there" in actor.output)
    assert robot.commands == []
    calls = []
    graph.node.create_service(
        SetBool, "damp", lambda request, response: calls.append(request.data) or response
    )
    robot.publish_state_until(lambda: "Guarding" in guard.output)
    robot.wait_for_command()
    robot.publish_state_until(lambda: calls, state=[1, 2])
    graph.wait_until(lambda: "The stop service damp" in actor.output)
    assert graph.get_actor_state() == "inactive" and graph.change_actor_state("activate")
    wait_until_guarded(graph, robot)
    heartbeats = graph.collect_messages(
        Float64MultiArray, "ddpg/heartbeat", qos_profile_sensor_data
    )
    robot.publish_state_until(lambda: len(heartbeats) > 5)
    actor.stop_process(signal.SIGKILL)
    graph.wait_until(lambda: calls == [True, True] and robot.commands[-1] == STOP)


def test_guard_holds_arm_at_last_measured_position(processes, graph):
    joint_publisher = graph.node.create_publisher(JointState, "joint_states", 10)
    targets, task = graph.collect_messages(JointState, "targets"), write_arm_task(autostart=True)
    heartbeats = graph.collect_messages(
        Float64MultiArray, "ddpg/heartbeat", qos_profile_sensor_data
    )
    overrides = LONG_TIMEOUTS | {"observations.arm.max_age_s": 60}
    actor, guard = (
        processes.start_node(name, task, overrides) for name in ("ddpg_actor", "ddpg_guard")
    )
    for lift in 0.25, 0.75:
        state = JointState(name=["elbow", "lift"], position=[-0.5, lift])
        graph.repeat_until(
            partial(joint_publisher.publish, state),
            lambda position=lift: (
                "Guarding" in guard.output
                and sum(position in heartbeat.data for heartbeat in heartbeats) > 5
            ),
        )
    actor.stop_process(signal.SIGKILL)
    graph.wait_until(lambda: targets and list(targets[-1].position) == [0.75, -0.5])
    assert targets[-1].name == ["lift", "elbow"]


def test_actor_publishes_no_command_until_guard_is_connected_to_robot(
    deploy_actor, processes, graph, robot
):
    reports = graph.collect_messages(DiagnosticArray, "/diagnostics")
    deploy_actor(LONG_TIMEOUTS | {"safety.needs_guard": True})
    graph.wait_until(lambda: graph.node.count_publishers("torque"))
    robot.publish_state_until(
        lambda: sum("the guard is not connected" in str(report) for report in reports) > 3
    )
    remapped_guard = processes.start_node(
        "ddpg_guard", "task.yaml", LONG_TIMEOUTS, "-r", "torque:=elsewhere"
    )
    robot.publish_state_until(lambda: "Not guarding" in remapped_guard.output)
    assert robot.commands == [] and remapped_guard.stop_process() == 0
    processes.start_node("ddpg_guard", "task.yaml", LONG_TIMEOUTS)
    robot.wait_for_command()


def test_guard_sends_no_stop_command_after_clean_actor_exit(actor_and_guard):
    actor, guard = actor_and_guard
    assert (actor.stop_process(), guard.stop_process()) == (0, 0)
    assert "stop command" not in guard.output


def test_up_stops_robot_when_actor_is_killed(processes, graph, robot):
    task = write_robot_task(safety={"estop_topic": "none", "hang_timeout_s": 3})
    up = processes.start_process("ddpg-ros", "up", task, "--namespace", processes.namespace)
    robot.publish_state_until(lambda: "Guarding" in up.output)
    wait_until_guarded(graph, robot)
    actor_pid, *_ = Path(f"/proc/{up.pid}/task/{up.pid}/children").read_text().split()
    assert "ddpg_actor" in Path(f"/proc/{actor_pid}/cmdline").read_text()
    os.kill(int(actor_pid), signal.SIGKILL)
    graph.wait_until(lambda: robot.commands[-1] == STOP)
    assert up.wait_for_exit() == 1 and "ddpg_actor was killed by signal 9" in up.output
