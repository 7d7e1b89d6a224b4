"""An environment whose observation and reward encode the episode, step and action."""

import gymnasium
import numpy as np

LOW, HIGH = [-1.0, 2.0], [3.0, 2.5]
TERMINAL_STEP, TIME_LIMIT = 7, 11


class CountingEnv(gymnasium.Env):
    """Odd episodes terminate at `TERMINAL_STEP`; even ones are truncated at `TIME_LIMIT`."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2, 2), np.float64)
    action_space = gymnasium.spaces.Box(np.float32(LOW), np.float32(HIGH))
    dt = 0.005

    def __init__(self, nan_at=None, raise_at=None):
        self.episode = -1
        self.nan_at, self.raise_at = nan_at, raise_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode += 1
        self.step_count = 0
        return np.array([[self.episode, 0], [0, 0]], np.float64), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.step_count += 1
        if [self.episode, self.step_count] == self.raise_at:
            raise ValueError("injected step failure")
        observation = np.array([[self.episode, self.step_count], action], np.float64)
        if self.step_count == self.nan_at:
            observation[1, 0] = np.nan
        terminated = self.episode % 2 == 1 and self.step_count == TERMINAL_STEP
        return observation, 10 * self.step_count + float(action[0]), terminated, False, {}


class UnsupportedActionSpaceEnv(CountingEnv):
    """Has the "unbounded", "text" or "integer" action space that `action_space` selects."""

    def __init__(self, action_space):
        super().__init__()
        self.action_space = {
            "unbounded": gymnasium.spaces.Box(-np.inf, np.inf, (2,)),
            "text": gymnasium.spaces.Text(5),
            "integer": gymnasium.spaces.Box(0, 5, (2,), np.int64),
        }[action_space]


if "Counting-v0" not in gymnasium.registry:
    gymnasium.register("Counting-v0", CountingEnv, max_episode_steps=TIME_LIMIT)
    gymnasium.register("Odd-v0", UnsupportedActionSpaceEnv, max_episode_steps=TIME_LIMIT)
