"""A policy that is loaded on an inference backend."""

import math
import time
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ddpg_ros.arrays import Array, is_all_finite
from ddpg_ros.data.spec import split_vector
from ddpg_ros.errors import InputError
from ddpg_ros.policy.action_transforms import ActionScaler
from ddpg_ros.policy.backends.numpy import NumpyBackend
from ddpg_ros.policy.weights import Weights
from ddpg_ros.task.schema.base import LAST_COMMAND
from ddpg_ros.task.schema.learner import LearnerSettings


class Policy:
    """Computes actions and commands from fixed weights."""

    compute_action: Callable[[Mapping[str, Array]], Array]
    """Map validated inputs, named as in `spec.inputs`, to an action in [-1, 1].

    The action is shaped (action_size,). A non-finite one raises RunError.
    """

    def __init__(
        self, weights: Weights, device: str = "cpu", settings: LearnerSettings | None = None
    ) -> None:
        """Load `weights` on `device`. User networks need the task's learner `settings`."""
        self.weights = weights
        self.spec = weights.spec
        self.observation_shapes = weights.spec.policy_shapes
        self.origin = weights.origin
        self.created_at = time.monotonic()
        self.perturbable_names = weights.architecture.layer_tensor_names
        """The names of the tensors that parameter noise may change."""
        self._device = device
        self._settings = settings
        if not weights.architecture.is_built_in:
            weights.architecture.check_user_networks(settings)
            from ddpg_ros.policy.backends.torch import TorchBackend

            backend = TorchBackend(weights, device, settings)
            self.compute_action = backend.compute_action
            self.perturbable_names = backend.perturbable_names
        elif device != "cpu":
            from ddpg_ros.policy.backends.cuda import CudaBackend

            self.compute_action = CudaBackend(weights).compute_action
        else:
            self.compute_action = NumpyBackend(weights).compute_action

    @cached_property
    def _scaler(self) -> ActionScaler:
        return ActionScaler(self.spec)

    def copy_with_weights(self, weights: Weights) -> "Policy":
        """Return a policy for `weights` with the same device and settings."""
        return Policy(weights, self._device, self._settings)

    def act(
        self, obs: ArrayLike | Mapping[str, ArrayLike], last_command: ArrayLike | None = None
    ) -> Array:
        """Return the command for one observation, within the bounds and without a rate limit.

        Args:
            obs: Values in sensor units: by name, or concatenated in the task's order.
            last_command: Required if the policy was trained under a rate limit.

        Returns:
            The command in command units, shaped (action_size,).
        """
        spec = self.spec
        if not isinstance(obs, Mapping):
            vector = _convert_input("the observation", obs, (spec.observation_size,))
            obs = split_vector(spec.policy_observations, vector)
        shapes = {
            observation.name: observation.shape
            for observation in spec.observations
            if observation.policy or observation.name in self._scaler.measured
        }
        if missing := [name for name in shapes if name not in obs]:
            raise InputError(f"the observation lacks {', '.join(missing)}; pass all by name")
        inputs = {name: _convert_input(name, obs[name], shape) for name, shape in shapes.items()}
        if spec.sees_last_command:
            if last_command is None:
                raise InputError("this policy was trained under a rate limit: pass last_command")
            inputs[LAST_COMMAND] = _convert_input(LAST_COMMAND, last_command, (spec.action_size,))
        return self._scaler.to_command(self.compute_action(inputs), inputs)


def _convert_input(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    vector = np.asarray(values, np.float64).ravel()
    if len(vector) != math.prod(shape):
        raise InputError(f"{name} has {len(vector)} values, not {math.prod(shape)}")
    if not is_all_finite(vector):
        raise InputError(f"{name} contains NaN or inf")
    return vector.reshape(shape)
