"""The comparison report must show a run that missed its threshold as a bound, not as a cost."""

import pytest

from support.tasks import REPOSITORY


@pytest.fixture
def report_factory(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    from comparison_run import ALGORITHM_KEY
    from report import Report

    def create_report(**evaluations_by_algorithm):
        """Create one Hopper run for each (transition_count, mean_return) evaluation."""
        return Report(
            {ALGORITHM_KEY: algorithm, "task": "Hopper", "seed": seed, "curve": [[count, 1, value]]}
            for algorithm, evaluations in evaluations_by_algorithm.items()
            for seed, (count, value) in enumerate(evaluations)
        )

    return create_report


@pytest.mark.parametrize(
    ("ddpg_ros_returns", "baseline_returns", "expected_ratio"),
    [
        ([2500, 2500, 0], [2500, 2500, 0], "3.0"),
        ([2500, 2500, 2500], [2500, 0, 0], "over 3.0"),
        ([0, 2500, 2500], [2500, 2500, 2500], "under 3.0"),
        ([0, 0, 0], [0, 0, 0], "unknown"),
    ],
)
def test_cost_ratio_is_bound_when_median_depends_on_run_below_threshold(
    report_factory, ddpg_ros_returns, baseline_returns, expected_ratio
):
    report = report_factory(
        ddpg_ros=zip([10, 20, 30], ddpg_ros_returns, strict=True),
        sb3_td3=zip([50, 60, 70], baseline_returns, strict=True),
    )
    baseline_cost = report.compute_cost("sb3_td3", "Hopper", "transitions")
    ddpg_ros_cost = report.compute_cost("ddpg_ros", "Hopper", "transitions")
    assert (baseline_cost / ddpg_ros_cost).to_text(1) == expected_ratio


def test_cost_is_none_with_fewer_than_three_seeds(report_factory):
    report = report_factory(ddpg_ros=[(10, 2500)] * 2)
    assert report.compute_cost("ddpg_ros", "Hopper", "seconds") is None


def test_report_formats_all_six_tasks_from_saved_curves(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    from comparison import load_records
    from report import Report

    assert Report(load_records()).format_tables().count("(6 tasks)") == 4
