"""`ddpg_actor`, tested through its topics, services and parameters."""

import signal
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import TwistStamped
from lifecycle_msgs.msg import Transition
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger

from ddpg_ros import load_policy
from ddpg_ros.storage.policy_file import encode_weights

from support.graph import LATCHED_QOS, STOP
from support.tasks import (
    create_constant_weights,
    load_robot_task,
    read_all_transitions,
    write_robot_task,
)

INVALID_STATES = [1, 2], [1, 2, 3, 4], [np.nan, 0, 0], [0, np.inf, 0]


def test_gymnasium_policy_publishes_commands_on_remapped_topic(
    deploy_actor, robot, pendulum_policy
):
    actor = deploy_actor({"action.topic": "other"}, "-r", "other:=torque")
    policy = load_policy(pendulum_policy)
    for state in [1, 0, 0], [0, -1, 3], [1e30, -1e30, 0]:
        robot.wait_for_command(policy.act(state)[0], state)
    assert np.abs(robot.commands).max() <= 2
    assert "libtorch" not in Path(f"/proc/{actor.pid}/maps").read_text() or "cuda" in actor.output


def test_invalid_observations_stop_robot_are_not_stored_and_are_logged_once(
    processes, graph, robot
):
    task, statuses = write_robot_task(), graph.collect_messages(String, "ddpg/status")
    actor, learner = (processes.start_node(name, task) for name in ("ddpg_actor", "ddpg_learner"))
    graph.wait_until(lambda: statuses)
    for index, invalid_state in enumerate(INVALID_STATES * 2):
        command_count = len(robot.commands)
        robot.publish_state_until(
            lambda command_count=command_count: len(robot.commands) > command_count + 2,
            [index, 0, 0],
        )
        robot.wait_for_command(STOP, invalid_state)
        robot.publish_state(invalid_state)
        robot.publish_state(invalid_state)
    graph.get_actor_state()
    assert robot.commands[-1] == STOP and robot.commands.count(STOP) == 8
    assert (actor.stop_process(), learner.stop_process()) == (0, 0)

    rows = read_all_transitions("run")
    np.testing.assert_array_equal(rows.observations["state"], rows.next_observations["state"])
    assert set(rows.observations["state"][:, 0]) == set(range(8))
    assert rows.truncated.sum() == 8
    log_lines = [
        line for line in actor.output.splitlines() if f"{processes.namespace}/state" in line
    ]
    # If the learner starts slowly, the actor also logs that the topic has no messages yet.
    log_lines = [line for line in log_lines if "has had no message" not in line]
    assert len(log_lines) == 2
    assert "2 values, not 3" in log_lines[0] and "NaN or inf" in log_lines[1]


def test_actor_keeps_current_weights_when_new_ones_are_invalid_or_older(processes, graph, robot):
    task, publish_weights = load_robot_task(), graph.create_bytes_publisher("ddpg/weights")
    incompatible_weights = create_constant_weights(
        load_robot_task({"observations.state.size": 4}), -0.5, version=9
    )
    invalid_weights = create_constant_weights(task, -0.5, version=9)
    valid_payload = encode_weights(invalid_weights)
    invalid_weights.tensors["actor.layer0.weight"][0, 0] = np.nan
    publish_weights(encode_weights(create_constant_weights(task, 0.25, version=5)))
    actor = processes.start_node("ddpg_actor", write_robot_task(), {"exploration.noise": 0})
    robot.wait_for_command(0.5)
    command_count = len(robot.commands)

    for payload, expected_error in (
        (valid_payload[:-10], "truncated"),
        (encode_weights(invalid_weights), "not finite"),
        (encode_weights(incompatible_weights), "does not fit"),
    ):
        publish_weights(payload)
        robot.publish_state_until(
            lambda expected_error=expected_error: expected_error in actor.output
        )
        robot.wait_for_command(0.5)
    publish_weights(encode_weights(create_constant_weights(task, -0.5, version=4)))
    robot.wait_for_command(0.5)
    robot.wait_for_command(0.5)
    publish_weights(encode_weights(create_constant_weights(task, 0.75, start=1, version=1)))
    robot.wait_for_command(1.5)
    assert set(np.round(robot.commands[command_count:], 4)) == {0.5, 1.5}


def test_hardware_actor_publishes_commands_only_while_active(
    processes, graph, robot, pendulum_policy
):
    task = write_robot_task(mode="deploy", policy=str(pendulum_policy), autostart=None)
    processes.start_node("ddpg_actor", task)
    robot.publish_state_until(lambda: graph.node.count_subscribers("state"))
    robot.publish_state([1, 0, 0])
    assert graph.get_actor_state() == "inactive" and robot.commands == []
    assert not graph.change_actor_state(Transition.TRANSITION_CONFIGURE), "invalid transition"
    for transition in "deactivate", "shutdown":
        assert graph.change_actor_state("activate")
        robot.wait_for_command()
        assert graph.change_actor_state(transition)
        robot.publish_state_until(lambda: robot.commands[-1] == STOP)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_actor_publishes_stop_command_on_signal(deploy_actor, graph, robot, signal_number):
    actor = deploy_actor()
    robot.wait_for_command()
    assert actor.stop_process(signal_number) == 0
    graph.wait_until(lambda: robot.commands[-1] == STOP)


