from pathlib import Path

import pytest
from sensor_msgs.msg import JointState, LaserScan
from std_msgs.msg import Float32MultiArray

from ddpg_ros import InputError, load_task
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.nodes.tools.task_draft import REWARD_TEMPLATE, GraphSnapshot, Topic, draft_task

from support.processes import wait_until


def test_init_generates_task_from_running_rover_with_todo_bounds(processes):
    bridge = processes.start_node("ddpg_mujoco_bridge", "rover")
    wait_until(lambda: "Ready" in bridge.output)
    arguments = "init", "my robot.yaml", "--namespace", processes.namespace, "--seconds", 8
    assert processes.start_process("ddpg-ros", *arguments).wait_for_exit() == 0
    task_file = Path("my robot.yaml")
    assert "# reset: {service: reset, type: std_srvs/srv/Trigger}" in task_file.read_text()
    with pytest.raises(InputError, match=r"action.low.0: .*TODO"):
        load_task(task_file)
    bounds = {"action.low": [0, -1], "action.high": [1, 1], "action.max_rate": [1, 1]}
    with pytest.raises(InputError, match="estop_topic: training on hardware requires"):
        load_task(task_file, bounds)
    task = load_task(task_file, bounds | {"safety.estop_topic": "none"})
    assert (
        TaskSpec.from_task(task).format_summary()
        == "imu[6], joint_states[4], odom[2], scan[24] to action[2]"
    )
    assert (task.action.topic, task.action.type_name) == ("cmd_vel", "TwistStamped")

    original_text, second_init = (
        task_file.read_text(),
        processes.start_process("ddpg-ros", *arguments),
    )
    assert (
        second_init.wait_for_exit() == 2
        and "already exists" in second_init.output
        and task_file.read_text() == original_text
    )


def load_drafted_task(*topics, **overrides):
    Path("f.py").write_text(REWARD_TEMPLATE)
    Path("task.yaml").write_text(draft_task(GraphSnapshot(list(topics), {}), "f.py"))
    limits = {"low": [-1, -1], "high": [1, 1], "max_rate": "none"} | overrides
    keys = {f"action.{name}": value for name, value in limits.items()}
    return load_task("task.yaml", keys | {"safety.estop_topic": "none"})


def test_draft_supports_quoted_joint_names_low_rate_sensors_and_partial_scans():
    names = ["true", "a: b, #c"]
    joints = Topic("/joint_states", "sensor_msgs/msg/JointState", has_publishers=True)
    joints.sample, joints.joints = JointState(name=names), dict.fromkeys(names)
    scan = Topic("/scan", "sensor_msgs/msg/LaserScan", has_publishers=True, receive_times=[0, 1, 2])
    scan.sample = LaserScan(angle_min=-1.5, angle_max=1.5)
    arm = Topic(
        "/arm/joint_trajectory", "trajectory_msgs/msg/JointTrajectory", has_subscribers=True
    )
    camera = Topic("/image", "sensor_msgs/msg/Image", has_publishers=True)
    task = load_drafted_task(joints, scan, arm, camera, stop="hold")
    assert task.observations["joint_states"].joints == task.action.joints == names
    assert (task.observations["scan"].angles, task.observations["scan"].max_age_s) == (
        [-1.5, 1.5],
        3,
    )


def test_draft_uses_numeric_topics_when_no_sensor_type_is_known():
    state = Topic("/state", "std_msgs/msg/Float32MultiArray", has_publishers=True)
    state.sample = Float32MultiArray(data=[0.0] * 5)
    task = load_drafted_task(
        state, Topic("/cmd_vel", "geometry_msgs/msg/Twist", has_subscribers=True)
    )
    assert TaskSpec.from_task(task).format_summary() == "state[5] to action[2]"
