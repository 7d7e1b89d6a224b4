"""`check --live` against a trajectory controller and a slow simulator."""

import pytest
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from support.tasks import write_arm_task

TRAJECTORY = {
    "topic": "trajectory",
    "type": "trajectory_msgs/msg/JointTrajectory",
    "max_rate": "none",
}
CONTROLLER_DEFAULTS = {
    "joints": ["lift", "elbow"],
    "command_interfaces": ["position"],
    "allow_partial_joints_goal": False,
    "allow_integration_in_goal_trajectories": False,
    "allow_nonzero_velocity_at_trajectory_end": False,
}
JOINTS = JointState(name=["lift", "elbow"], position=[0.0, 0.0])


def write_trajectory_task(joints, fields):
    size = len(joints) * len(fields)
    bounds = {"low": [-1] * size, "high": [1] * size, "stop": [0] * size}
    return write_arm_task(action=TRAJECTORY | bounds | {"joints": joints, "fields": fields})


def run_live_check(processes, graph, task, publish_sensors, *arguments):
    arguments = "--live", "--namespace", processes.namespace, *arguments
    check = processes.start_process("ddpg-ros", "check", task, *arguments)
    graph.repeat_until(publish_sensors, lambda: check.poll() is not None)
    return check


def test_check_rejects_trajectory_without_positions(processes):
    check = processes.start_process(
        "ddpg-ros", "check", write_trajectory_task(["lift"], ["velocity"])
    )
    assert check.wait_for_exit() == 2 and "rejects points without `position`" in check.output


@pytest.mark.parametrize("is_permissive", [False, True])
def test_live_check_validates_action_against_trajectory_controller_parameters(
    processes, graph, is_permissive
):
    for name, value in CONTROLLER_DEFAULTS.items():
        graph.node.declare_parameter(name, value or is_permissive)
    graph.collect_messages(JointTrajectory, "trajectory")
    joints = graph.node.create_publisher(JointState, "joint_states", 10)
    task = write_trajectory_task(["lift"], ["velocity"])
    max_age = "--set", "observations.arm.max_age_s=60"
    check = run_live_check(processes, graph, task, lambda: joints.publish(JOINTS), *max_age)
    assert check.returncode == (0 if is_permissive else 1), check.output
    for reason in (
        "commands without the joint elbow",
        "points without positions",
        "a final velocity",
    ):
        assert (f"test rejects {reason}" in check.output) != is_permissive


def test_live_check_measures_ages_on_simulated_clock(processes, graph):
    graph.collect_messages(JointState, "targets")
    joints = graph.node.create_publisher(JointState, "joint_states", 10)
    clock, clock_publisher = Clock(), graph.node.create_publisher(Clock, "/clock", 10)

    def simulate_one_millisecond():
        clock.clock.nanosec += 10**6
        clock_publisher.publish(clock)
        joints.publish(JOINTS)

    max_age = "--set", "observations.arm.max_age_s=0.03"
    check = run_live_check(
        processes, graph, write_arm_task(sim="external"), simulate_one_millisecond, *max_age
    )
    assert check.returncode == 0, check.output
