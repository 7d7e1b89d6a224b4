"""The running mean and variance of a policy's inputs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ddpg_ros.arrays import Array

_MIN_STD = 1e-6


@dataclass
class Normaliser:
    """Statistics of each element of the flattened and concatenated inputs."""

    count: int
    mean: Array
    variance: Array

    @classmethod
    def from_size(cls, input_size: int) -> "Normaliser":
        """Return the identity normaliser."""
        return cls(0, np.zeros(input_size), np.ones(input_size))

    def update_statistics(self, inputs: Mapping[str, Array]) -> None:
        """Add the rows of `inputs`: arrays shaped (rows, ...), in the policy's input order."""
        columns = [values.reshape(len(values), -1) for values in inputs.values()]
        rows = np.concatenate(columns, axis=1, dtype=np.float64)
        self.count += len(rows)
        fraction = len(rows) / self.count
        shift = rows.mean(axis=0) - self.mean
        self.mean = self.mean + fraction * shift
        previous_variance = self.variance + fraction * shift**2
        self.variance = (1 - fraction) * previous_variance + fraction * rows.var(axis=0)

    def compute_mean_and_scale(self) -> tuple[Array, Array]:
        """Return the mean and the inverse standard deviation, in float32."""
        std = np.sqrt(self.variance)
        # A constant input gets a scale of 1, so that its first change is not amplified.
        scale = 1 / np.where(std < _MIN_STD, 1, std)
        return self.mean.astype(np.float32), scale.astype(np.float32)
