"""Record a learning curve in the same way for ddpg_ros and for each baseline."""

from typing import NamedTuple

import gymnasium
import numpy as np
from benchmark_tasks import MAX_TRANSITIONS

EVALUATION_SEED = 1000


class CurvePoint(NamedTuple):
    """One evaluation. `seconds` is the training time so far, without evaluations."""

    transitions: int
    seconds: float
    mean_return: float


def compute_mean_return(task, compute_actions):
    """Return the mean return of the task's episodes; episode k resets with EVALUATION_SEED + k.

    Args:
        task: A `BenchmarkTask`.
        compute_actions: Maps observations, shaped (rows, observation_size), to one action per row.
    """
    environments = [gymnasium.make(task.environment_id) for _ in range(task.evaluation_episodes)]
    observations = {
        environment: environment.reset(seed=EVALUATION_SEED + index)[0]
        for index, environment in enumerate(environments)
    }
    total_reward = 0.0
    while observations:
        actions = compute_actions(np.array([*observations.values()]))
        for environment, action in zip(list(observations), actions, strict=True):
            observations[environment], reward, terminated, truncated, _ = environment.step(action)
            total_reward += float(reward)
            if terminated or truncated:
                del observations[environment]
    return total_reward / task.evaluation_episodes


class Evaluator:
    """Evaluates a training run periodically, and decides when it stops.

    Args:
        task: A `BenchmarkTask`.
        min_transitions: The run continues to this count even after it reaches the threshold.
        get_elapsed_s: Returns the seconds since the process started.
    """

    def __init__(self, task, min_transitions, get_elapsed_s):
        self.curve = []
        self._task = task
        self._min_transitions = min_transitions
        self._get_elapsed_s = get_elapsed_s
        self._next_evaluation = task.evaluation_interval
        self._evaluation_time_s = 0.0

    @property
    def is_finished(self):
        """Whether the run should stop, as of the last evaluation."""
        if not self.curve:
            return False
        is_solved = any(point.mean_return >= self._task.threshold for point in self.curve)
        limit = self._min_transitions if is_solved else MAX_TRANSITIONS
        return self.curve[-1].transitions >= limit

    def evaluate_policy_if_due(self, transition_count, create_action_function):
        """Append a point to `curve` if an evaluation is due at `transition_count`.

        `create_action_function()` returns the current policy as `compute_mean_return` takes it.
        It is called only when needed, and its duration counts as evaluation time.
        """
        if transition_count < self._next_evaluation:
            return
        interval = self._task.evaluation_interval
        self._next_evaluation = (transition_count // interval + 1) * interval
        training_s = self._get_elapsed_s() - self._evaluation_time_s
        mean_return = compute_mean_return(self._task, create_action_function())
        self.curve.append(CurvePoint(transition_count, round(training_s, 2), round(mean_return, 2)))
        self._evaluation_time_s = self._get_elapsed_s() - training_s
