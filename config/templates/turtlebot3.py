"""Features, reward and reset of turtlebot3.yaml."""

import numpy as np

# Collision-free positions between the pillars of turtlebot3_world, as x + iy.
FREE_POSITIONS = [complex(x, y) for x in (-1.65, -0.55, 0.55, 1.65) for y in (-0.55, 0.55)]


def get_position_and_heading(pose):
    x, y, z, w = pose
    return complex(x, y), np.exp(2j * np.arctan2(z, w))


def nearness(obs):
    return 1 / obs["scan"][6:18]


def to_goal(obs):
    position, heading = get_position_and_heading(obs["pose"])
    offset = (complex(*obs["goal"]) - position) / heading
    return [abs(offset), np.cos(np.angle(offset)), np.sin(np.angle(offset))]


def arrived(obs, action, next_obs):
    return next_obs["to_goal"][0] < 0.2


def reward(obs, action, next_obs):
    return 5 * (obs["to_goal"][0] - next_obs["to_goal"][0]) + 3 * arrived(obs, action, next_obs)


def reset(robot):
    """Teleport the robot and publish a new goal. A world reset would remove the robot."""
    start, goal = robot.random.choice(FREE_POSITIONS, 2, replace=False)
    yaw = robot.random.uniform(-np.pi, np.pi)
    pose = {
        "position": {"x": start.real, "y": start.imag, "z": 0.01},
        "orientation": {"z": np.sin(yaw / 2), "w": np.cos(yaw / 2)},
    }
    robot.sleep(0.3)  # wait for the wheels to stop
    request = {"entity": {"name": "burger", "type": 2}, "pose": pose}
    robot.call("/world/default/set_pose", "ros_gz_interfaces/srv/SetEntityPose", request)
    robot.sleep(0.3)

    # Wheel odometry is unaffected by a teleport, so transform the goal into the odometry frame.
    position, heading = get_position_and_heading(robot.observe("pose"))
    goal = position + heading * (goal - start) / np.exp(1j * yaw)
    robot.publish("goal", "geometry_msgs/msg/Point", {"x": goal.real, "y": goal.imag})
