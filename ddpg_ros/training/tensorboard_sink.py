"""The TensorBoard metrics sink. It has its own module, because tensorboard is slow to import."""

import io
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from ddpg_ros.storage.files import append_bytes
from ddpg_ros.training.metrics import MetricsSink


class TensorBoardSink(MetricsSink):
    """Writes scalars to a new event file in `directory`, named after the time and `start`.

    TensorBoard's own writer is not used, because a full disk would terminate its thread.
    """

    def __init__(self, directory: Path, start: int) -> None:
        self._path = directory / f"events.out.tfevents.{int(time.time())}.{start}"
        self._buffer = io.BytesIO()
        self._has_pending_scalars = False
        self._append_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        event = Event(wall_time=time.time(), step=step)
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=value)
        self._append_event(event)
        self._has_pending_scalars = True

    def flush(self) -> None:
        if self._has_pending_scalars:
            append_bytes(self._path, self._buffer.getvalue(), durable=False)
            self._buffer, self._has_pending_scalars = io.BytesIO(), False

    def _append_event(self, event: Event) -> None:
        RecordWriter(self._buffer).write(event.SerializeToString())
