"""Exploration in policy space, [-1, 1]: the noise processes, their schedule and the warm-up."""

import math
from typing import Protocol

import numpy as np

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.policy.policy import Policy
from ddpg_ros.task.schema.task import Task

_DEFAULT_FINAL_SCALE = 0.33
_DEFAULT_ANNEAL_STEPS = 30_000
_DEFAULT_FINE_TUNING_SCALE = 1 / 3
_NOISE_BLOCK_SIZE = 32
_STD_ADAPTATION_FACTOR = 1.01
_RESERVOIR_SIZE = 16
_WARMUP_STD = 0.85
"""The tanh of a normal variable with this standard deviation is nearly uniform."""


class Explorer:
    """Computes a policy's action with the noise that `task.exploration` specifies.

    Attributes:
        scale: The value of the parameter `exploration.scale`, which may change at any time.
        noise: The process that `exploration.kind` selects.
    """

    def __init__(self, task: Task, rng: np.random.Generator, evaluating: bool) -> None:
        """With `evaluating`, `exploration.evaluation_chance` applies in deploy mode too."""
        self._settings = settings = task.exploration
        self._rng = rng
        self._is_training = task.training
        self._action_size = len(task.command.low)
        self._evaluation_chance = settings.evaluation_chance if evaluating or task.training else 0.0
        self._fine_tuning_scale = 1 if settings.noise else _DEFAULT_FINE_TUNING_SCALE
        self._has_default_noise = settings.kind == "gaussian" and not settings.noise
        self._has_schedule = bool(settings.anneal_steps) or settings.final_scale is not None
        self.scale = settings.scale
        std = np.array(task.exploration_noise)
        self.noise: Noise
        if settings.kind == "ou":
            self.noise = OrnsteinUhlenbeckNoise(std, np.array(settings.ou_theta), rng)
        elif settings.kind == "parameter":
            self.noise = ParameterNoise(std[0], settings.parameter_deviation, rng)
        else:
            self.noise = GaussianNoise(std, rng)

    def select_action(
        self, policy: Policy, inputs: ArrayDict, is_evaluating: bool = False
    ) -> Array:
        """Return the unclipped action, shaped (action_size,), for the policy's named `inputs`."""
        is_exploring = self._is_training and not is_evaluating
        if not is_exploring and not self._sample_bernoulli(self._evaluation_chance):
            return policy.compute_action(inputs)
        random_chance = self._settings.random_chance * min(self.scale, 1)
        if is_exploring and self._sample_bernoulli(random_chance):
            return self._rng.uniform(-1, 1, self._action_size)
        origin = policy.origin
        scale = self.scale * (self._fine_tuning_scale if origin.pretrained else 1)
        # The run's transition count, which a resumed or late actor has from its weights.
        scale *= self._compute_anneal_scale(origin.transitions, origin.pretrained)
        return self.noise.sample_action(policy, inputs, scale)

    def _compute_anneal_scale(self, transition_count: int, is_fine_tuning: bool) -> float:
        """Without a schedule in the task, only the default noise of a run from scratch anneals."""
        if not self._has_schedule and (is_fine_tuning or not self._has_default_noise):
            return 1.0
        settings = self._settings
        final_scale = _DEFAULT_FINAL_SCALE if settings.final_scale is None else settings.final_scale
        fraction = min(1.0, transition_count / (settings.anneal_steps or _DEFAULT_ANNEAL_STEPS))
        return 1 + fraction * (final_scale - 1)

    def _sample_bernoulli(self, probability: float) -> bool:
        return bool(probability) and self._rng.random() < probability


class Noise(Protocol):
    """An exploration noise process."""

    def begin_episode(self) -> None:
        """Reset the per-episode state."""

    def sample_action(self, policy: Policy, inputs: ArrayDict, scale: float) -> Array:
        """Return the unclipped noisy action. `scale` multiplies the standard deviation."""


class GaussianNoise:
    """Independent normal noise, with one `std` for all action elements or one per element."""

    def __init__(self, std: Array, rng: np.random.Generator) -> None:
        self._std = std
        self._rng = rng
        self._samples: list[Array] = []
        """Sampled in blocks to amortise the per-call overhead of the generator."""

    def begin_episode(self) -> None:
        """Do nothing: the samples are independent."""

    def sample_action(self, policy: Policy, inputs: ArrayDict, scale: float) -> Array:
        """Return the policy's action plus `scale` times the next sample."""
        action = policy.compute_action(inputs)
        if not self._samples:
            shape = _NOISE_BLOCK_SIZE, len(action)
            self._samples += [*self._std * self._rng.standard_normal(shape)]
        noisy_action: Array = action + scale * self._samples.pop(0)
        return noisy_action


