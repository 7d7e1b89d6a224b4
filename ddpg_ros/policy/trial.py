"""One episode of random search: a perturbation of the weights, identified by a seed."""

import numpy as np
from pydantic import Field

from ddpg_ros.arrays import Array
from ddpg_ros.data.record import Record
from ddpg_ros.policy.weights import Weights


class Trial(Record):
    id: int = Field(gt=0, lt=2**63)
    """The `trial` column of its transitions. A reassigned trial keeps its id."""
    ticket: int
    """Unique for each assignment. An actor runs a ticket once."""
    seed: int = Field(ge=0, lt=2**32)
    step: float
    """The distance along the seed's direction; negative for the antithetic trial."""
    biases: bool

    def applied_to(self, weights: Weights) -> Weights:
        """Return the perturbed copy of `weights` that this trial evaluates."""
        offset = self.step * sample_direction(self.seed, weights, self.biases)
        return weights.add_offset(offset, weights.architecture.layer_tensor_names)


def sample_direction(seed: int, weights: Weights, include_biases: bool) -> Array:
    """Return a standard normal offset for all layers of `weights`, flattened."""
    names = weights.architecture.layer_tensor_names
    # Unlike Generator's, this stream is identical in every NumPy release, so all hosts agree.
    normal = np.random.RandomState(seed).standard_normal(weights.count_parameters(names))
    tensors = [weights.tensors[name] for name in names]
    mask = [np.full(tensor.size, include_biases or tensor.ndim > 1) for tensor in tensors]
    direction: Array = normal * np.concatenate(mask)
    return direction
