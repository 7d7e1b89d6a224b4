"""Eager torch inference, for policies with user networks."""

from collections.abc import Mapping

import torch

from ddpg_ros.arrays import Array
from ddpg_ros.errors import RunError, describe_exception
from ddpg_ros.policy.backends.numpy import require_finite_action
from ddpg_ros.policy.networks import PolicyNetwork
from ddpg_ros.policy.user_networks import iterate_non_norm_parameters
from ddpg_ros.policy.weights import Weights
from ddpg_ros.task.schema.learner import LearnerSettings


class TorchBackend:
    """Runs `PolicyNetwork` on one row."""

    def __init__(self, weights: Weights, device: str, settings: LearnerSettings | None) -> None:
        if settings:
            torch.set_num_threads(settings.threads)
        self._device = device
        self._input_names = [spec.name for spec in weights.spec.inputs]
        self._network = PolicyNetwork.from_weights(weights, settings, device)
        self.perturbable_names = [name for name, _ in iterate_non_norm_parameters(self._network)]

    def compute_action(self, inputs: Mapping[str, Array]) -> Array:
        """See `Policy.compute_action`."""
        row = {
            name: torch.tensor(inputs[name][None], dtype=torch.float32, device=self._device)
            for name in self._input_names
        }
        try:
            with torch.no_grad():
                action = self._network(row)
        except Exception as error:
            raise RunError(f"the user's network raised {describe_exception(error)}") from error
        return require_finite_action(action[0].cpu().numpy())
