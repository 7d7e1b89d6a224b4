"""The e-stop topic, tracked for each publisher."""

import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from std_msgs.msg import Bool

from ddpg_ros.control.observations.channels import MAX_STREAM_PERIOD_S, PeriodEstimator
from ddpg_ros.nodes.common.serialized_subscription import (
    Sample,
    SerializedSubscription,
    get_endpoint_gid,
)
from ddpg_ros.task.schema.task import Task

_BEST_EFFORT = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
_RELIABLE = QoSProfile(depth=100)
_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)

_TIMEOUT_PERIODS, _MIN_TIMEOUT_PERIODS = 5.5, 1.5
_MIN_TIMEOUT_S, _MAX_TIMEOUT_S = 0.3, 0.9
_NEW_PUBLISHER_TIMEOUT_S = 1.0


class _PublisherState:
    def __init__(self, now: float) -> None:
        self.is_engaged = False
        self.first_received_at = self.received_at = now
        self.period = PeriodEstimator()
        self._order = self._press_order = -1, -1

    @property
    def timeout_s(self) -> float:
        if (period_s := self.period.period_s) is None:
            return math.inf
        timeout_s = min(max(_TIMEOUT_PERIODS * period_s, _MIN_TIMEOUT_S), _MAX_TIMEOUT_S)
        return max(timeout_s, _MIN_TIMEOUT_PERIODS * period_s)

    def add_sample(self, sample: Sample, is_engaged: bool, now: float) -> bool:
        """Return True for a new press, even one that is retransmitted after its release."""
        order = sample.sequence_number, sample.source_time_ns
        if order > self._order:
            if now - self.received_at > MAX_STREAM_PERIOD_S:
                self.period = PeriodEstimator()
            if is_engaged != self.is_engaged:
                self.period.skip_interval()
            self.period.add_message(sample.source_time_ns / 1e9)
            self._order, self.is_engaged, self.received_at = order, is_engaged, now
        if not is_engaged or order <= self._press_order:
            return False
        self._press_order = order
        return True


class EStop:
    """Released only while every publisher is alive and its last message was `false`."""

    def __init__(self, node: Node, topic: str, on_press: Callable[[], object]) -> None:
        """`on_press` is called when `true` arrives, so that the caller can poll immediately."""
        self.was_pressed = False
        self.trip_reason: str | None = None
        """The first press or lost publisher since the caller reset this, however brief."""
        self._node = node
        self._topic = topic
        self._name = f"the e-stop {node.resolve_topic_name(topic)}"
        self._states: dict[bytes, _PublisherState] = {}
        self._endpoints: dict[bytes, Any] = {}
        self._discovered_at: dict[bytes, float] = {}
        # Best effort delivers while a reliable subscription waits for a retransmission.
        self._subscriptions = [
            SerializedSubscription(node, Bool, topic, qos) for qos in (_BEST_EFFORT, _RELIABLE)
        ]
        self._latched_subscription: SerializedSubscription | None = None
        node.create_subscription(
            Bool, topic, lambda message: message.data and on_press(), _BEST_EFFORT
        )

    @classmethod
    def from_task(cls, node: Node, task: Task, on_press: Callable[[], None]) -> "EStop | None":
        """Return a monitor of `safety.estop_topic`, or None if that is unset or `none`."""
        topic = task.safety.estop_topic
        return cls(node, topic, on_press) if topic and topic != "none" else None

    def poll(self) -> None:
        """Process the queued samples, and update the topic's publishers from the graph."""
        now = time.monotonic()
        for subscription in self._subscriptions:
            for sample in subscription.take_samples():
                self._add_sample(sample, now)
        if self._latched_subscription:
            # A publisher's history may hold presses from before this node started.
            newest_samples = {
                sample.publisher_gid: sample._replace(cdr=memoryview(bytes(sample.cdr)))
                for sample in self._latched_subscription.take_samples()
            }
            for sample in newest_samples.values():
                self._add_sample(sample, now)
        self._update_endpoints(now)

    def get_blocking_reason(self, is_active: bool) -> str | None:
        """Return why the robot must not move. If `is_active`, new publishers get a grace period."""
        if not self._endpoints:
            return f"{self._name} has no publisher"
        now = time.monotonic()
        newest_start = max((state.first_received_at for state in self._states.values()), default=0)
        for gid, state in self._states.items():
            is_silent = now - state.received_at > state.timeout_s
            # A killed publisher stays in the graph for its lease, even after it has restarted.
            if is_silent and newest_start > state.received_at:
                continue
            if state.is_engaged:
                return f"{self._name} is engaged"
            if is_silent:
                return (
                    f"{self._name} timed out: {self._get_node_name(gid)} published every "
                    f"{state.period.period_s:.2g} s, then no message for {state.timeout_s:.2g} s"
                )
        for gid, endpoint in self._endpoints.items():
            if is_active and now - self._discovered_at[gid] < _NEW_PUBLISHER_TIMEOUT_S:
                continue
            publisher_state = self._states.get(gid)
            # By count, since some middleware's GIDs differ between the graph and a message.
            if not publisher_state and len(self._states) < len(self._endpoints):
                return f"{self._name} has not received `false` from {endpoint.node_name} yet"
            is_lossy = endpoint.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
            if is_lossy and publisher_state and publisher_state.period.period_s is None:
                return (
                    f"{self._name} could lose a press: {endpoint.node_name} must publish "
                    "periodically or with reliable QoS"
                )
        return None

    def destroy(self) -> None:
        """Destroy the subscriptions. Call it before destroying the node."""
        for subscription in filter(None, [*self._subscriptions, self._latched_subscription]):
            subscription.destroy()

    def _add_sample(self, sample: Sample, now: float) -> None:
        if sample.publisher_gid not in self._states:
            self._states[sample.publisher_gid] = _PublisherState(now)
        is_engaged = deserialize_message(bytes(sample.cdr), Bool).data
        if self._states[sample.publisher_gid].add_sample(sample, is_engaged, now):
            self.was_pressed = True
            self.trip_reason = self.trip_reason or f"{self._name} was engaged"

    def _update_endpoints(self, now: float) -> None:
        publishers = self._node.get_publishers_info_by_topic(self._subscriptions[0].topic_name)
        endpoints = {get_endpoint_gid(endpoint): endpoint for endpoint in publishers}
        if self._endpoints.keys() - endpoints.keys() or len(self._states) > len(endpoints):
            for gid in self._states.keys() - endpoints.keys():
                state = self._states.pop(gid)
                # A publisher that timed out earlier has already stopped the robot.
                if now - state.received_at <= state.timeout_s:
                    reason = f"{self._name} lost its publisher {self._get_node_name(gid)}"
                    self.trip_reason = self.trip_reason or reason
        self._endpoints = endpoints
        self._discovered_at = {gid: self._discovered_at.get(gid, now) for gid in endpoints}
        # Only on demand: a volatile publisher would log a warning about this QoS.
        if not self._latched_subscription and any(
            endpoint.qos_profile.durability == _LATCHED.durability for endpoint in publishers
        ):
            self._latched_subscription = SerializedSubscription(
                self._node, Bool, self._topic, _LATCHED
            )

    def _get_node_name(self, gid: bytes) -> str:
        return str(self._endpoints[gid].node_name) if gid in self._endpoints else "(unknown node)"
