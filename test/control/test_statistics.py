"""The control loop's diagnostics metrics."""

import numpy as np

from ddpg_ros.control.statistics import LoopStatistics

from support.tasks import load_arm_task, load_robot_task


def test_late_step_counts_as_overrun_and_pause_does_not():
    statistics = LoopStatistics(load_robot_task({"control.rate_hz": 10}))
    for at_ms, value in (0, 2), (100, 0), (300, -2), (400, None), (900, 1):
        if value is None:
            statistics.record_pause()
        else:
            statistics.record_step(at_ms * 10**6, 0.002, np.array([value]), {})
    metrics = statistics.pop_metrics()
    assert (metrics["overruns"], metrics["saturated_share"]) == (1, 0.5)
    assert metrics["latency_max_ms"] == 2
    assert statistics.pop_metrics() == {"rate_hz": 0, "overruns": 1}


def test_delta_action_saturates_at_max_change():
    statistics = LoopStatistics(load_arm_task({"action.max_change": [0.1, 0.1]}))
    statistics.record_step(0, 0, np.array([0.6, 0.25]), {"arm": np.array([0.2, 0.5])})
    assert statistics.pop_metrics()["saturated_share"] == 0.5
