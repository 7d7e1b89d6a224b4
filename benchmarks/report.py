"""Tables and learning curves of the comparison. Each result is the median over seeds."""

from collections import defaultdict
from statistics import geometric_mean, median, median_low
from typing import NamedTuple

from benchmark_tasks import LONG_TASKS, MAX_TRANSITIONS, SHORT_TASKS, TASKS
from comparison_run import ALGORITHM_KEY, DDPG_ROS
from evaluator import CurvePoint
from tables import format_header, format_row

SB3_TD3, SBX_ALGORITHMS = "sb3_td3", ("sbx_td3", "sbx_sac")
LABELS = {DDPG_ROS: "ddpg_ros", SB3_TD3: "SB3 TD3", "sbx_td3": "SBX TD3", "sbx_sac": "SBX SAC"}
MIN_SEED_COUNT = 3


class CensoredValue(NamedTuple):
    """An exact value, or a bound on it. With both flags set, the value is unknown."""

    value: float
    is_lower_bound: bool = False
    is_upper_bound: bool = False

    def __truediv__(self, divisor):
        return CensoredValue(
            self.value / divisor.value,
            self.is_lower_bound or divisor.is_upper_bound,
            self.is_upper_bound or divisor.is_lower_bound,
        )

    def to_text(self, decimals=0):
        """Return the value, prefixed with "over" or "under" if it is a bound."""
        if self.is_lower_bound and self.is_upper_bound:
            return "unknown"
        prefix = "over " if self.is_lower_bound else "under " if self.is_upper_bound else ""
        return f"{prefix}{self.value:,.{decimals}f}"


def compute_geometric_mean(censored_values):
    """Return the geometric mean, which is a bound if any of `censored_values` is."""
    values, lower_bound_flags, upper_bound_flags = zip(*censored_values, strict=True)
    return CensoredValue(geometric_mean(values), any(lower_bound_flags), any(upper_bound_flags))


