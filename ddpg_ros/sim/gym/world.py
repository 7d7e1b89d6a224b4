"""A Gymnasium environment behind the step id protocol.

A step message is `[id, terminated, truncated, *reward, *executed command, *observation]`,
and a command message is `[id of the step that it responds to, *command]`.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ddpg_ros.arrays import Array, is_all_finite
from ddpg_ros.errors import RunError, describe_exception
from ddpg_ros.sim.gym.spaces import ObservationFlattener, convert_action
from ddpg_ros.sim.video import NO_DISPLAY_HINT
from ddpg_ros.task.gym_environment import create_environment
from ddpg_ros.task.schema.task import Task

ID, TERMINATED, TRUNCATED, REWARD = range(4)
_MAX_INVALID_EPISODES = 20


class GymWorld:
    """Steps a task's environment, and encodes each result as a step message.

    Attributes:
        data: The latest step message, as float64.
        episode_return: The sum of the weighted rewards of the current episode.
        success: The latest `is_success` or `success` of the environment's info, if it has one.
    """

    def __init__(self, task: Task) -> None:
        self._environment_id = task.gym_sim.gym
        self._environment = create_environment(task.gym_sim, task.episode.max_steps)
        self._stop_command = np.array(task.command.stop)
        self._flattener = ObservationFlattener(self._environment.observation_space)
        self._observation_size = sum(self._flattener.sizes.values())
        self._reward_weights = np.array(task.reward_weights)
        # A restarted simulator must not reuse step ids to which an actor has already responded.
        self._step_id = secrets.randbits(40)
        self._resets_since_valid_step = 0
        self.data: Array = np.empty(0)
        self.episode_return = 0.0
        self.success: bool | None = None

    @property
    def is_episode_over(self) -> bool:
        """Whether the latest step is terminated or truncated."""
        return bool(self.data[TERMINATED] or self.data[TRUNCATED])

    def reset(self, seed: int | None = None) -> None:
        """Start an episode. Raises RunError after too many episodes without a valid step."""
        self._resets_since_valid_step += 1
        if self._resets_since_valid_step > _MAX_INVALID_EPISODES:
            raise RunError(
                f"{self._environment_id} returned no valid step in {_MAX_INVALID_EPISODES} "
                f"episodes: expected {self._observation_size} finite values and a finite reward"
            )
        with self._wrap_errors("reset"):
            observation, _ = self._environment.reset(seed=seed)
            zero_reward = 0 * self._reward_weights
            self._encode_step(zero_reward, False, False, self._stop_command, observation)
        self.episode_return = 0.0

    def execute_command(self, command: Array) -> None:
        """Execute `command`, shaped (action_size,), or reset if the episode is over."""
        if self.is_episode_over:
            self.reset()
            return
        executed_command = command.copy()
        action = convert_action(self._environment.action_space, executed_command)
        with self._wrap_errors("step"):
            observation, reward, terminated, truncated, info = self._environment.step(action)
            rewards = np.array(reward, np.float64).ravel()
            if len(rewards) != len(self._reward_weights):
                raise ValueError(
                    f"the reward has {len(rewards)} components, "
                    f"but reward.weights has {len(self._reward_weights)}"
                )
            if self._encode_step(rewards, terminated, truncated, executed_command, observation):
                self._resets_since_valid_step = 0
            self.success = info.get("is_success", info.get("success"))
        self.episode_return += float(rewards @ self._reward_weights)

    def render(self) -> Any:
        """Return the current frame as uint8, shaped (height, width, 3)."""
        with self._wrap_errors(f"render ({NO_DISPLAY_HINT})"):
            return np.array(self._environment.render(), np.uint8)

    def close(self) -> None:
        """Close the environment."""
        self._environment.close()

    def _encode_step(
        self, reward: Array, terminated: bool, truncated: bool, command: Array, observation: Any
    ) -> bool:
        """Set `data` to the next step message, and return whether it is valid."""
        self._step_id += 1
        header = [self._step_id, bool(terminated), bool(truncated)]
        values = self._flattener.flatten_observation(observation)
        self.data = np.concatenate([header, reward, command, values], dtype=np.float64)
        is_valid = len(values) == self._observation_size and is_all_finite(self.data)
        # An actor does not act on an invalid step, so truncation forces the reset that recovers.
        self.data[TRUNCATED] = bool(truncated) or not is_valid
        return is_valid

    @contextmanager
    def _wrap_errors(self, method_name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise RunError(
                f"{self._environment_id}.{method_name} raised {describe_exception(error)}"
            ) from error
