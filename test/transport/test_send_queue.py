"""A SendQueue and a real Trainer, connected by a simulated link."""

import threading
from pathlib import Path

import numpy as np
import pytest

from ddpg_ros import read_transitions
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.fingerprint import compute_digest
from ddpg_ros.training.trainer import Trainer
from ddpg_ros.transport.protocol import decode_transitions
from ddpg_ros.transport.send_queue import SendQueue
from ddpg_ros.transport.spool import Spool

from support.processes import wait_until
from support.tasks import create_random_transitions, load_robot_task


class SendQueueHarness:
    def __init__(self):
        self.task, self.now, self.warnings = load_robot_task(), 0.0, []
        self.trainer = self.start_learner()

    def start_learner(self, run_dir="run"):
        return Trainer(self.task, RunDirectory(run_dir), self.warnings.append)

    def crash_learner(self):
        self.trainer._resources.close()
        self.trainer = self.start_learner()

    def create_queue(self, actor="a", batch_count=0, limit_mb=1000):
        queue = SendQueue(Path("spool"), compute_digest(self.task), actor, limit_mb)
        for first in range(0, 10 * batch_count, 10):
            queue.add_transitions(create_random_transitions(self.task, 10, first, actor), self.now)
        return queue

    def deliver_payload(self, payload):
        self.trainer.receive_transitions(*decode_transitions(payload, self.trainer.task_digest))

    def exchange_messages(self, queue, is_delivered=lambda: True):
        self.now += 0.1
        queue.process_status(self.trainer.get_status(), self.now)
        for payload in queue.poll(self.now):
            if is_delivered():
                self.deliver_payload(payload)

    def exchange_until(self, queue, condition):
        wait_until(condition, lambda: (self.exchange_messages(queue), self.trainer.sync_to_disk()))

    def wait_for_writes(self, queue):
        """Poll until every batch is on disk."""
        wait_until(lambda: not queue.backlog._unwritten_segments, lambda: queue.poll(self.now))


@pytest.fixture
def link():
    link = SendQueueHarness()
    yield link
    link.trainer.__exit__(None)


def read_sequence_numbers(actor="a"):
    batches = (batch for batch in read_transitions("run") if batch.actor == actor)
    return [number for batch in batches for number in range(batch.first, batch.end)]


@pytest.mark.parametrize("seed", range(3))
def test_each_transition_is_stored_once_despite_message_loss_and_learner_crashes(link, seed):
    rng, queue = np.random.default_rng(seed), link.create_queue(limit_mb=1)
    for first in range(0, 2000, 10):
        payload = queue.add_transitions(create_random_transitions(link.task, 10, first), link.now)
        if rng.random() < 0.8:
            link.deliver_payload(payload)
        link.exchange_messages(queue, lambda: rng.random() < 0.8)
        if rng.random() < 0.2:
            link.trainer.sync_to_disk()
        elif rng.random() < 0.03:
            link.crash_learner()
    link.exchange_until(queue, lambda: not queue)
    assert read_sequence_numbers() == list(range(2000)) and link.warnings == []
    assert queue.close() == 0 and list(Path("spool").iterdir()) == []


def test_large_backlog_is_evicted_from_memory_to_disk(link):
    queue = link.create_queue(batch_count=600)
    link.wait_for_writes(queue)
    assert sum(len(segment.batches or ()) for segment in queue.backlog._segments) < 150
    assert queue.pending_count == 6000
    link.exchange_until(queue, lambda: not queue)
    assert read_sequence_numbers() == list(range(6000))


def test_backlog_over_limit_drops_oldest_batches_and_learner_warns(link):
    queue = link.create_queue(batch_count=100, limit_mb=0.1)
    link.wait_for_writes(queue)
    dropped_count = queue.backlog.dropped_count
    assert 0 < dropped_count < 800 and queue.pending_count == 1000 - dropped_count
    assert sum(path.stat().st_size for path in Path("spool").rglob("*.log")) < 105_000
    link.exchange_until(queue, lambda: not queue)
    assert read_sequence_numbers() == list(range(dropped_count, 1000))
    assert link.warnings == [
        f"actor a no longer has its transitions 0 to {dropped_count - 1}; skipping them"
    ]


def test_orphaned_spool_is_delivered_only_to_its_run(link):
    live, terminated, external = (
        link.create_queue(name, 3) for name in ("live", "terminated", "external")
    )
    with link.start_learner("other") as other:
        external.process_status(other.get_status(), 0)
    link.wait_for_writes(live)
    assert (terminated.close(), external.close()) == (0, 0)
    successor = link.create_queue()
    link.exchange_until(
        successor, lambda: link.trainer.get_status().stored == {"terminated": 30} and not successor
    )
    successor.close()
    assert sorted(path.name.partition("-")[2] for path in Path("spool").iterdir()) == [
        "external",
        "live",
    ]


def test_corrupt_spool_loses_only_corrupt_batches(link):
    link.create_queue("terminated", 5).close()
    (path,) = Path("spool").rglob("*.log")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content[:-1])
    successor = link.create_queue()
    link.exchange_until(
        successor, lambda: link.trainer.get_status().stored == {"terminated": 40} and not successor
    )
    assert read_sequence_numbers("terminated") == [*range(20), *range(30, 40)]
    assert "no longer has its transitions 20 to 29" in link.warnings[0]


def test_send_queue_does_not_block_when_disk_write_hangs(link, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Spool, "append_batches", lambda *_: released.wait())
    try:
        queue = link.create_queue(batch_count=300)
        queue.poll(0)
        link.exchange_until(queue, lambda: not queue)
    finally:
        released.set()
    assert read_sequence_numbers() == list(range(3000))


def test_unwritable_spool_delivers_from_memory_or_counts_transitions_as_lost(link):
    Path("spool").write_text("a file in place of the directory")
    delivered, lost = link.create_queue(batch_count=200), link.create_queue("b", batch_count=2)
    link.exchange_until(delivered, lambda: delivered.backlog.disk_error and not delivered)
    assert read_sequence_numbers() == list(range(2000))
    assert (delivered.close(), lost.close()) == (0, 20)