class OrnsteinUhlenbeckNoise:
    """Temporally correlated noise: `x = (1 - theta) * x + std * N(0, 1)` in every step."""

    def __init__(self, std: Array, theta: Array, rng: np.random.Generator) -> None:
        self._std = std
        self._theta = theta
        self._rng = rng
        self.begin_episode()

    def begin_episode(self) -> None:
        """Reset the state to zero."""
        self._state = np.zeros(1)

    def sample_action(self, policy: Policy, inputs: ArrayDict, scale: float) -> Array:
        """Advance the state, and return the policy's action plus `scale` times it."""
        action = policy.compute_action(inputs)
        increment = self._std * self._rng.standard_normal(len(action))
        self._state = (1 - self._theta) * self._state + increment
        noisy_action: Array = action + scale * self._state
        return noisy_action


class ParameterNoise:
    """Adaptive parameter-space noise (Plappert et al., 2018).

    An episode keeps its parameter offset, also when newer weights arrive. `std` adapts so that the
    RMS difference between perturbed and unperturbed actions approaches `target_distance`.
    """

    def __init__(self, target_distance: float, std: float, rng: np.random.Generator) -> None:
        self.std = std
        self._target_distance = target_distance
        self._rng = rng
        self._offset: Array | None = None
        self._policies: tuple[Policy, Policy] | None = None
        """The latest policy, and its perturbed copy."""
        self._reservoir: list[ArrayDict] = []
        """A uniform sample of the episode's inputs."""
        self._step_count = 0
        self._scale = 1.0

    def begin_episode(self) -> None:
        """Adapt `std` to the last episode's action distance, and discard the offset."""
        if self._policies and self._reservoir:
            unperturbed, perturbed = self._policies
            differences = [
                perturbed.compute_action(inputs) - unperturbed.compute_action(inputs)
                for inputs in self._reservoir
            ]
            distance = np.sqrt(np.mean(np.square(differences)))
            is_above_target = distance > self._scale * self._target_distance
            self.std *= 1 / _STD_ADAPTATION_FACTOR if is_above_target else _STD_ADAPTATION_FACTOR
        self._offset, self._policies, self._reservoir, self._step_count = None, None, [], 0

    def sample_action(self, policy: Policy, inputs: ArrayDict, scale: float) -> Array:
        """Return the perturbed policy's action. `scale` is read once per episode."""
        if self._policies is None or self._policies[0] is not policy:
            count = policy.weights.count_parameters(policy.perturbable_names)
            if self._offset is None or len(self._offset) != count:
                self._scale = scale if self._target_distance else 0.0
                self._offset = self._scale * self.std * self._rng.standard_normal(count)
            perturbed_weights = policy.weights.add_offset(self._offset, policy.perturbable_names)
            self._policies = policy, policy.copy_with_weights(perturbed_weights)
        self._step_count += 1
        if len(self._reservoir) < _RESERVOIR_SIZE:
            self._reservoir.append(inputs)
        elif (index := self._rng.integers(self._step_count)) < _RESERVOIR_SIZE:
            self._reservoir[index] = inputs
        return self._policies[1].compute_action(inputs)


class RandomWalk:
    """Warm-up actions that cover [-1, 1] and are low-pass filtered to protect real motors."""

    def __init__(self, action_size: int, smoothing_s: float, rng: np.random.Generator) -> None:
        """`smoothing_s` is the time constant; with 0, the actions are independent."""
        self._smoothing_s = smoothing_s
        self._rng = rng
        self.reset_state(np.zeros(action_size))

    def reset_state(self, action: Array) -> None:
        """Continue from `action`, shaped (action_size,)."""
        self._state = np.arctanh(np.clip(action, -0.99, 0.99))

    def sample_action(self, elapsed_s: float) -> Array:
        """Return the action `elapsed_s` after the previous one."""
        decay = math.exp(-elapsed_s / self._smoothing_s) if self._smoothing_s else 0.0
        sample = self._rng.normal(0, _WARMUP_STD, len(self._state))
        self._state = decay * self._state + math.sqrt(1 - decay**2) * sample
        action: Array = np.tanh(self._state)
        return action
