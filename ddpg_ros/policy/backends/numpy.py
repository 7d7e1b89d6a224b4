"""Inference of the built-in network on NumPy, which lets an actor run without torch."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.errors import RunError
from ddpg_ros.policy.weights import LAYER_NORM_EPSILON, Weights

# Arrays, since NumPy would convert a Python scalar in each call.
_ZERO, _ONE, _MINUS_ONE = (np.array(value, np.float32) for value in (0, 1, -1))


def _apply_elu(x: Array) -> Array:
    # Nested in one expression, NumPy's overloads take mypy minutes.
    negative: Array = np.minimum(x, _ZERO)
    exponential: Array = np.expm1(negative)
    y: Array = np.maximum(x, exponential)
    return y


def _clip_values(x: Array, low: Array = _MINUS_ONE, high: Array = _ONE) -> Array:
    # Several times faster than `np.clip` on short vectors.
    raised: Array = np.maximum(x, low)
    y: Array = np.minimum(raised, high)
    return y


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "elu": _apply_elu,
    "relu": lambda x: np.maximum(x, _ZERO),
    "silu": lambda x: x * (0.5 + 0.5 * np.tanh(0.5 * x)),
    "tanh": np.tanh,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "clip": _clip_values,
}


def require_finite_action(action: Array) -> Array:
    """Return a squashed `action`, or raise RunError: finite weights can still overflow."""
    if not math.isfinite(sum(action.tolist())):
        raise RunError("the policy's output is not finite: the forward pass returned NaN or inf")
    return action


class NumpyBackend:
    """The forward pass of `PolicyNetwork` for one row."""

    def __init__(self, weights: Weights) -> None:
        architecture = weights.architecture
        tensors = [weights.tensors[name] for name in architecture.layer_tensor_names]
        if architecture.layer_norm:
            # With centred weights and biases, a layer's output has zero mean before LayerNorm.
            tensors[:-2] = [tensor - tensor.mean(-1, keepdims=True) for tensor in tensors[:-2]]
        *self._hidden_layers, self._output_layer = zip(tensors[::2], tensors[1::2], strict=True)
        self._input_names = [spec.name for spec in weights.spec.inputs]
        self._mean, self._scale = weights.mean, weights.scale
        limit = architecture.input_limit or math.inf
        self._low, self._high = np.array(-limit, np.float32), np.array(limit, np.float32)
        self._has_layer_norm = architecture.layer_norm
        self._activate = _ACTIVATIONS[architecture.activation]
        self._squash = _ACTIVATIONS[architecture.squash]

    def compute_action(self, inputs: Mapping[str, Array]) -> Array:
        """See `Policy.compute_action`."""
        x: Array = np.concatenate(
            [inputs[name] for name in self._input_names], None, dtype=np.float32
        )
        x = _clip_values((x - self._mean) * self._scale, self._low, self._high)
        for weight, bias in self._hidden_layers:
            x = x.dot(weight)
            x += bias
            if self._has_layer_norm:
                x *= (float(x.dot(x)) / len(x) + LAYER_NORM_EPSILON) ** -0.5
            x = self._activate(x)
        weight, bias = self._output_layer
        x = x.dot(weight)
        x += bias
        return require_finite_action(self._squash(x))
