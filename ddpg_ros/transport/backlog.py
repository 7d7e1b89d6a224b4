"""The unacknowledged batches of one actor process: an in-memory index over its spool."""

import math
from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import dataclass

from ddpg_ros.transport.spool import EncodedBatch, Spool

_MAX_SEGMENT_BYTES = 256_000
_WRITE_RETRY_PERIOD_S = 1.0
_FSYNC_TIMEOUT_S = 2.0


@dataclass(eq=False)
class Segment:
    """One file of the spool, with the sequence numbers `[first, end)`."""

    first: int
    end: int
    size_bytes: int
    batches: list[EncodedBatch] | None
    """None once the batches are only on disk."""
    written_count: int = 0
    """The number of `batches` that are on disk."""


def read_segments(spool: Spool) -> list[Segment]:
    """Return the index of an existing spool. This reads all of its files."""
    return [
        Segment(segment_id, batches[-1].end, sum(len(batch.payload) for batch in batches), None)
        for segment_id in spool.list_segments()
        if (batches := spool.read_batches(segment_id))
    ]


class Backlog:
    """All file access runs on `executor`, so no method except `close` blocks.

    Args:
        spool: The files.
        executor: A single-threaded executor for the file operations.
        limit_bytes: The payload size above which the oldest segments are dropped.
        segments: The segments that `spool` already contains.
    """

    def __init__(
        self, spool: Spool, executor: Executor, limit_bytes: float, segments: list[Segment]
    ) -> None:
        self.spool = spool
        self.acknowledged_count = 0
        self.dropped_count = 0
        self.disk_error: OSError | None = None
        self._executor = executor
        self._limit_bytes = limit_bytes
        self._max_segment_bytes = min(_MAX_SEGMENT_BYTES, limit_bytes / 4)
        self._segments = deque(segments)
        self._size_bytes = sum(segment.size_bytes for segment in segments)
        self._unwritten_segments: deque[Segment] = deque()
        self._pending_write: tuple[Segment, int, Future[None]] | None = None
        self._pending_read: tuple[Segment, Future[list[EncodedBatch]]] | None = None
        self._write_failed_at = self._acknowledged_at = -math.inf

    def __bool__(self) -> bool:
        return self.pending_count > 0

    @property
    def pending_count(self) -> int:
        """The number of unacknowledged transitions."""
        segments = self._segments
        return self._count_unacknowledged(segments[0].first, segments[-1].end) if segments else 0

    def add_batch(self, batch: EncodedBatch) -> None:
        """Append `batch`, and drop the oldest segments while the backlog exceeds its limit."""
        segments = self._segments
        if not segments or self._is_full(segments[-1]):
            segments.append(Segment(batch.first, batch.first, 0, []))
        segment = segments[-1]
        assert segment.batches is not None
        segment.batches.append(batch)
        segment.end = batch.end
        segment.size_bytes += len(batch.payload)
        self._size_bytes += len(batch.payload)
        if not self._unwritten_segments or self._unwritten_segments[-1] is not segment:
            self._unwritten_segments.append(segment)
        while self._size_bytes > self._limit_bytes and len(segments) > 1:
            self.dropped_count += self._count_unacknowledged(segments[0].first, segments[0].end)
            self._delete_oldest_segment()

    def acknowledge_transitions(self, stored_count: int, now: float) -> None:
        """Delete the full segments within the `stored_count` transitions on the learner's disk."""
        if stored_count > self.acknowledged_count:
            self._acknowledged_at = now
        self.acknowledged_count, segments = stored_count, self._segments
        while segments and segments[0].end <= stored_count and self._is_full(segments[0]):
            self._delete_oldest_segment()

    def fetch_batches_after(self, sequence: int) -> list[EncodedBatch]:
        """Return the next segment's batches that end after `sequence`; none while it is loading."""
        segment = next((segment for segment in self._segments if segment.end > sequence), None)
        if segment is None:
            return []
        if (batches := segment.batches) is None:
            if not self._pending_read or self._pending_read[0] is not segment:
                future = self._executor.submit(self.spool.read_batches, segment.first)
                self._pending_read = segment, future
            if not self._pending_read[1].done():
                return []
            batches = self._pending_read[1].result()
            # The file may have been corrupted since it was written.
            segment.end = batches[-1].end if batches else 0
        return [batch for batch in batches if batch.end > sequence]

    def poll_writes(self, now: float) -> None:
        """Collect a completed write and start the next one. Call it periodically."""
        if self._pending_write and self._pending_write[2].done():
            self._finish_write()
            if self.disk_error:
                self._write_failed_at = now
        may_write = now - self._write_failed_at >= _WRITE_RETRY_PERIOD_S
        if self._unwritten_segments and not self._pending_write and may_write:
            # While the learner acknowledges, skip fsync to reduce wear on SD cards.
            self._start_write(durable=now - self._acknowledged_at > _FSYNC_TIMEOUT_S)

    def close(self) -> int:
        """Write the remaining batches; return the count of transitions that were not persisted."""
        self._finish_write()
        self.disk_error = None
        while self and self._unwritten_segments and not self.disk_error:
            self._start_write(durable=True)
            self._finish_write()
        self._executor.submit(self.spool.close, bool(self)).result()
        return sum(
            self._count_unacknowledged(batch.first, batch.end)
            for segment in self._unwritten_segments
            for batch in (segment.batches or [])[segment.written_count :]
        )

    def _start_write(self, durable: bool) -> None:
        segment = self._unwritten_segments[0]
        batches = (segment.batches or [])[segment.written_count :]
        future = self._executor.submit(self.spool.append_batches, segment.first, batches, durable)
        self._pending_write = segment, len(batches), future

    def _finish_write(self) -> None:
        if self._pending_write is None:
            return
        (segment, batch_count, future), self._pending_write = self._pending_write, None
        try:
            future.result()
        except OSError as error:
            self.disk_error = error
            return
        self.disk_error = None
        segment.written_count += batch_count
        is_written = segment.written_count == len(segment.batches or ())
        if is_written and self._unwritten_segments and self._unwritten_segments[0] is segment:
            self._unwritten_segments.popleft()
            if self._is_full(segment):
                segment.batches = None

    def _delete_oldest_segment(self) -> None:
        segment = self._segments.popleft()
        self._size_bytes -= segment.size_bytes
        if self._unwritten_segments and self._unwritten_segments[0] is segment:
            self._unwritten_segments.popleft()
        self._executor.submit(self.spool.delete_segment, segment.first)

    def _is_full(self, segment: Segment) -> bool:
        return segment.batches is None or segment.size_bytes >= self._max_segment_bytes

    def _count_unacknowledged(self, first: int, end: int) -> int:
        return max(0, end - max(first, self.acknowledged_count))
