"""Queues an actor's transitions, and those of terminated actors, until the learner stores them."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ddpg_ros.data.transitions import Transitions
from ddpg_ros.transport.backlog import Backlog, Segment, read_segments
from ddpg_ros.transport.protocol import encode_transitions
from ddpg_ros.transport.retransmitter import Retransmitter
from ddpg_ros.transport.spool import EncodedBatch, Spool
from ddpg_ros.transport.status import Status

_PEER_TIMEOUT_S = 2.0
_ORPHAN_SCAN_PERIOD_S = 10.0


class SendQueue:
    """No method except `close` blocks on the disk. Each `now` is a monotonic time in seconds.

    Args:
        directory: The parent directory of the spools.
        task_digest: The digest of the actor's task. Only spools with this digest are adopted.
        actor: The ID of this actor process.
        limit_mb: The backlog size, in megabytes, above which the oldest transitions are dropped.
    """

    def __init__(self, directory: Path, task_digest: str, actor: str, limit_mb: float) -> None:
        self._directory = directory
        self._task_digest = task_digest
        self._limit_bytes = limit_mb * 1e6
        self._executor = ThreadPoolExecutor(1, "spool")
        self._primary_retransmitter = self._create_retransmitter(
            Spool(directory, task_digest, actor), []
        )
        self.backlog = self._primary_retransmitter.backlog
        self._adopted: list[Retransmitter] = []
        self._orphan_scan: Future[list[tuple[Spool, list[Segment]]]] | None = None
        self._learner_start: int | None = None
        self._status_received_at = self._scanned_at = -math.inf

    def __bool__(self) -> bool:
        return any(retransmitter.backlog for retransmitter in self._retransmitters)

    @property
    def pending_count(self) -> int:
        """The number of unacknowledged transitions, including adopted ones."""
        return sum(retransmitter.backlog.pending_count for retransmitter in self._retransmitters)

    def is_learner_unreachable(self, now: float) -> bool:
        """Return whether no status has been received for 2 s."""
        return now - self._status_received_at > _PEER_TIMEOUT_S

    def add_transitions(self, transitions: Transitions, now: float) -> bytes:
        """Add `transitions` to the backlog, and return the payload to publish."""
        payload = encode_transitions(transitions, self._task_digest)
        self.backlog.add_batch(batch := EncodedBatch(transitions.first, transitions.end, payload))
        self._primary_retransmitter.record_first_transmission(batch, now)
        return payload

    def process_status(self, status: Status, now: float) -> None:
        """Apply the acknowledgements in `status`, and adopt orphaned spools of its run."""
        has_restarted, self._learner_start = status.start != self._learner_start, status.start
        self.backlog.spool.run_id, self._status_received_at = status.run, now
        self._adopt_orphaned_spools(status.run, now)
        for retransmitter in self._retransmitters:
            actor = retransmitter.backlog.spool.actor
            received_count = status.allowance.received.get(actor, 0)
            stored_count = status.stored.get(actor, 0)
            retransmitter.process_acknowledgement(received_count, stored_count, has_restarted, now)
        for retransmitter in list(self._adopted):
            if not retransmitter.backlog:
                self._adopted.remove(retransmitter)
                self._executor.submit(retransmitter.backlog.spool.close, False)

    def poll(self, now: float) -> list[bytes]:
        """Advance the spool writes, and return the payloads to retransmit. Call it periodically."""
        self.backlog.poll_writes(now)
        if not self.is_learner_unreachable(now):
            for retransmitter in self._retransmitters:
                if payloads := retransmitter.pop_due_payloads():
                    return payloads
        return []

    def close(self) -> int:
        """Spool the unacknowledged transitions, and return how many could not be written."""
        with self._executor:
            return sum(retransmitter.backlog.close() for retransmitter in self._retransmitters)

    @property
    def _retransmitters(self) -> list[Retransmitter]:
        return [self._primary_retransmitter, *self._adopted]

    def _adopt_orphaned_spools(self, run_id: str, now: float) -> None:
        """Collect the result of a completed background scan, or start a scan if one is due."""
        if self._orphan_scan and self._orphan_scan.done():
            for spool, segments in self._orphan_scan.result():
                self._adopted.append(self._create_retransmitter(spool, segments))
            self._orphan_scan = None
        elif not self._orphan_scan and now - self._scanned_at > _ORPHAN_SCAN_PERIOD_S:
            self._orphan_scan = self._executor.submit(self._scan_orphaned_spools, run_id)
            self._scanned_at = now

    def _scan_orphaned_spools(self, run_id: str) -> list[tuple[Spool, list[Segment]]]:
        spools = Spool.lock_orphaned_spools(self._directory, self._task_digest, run_id)
        return [(spool, read_segments(spool)) for spool in spools]

    def _create_retransmitter(self, spool: Spool, segments: list[Segment]) -> Retransmitter:
        backlog = Backlog(spool, self._executor, self._limit_bytes, segments)
        return Retransmitter(backlog, partial(self._encode_gap_notice, spool.actor))

    def _encode_gap_notice(self, actor: str, first: int) -> bytes:
        empty_batch = Transitions.from_rows(actor, first, [])
        return encode_transitions(empty_batch, self._task_digest, oldest=True)
