"""The actor's side of the actor-learner protocol. It never blocks the control thread."""

import math
import time
from collections.abc import Callable, Iterator

from rclpy.node import Node
from std_msgs.msg import String

from ddpg_ros.control.step import ControlStep
from ddpg_ros.errors import InputError
from ddpg_ros.nodes.actor.transition_sender import TransitionSender
from ddpg_ros.nodes.actor.weights_receiver import WeightsReceiver
from ddpg_ros.nodes.common import topics
from ddpg_ros.nodes.common.process import create_warning_logger
from ddpg_ros.policy.policy import Policy
from ddpg_ros.storage.payload import parse_json
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.fingerprint import compute_digest, describe_differences, get_shared_keys
from ddpg_ros.task.schema.task import Task
from ddpg_ros.transport.status import Allowance, Status
from ddpg_ros.transport.status_follower import apply_learner_status

_PEER_TIMEOUT_S = 2.0
_STATUS_WARNING_TIMEOUT_S = 20.0
_WEIGHTS_WARNING_TIMEOUT_S = 10.0


class LearnerClient:
    """Receives the learner's status and weights, and applies them to the control step.

    Attributes:
        status: The last accepted status.
        sender: Sends the control step's transitions.
        transition_limit: The transition count at which the actor must wait.
    """

    def __init__(
        self,
        node: Node,
        task: Task,
        directory: RunDirectory,
        control: ControlStep,
        device: str,
        on_allowance: Callable[[], None],
        schedule: Callable[[Callable[[], None]], object],
    ) -> None:
        """Subscribe to the learner's topics.

        Args:
            node: The actor's node.
            task: The resolved task.
            directory: The run directory, which holds the spool.
            control: The control step whose policy and transitions are exchanged.
            device: The device of received policies.
            on_allowance: Called after a status has set `transition_limit`.
            schedule: Runs a function on the control thread. Any thread may call it.
        """
        self.status: Status | None = None
        self._node = node
        self._is_lockstep = task.lockstep
        self._task_digest = compute_digest(task)
        self._shared_keys = get_shared_keys(task)
        self._task_mismatch: str | None = None
        self._mismatch_expires_at = -math.inf
        self._control = control
        self._candidate: Policy | None = None
        self._on_allowance = on_allowance
        self._warning_logger = create_warning_logger(node)
        self.sender = TransitionSender(node, task, directory, control)
        self._refused_count = 0
        self._outdated_since: float | None = None
        """Since when the status has announced newer weights than the actor has."""
        self._started_at, self._status_received_at = time.monotonic(), -math.inf
        policy = control.policies.policy
        self._run_id = policy.origin.run if policy else ""
        """The run of the initial policy, or else of the first accepted status."""
        allowance = Allowance.create_without_learner(
            task, policy.origin.transitions if policy else 0
        )
        self.transition_limit = allowance.get_transition_limit(
            control.recorder.actor, task.lockstep
        )

        status_topic = topics.get_learner_topic(task, topics.STATUS)
        node.create_subscription(String, status_topic, self._on_status, topics.LATCHED_QOS)
        self._receiver = WeightsReceiver(node, task, device, lambda: schedule(self._on_weights))

    def raise_worker_error(self) -> None:
        """Raise a worker thread's unexpected error on the control thread."""
        self.sender.raise_worker_error()
        self._receiver.raise_worker_error()

    def close(self) -> None:
        """Stop the worker threads, and spool the transitions that no learner has stored."""
        self._receiver.close()
        self.sender.close()

    def find_blocking_reason(self) -> str | None:
        """Return the task mismatch if the only learner would refuse this actor's transitions."""
        if self.status is None and time.monotonic() < self._mismatch_expires_at:
            return self._task_mismatch
        return None

    def get_metrics(self) -> dict[str, int]:
        """Return the counters for `/diagnostics`, by key."""
        return {
            "backlog_transitions": self.sender.backlog_count,
            "dropped_transitions": self.sender.dropped_count,
            "refused_messages": self._refused_count,
        }

    def iterate_warnings(self) -> Iterator[str]:
        """Yield the current warnings about transition delivery and the learner."""
        now, status, received_at = time.monotonic(), self.status, self._status_received_at
        outdated_s = received_at - (self._outdated_since or math.inf)
        yield from self.sender.iterate_warnings()
        if status and status.finished:
            return
        if now - max(received_at, self._started_at) > _STATUS_WARNING_TIMEOUT_S:
            yield (
                f"no learner status for {_STATUS_WARNING_TIMEOUT_S:g} s; the transitions for "
                f"{self.sender.topic} are kept in the backlog"
            )
        elif status and status.trouble:
            yield status.trouble
        elif outdated_s > _WEIGHTS_WARNING_TIMEOUT_S:
            yield (
                f"the learner's newer weights do not arrive within {_WEIGHTS_WARNING_TIMEOUT_S:g} s"
            )

    def _on_weights(self) -> None:
        policy = self._pop_policy(topics.WEIGHTS, "Refused weights, keeping the current policy")
        current_policy = self._control.policies.policy
        if policy and not (
            current_policy
            and policy.origin.run == current_policy.origin.run
            and policy.origin.order <= current_policy.origin.order
        ):
            self._control.policies.policy, self._outdated_since = policy, None
            self._apply_status()
        if candidate := self._pop_policy(topics.CANDIDATE, "Refused an evaluation candidate"):
            self._candidate = candidate
            self._apply_status()

    def _pop_policy(self, topic: str, refusal_prefix: str) -> Policy | None:
        try:
            if policy := self._receiver.pop_result(topic):
                self._validate_run_id(policy.origin.run)
        except InputError as error:
            self._log_refusal(topic, f"{refusal_prefix}: {error}")
            return None
        return policy

    def _on_status(self, message: String) -> None:
        try:
            status = parse_json(Status, message.data)
            self._validate_run_id(status.run)
            if status.task_digest != self._task_digest:
                template = "{} is {} there and {} here"
                differences = describe_differences(status.task_keys, self._shared_keys, template)
                self._task_mismatch = f"the learner has another task: {differences}"
                self._mismatch_expires_at = time.monotonic() + _PEER_TIMEOUT_S
                raise InputError(self._task_mismatch)
        except InputError as error:
            self._log_refusal(topics.STATUS, f"Refused a learner's status: {error}")
            return
        # Ignore a stale status: DDS may still deliver one from before the learner restarted.
        if self.status and status.start < self.status.start:
            if time.monotonic() - self._status_received_at > _PEER_TIMEOUT_S:
                self._log_refusal(
                    topics.STATUS,
                    "Refused a learner that runs from an older copy of this run "
                    f"(start={status.start}, expected at least {self.status.start}); "
                    "restart the actor to use it",
                )
            return
        if self.status and status.start > self.status.start:
            self._node.get_logger().info("The learner has restarted.")
        self.status, self._run_id, self._status_received_at = status, status.run, time.monotonic()
        self.sender.process_status(status, self._status_received_at)
        self._apply_status()

    def _apply_status(self) -> None:
        status, policy = self.status, self._control.policies.policy
        if status is None:
            return
        expected_order, candidate = (status.start, status.policy_version), self._candidate
        order = policy.origin.order if policy and policy.origin.run == status.run else (-1, -1)
        if candidate and candidate.origin.version != status.candidate:
            candidate = None
        is_outdated = order < expected_order
        self._outdated_since = (self._outdated_since or time.monotonic()) if is_outdated else None
        transition_limit = apply_learner_status(
            self._control,
            status,
            candidate,
            lockstep=self._is_lockstep,
            has_current_policy=order == expected_order,
        )
        # DDS does not order messages across topics, so a lock-step round waits for its weights.
        has_weights = not is_outdated and (candidate or status.candidate is None)
        if has_weights or not self._is_lockstep:
            self.transition_limit = transition_limit
            self._on_allowance()

    def _validate_run_id(self, run_id: str) -> None:
        if self._run_id not in ("", run_id):
            raise InputError(
                f"this actor belongs to run {self._run_id}, not {run_id}; to change the run, "
                f"restart the actor with a run_dir that does not contain run {self._run_id}"
            )

    def _log_refusal(self, topic: str, text: str) -> None:
        self._refused_count += 1
        self._warning_logger.log_rejection(f"{self._node.resolve_topic_name(topic)}: {text}")
