"""Plots learning curves."""

import io
from collections.abc import Mapping
from statistics import fmean

from matplotlib import rc_context
from matplotlib.figure import Figure

from ddpg_ros.data.episode_statistics import RECENT_EPISODE_COUNT, EpisodeSummary


@rc_context({"text.parse_math": False})
def draw_curves(
    title: str,
    runs: Mapping[str, list[EpisodeSummary]],
    evaluation: tuple[int, float] | None = None,
) -> bytes:
    """Plot episode returns and their moving average against the transition count.

    Args:
        title: The plot title.
        runs: The episodes of each run, by legend label.
        evaluation: The transition count and the mean return of a final evaluation.

    Returns:
        The PNG file's contents.
    """
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, legend_handles = figure.subplots(), {}
    for index, (name, episodes) in enumerate(runs.items()):
        transition_counts = [episode.transitions for episode in episodes]
        returns = [episode.total_reward for episode in episodes]
        moving_averages = [
            fmean(returns[max(0, end_index - RECENT_EPISODE_COUNT) : end_index])
            for end_index in range(1, len(transition_counts) + 1)
        ]
        axes.plot(transition_counts, returns, ".", color=f"C{index}", alpha=0.4 / len(runs))
        (legend_handles[name],) = axes.plot(transition_counts, moving_averages, color=f"C{index}")
    if evaluation is not None:
        markers = axes.plot(*evaluation, "*", color="C1", markersize=13)
        legend_handles[f"evaluation: {evaluation[1]:.1f}"] = markers[0]
    axes.set(title=title, xlabel="transitions")
    axes.set_ylabel(f"return with exploration, and mean of {RECENT_EPISODE_COUNT}")
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend(list(legend_handles.values()), list(legend_handles), loc="lower right")
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()
