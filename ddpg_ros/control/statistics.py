"""The control loop's rate, latency, overruns and action saturation."""

import time
from collections import deque
from statistics import median

import numpy as np

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.policy.action_transforms import ActionScaler
from ddpg_ros.task.schema.task import Task

_OVERRUN_PERIODS = 1.5
"""A step that is more than this many periods after the previous one is an overrun."""
_SATURATION_MARGIN = 0.025
"""A command within this fraction of its range from a bound is saturated."""
_MAX_STEP_COUNT = 10_000


class LoopStatistics:
    """Accumulates the steps between two diagnostics reports."""

    def __init__(self, task: Task) -> None:
        period_s = np.inf if task.lockstep else task.period_s or np.inf
        self._max_interval_ns = 1e9 * _OVERRUN_PERIODS * period_s
        self._scaler = ActionScaler(TaskSpec.from_task(task.copy_without_base()))
        self._steps: deque[tuple[float, Array, ArrayDict]] = deque(maxlen=_MAX_STEP_COUNT)
        self._last_step_ns: int | None = None
        self._overrun_count = 0
        self._window_started_at = time.monotonic()

    def record_step(
        self, now_ns: int, latency_s: float, command: Array, observations: ArrayDict
    ) -> None:
        """Add a step that sent `command` after `latency_s`."""
        if self._last_step_ns is not None:
            self._overrun_count += now_ns - self._last_step_ns > self._max_interval_ns
        self._steps.append((latency_s, command, observations))
        self._last_step_ns = now_ns

    def record_pause(self) -> None:
        """Exclude the interval before the next step from the overruns."""
        self._last_step_ns = None

    def pop_metrics(self) -> dict[str, float]:
        """Return the metrics since the last call, by diagnostics key. `overruns` is cumulative."""
        now, steps = time.monotonic(), list(self._steps)
        self._steps.clear()
        rate_hz = len(steps) / (now - self._window_started_at)
        metrics = {"rate_hz": rate_hz, "overruns": self._overrun_count}
        self._window_started_at = now
        if steps:
            latencies_s, commands, observations = zip(*steps, strict=True)
            measured = {
                name: np.array([row[name] for row in observations])
                for name in self._scaler.measured
            }
            actions = self._scaler.to_action(np.array(commands), measured)
            metrics |= {
                "latency_median_ms": 1e3 * median(latencies_s),
                "latency_max_ms": 1e3 * max(latencies_s),
                "saturated_share": float(np.mean(np.abs(actions) > 1 - 2 * _SATURATION_MARGIN)),
            }
        return metrics
