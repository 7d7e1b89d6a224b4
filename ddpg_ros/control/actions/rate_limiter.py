"""The last stage of the safety limiter: the rate limit, and the stop command."""

import math
from array import array
from collections.abc import Mapping

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.task.measured_positions import find_measured_positions
from ddpg_ros.task.schema.task import Task

_FLOAT32_RELATIVE_STEP = 1.01 * 2**-24
"""Slightly more than half a unit in the last place, so it rounds to the adjacent float32."""


class RateLimiter:
    """Tracks the last command and limits its change. Commands are shaped (action_size,).

    Attributes:
        is_stopped: Whether the last command was the stop command, or there was none.
        measured_positions: By command element, the observation element with its position.
    """

    def __init__(self, task: Task) -> None:
        groups = task.actions.values()
        self.is_stopped = True
        self.measured_positions = find_measured_positions(task)
        self._stop_command = self._last_command = np.array(task.command.stop)
        self._is_held = np.isnan(self._stop_command)
        self._is_rate_limited = task.command.rate_limited
        self._max_rates = [
            rate for group in groups for rate in group.rate_limit or [0] * len(group.low)
        ]
        is_integer = np.concatenate([[bool(group.integer)] * len(group.low) for group in groups])
        self._is_integer = is_integer if is_integer.any() else None

    def limit_command(
        self, target: Array, observations: Mapping[str, Array], elapsed_s: float
    ) -> Array:
        """Return and store the command closest to `target` that `max_rate * elapsed_s` allows.

        After a stop command outside the bounds, the rate limit takes precedence over the bounds.
        """
        command = self._round_integers(target.astype(np.float64))
        if self._is_rate_limited:
            # In Python: for a command's few elements, NumPy's calls would take three times as long.
            max_changes = [rate * elapsed_s if rate else math.inf for rate in self._max_rates]
            if self._is_integer is not None:
                floored = np.floor(max_changes)
                max_changes = np.where(self._is_integer, floored, max_changes).tolist()
            last_command = self.get_last_command(observations).tolist()
            command = np.array([*map(_limit_change, command.tolist(), last_command, max_changes)])
        self._last_command, self.is_stopped = command, False
        return command

    def get_last_command(self, observations: Mapping[str, Array]) -> Array:
        """Return the rate limit's reference: after a stop, the measured position if available."""
        return self._get_measured_command(observations) if self.is_stopped else self._last_command

    def compute_stop_command(self, observations: Mapping[str, Array]) -> Array:
        """Return the stop command.

        If `observations` lacks a position, `hold` repeats the last command: a stale measurement
        would cause a step in the command.
        """
        if not self.measured_positions:
            return self._stop_command
        return np.where(self._is_held, self._get_measured_command(observations), self._stop_command)

    def is_stop_command_current(self, observations: Mapping[str, Array]) -> bool:
        """Return False if `hold` would repeat a position that a stopped robot may have left."""
        names = (measured.observation for measured in self.measured_positions.values())
        return not self.is_stopped or all(name in observations for name in names)

    def latch_stop_command(self, observations: Mapping[str, Array]) -> Array:
        """Return the stop command, and store it as the last command."""
        self._last_command, self.is_stopped = self.compute_stop_command(observations), True
        return self._last_command

    def _get_measured_command(self, observations: Mapping[str, Array]) -> Array:
        command = self._last_command.copy()
        for element, (name, index) in self.measured_positions.items():
            if name in observations:
                command[element] = observations[name][index]
        return self._round_integers(command)

    def _round_integers(self, command: Array) -> Array:
        if self._is_integer is None:
            return command
        return np.where(self._is_integer, command.round(), command)


def _limit_change(target: float, previous: float, max_change: float) -> float:
    """Return the float32 closest to `target` between it and `previous`, within `max_change`.

    If that interval contains no float32, return its exact end point.
    """
    if target > previous:
        exact = target if target < previous + max_change else previous + max_change
    elif target < previous:
        exact = target if target > previous - max_change else previous - max_change
    else:
        return previous
    change, rounded = exact - previous, array("f", (exact,))
    if (rounded[0] - exact) * change > 0:
        rounded[0] -= math.copysign(_FLOAT32_RELATIVE_STEP * rounded[0], change)
    nearest = rounded[0]
    return nearest if previous <= nearest <= exact or exact <= nearest <= previous else exact
