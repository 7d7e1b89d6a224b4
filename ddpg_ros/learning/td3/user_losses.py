"""Loads the loss functions that a task file names, and validates their results."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ddpg_ros.errors import RunError, describe_exception, prefix_errors
from ddpg_ros.task.user_functions import load_function


class UserLoss:
    """A user function of two arguments that returns a tensor."""

    def __init__(self, key: str, reference: str, parameter_names: tuple[str, str]) -> None:
        """`key` is the task key under `learner` that holds `reference`."""
        self._key_path = f"learner.{key}"
        with prefix_errors(self._key_path):
            self._function: Callable[..., Any] = load_function(reference, parameter_names)

    def compute_loss(self, first: Any, second: Any, expected_shape: tuple[int, ...]) -> Tensor:
        """Call the function. Raise RunError if it raises or its result has another shape."""
        try:
            loss = self._function(first, second)
        except Exception as error:
            raise RunError(
                f"the {self._key_path} function raised {describe_exception(error)}"
            ) from error
        if not isinstance(loss, Tensor) or loss.shape != expected_shape:
            raise RunError(
                f"the {self._key_path} function should return a tensor of shape "
                f"{tuple(expected_shape)}"
            )
        return loss
