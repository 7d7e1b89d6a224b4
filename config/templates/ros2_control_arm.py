"""Feature, reward and reset of ros2_control_arm.yaml."""

import numpy as np

LINK_LENGTHS = np.array([0.9, 1.0])
HOME_POSITION = [0.0, 1.0]


def compute_tip_position(joints):
    """Forward kinematics: return the tip's (x, z) in m, relative to the first joint."""
    angles = np.cumsum(joints[:2])
    return np.array([LINK_LENGTHS @ np.sin(angles), LINK_LENGTHS @ np.cos(angles)])


def to_goal(obs):
    return obs["goal"] - compute_tip_position(obs["arm"])


def reward(obs, action, next_obs):
    return -np.log((np.linalg.norm(next_obs["to_goal"]) + 0.03) / 4)


def reset(robot):
    robot.move(HOME_POSITION, seconds=2)
    x, z = compute_tip_position(robot.random.uniform([-1.0, 0.3], [1.0, 2.0]))
    robot.publish("goal", "geometry_msgs/msg/Point", {"x": x, "z": z})
