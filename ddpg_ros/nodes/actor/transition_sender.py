"""Publishes an actor's transitions in batches, and retransmits them until acknowledged."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from rclpy.node import Node
from std_msgs.msg import UInt8MultiArray

from ddpg_ros.background import mark_background_thread, pause_in_background
from ddpg_ros.control.episode_recorder import Row
from ddpg_ros.control.step import ControlStep
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.nodes.common import topics
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.fingerprint import compute_digest
from ddpg_ros.task.schema.task import Task
from ddpg_ros.transport.protocol import encode_transitions
from ddpg_ros.transport.send_queue import SendQueue
from ddpg_ros.transport.status import Status

_MAX_BATCH_ROWS, _MAX_BATCH_VALUES = 256, 500_000
_BATCH_AGE_S = 0.25
_LOCKSTEP_BATCH_AGE_S = 1.0
"""Longer, because a lock-step run is reproducible only if no timeout splits a round."""
_IDLE_POLL_S, _RETRANSMIT_POLL_S, _RETRANSMIT_DURATION_S = 0.25, 0.02, 1.0


class TransitionSender:
    """The control thread delimits batches; a worker thread encodes, spools and publishes them."""

    def __init__(
        self, node: Node, task: Task, directory: RunDirectory, control: ControlStep
    ) -> None:
        self.dropped_count = self.backlog_count = 0
        self._node = node
        self._control = control
        self._is_real_time = not task.lockstep
        self._digest = compute_digest(task)
        self._directory = directory.actors / node.get_name()
        self._send_queue = SendQueue(
            self._directory, self._digest, control.recorder.actor, task.storage.backlog_mb
        )
        self._batch_rows = min(
            _MAX_BATCH_ROWS, _MAX_BATCH_VALUES // TaskSpec.from_task(task).transition_size
        )
        self._batch_age_s = _LOCKSTEP_BATCH_AGE_S if task.lockstep else _BATCH_AGE_S
        self._flushed_at, self._trial_requested_at = time.monotonic(), -math.inf
        self._publisher = node.create_publisher(
            UInt8MultiArray, topics.get_learner_topic(task, topics.TRANSITIONS), topics.RELIABLE_QOS
        )
        self.topic = self._publisher.topic_name
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._submitted_count = self._completed_count = 0
        self._retransmitted_at = -math.inf
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run_worker, name="transitions", daemon=True)
        self._thread.start()

    def flush_batch_if_due(self, limit: float) -> None:
        """Flush a full or old batch, or one that reaches the flow-control `limit`."""
        recorder = self._control.recorder
        if not recorder.pending_count:
            self._flushed_at = time.monotonic()
        elif (
            recorder.pending_count >= self._batch_rows
            or recorder.transition_count >= limit
            or self._control.awaits_trial
            or time.monotonic() - self._flushed_at >= self._batch_age_s
        ):
            self.flush()

    def flush(self) -> None:
        """Pass the recorder's finalised rows to the worker thread."""
        self._flushed_at = time.monotonic()
        first, rows = self._control.recorder.pop_rows()
        if rows:
            self._submit_job(partial(self._send_rows, first, rows))

    def process_status(self, status: Status, now: float) -> None:
        """Pass the acknowledgements in `status`, received at `now`, to the worker thread."""
        self._submit_job(partial(self._send_queue.process_status, status, now))

    def request_trial_if_due(self) -> None:
        """While the actor has no ARS trial, periodically request one with an empty batch."""
        if (
            self._control.awaits_trial
            and time.monotonic() - self._trial_requested_at >= _BATCH_AGE_S
        ):
            self._trial_requested_at, recorder = time.monotonic(), self._control.recorder
            request = Transitions.from_rows(recorder.actor, recorder.transition_count, [])
            self._submit_job(
                lambda: self._publish_payload(encode_transitions(request, self._digest))
            )

    def raise_worker_error(self) -> None:
        """Raise the worker thread's unexpected exception, if any, on the calling thread."""
        if self._error:
            raise self._error

    def is_awaiting_acknowledgement(self) -> bool:
        """Return whether a job is pending, or a reachable learner has unacknowledged rows."""
        if self._completed_count < self._submitted_count:
            return True
        return self.backlog_count > 0 and not self._send_queue.is_learner_unreachable(
            time.monotonic()
        )

    def iterate_warnings(self) -> Iterator[str]:
        """Yield the current warnings for the actor's diagnostics."""
        if error := self._send_queue.backlog.disk_error:
            yield f"transitions are kept in memory only: {self._describe_disk_error(error)}"
        if self.dropped_count:
            yield "transitions were dropped at storage.backlog_mb"

    def close(self) -> None:
        """Stop the worker thread, spool the unacknowledged transitions and log their count."""
        self._jobs.put(None)
        self._thread.join()
        lost_count, logger = self._send_queue.close(), self._node.get_logger()
        if lost_count and (error := self._send_queue.backlog.disk_error):
            logger.error(
                f"Lost {lost_count} transitions that no learner stored: "
                f"{self._describe_disk_error(error)}"
            )
        if spooled_count := self._send_queue.pending_count - lost_count:
            logger.warning(
                f"No learner has stored the last {spooled_count} transitions. They are kept in "
                f"{self._directory}, and the next actor with this run_dir delivers them."
            )

    def _submit_job(self, job: Callable[[], None]) -> None:
        self._submitted_count += 1
        self._jobs.put(job)

    def _run_worker(self) -> None:
        if self._is_real_time:
            mark_background_thread()
        while True:
            is_retransmitting = time.monotonic() - self._retransmitted_at < _RETRANSMIT_DURATION_S
            job = None
            with suppress(Empty):
                timeout_s = _RETRANSMIT_POLL_S if is_retransmitting else _IDLE_POLL_S
                if (job := self._jobs.get(timeout=timeout_s)) is None:
                    return
            try:
                if job:
                    job()
                self._poll_send_queue()
            except Exception as error:
                self._error = error
            self._completed_count += job is not None

    def _send_rows(self, first: int, rows: list[Row]) -> None:
        pause_in_background()
        batch = self._control.recorder.pack_rows(first, rows)
        pause_in_background()
        self._publish_payload(self._send_queue.add_transitions(batch, time.monotonic()))
        pause_in_background()

    def _poll_send_queue(self) -> None:
        for payload in self._send_queue.poll(time.monotonic()):
            self._publish_payload(payload)
            self._retransmitted_at = time.monotonic()
        self.backlog_count = self._send_queue.pending_count
        if (dropped_count := self._send_queue.backlog.dropped_count) > self.dropped_count:
            self._node.get_logger().error(
                f"Dropped the oldest {dropped_count - self.dropped_count} transitions, "
                f"{dropped_count} in all: no learner has stored them, and the backlog exceeds "
                "storage.backlog_mb."
            )
            self.dropped_count = dropped_count

    def _describe_disk_error(self, error: OSError) -> str:
        return f"cannot write {self._directory}: {error.strerror}"

    def _publish_payload(self, payload: bytes) -> None:
        self._publisher.publish(topics.create_bytes_message(payload))
