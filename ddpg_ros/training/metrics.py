"""The metrics logger of a run, and its sinks."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ddpg_ros.storage.files import write_atomically
from ddpg_ros.transport.status import Status


class MetricsSink:
    """A destination of metrics. A subclass overrides the methods that it needs.

    Only `flush` may access the disk, so logging continues while the disk is full.
    """

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        """Record one point of each named time series."""

    def write_status(self, status: Status) -> None:
        """Record the run's current totals. It is called often, so a sink limits its own rate."""

    def flush(self) -> None:
        """Write buffered metrics to disk. After an OSError it can be called again."""


class MetricsLogger:
    """Forwards a run's scalars and status to every sink."""

    def __init__(self, sinks: Iterable[MetricsSink]) -> None:
        self._sinks = list(sinks)

    def add_sink(self, sink: MetricsSink) -> None:
        """Forward all later metrics to `sink` too."""
        self._sinks.append(sink)

    def log_scalars(self, group: str, step: int, scalars: Mapping[str, float]) -> None:
        """Log each of `scalars` as `<group>/<name>` at x-coordinate `step`."""
        tagged = {f"{group}/{name}": value for name, value in scalars.items()}
        for sink in self._sinks:
            sink.write_scalars(step, tagged)

    def log_status(self, status: Status) -> None:
        """Log the run's current totals."""
        for sink in self._sinks:
            sink.write_status(status)

    def flush(self) -> None:
        """Write all buffered metrics to disk, or raise OSError."""
        for sink in self._sinks:
            sink.flush()


class StatusFileSink(MetricsSink):
    """Writes the latest status to `path` as JSON. `ddpg-ros up` reads its progress from there."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._status: Status | None = None

    def write_status(self, status: Status) -> None:
        self._status = status

    def flush(self) -> None:
        if self._status is not None:
            write_atomically(self._path, self._status.model_dump_json().encode(), durable=False)


class StatusCallbackSink(MetricsSink):
    """Passes each status to `callback`, such as a progress bar."""

    def __init__(self, callback: Callable[[Status], None]) -> None:
        self._callback = callback

    def write_status(self, status: Status) -> None:
        self._callback(status)
