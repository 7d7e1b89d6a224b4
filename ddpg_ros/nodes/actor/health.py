"""The actor's warnings in the log, and its status on `/diagnostics`."""

import time

from rclpy.node import Node

from ddpg_ros.control.observations.channels import Fault
from ddpg_ros.control.step import ControlStep
from ddpg_ros.data.episode_statistics import EpisodeStatistics
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.nodes.actor.learner_client import LearnerClient
from ddpg_ros.nodes.common.diagnostics import Diagnostics
from ddpg_ros.nodes.common.process import create_warning_logger
from ddpg_ros.nodes.common.publisher_conflicts import PublisherConflicts
from ddpg_ros.nodes.tools.graph_check import find_mismatches
from ddpg_ros.task.schema.task import Task

_DISCOVERY_TIMEOUT_S = 5.0
_SATURATION_THRESHOLD = 0.95
_SATURATED_REPORT_COUNT = 30
"""This many consecutive reports at or above `_SATURATION_THRESHOLD` cause a warning."""


class ActorHealth:
    """Reports faults, waiting reasons and metrics to the operator."""

    def __init__(
        self, node: Node, task: Task, control: ControlStep, learner_client: LearnerClient | None
    ) -> None:
        self._node = node
        self._task = task
        self._control = control
        self._learner_client = learner_client
        self._log_warning = create_warning_logger(node)
        self._diagnostics = Diagnostics(node)
        self._conflicts = PublisherConflicts(node, task)
        self._saturated_report_count = 0
        self._episode_statistics = EpisodeStatistics(reward_weights=task.reward_weights)
        self._discovery_deadline = time.monotonic() + _DISCOVERY_TIMEOUT_S

    def report_fault(self, fault: Fault) -> None:
        """Log a warning, once for each topic and kind of fault."""
        text = f"{self.describe_fault(fault)}; not acting on it."
        self._log_warning((fault.topic, fault.kind), text)

    def report_waiting(self, reason: str, prefix: str = "Not activating") -> None:
        """Log `reason` once, unless DDS discovery may still be in progress."""
        if time.monotonic() > self._discovery_deadline:
            self._log_warning(reason, f"{prefix}: {reason}.")

    def destroy(self) -> None:
        """Destroy the subscriptions that detect conflicting publishers."""
        self._conflicts.destroy()

    def describe_fault(self, fault: Fault) -> str:
        """Return the fault's detail, preceded by its resolved topic if it has one."""
        if not fault.topic:
            return fault.detail
        return f"{self._node.resolve_topic_name(fault.topic)}: {fault.detail}"

    def publish_diagnostics(
        self, state: str, idle_reason: str | None, metrics: dict[str, float]
    ) -> None:
        """Publish one diagnostics report, and log its warnings.

        Args:
            state: `active`, `inactive` or `resetting`.
            idle_reason: The value of `not_acting_because`.
            metrics: The control loop's metrics, by diagnostics key.
        """
        client, policy = self._learner_client, self._control.policies.policy
        if client is None:
            self._log_returns()
        is_saturated = metrics.get("saturated_share", 0) >= _SATURATION_THRESHOLD
        self._saturated_report_count = self._saturated_report_count + 1 if is_saturated else 0
        mismatches = find_mismatches(self._node, self._task)
        warnings = [f"{topic}: {mismatch}" for topic, mismatch in mismatches.items()]
        warnings += self._conflicts.find_conflicts()
        if self._saturated_report_count >= _SATURATED_REPORT_COUNT:
            warnings.append(
                f"the commands stay at their bounds (saturated_share >= {_SATURATION_THRESHOLD}); "
                "check the reward, action.low and action.high"
            )
        if self._control.awaits_trial and state == "active":
            state = "waiting for a trial"
        warnings += client.iterate_warnings() if client else ()
        for warning in warnings:
            self._log_warning(warning, f"{warning}.")
        values = {
            "not_acting_because": idle_reason,
            **metrics,
            "policy_version": policy and policy.origin.version,
            "policy_age_s": policy and time.monotonic() - policy.created_at,
            **(client.get_metrics() if client else {}),
        }
        self._diagnostics.publish_status(state, idle_reason or "; ".join(warnings), values)

    def _log_returns(self) -> None:
        """Log a deployed policy's episode returns under `sim.mujoco`, where no learner does."""
        if batch := self._control.recorder.pop_transitions():
            for episode in self._episode_statistics.add_transitions(
                InterleavedTransitions.from_batch(batch)
            ):
                self._node.get_logger().info(f"Episode return {episode.total_reward:.1f}")
