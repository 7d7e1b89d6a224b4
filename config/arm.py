"""Features, reward and reset of arm.yaml. They use only data that a real arm publishes."""

import numpy as np

SHOULDER_HEIGHT, UPPER_ARM, FOREARM = 0.2, 0.3, 0.25
TOLERANCE = 0.03 * (UPPER_ARM + FOREARM)
HOME_POSITION = [0.0, 1.1, -1.4]


def compute_tip_position(joints):
    """Forward kinematics: return the tip position (x, y, z) in m, for joint angles in rad."""
    turn, shoulder, elbow = joints[:3]
    radius = UPPER_ARM * np.cos(shoulder) + FOREARM * np.cos(shoulder + elbow)
    height = UPPER_ARM * np.sin(shoulder) + FOREARM * np.sin(shoulder + elbow)
    return np.array([radius * np.cos(turn), radius * np.sin(turn), SHOULDER_HEIGHT + height])


def tip(obs):
    return compute_tip_position(obs["arm"])


def to_goal(obs):
    """Return the tip-to-goal offset in the column's frame, and its tanh to resolve small errors."""
    x, y, z = obs["goal"] - obs["tip"]
    cos, sin = np.cos(obs["arm"][0]), np.sin(obs["arm"][0])
    offset = np.array([cos * x + sin * y, cos * y - sin * x, z])
    return [*offset, *np.tanh(offset / 0.05)]


def compute_goal_distance(obs):
    return np.linalg.norm(obs["goal"] - obs["tip"])


def reward(obs, action, next_obs):
    # The logarithm rewards relative progress, so precision near the goal still matters.
    return -np.log(compute_goal_distance(next_obs) + 0.01)


def reached(obs, action, next_obs):
    return compute_goal_distance(next_obs) <= TOLERANCE


def reset(robot):
    """Publish a new goal. The arm returns to HOME_POSITION only if its tip is near the table."""
    if compute_tip_position(robot.observe("arm"))[2] < 0.08:
        robot.move(HOME_POSITION, seconds=0.6)
    goal = np.zeros(3)
    while goal[2] < 0.12:
        goal = compute_tip_position(robot.random.uniform([-1.4, 0.0, -2.2], [1.4, 1.5, -0.4]))
    robot.publish("goal", "geometry_msgs/msg/Point", dict(zip("xyz", goal, strict=True)))