def test_stale_observation_stops_robot_until_sensor_publishes_again(deploy_actor, graph, robot):
    actor = deploy_actor({"observations.state.max_age_s": 0.2})
    robot.wait_for_command()
    graph.wait_until(
        lambda: robot.commands[-1] == STOP and "older than its max_age_s" in actor.output
    )
    robot.wait_for_command()


def test_sensor_fault_deactivates_actor_without_autostart(deploy_actor, graph, robot):
    actor = deploy_actor({"autostart": False})
    assert graph.change_actor_state("activate")
    robot.wait_for_command()
    robot.wait_for_command(STOP, [np.nan, 0, 0])
    robot.publish_state_until(lambda: "Stopped and deactivated" in actor.output)
    assert graph.get_actor_state() == "inactive" and robot.commands[-1] == STOP
    assert graph.change_actor_state("activate")
    robot.wait_for_command()


def test_releasing_and_clearing_estop_does_not_activate_actor(
    deploy_actor, processes, graph, robot
):
    estop = graph.node.create_publisher(Bool, "estop", LATCHED_QOS)
    estop.publish(Bool(data=True))
    deploy_actor({"safety.estop_topic": "estop"})

    def clear_estop():
        return graph.call_service(Trigger, "ddpg_actor/clear_estop", Trigger.Request())

    graph.wait_until(lambda: "is engaged" in clear_estop().message)
    estop.publish(Bool(data=False))
    graph.wait_until(lambda: clear_estop().success)
    command = processes.start_process("ddpg-ros", "clear-estop", "--namespace", processes.namespace)
    robot.publish_state_until(lambda: command.poll() is not None)
    assert (command.returncode, graph.get_actor_state(), robot.commands) == (0, "inactive", [])


def test_engaged_estop_or_lost_estop_publisher_deactivates_actor(deploy_actor, graph, robot):
    estop = graph.node.create_publisher(Bool, "estop", LATCHED_QOS)
    estop.publish(Bool(data=False))
    deploy_actor({"safety.estop_topic": "estop"})
    robot.wait_for_command()
    estop.publish(Bool(data=True))
    robot.wait_for_command(STOP)
    assert not graph.change_actor_state("activate")
    estop.publish(Bool(data=False))
    assert graph.get_actor_state() == "inactive"
    graph.wait_until(lambda: graph.change_actor_state("activate"))
    robot.wait_for_command()
    graph.node.destroy_publisher(estop)
    robot.wait_for_command(STOP)
    assert graph.get_actor_state() == "inactive"


def test_reward_function_exception_stops_robot_and_deactivates_actor(processes, graph, robot):
    actor = processes.start_node(
        "ddpg_actor", write_robot_task(), {"reward.function": "robot.py:broken"}
    )
    robot.wait_for_command(state=[0, 1, 0])
    robot.wait_for_command(STOP, [0, 0, 0])
    assert graph.get_actor_state() == "inactive"
    assert "reward function raised ZeroDivisionError" in actor.output


def test_control_timer_and_command_stamps_use_sim_time(processes, graph, robot, pendulum_policy):
    action = {"topic": "cmd_vel", "type": "geometry_msgs/msg/TwistStamped", "low": -2, "high": 2}
    task = write_robot_task(
        mode="deploy",
        policy=str(pendulum_policy),
        control={"rate_hz": 0.01},
        action=action | {"fields": ["twist.angular.z"]},
    )
    commands, clock = graph.collect_messages(TwistStamped, "cmd_vel"), Clock()
    clock_publisher = graph.node.create_publisher(Clock, "clock", 10)
    processes.start_node("ddpg_actor", task, {"use_sim_time": True}, "-r", "/clock:=clock")

    def advance_clock():
        clock.clock.sec += 50
        clock_publisher.publish(clock)
        robot.publish_state([1, 0, 0])

    graph.repeat_until(advance_clock, lambda: len(commands) >= 3)
    assert all(0 < command.header.stamp.sec <= clock.clock.sec for command in commands)
    expected = load_policy(pendulum_policy).act([1, 0, 0])[0]
    assert [command.twist.angular.z for command in commands] == [expected] * len(commands)


def test_task_keys_are_read_only_parameters(deploy_actor, graph):
    deploy_actor({"action.stop": [1], "learner.actor_hidden": "[8, 8]"})
    request = GetParameters.Request(names=["action.stop", "learner.actor_hidden"])
    stop, hidden = graph.call_service(GetParameters, "ddpg_actor/get_parameters", request).values
    assert (list(stop.double_array_value), list(hidden.integer_array_value)) == ([1], [8, 8])
    request = SetParameters.Request(parameters=[Parameter("seed", value=1).to_parameter_msg()])
    assert (
        not graph.call_service(SetParameters, "ddpg_actor/set_parameters", request)
        .results[0]
        .successful
    )


@pytest.mark.parametrize(
    "name", ["ddpg_actor", "ddpg_learner", "ddpg_guard", "ddpg_gym_bridge", "ddpg_mujoco_bridge"]
)
def test_unknown_parameter_exits_with_status_2_and_one_line_error(processes, name):
    node = processes.start_node(name, "pendulum", {"learner.discont": 0.9})
    assert node.wait_for_exit() == 2
    (line,) = node.output.splitlines()
    assert "unknown key 'learner.discont'; did you mean 'discount'?" in line
