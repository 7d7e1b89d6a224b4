"""`ddpg_learner`: the node that connects a Trainer to the actors' topics."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from rclpy.node import Node
from std_msgs.msg import UInt8MultiArray

from ddpg_ros.errors import InputError
from ddpg_ros.nodes.common import topics
from ddpg_ros.nodes.common.parameters import (
    NODE_OPTIONS,
    load_task_from_parameters,
    set_use_sim_time,
)
from ddpg_ros.nodes.common.process import NodeProcess, create_warning_logger
from ddpg_ros.nodes.common.services import create_trigger_services
from ddpg_ros.nodes.learner.election import LearnerElection
from ddpg_ros.nodes.learner.metrics_sinks import DiagnosticsSink, LearnerHealth, RosLogSink
from ddpg_ros.nodes.learner.publisher import LearnerPublisher
from ddpg_ros.task.schema.task import Task
from ddpg_ros.transport.protocol import decode_transitions

if TYPE_CHECKING:
    from ddpg_ros.training.trainer import Trainer

_IDLE_TIMEOUT_S = 0.05
_SHUTDOWN_TIMEOUT_S = 2.0
_DISK_RETRY_PERIOD_S = 1.0


class LearnerNode:
    """Passes received transitions to `trainer`, runs its updates and publishes its state."""

    def __init__(
        self,
        node: Node,
        process: NodeProcess,
        task: Task,
        trainer: "Trainer",
        election: LearnerElection,
    ) -> None:
        self._node = node
        self._process = process
        self._trainer = trainer
        self._election = election
        self._warn = create_warning_logger(node)
        self._message_count = self._rejected_count = 0
        self._disk_error: str | None = None
        self._disk_failed_at = -math.inf
        self._publisher = LearnerPublisher(node, task, trainer)
        self._subscription = node.create_subscription(
            UInt8MultiArray,
            topics.get_learner_topic(task, topics.TRANSITIONS),
            self._on_transitions,
            topics.FLEET_QOS,
        )
        update_count = trainer.learner.counters.updates
        trainer.metrics.add_sink(DiagnosticsSink(node, update_count, self._get_health))
        trainer.metrics.add_sink(RosLogSink(node))
        create_trigger_services(
            node,
            {
                "freeze": partial(trainer.set_frozen, True),
                "resume": partial(trainer.set_frozen, False),
                "roll_back": trainer.restore_best_policy,
            },
        )

    def run_training(self) -> None:
        """Train until the run finishes or a stop is requested, then store the last batches."""
        trainer, stop_requested = self._trainer, self._process.stop_requested
        while (self._disk_error or not trainer.is_finished) and not stop_requested():
            self._election.publish_heartbeat_if_due()
            self._publish_state()
            self._run_disk_operation(partial(trainer.train_round, stop_requested))
            is_busy = trainer.learner.owed_updates and not self._disk_error
            self._process_messages(0 if is_busy else _IDLE_TIMEOUT_S)
        self._store_last_batches()
        self._publisher.wait_for_delivery()

    def _store_last_batches(self) -> None:
        # Actors may still have transitions to send. Only a single actor stops exactly at `steps`.
        is_complete = self._trainer.is_finished and self._count_actors() <= 1
        deadline = time.monotonic() + (0 if is_complete else _SHUTDOWN_TIMEOUT_S)
        while True:
            self._run_disk_operation(self._trainer.sync_to_disk)
            self._publish_state()
            if not self._count_actors() or time.monotonic() >= deadline:
                return
            self._process_messages(_IDLE_TIMEOUT_S)

    def _publish_state(self) -> None:
        self._trainer.assign_trials()
        status = self._trainer.get_status()
        self._publisher.publish_updates_if_due(status, self._disk_error)
        self._trainer.metrics.log_status(status)

    def _run_disk_operation(self, operation: Callable[[], None]) -> None:
        """Call `operation`, or after an OSError retry a checkpoint until one succeeds.

        Until then the learner neither accepts transitions nor trains; the actors spool transitions.
        """
        try:
            if not self._disk_error:
                operation()
            elif time.monotonic() - self._disk_failed_at > _DISK_RETRY_PERIOD_S:
                self._trainer.save_checkpoint()
                self._disk_error = None
                self._node.get_logger().warning(
                    f"{self._trainer.directory.path} can be written again; resuming training."
                )
        except OSError as error:
            if not self._disk_error:
                self._node.get_logger().error(
                    f"Cannot write {error.filename}: {error.strerror}. Training waits until the "
                    "write succeeds, and the actors spool their transitions."
                )
            self._disk_error = f"the learner cannot write its run: {error.strerror}"
            self._disk_failed_at = time.monotonic()

    def _count_actors(self) -> int:
        return int(self._node.count_publishers(self._subscription.topic_name))

    def _get_health(self) -> LearnerHealth:
        learner = self._trainer.learner
        return LearnerHealth(
            published_version=self._publisher.version,
            pending_update_count=learner.owed_updates,
            actor_count=self._count_actors(),
            rejected_message_count=self._rejected_count,
            is_warming_up=learner.warming_up,
            disk_error=self._disk_error,
        )

    def _process_messages(self, timeout_s: float) -> None:
        """Process pending messages: at most one queue's depth, so that training is not starved."""
        for _ in range(topics.FLEET_QOS.depth):
            previous_count = self._message_count
            self._process.executor.spin_once(timeout_s)
            if self._message_count == previous_count:
                return
            timeout_s = 0

    def _on_transitions(self, message: UInt8MultiArray) -> None:
        self._message_count += 1
        if self._disk_error:
            return
        try:
            batch, oldest = decode_transitions(bytes(message.data), self._trainer.task_digest)
            if self._trainer.receive_transitions(batch, oldest):
                self._publisher.pacing.record_transitions(batch, time.monotonic())
        except InputError as error:
            self._rejected_count += 1
            self._warn.log_rejection(
                f"{self._subscription.topic_name}: Refused transitions: {error}"
            )


def serve_node(process: NodeProcess) -> None:
    """Create `ddpg_learner` in `process`, and train until the run finishes or is stopped."""
    node = Node("ddpg_learner", **NODE_OPTIONS)
    process.executor.add_node(node)
    task, directory = load_task_from_parameters(node)
    # The learner does not use the robot's time, and /clock callbacks would delay the transitions.
    set_use_sim_time(node, False)
    if not task.learns:
        raise InputError("a task with mode=deploy or dry_run=true has no learner")
    election = LearnerElection(node, task)
    # Imported after validation: torch takes seconds, during which peer heartbeats arrive.
    from ddpg_ros.training.trainer import Trainer

    with Trainer(task, directory, lambda text: node.get_logger().warning(text)) as trainer:
        process.executor.spin_once(0)
        election.check_leadership()
        node.get_logger().info(f"Training into {directory.path}")
        LearnerNode(node, process, task, trainer, election).run_training()
    node.get_logger().info(f"Saved {directory.policy}")
