"""Features, reward and scene randomisation of rover.yaml."""

import numpy as np

GOAL_RADIUS = 0.25
MIN_GOAL_DISTANCE = 2.0


def nearness(obs):
    """Return the inverse range of each forward sector, which emphasises close obstacles."""
    return 1 / obs["scan"][6:18]


def to_goal(obs):
    """Return the goal's distance in m, and the cosine and sine of its bearing."""
    x, y, z, w = obs["pose"]
    dx, dy = obs["goal"] - [x, y]
    bearing = np.arctan2(dy, dx) - 2 * np.arctan2(z, w)
    return [np.hypot(dx, dy), np.cos(bearing), np.sin(bearing)]


def arrived(obs, action, next_obs):
    return next_obs["to_goal"][0] <= GOAL_RADIUS and not next_obs["contact"][0]


def reward(obs, action, next_obs):
    progress = obs["to_goal"][0] - next_obs["to_goal"][0]
    proximity_penalty = max(0, 0.4 - next_obs["scan"].min())
    return 3 * progress - proximity_penalty + 3 * arrived(obs, action, next_obs)


def scatter(model, data, random):
    """Randomise the positions of the rover, the goal and all obstacles."""
    start = goal = np.zeros(2)
    while np.linalg.norm(goal - start) < MIN_GOAL_DISTANCE:
        start, goal = random.uniform(-2, 2, (2, 2))
    heading = random.uniform(-np.pi, np.pi)
    data.qpos[:2] = start
    data.qpos[3:7] = np.cos(heading / 2), 0, 0, np.sin(heading / 2)
    data.mocap_pos[model.body("goal").mocapid[0], :2] = goal

    occupied_positions = [start, goal]
    for index in range(8):
        position = start
        while min(np.linalg.norm(position - other) for other in occupied_positions) < 0.8:
            position = random.uniform(-2, 2, 2)
        occupied_positions.append(position)
        data.mocap_pos[model.body(f"obstacle{index}").mocapid[0], :2] = position
