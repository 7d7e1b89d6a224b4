"""The reward and the episode end of one step, from the task's functions and limits."""

from collections.abc import Mapping

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.data.limits import LimitViolation, ObservationLimit, apply_penalty, find_violation
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.user_functions import STEP_PARAMETERS, NumericFunction

REWARD, TERMINATED, TRUNCATED = "reward", "episode.terminated", "episode.truncated"
"""The keys of `Task.signals`."""

Step = tuple[Mapping[str, Array], Array, Mapping[str, Array]]
"""`obs, action, next_obs` as a user function receives them: the action is in command units."""


class OutcomeEvaluator:
    """Evaluates the reward function, the episode end functions and `safety.limits`.

    A method raises `RunError` if a user function raises or returns an invalid value.

    Attributes:
        limits: One for each key of `safety.limits`.
        can_terminate: Whether `is_terminated` can return True.
        can_truncate: Whether `is_truncated` can return True.
    """

    def __init__(self, task: Task) -> None:
        self.limits = [ObservationLimit(task, name) for name in task.safety.limits]
        self._reward_weights = task.reward_weights
        self._functions = {
            name: NumericFunction.from_reference(
                name, signal.function, STEP_PARAMETERS, signal.size
            )
            for name, signal in task.signals.items()
            if signal.function
        }
        self.can_terminate = bool(self.limits) or TERMINATED in self._functions
        self.can_truncate = TRUNCATED in self._functions

    def evaluate_step(
        self, obs: Mapping[str, Array], command: Array, next_obs: Mapping[str, Array]
    ) -> tuple[Array, bool]:
        """Return the reward, shaped (reward_size,), and whether the step is terminal."""
        step, violation = (obs, command, next_obs), find_violation(self.limits, next_obs)
        return self.compute_reward(step, violation), self.is_terminated(step, violation)

    def compute_reward(
        self, step: Step, violation: LimitViolation | None, received_reward: Array | None = None
    ) -> Array:
        """Return the reward, shaped (reward_size,), minus the penalty of `violation`.

        Without a reward function the reward is `received_reward`, from a topic, or else zero.
        """
        if REWARD in self._functions:
            reward = self._call_function(REWARD, step)
        else:
            reward = np.zeros(1) if received_reward is None else received_reward
        if violation and violation.penalty:
            return apply_penalty(reward, violation.penalty, self._reward_weights)
        return reward

    def is_terminated(self, step: Step, violation: LimitViolation | None) -> bool:
        """Return whether a violation, even with a penalty of 0, or the function ends `step`."""
        if violation is not None:
            return True
        return TERMINATED in self._functions and bool(self._call_function(TERMINATED, step)[0])

    def is_truncated(self, step: Step) -> bool:
        """Return whether `episode.truncated.function` truncates the episode after `step`."""
        return self.can_truncate and bool(self._call_function(TRUNCATED, step)[0])

    def _call_function(self, name: str, step: Step) -> Array:
        obs, command, next_obs = step
        # Copies, since a user function may modify its arguments.
        return self._functions[name](dict(obs), command.copy(), dict(next_obs))
