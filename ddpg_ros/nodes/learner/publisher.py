"""The learner's publishers: the weights, the evaluation candidate and the status."""

import math
import time
from typing import TYPE_CHECKING

from rclpy.duration import Duration
from rclpy.node import Node
from std_msgs.msg import String, UInt8MultiArray

from ddpg_ros.nodes.common import topics
from ddpg_ros.policy.weights import Weights
from ddpg_ros.storage.policy_file import encode_weights
from ddpg_ros.task.schema.task import Task
from ddpg_ros.transport.status import Status
from ddpg_ros.transport.weights_pacing import WeightsPacing

if TYPE_CHECKING:
    from ddpg_ros.training.trainer import Trainer

_MAX_STATUS_PERIOD_S, _MIN_STATUS_PERIOD_S = 0.25, 0.125
_ACKNOWLEDGEMENT_TIMEOUT_S = 0.5


class LearnerPublisher:
    """Publishes the trainer's state to the actors, at a limited rate."""

    def __init__(self, node: Node, task: Task, trainer: "Trainer") -> None:
        self.version = -1
        """The version of the last published weights."""
        self.pacing = WeightsPacing()
        self._is_lockstep = task.lockstep
        self._actors_block_on_status = task.lockstep or task.learner.is_ars
        self._trainer = trainer
        self._status: Status | None = None
        self._candidate: Weights | None = None
        self._status_published_at = -math.inf
        self._weights_publisher, self._candidate_publisher, self._status_publisher = (
            node.create_publisher(
                message_type, topics.get_learner_topic(task, name), topics.LATCHED_QOS
            )
            for message_type, name in (
                (UInt8MultiArray, topics.WEIGHTS),
                (UInt8MultiArray, topics.CANDIDATE),
                (String, topics.STATUS),
            )
        )

    def publish_updates_if_due(self, status: Status, disk_error: str | None) -> None:
        """Publish a new candidate, new weights and `status`, each only if it is due."""
        now, previous = time.monotonic(), self._status or status
        status_age_s = now - self._status_published_at
        is_urgent = self._status is None or status.finished
        is_urgent |= (status.rollbacks, status.frozen) != (previous.rollbacks, previous.frozen)
        # Every actor reads every status, so a fleet must not trigger one status per batch.
        may_publish = self._actors_block_on_status or status_age_s > _MIN_STATUS_PERIOD_S
        has_update = is_urgent or (may_publish and status.allowance != previous.allowance)
        self._publish_new_candidate()
        if self._is_lockstep:
            # The weights change only between rounds, so that a seed reproduces its run.
            are_weights_due = has_update
        else:
            are_weights_due = (
                is_urgent or self._actors_block_on_status or self.pacing.allows_publication(now)
            )
        if are_weights_due:
            self._publish_new_weights(now)
        if has_update or status.stored != previous.stored or status_age_s > _MAX_STATUS_PERIOD_S:
            self._status = status.model_copy(
                update={"policy_version": self.version, "trouble": disk_error}
            )
            self._status_publisher.publish(String(data=self._status.model_dump_json()))
            self._status_published_at = now

    def wait_for_delivery(self) -> None:
        """Block until all subscribers have acknowledged the last status, for at most 0.5 s."""
        self._status_publisher.wait_for_all_acked(Duration(seconds=_ACKNOWLEDGEMENT_TIMEOUT_S))

    def _publish_new_candidate(self) -> None:
        candidate = self._trainer.evaluator.candidate
        if candidate and candidate is not self._candidate:
            self._candidate = candidate
            self._candidate_publisher.publish(
                topics.create_bytes_message(encode_weights(candidate))
            )

    def _publish_new_weights(self, now: float) -> None:
        learner = self._trainer.learner
        if learner.policy_version != self.version:
            weights = learner.get_weights()
            self.version, payload = weights.origin.version, encode_weights(weights)
            self._weights_publisher.publish(topics.create_bytes_message(payload))
            self.pacing.record_publication(self.version, len(payload), now)
