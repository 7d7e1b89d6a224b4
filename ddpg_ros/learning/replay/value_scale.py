"""Estimates the scale of the values from the rewards in the replay buffer."""

import math

import numpy as np

from ddpg_ros.arrays import Array


class ValueScaleEstimator:
    """Accumulates sums of the reward and of `1 - discount`, the termination probability."""

    def __init__(self, reward_size: int) -> None:
        self._row_count = 0
        self._termination_sum = self._termination_square_sum = 0.0
        self._reward_sum, self._reward_square_sum, self._product_sum = np.zeros((3, reward_size))

    def add_rows(self, reward: Array, discount: Array) -> None:
        """Add `reward`, shaped (rows, reward_size), and `discount`, shaped (rows,)."""
        reward, termination = reward.astype(np.float64), 1 - discount.astype(np.float64)
        self._row_count += len(termination)
        self._termination_sum += termination.sum()
        self._termination_square_sum += float(termination @ termination)
        self._reward_sum += reward.sum(axis=0)
        self._reward_square_sum += np.square(reward).sum(axis=0)
        self._product_sum += termination @ reward

    def estimate_scale(self) -> float:
        """Return half the standard deviation of a return whose steps are independent.

        It is rounded to a power of sqrt(2), so that it rarely changes.
        """
        termination_sum = max(self._termination_sum, 1e-3 * self._row_count)
        mean_value = self._reward_sum / termination_sum
        # The sum of squared TD errors of a critic that always returns `mean_value`.
        squared_errors = (
            self._reward_square_sum
            - 2 * mean_value * self._product_sum
            + mean_value**2 * self._termination_square_sum
        )
        if squared_errors.sum() <= 1e-10 * self._reward_square_sum.sum():
            return 1.0
        return math.pow(2, round(math.log2(squared_errors.mean() / termination_sum / 4)) / 2)
