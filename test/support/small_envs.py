"""Gymnasium environments that train in seconds."""

import gymnasium
import numpy as np
from gymnasium import spaces

BOX_2D = spaces.Box(-1, 1, (2,))


class PointGoal(gymnasium.Env):
    """Move a point to the origin. The return is about -8 for zero actions, and -1 at best."""

    observation_space = action_space = BOX_2D
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point = self.np_random.choice([-1, 1], 2) * self.np_random.uniform(0.4, 0.7, 2)
        return self.get_observation(), {}

    def step(self, action):
        self.point = np.clip(self.point + 0.2 * self.compute_velocity(action), -1, 1)
        return self.get_observation(), self.get_reward(), False, False, {}

    def render(self):
        return np.full((8, 8, 3), 100 * (1 + self.point[0]), np.uint8)

    def get_observation(self):
        return self.point

    def compute_velocity(self, action):
        return action

    def get_reward(self):
        return -np.linalg.norm(self.point)


class Nested(PointGoal):
    """Nested spaces, a discrete action for the x axis, and a vector reward."""

    observation_space = spaces.Dict(
        {"x": spaces.Box(-1, 1, (1,)), "more": spaces.Tuple([spaces.Discrete(2), BOX_2D])}
    )
    action_space = spaces.Dict({"x": spaces.Discrete(3, start=-1), "y": spaces.Box(-1, 1, (1,))})

    def get_observation(self):
        return {"x": self.point[:1], "more": (int(self.point[0] > 0), self.point)}

    def compute_velocity(self, action):
        assert self.action_space.contains(action)
        return np.array([action["x"], action["y"][0]])

    def get_reward(self):
        return np.array([-abs(self.point[0]), 1000 * abs(self.point[1]), 0.5])


class Sparse(PointGoal):
    """Sparse reward within 0.15 of a goal, which random actions rarely reach."""

    observation_space = spaces.Dict(dict.fromkeys(("achieved_goal", "desired_goal"), BOX_2D))

    def reset(self, *, seed=None, options=None):
        self.goal = np.zeros(2)
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-0.7, 0.7, 2)
        return self.get_observation(), {}

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"is_success": result[1] == 0}

    def get_observation(self):
        return {"achieved_goal": self.point, "desired_goal": self.goal}

    def get_reward(self):
        return self.compute_reward(self.point, self.goal, {})

    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - desired) > 0.15)


for environment_class in PointGoal, Nested, Sparse:
    if f"{environment_class.__name__}-v0" not in gymnasium.registry:
        gymnasium.register(
            f"{environment_class.__name__}-v0", environment_class, max_episode_steps=10
        )
