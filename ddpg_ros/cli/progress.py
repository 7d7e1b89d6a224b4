"""Displays training progress: a progress bar on a terminal, otherwise plain lines."""

import sys
import time
from collections import deque

from rich import progress as rich_progress
from rich.console import Console

from ddpg_ros.transport.status import Status

_LINE_PERIOD_S = 2.0
_SPEED_WINDOW_S = 5.0


class Progress:
    """Context manager for the display. `total_steps` is None for a run with no step limit."""

    def __init__(self, total_steps: int | None) -> None:
        self._total_steps = total_steps
        self._samples: deque[tuple[float, int]] = deque()
        self._printed_at = -_LINE_PERIOD_S
        self._last_line = self._pending_line = ""
        self._bar: rich_progress.Progress | None = None

    def __enter__(self) -> "Progress":
        if sys.stdout.isatty():
            columns = (
                rich_progress.BarColumn(bar_width=16),
                rich_progress.TextColumn("{task.description}"),
            )
            self._bar = rich_progress.Progress(*columns, console=Console(), refresh_per_second=4)
            self._bar_id = self._bar.add_task("starting", total=self._total_steps, visible=False)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        elif self._pending_line:
            print(self._pending_line, flush=True)

    def print_message(self, text: str) -> None:
        """Print `text` on stderr."""
        print(text, file=sys.stderr, flush=True)

    def show_status(self, status: Status) -> None:
        """Display `status`. Without a terminal, print at most one line every 2 s."""
        now = time.monotonic()
        self._samples.append((now, status.transitions))
        while now - self._samples[0][0] > _SPEED_WINDOW_S:
            self._samples.popleft()
        window_started_at, initial_count = self._samples[0]
        elapsed_s = now - window_started_at
        speed = (
            f"{(status.transitions - initial_count) / elapsed_s:.0f}" if elapsed_s > 0.4 else "-"
        )
        recent_return = "-" if status.recent_return is None else f"{status.recent_return:.1f}"
        step_count = (
            f"{status.transitions}/{self._total_steps}" if self._total_steps else status.transitions
        )
        line = f"steps {step_count}  return {recent_return}  {speed} steps/s"
        line += f"  policy v{status.policy_version}"
        if status.best_return is not None:
            line += f"  best {status.best_return:.1f}"
        if status.mode_label:
            line += f"  {status.mode_label}"
        if self._bar:
            self._bar.update(
                self._bar_id, description=line, completed=status.transitions, visible=True
            )
        elif line == self._last_line:
            self._pending_line = ""
        elif now - self._printed_at >= _LINE_PERIOD_S:
            print(line, flush=True)
            self._printed_at, self._last_line, self._pending_line = now, line, ""
        else:
            self._pending_line = line
