"""The chain of transforms from a policy-space action in [-1, 1] to a bounded command."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.data.spec import DeltaSpec, TaskSpec

ArrayConverter = Callable[[Array], Any]
"""Converts a float64 constant to the caller's array type, such as `torch.as_tensor`."""


class ActionTransform(Protocol):
    """One stage of the chain. The forward path never requires an inverse."""

    def apply_transform(self, values: Any, observations: Mapping[str, Any]) -> Any:
        """Return the next stage's input for `values`, shaped (..., action_size)."""


class ScaleTransform:
    """Maps [-1, 1] to [low, high], or to [-limit, limit] for a delta or residual element."""

    def __init__(self, spec: TaskSpec, asarray: ArrayConverter) -> None:
        low, high = np.array(spec.low), np.array(spec.high)
        midpoint, half_range = (high + low) / 2, (high - low) / 2
        for delta in spec.changes:
            midpoint[delta.element], half_range[delta.element] = 0, delta.limit
        self._midpoint, self._half_range = asarray(midpoint), asarray(half_range)
        self._divisor = asarray(np.where(half_range, half_range, 1))

    def apply_transform(self, values: Any, observations: Mapping[str, Any]) -> Any:
        """Return `values` in command units."""
        return self._midpoint + self._half_range * values

    def invert_transform(self, values: Any, observations: Mapping[str, Any]) -> Any:
        """Return `values` in policy space. An element with `low == high` is not scaled."""
        return (values - self._midpoint) / self._divisor


class DeltaTransform:
    """Adds the measured positions in one observation to the elements that are deltas."""

    def __init__(
        self, deltas: Sequence[DeltaSpec], action_size: int, asarray: ArrayConverter
    ) -> None:
        """All `deltas` refer to the same observation."""
        self._name = deltas[0].measured.observation
        # A gather and a mask, since ONNX export supports no in-place write.
        self._indices, mask = [deltas[0].measured.offset] * action_size, np.zeros(action_size)
        for delta in deltas:
            self._indices[delta.element], mask[delta.element] = delta.measured.offset, 1
        self._mask = asarray(mask)

    def apply_transform(self, values: Any, observations: Mapping[str, Any]) -> Any:
        """Return `values` plus the observed reference."""
        return values + self._select_reference(observations)

    def invert_transform(self, values: Any, observations: Mapping[str, Any]) -> Any:
        """Return `values` minus the observed reference."""
        return values - self._select_reference(observations)

    def _select_reference(self, observations: Mapping[str, Any]) -> Any:
        return observations[self._name][..., self._indices] * self._mask


class ResidualTransform(DeltaTransform):
    """Adds the base policy's command, which is the observation `base_command`."""


class ActionScaler:
    """Applies a task's action transforms, then its bounds.

    Actions and commands are shaped (..., action_size), and observations (..., size) with the same
    leading axes. The stateful rate limit follows in `control.actions.rate_limiter`.

    Attributes:
        low: The lower bounds in command units, rounded inward to float32 values.
        high: The upper bounds, likewise.
        measured: The names of the observations that the transforms read.
    """

    def __init__(self, spec: TaskSpec, asarray: ArrayConverter = np.asarray) -> None:
        """With an `asarray` other than NumPy's, only `apply_transforms` may be called."""
        self.low, self.high = _round_bounds_inward(np.array(spec.low), np.array(spec.high))
        deltas_by_name: dict[str, list[DeltaSpec]] = {}
        for delta in spec.changes:
            deltas_by_name.setdefault(delta.measured.observation, []).append(delta)
        self.measured = set(deltas_by_name)
        offset_type = ResidualTransform if spec.base else DeltaTransform
        chain: list[ScaleTransform | DeltaTransform] = [ScaleTransform(spec, asarray)]
        chain += [offset_type(deltas, len(spec.low), asarray) for deltas in deltas_by_name.values()]
        self._transforms: Sequence[ActionTransform] = chain
        self._inverses = [transform.invert_transform for transform in reversed(chain)]

    def apply_transforms(self, action: Any, observations: Mapping[str, Any]) -> Any:
        """Return the unclipped command. It accepts NumPy arrays and torch tensors."""
        for transform in self._transforms:
            action = transform.apply_transform(action, observations)
        return action

    def to_command(self, action: Array, observations: Mapping[str, Array]) -> Array:
        """Return the command for `action`, within the bounds and the maximum delta."""
        # Exploration noise must not extend a delta beyond its limit.
        action = np.clip(action, -1, 1) if self.measured else action
        return self.clip_command(self.apply_transforms(action, observations))

    def clip_command(self, command: Array) -> Array:
        """Clip to the bounds and round to float32, so any float field carries the stored value."""
        clipped: Array = np.minimum(np.maximum(command.astype(np.float32), self.low), self.high)
        return clipped

    def limit_command(self, command: Array, observations: Mapping[str, Array]) -> Array:
        """Restrict an external command to the bounds and the maximum delta."""
        if not self.measured:
            return self.clip_command(command)
        return self.to_command(self.to_action(command, observations), observations)

    def to_action(self, command: Array, observations: Mapping[str, Array]) -> Array:
        """Return the unclipped inverse of `apply_transforms`."""
        for invert_transform in self._inverses:
            command = invert_transform(command, observations)
        return command

    def compute_action(self, command: Array, observations: Mapping[str, Array]) -> Array:
        """Return the policy-space action closest to `command`, as float32 in [-1, 1]."""
        return np.clip(self.to_action(command, observations), -1, 1).astype(np.float32)


def _round_bounds_inward(low: Array, high: Array) -> tuple[Array, Array]:
    """Return the nearest float32 values inside the bounds: float32(0.3) is above 0.3."""
    low32, high32 = low.astype(np.float32), high.astype(np.float32)
    low32 = np.where(low32 < low, np.nextafter(low32, np.float32(np.inf)), low32)
    high32 = np.where(high32 > high, np.nextafter(high32, np.float32(-np.inf)), high32)
    # Bounds with no float32 value between them are not rounded.
    return np.where(low32 <= high32, low32, low), np.where(low32 <= high32, high32, high)