class Report:
    """Summarises the records that `comparison_run.record_run` returns."""

    def __init__(self, records):
        self._curves = defaultdict(list)
        for record in sorted(records, key=lambda record: record["seed"]):
            curve = [CurvePoint(*point) for point in record["curve"]]
            self._curves[record[ALGORITHM_KEY], record["task"]].append(curve)

    def find_faster_sbx(self):
        """Return the SBX algorithm with the lower geometric mean time on the short tasks."""
        first, second = SBX_ALGORITHMS
        ratio = compute_geometric_mean(
            self.compute_cost(first, task_name, "seconds")
            / self.compute_cost(second, task_name, "seconds")
            for task_name in SHORT_TASKS
        )
        return second if ratio.value > 1 else first

    def compute_cost(self, algorithm, task_name, unit):
        """Return the median "seconds" or "transitions" to the threshold as a `CensoredValue`.

        A run that never reached the threshold contributes its total as a lower bound.
        The result is None with fewer than `MIN_SEED_COUNT` runs.
        """
        curves, threshold = self._curves[algorithm, task_name], TASKS[task_name].threshold
        if len(curves) < MIN_SEED_COUNT:
            return None
        costs = []
        for curve in curves:
            solved = next((point for point in curve if point.mean_return >= threshold), None)
            costs.append(CensoredValue(getattr(solved or curve[-1], unit), solved is None))
        median_cost = median_low(costs)
        is_lower_bound = any(cost.is_lower_bound for cost in costs if cost <= median_cost)
        return median_cost._replace(is_lower_bound=is_lower_bound)

    def format_tables(self):
        """Return the cost and return tables as Markdown, omitting those without rows."""
        tables = [
            self._build_cost_table("seconds", decimals=1),
            self._build_cost_table("transitions", decimals=0),
            self._build_final_return_table(),
            self._build_max_transitions_table(),
        ]
        return "\n\n".join(
            "\n".join([format_header(*header), *(format_row(*row) for row in rows)])
            for header, *rows in tables
            if rows
        )

    def plot_curves(self, path):
        """Save a plot of return against transitions, with one line per run."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(12, 6.5), layout="constrained")
        for axes, (task_name, task) in zip(figure.subplots(2, 3).flat, TASKS.items(), strict=True):
            for colour_index, (algorithm, label) in enumerate(LABELS.items()):
                for index, curve in enumerate(self._curves[algorithm, task_name]):
                    transitions, _, returns = zip(*curve, strict=True)
                    style = {"color": f"C{colour_index}", "linewidth": 0.9}
                    axes.plot(transitions, returns, label=None if index else label, **style)
            axes.axhline(task.threshold, color="grey", linestyle=":")
            axes.set(title=task_name, xlabel="Transitions", ylabel="Return")
            if task_name == "Reacher":
                axes.set_ylim(-12, -3)
        figure.axes[0].legend()
        figure.savefig(path, dpi=80)

    def _build_cost_table(self, unit, decimals):
        ratios = {baseline: [] for baseline in (SB3_TD3, self.find_faster_sbx())}
        ratio_columns = [f"{LABELS[baseline]} / ddpg_ros" for baseline in ratios]
        rows = [[f"{unit.capitalize()} to threshold", *LABELS.values(), *ratio_columns]]
        for task_name, task in TASKS.items():
            costs = {name: self.compute_cost(name, task_name, unit) for name in LABELS}
            if not costs[DDPG_ROS]:
                continue
            row = [f"{task_name} {task.threshold:,}"]
            row += [cost.to_text(decimals) if cost else "" for cost in costs.values()]
            for baseline, task_ratios in ratios.items():
                if costs[baseline]:
                    task_ratios.append(costs[baseline] / costs[DDPG_ROS])
                row.append(task_ratios[-1].to_text(1) if costs[baseline] else "")
            rows.append(row)
        means = [
            f"**{compute_geometric_mean(task_ratios).to_text(1)}** ({len(task_ratios)} tasks)"
            for task_ratios in ratios.values()
        ]
        return [*rows, ["Geometric mean", *[""] * len(LABELS), *means]]

    def _build_final_return_table(self):
        baselines = SB3_TD3, self.find_faster_sbx()
        columns = [f"ddpg_ros / {LABELS[baseline]}" for baseline in baselines]
        rows = [["Return at the baseline's last step", *columns]]
        for task_name in TASKS:
            cells = [self._format_final_returns(baseline, task_name) for baseline in baselines]
            if any(cells):
                rows.append([task_name, *cells])
        return rows

    def _format_final_returns(self, baseline, task_name):
        """Pair the runs by seed, since each baseline run ends at a different transition count."""
        final_points = [curve[-1] for curve in self._curves[baseline, task_name]]
        return_pairs = [
            (_find_nearest_return(curve, point.transitions), point.mean_return)
            for curve, point in zip(self._curves[DDPG_ROS, task_name], final_points, strict=False)
            if curve[-1].transitions >= point.transitions
        ]
        if len(return_pairs) < MIN_SEED_COUNT:
            return ""
        return " / ".join(
            _format_return(median(returns)) for returns in zip(*return_pairs, strict=True)
        )

    def _build_max_transitions_table(self):
        rows = [[f"Return of ddpg_ros at {MAX_TRANSITIONS:,}", "Median", "Per seed"]]
        for task_name in LONG_TASKS:
            returns = [
                _find_nearest_return(curve, MAX_TRANSITIONS)
                for curve in self._curves[DDPG_ROS, task_name]
                if curve[-1].transitions >= MAX_TRANSITIONS
            ]
            if len(returns) >= MIN_SEED_COUNT:
                per_seed = " / ".join(map(_format_return, returns))
                rows.append([task_name, _format_return(median(returns)), per_seed])
        return rows


def _find_nearest_return(curve, transition_count):
    return min(curve, key=lambda point: abs(point.transitions - transition_count)).mean_return


def _format_return(value):
    return f"{value:,.{2 if abs(value) < 100 else 0}f}"
