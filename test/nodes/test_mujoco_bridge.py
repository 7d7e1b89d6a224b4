"""`ddpg_mujoco_bridge`, and training on the shipped MuJoCo tasks."""

import json

import numpy as np
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, JointState, LaserScan
from std_srvs.srv import Trigger

from support.processes import wait_until
from support.tasks import read_all_transitions


def test_bridge_publishes_sensors_applies_commands_and_resets(processes, graph):
    overrides = {"sim.on_reset": "null", "sim.speed": 2}
    bridge = processes.start_node("ddpg_mujoco_bridge", "rover", overrides)
    message_types = {"/clock": Clock, "joint_states": JointState, "imu": Imu, "scan": LaserScan}
    received = [
        graph.collect_messages(message_type, topic, qos_profile_sensor_data)
        for topic, message_type in message_types.items()
    ]
    odometry = graph.collect_messages(Odometry, "odom", 1)
    graph.wait_until(lambda: odometry and all(len(messages) > 3 for messages in received))

    command_publisher = graph.node.create_publisher(TwistStamped, "cmd_vel", 10)
    command = TwistStamped()
    command.twist.linear.x = 0.5
    graph.repeat_until(
        lambda: command_publisher.publish(command), lambda: odometry[-1].pose.pose.position.x > 1
    )
    command.twist.linear.x = float("nan")
    graph.repeat_until(
        lambda: command_publisher.publish(command), lambda: "Refused a command" in bridge.output
    )
    stamp_before_reset_s = odometry[-1].header.stamp.sec
    assert graph.call_service(Trigger, "reset", Trigger.Request()).success
    graph.wait_until(lambda: abs(odometry[-1].pose.pose.position.x) < 0.1)
    assert odometry[-1].header.stamp.sec >= stamp_before_reset_s and bridge.stop_process() == 0


def test_up_trains_arm_with_control_period_in_simulated_time(processes):
    overrides = "steps=200", "exploration.warmup_steps=150", "learner.updates_per_step=1"
    overrides += "action.topic=/arm/commands", "observations.goal.topic=/goal"
    arguments = [argument for override in overrides for argument in ("--set", override)]
    up = processes.start_process("ddpg-ros", "up", "arm", "--run-dir", "run", *arguments)
    assert up.wait_for_exit() == 0 and "succeeded" in up.output
    rows = read_all_transitions("run")
    is_same_episode = rows.episode[1:] == rows.episode[:-1]
    assert len(rows) >= 200 and np.median(np.diff(rows.stamp_ns)[is_same_episode]) == 10**8
    goals = rows.observations["goal"]
    assert (goals == rows.next_observations["goal"]).all() and len(set(goals[:, 0])) >= 3
    assert np.abs(rows.command - rows.observations["arm"][:, :3]).max() <= 0.2 + 1e-6

    deployment = processes.start_process(
        "ddpg-ros", "up", "arm", "--set", "mode=deploy", "--set", "policy=run"
    )
    wait_until(lambda: "Episode return" in deployment.output)
    assert deployment.stop_process() == 0


def test_train_learns_arm_in_process_and_eval_is_reproducible(processes):
    train = processes.start_process(
        "ddpg-ros", "train", "arm", "--run-dir", "run", "--set", "steps=1500"
    )
    assert train.wait(300) == 0 and len(read_all_transitions("run")) == 1500

    def run_evaluation(*arguments):
        command = processes.start_process(
            "ddpg-ros", "eval", "arm", "--policy", "run", "--json", *arguments
        )
        assert command.wait_for_exit() == 0
        return json.loads(command.output)

    ten_episodes = run_evaluation("--seed", 5)
    last_episode = run_evaluation("--seed", 14, "--episodes", 1)
    assert ten_episodes["returns"][-1:] == last_episode["returns"]
    assert 0 <= ten_episodes["success_rate"] <= 1
    assert ten_episodes["mean_return"] > 60, "random actions return about 25"
