"""The array types, and helpers that all packages use on them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ArrayDict = dict[str, Array]

FLOAT32_MAX = float(np.finfo(np.float32).max)


def is_all_finite(values: Array) -> bool:
    """Return whether all `values` are finite in float32, the dtype of the networks."""
    # On the short vectors of a control step, Python is several times faster than NumPy.
    if values.ndim == 1 and len(values) < 100 and math.hypot(*values.tolist()) <= FLOAT32_MAX:
        return True
    # A comparison with NaN is false.
    return bool(np.abs(values).max(initial=0) <= FLOAT32_MAX)


def make_read_only(values: Array) -> Array:
    """Return `values`, made read-only so that a user function cannot alter a stored array."""
    values.setflags(write=False)
    return values
