import runpy
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import TwistStamped
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ddpg_ros import InputError, RunError, load_task
from ddpg_ros.messages.decoders import get_stamp_ns
from ddpg_ros.sim.mujoco.robot import SimulatedRobot

from support.tasks import REPOSITORY, write_function

ALL_TOPICS = {"joint_states", "imu", "odom", "scan", "contact", "goal"}


def create_robot(name, overrides=None, seed=0):
    return SimulatedRobot(load_task(name, overrides), seed)


def run_simulation(robot, seconds, command=None):
    """Return the latest message of each topic."""
    latest_messages = {}
    for _ in range(round(seconds * 1e9 / robot.tick_ns)):
        if command:
            robot.receive_message(*command)
        latest_messages |= robot.advance_tick(ALL_TOPICS)
    return latest_messages


def create_twist_command(speed, turn=0.0):
    message = TwistStamped()
    message.twist.linear.x, message.twist.angular.z = speed, turn
    return "cmd_vel", message


@pytest.fixture
def rover():
    """A rover at the origin, facing +x, with all obstacles at y = 2."""
    return create_robot("rover", {"sim.on_reset": None})


def test_rover_tracks_twist_command_with_consistent_sensors(rover):
    messages = run_simulation(rover, 1.5, create_twist_command(0.3, 0.5))
    speed = messages["odom"].twist.twist
    assert (speed.linear.x, speed.angular.z) == pytest.approx((0.3, 0.5), rel=0.05)
    assert messages["odom"].pose.pose.position.y > 0.1
    assert messages["imu"].angular_velocity.z == pytest.approx(0.5, rel=0.05)
    assert messages["imu"].orientation.z == pytest.approx(messages["odom"].pose.pose.orientation.z)
    wheels = dict(
        zip(messages["joint_states"].name, messages["joint_states"].velocity, strict=True)
    )
    assert wheels == pytest.approx({"left": 4.8, "right": 7.2}, rel=0.05)
    messages = run_simulation(rover, 2)
    assert abs(messages["odom"].twist.twist.linear.x) < 0.01, "the drive stops on a command timeout"
    assert messages["imu"].linear_acceleration.z == pytest.approx(9.81, abs=0.2)


def test_lidar_reports_ranges_in_robot_frame():
    on_reset = write_function("on_reset", "lambda model, data, _: data.qpos.put([0, 1], [1, -2])")
    keys = {
        "sim.on_reset": str(Path(on_reset).absolute()),
        "sim.lidar": {"beams": 4, "range_max": 4},
    }
    scan = run_simulation(create_robot("rover", keys), 0.5)["scan"]
    assert list(scan.ranges)[:3] == pytest.approx([3.5, 0.5, 1.5], abs=0.01)
    assert scan.ranges[3] == np.inf


def test_contact_sensor_reports_wall_and_ignores_floor(rover):
    assert not run_simulation(rover, 4, create_twist_command(0.5))["contact"].data
    assert run_simulation(rover, 2, create_twist_command(0.5))["contact"].data


def test_sensor_messages_keep_order_with_delay_jitter_and_dropout():
    robot = create_robot("arm", {"sim.delay_s": 0.05, "sim.jitter_s": 0.04, "sim.dropout": 0.2})
    stamps, delays_ms = [], []
    while robot.now_ns < 10**10:
        for _, message in robot.advance_tick({"joint_states"}):
            stamps.append(get_stamp_ns(message))
            delays_ms.append((robot.now_ns - stamps[-1]) / 1e6)
    assert stamps == sorted(stamps) and len(stamps) == pytest.approx(0.8 * 500, rel=0.08)
    assert 50 <= min(delays_ms) <= 60 and max(delays_ms) == 90


@pytest.mark.parametrize("message_type", [JointState, JointTrajectory])
def test_joint_commands_apply_by_name_and_forward_kinematics_match_model(message_type):
    names, positions = ["elbow", "turn", "shoulder"], [-1.0, 0.5, 0.8]
    if message_type is JointState:
        name, message = "sensor_msgs/JointState", message_type(name=names, position=positions)
    else:
        points = [JointTrajectoryPoint(positions=positions)]
        name, message = (
            "trajectory_msgs/JointTrajectory",
            message_type(joint_names=names, points=points),
        )
    robot = create_robot("arm", {"action.type": name, "action.fields": None})
    robot.receive_message("arm_controller/commands", message)
    measured = run_simulation(robot, 2)["joint_states"].position
    assert list(measured) == pytest.approx([0.5, 0.8, -1], abs=0.005)
    compute_tip_position = runpy.run_path(REPOSITORY / "config/arm.py")["compute_tip_position"]
    assert compute_tip_position(measured) == pytest.approx(
        robot.world.data.site("tip").xpos, abs=1e-4
    )


def test_non_finite_command_is_rejected_without_changing_controls(rover):
    with pytest.raises(InputError, match="2 finite values"):
        rover.receive_message(*create_twist_command(np.nan))
    assert not rover.world.data.ctrl.any()


def test_scene_randomisation_is_seeded_and_keeps_minimum_goal_distance():
    first, same_seed, other_seed = (create_robot("rover", seed=seed).world for seed in (1, 1, 2))
    assert first.data.mocap_pos.tolist() == same_seed.data.mocap_pos.tolist()
    assert first.data.mocap_pos.tolist() != other_seed.data.mocap_pos.tolist()
    for _ in range(100):
        first.reset()
        assert np.linalg.norm(first.data.body("goal").xpos[:2] - first.data.qpos[:2]) >= 2


def test_diverged_simulation_raises_run_error(rover):
    rover.world.data.qvel[:] = 1e12
    with pytest.raises(RunError, match="unstable"):
        run_simulation(rover, 0.1)


@pytest.mark.parametrize(
    ("name", "overrides", "expected_message"),
    [
        ("arm", {"sim.mujoco": "missing.xml"}, "sim.mujoco: .*missing.xml"),
        ("arm", {"sim.markers": "gaol"}, "no body 'gaol'; did you mean 'goal'"),
        ("arm", {"sim.markers": "column"}, "needs mocap"),
        ("arm", {"sim.mujoco": REPOSITORY / "config/rover.xml"}, "no joint 'turn'"),
        ("rover", {"sim.drive": None}, "a Twist needs `sim.drive`"),
        ("rover", {"sim.lidar.site": "laser"}, "sim.lidar.site: the model has no site 'laser'"),
    ],
)
def test_robot_reports_object_missing_from_model(name, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        create_robot(name, overrides)
