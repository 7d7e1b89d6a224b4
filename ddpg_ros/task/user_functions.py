"""Loading and calling of the user functions that a task references."""

import inspect
import runpy
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_ros.arrays import Array, is_all_finite
from ddpg_ros.errors import InputError, RunError, describe_exception, suggest_name

# The positional parameters of each kind of user function.
STEP_PARAMETERS = "obs", "action", "next_obs"
FEATURE_PARAMETERS = ("obs",)
RESET_PARAMETERS = ("robot",)
WORLD_RESET_PARAMETERS = "model", "data", "random"


class NumericFunction:
    """Wraps a user function, and validates that it returns `size` finite numbers."""

    def __init__(self, name: str, function: Callable[..., Any], size: int) -> None:
        self._name = name
        self._function = function
        self._size = size

    @classmethod
    def from_reference(
        cls, name: str, reference: str, parameter_names: tuple[str, ...], size: int = 1
    ) -> "NumericFunction":
        """Load the function `reference`. `name` identifies it in error messages."""
        return cls(name, load_function(reference, parameter_names), size)

    def __call__(self, *arguments: Any) -> Array:
        """Return the result as float64, shaped (size,). Raises RunError on failure."""
        try:
            result = self._function(*arguments)
            values = np.array(result, np.float64).ravel()
        except Exception as error:
            raise RunError(
                f"the {self._name} function raised {describe_exception(error)}"
            ) from error
        if len(values) != self._size or not is_all_finite(values):
            expected = "one finite number" if self._size == 1 else f"{self._size} finite numbers"
            raise RunError(f"the {self._name} function returned {result!r}, not {expected}")
        return values


def load_function(reference: str, parameter_names: tuple[str, ...]) -> Callable[..., Any]:
    """Import a user function and validate its signature.

    Args:
        reference: `FILE.py:name` or `module:name`.
        parameter_names: The positional arguments that the function must accept.

    Raises:
        InputError: The import failed, or the function is missing or has another signature.
    """
    source, _, name = reference.rpartition(":")
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"{source}: no such file")
    try:
        namespace = _load_namespace(source)
    except Exception as error:
        raise InputError(f"importing {source} raised {describe_exception(error)}") from error
    function_names = [member for member, value in namespace.items() if callable(value)]
    if name not in function_names:
        raise InputError(f"{source} has no function '{name}'; {suggest_name(name, function_names)}")
    function: Callable[..., Any] = namespace[name]
    try:
        inspect.signature(function).bind(*parameter_names)
    except TypeError:
        raise InputError(f"'{name}' should take ({', '.join(parameter_names)})") from None
    return function


@cache
def _load_namespace(source: str) -> dict[str, Any]:
    """Execute each file once, so that its functions have the same globals."""
    if not source.endswith(".py"):
        return vars(import_module(source))
    sys.path.append(str(Path(source).parent))
    return runpy.run_path(source)
