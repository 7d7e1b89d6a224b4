"""Go-back-N retransmission of a backlog. The learner accepts batches only in sequence."""

from collections import deque
from collections.abc import Callable

from ddpg_ros.transport.backlog import Backlog
from ddpg_ros.transport.spool import EncodedBatch

_RETRANSMIT_TIMEOUT_S = 1.0
_WINDOW_BATCHES, _WINDOW_BYTES = 48, 512_000
_MAX_BATCHES_PER_POLL = 8


class Retransmitter:
    """Selects the batches to retransmit. Each `now` is a monotonic time in seconds.

    Args:
        backlog: The unacknowledged batches of one actor.
        encode_gap_notice: Returns the payload that makes the learner skip to a sequence number.
    """

    def __init__(self, backlog: Backlog, encode_gap_notice: Callable[[int], bytes]) -> None:
        self.backlog = backlog
        self._encode_gap_notice = encode_gap_notice
        self._received_count = self._sent_count = 0
        self._progressed_at = 0.0
        self._in_flight: deque[EncodedBatch] = deque()

    def record_first_transmission(self, batch: EncodedBatch, now: float) -> None:
        """Record that the new `batch` was published, outside the retransmission window."""
        if self._received_count >= batch.first:
            self._progressed_at = now
        if self._sent_count >= batch.first:
            self._sent_count = batch.end

    def process_acknowledgement(
        self, received_count: int, stored_count: int, has_restarted: bool, now: float
    ) -> None:
        """Advance the window; rewind to `received_count` after a timeout or a learner restart."""
        self.backlog.acknowledge_transitions(stored_count, now)
        if has_restarted or received_count != self._received_count:
            self._progressed_at = now
        self._received_count = received_count
        self._sent_count = max(self._sent_count, received_count)
        if has_restarted or now - self._progressed_at > _RETRANSMIT_TIMEOUT_S:
            self._sent_count, self._progressed_at = received_count, now
            self._in_flight.clear()
        while self._in_flight and self._in_flight[0].end <= received_count:
            self._in_flight.popleft()

    def pop_due_payloads(self) -> list[bytes]:
        """Return the next payloads to publish, and mark them as in flight.

        There are few per call, because publishing holds the GIL, which the control thread needs.
        """
        payloads, in_flight = [], self._in_flight
        for batch in self.backlog.fetch_batches_after(self._sent_count)[:_MAX_BATCHES_PER_POLL]:
            in_flight_bytes = sum(len(sent_batch.payload) for sent_batch in in_flight)
            if len(in_flight) >= _WINDOW_BATCHES or in_flight_bytes >= _WINDOW_BYTES:
                break
            if batch.first > self._sent_count:
                # Wait until the rows before the gap are on the learner's disk. After a crash,
                # the gap notice would make it skip those too.
                if self.backlog.acknowledged_count < self._sent_count:
                    break
                payloads.append(self._encode_gap_notice(batch.first))
            payloads.append(batch.payload)
            in_flight.append(batch)
            self._sent_count = batch.end
        return payloads
