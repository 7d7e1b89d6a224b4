"""Conversion between Gymnasium spaces and flat vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_ros.arrays import Array
from ddpg_ros.errors import InputError

_FIXED_SIZE_SPACES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


def validate_space(space: Any, name: str) -> None:
    """Raise an InputError that names `name` unless every leaf of `space` has a fixed size."""
    for _, leaf in _iterate_leaves(space):
        if not isinstance(leaf, _FIXED_SIZE_SPACES):
            raise InputError(f"sim.gym: {name} contains {leaf}, which has no fixed size")


class ObservationFlattener:
    """Maps each leaf of a nested space to one named observation. Discrete values are one-hot.

    Attributes:
        sizes: The number of elements of each observation, by name, in concatenation order.
    """

    def __init__(self, space: Any) -> None:
        self._leaves = list(_iterate_leaves(space))
        self.sizes: dict[str, int] = {}
        for path, leaf in self._leaves:
            name_parts = path if path and isinstance(space, spaces.Dict) else ("state", *path)
            name = "_".join(map(str, name_parts))
            if name in self.sizes:
                raise InputError(f"sim.gym: two leaves of observation_space are named '{name}'")
            self.sizes[name] = spaces.flatdim(leaf)

    def flatten_observation(self, observation: Any) -> Array:
        """Return the concatenated leaves of `observation`, shaped (sum of `sizes`,)."""
        vectors = []
        for path, leaf in self._leaves:
            value = observation
            for key in path:
                value = value[key]
            if not isinstance(leaf, spaces.Box):
                value = spaces.flatten(leaf, value)
            vectors.append(np.ravel(value))
        return vectors[0] if len(vectors) == 1 else np.concatenate(vectors)


def get_action_bounds(space: Any) -> tuple[Array, Array]:
    """Return the flat lower and upper bounds. Each discrete choice is a score in [-1, 1]."""
    low, high = [], []
    for _, leaf in _iterate_leaves(space):
        ones = np.ones(spaces.flatdim(leaf))
        low.append(leaf.low.ravel() if isinstance(leaf, spaces.Box) else -ones)
        high.append(leaf.high.ravel() if isinstance(leaf, spaces.Box) else ones)
    return np.concatenate(low, dtype=np.float64), np.concatenate(high, dtype=np.float64)


def convert_action(space: Any, command: Array) -> Any:
    """Convert a flat command to an element of `space`. Discrete choices take the highest score.

    Args:
        space: The action space.
        command: Shaped (flatdim(space),). Box elements are rounded in place to the Box's dtype.
    """
    if isinstance(space, spaces.Box):
        is_integer = np.issubdtype(space.dtype, np.integer)
        action = (command.round() if is_integer else command).astype(space.dtype)
        command[:] = action
        return action.reshape(space.shape)
    if isinstance(space, spaces.Discrete):
        return space.start + command.argmax()
    if isinstance(space, spaces.MultiBinary):
        return (command > 0).astype(np.int8).reshape(space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        choices = [scores.argmax() for scores in np.split(command, space.nvec.cumsum()[:-1])]
        return (space.start + np.reshape(choices, space.shape)).astype(space.dtype)
    subspaces = _get_subspaces(space)
    end_indices = np.cumsum([spaces.flatdim(subspace) for subspace in subspaces.values()])
    actions = list(map(convert_action, subspaces.values(), np.split(command, end_indices[:-1])))
    if isinstance(space, spaces.Dict):
        return dict(zip(subspaces, actions, strict=True))
    return tuple(actions)


def _get_subspaces(space: Any) -> dict[Any, Any]:
    return dict(space.spaces if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def _iterate_leaves(
    space: Any, path: tuple[Any, ...] = ()
) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, subspace in _get_subspaces(space).items():
            yield from _iterate_leaves(subspace, (*path, key))
    else:
        yield path, space
