"""The float32 rounding of the rate limit."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ddpg_ros.control.actions.rate_limiter import _limit_change

NUMBERS = st.floats(-1e6, 1e6).map(lambda x: round(x, 12))


def test_change_is_exact_when_interval_contains_no_float32():
    assert _limit_change(-4e-122, -5e-122, 1) == -4e-122
    assert _limit_change(1, 0.3, 1e-12) == 0.3 + 1e-12


@settings(derandomize=True, max_examples=500, deadline=None)
@given(NUMBERS, NUMBERS, NUMBERS.map(abs))
def test_limited_command_is_allowed_float32_closest_to_target(target, previous, max_change):
    exact = float(np.clip(target, previous - max_change, previous + max_change))
    command = _limit_change(target, previous, max_change)
    assert min(previous, exact) <= command <= max(previous, exact)
    nearest = np.float32(exact)
    neighbours = map(float, [nearest, *np.nextafter(nearest, np.float32([-np.inf, np.inf]))])
    allowed = [
        value for value in neighbours if min(previous, exact) <= value <= max(previous, exact)
    ]
    assert command == min(allowed or [exact], key=lambda value: abs(value - exact))
