"""Evaluates the task's feature functions."""

from collections.abc import Mapping

from ddpg_ros.arrays import Array, ArrayDict, make_read_only
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.user_functions import FEATURE_PARAMETERS, NumericFunction


class Features:
    """The functions of `task.features`, in the task's order."""

    def __init__(self, task: Task) -> None:
        self._functions = {
            name: NumericFunction.from_reference(
                f"features.{name}", feature.function, FEATURE_PARAMETERS, feature.size
            )
            for name, feature in task.features.items()
        }

    def compute_features(self, observations: Mapping[str, Array], keep: str = "") -> ArrayDict:
        """Return `observations` plus every feature, shaped (size,).

        Args:
            observations: One step's observations, by name.
            keep: The name of a feature in `observations` that is not recomputed.

        Raises:
            RunError: A function raised or returned an invalid value.
        """
        values = dict(observations)
        for name, function in self._functions.items():
            if name != keep:
                values[name] = make_read_only(function(dict(values)))
        return values
