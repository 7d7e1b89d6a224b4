"""Checks the running ROS graph against a task."""

import time
from copy import copy
from typing import Any

from rclpy.duration import Infinite
from rclpy.node import Node
from rclpy.qos import QoSCompatibility, QoSProfile, qos_check_compatible, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock

from ddpg_ros.control.observations.inputs import Inputs
from ddpg_ros.messages.types import import_message_type, is_same_type
from ddpg_ros.messages.values import to_nanoseconds
from ddpg_ros.nodes.common.estop import EStop
from ddpg_ros.nodes.common.process import NodeProcess, create_steady_timer
from ddpg_ros.nodes.common.publisher_conflicts import PublisherConflicts
from ddpg_ros.nodes.common.sensor_subscriptions import subscribe_observations
from ddpg_ros.nodes.common.topics import COMMAND_QOS, RELIABLE_QOS
from ddpg_ros.nodes.tools.trajectory_check import find_controller_rejections
from ddpg_ros.task.schema.episode import Reset
from ddpg_ros.task.schema.task import Task

_POLL_PERIOD_S = 0.05
_SERVICE_TIMEOUT_S = 2.0


def find_mismatches(node: Node, task: Task) -> dict[str, str]:
    """Return, by topic, each type or QoS mismatch that silently prevents message delivery."""
    mismatches = {}

    def check_endpoints(
        topic: str, expected_type: str, peers: list[Any], qos: QoSProfile | None, is_output: bool
    ) -> None:
        for peer in peers:
            subject = f"{peer.node_name} {'subscribes to' if is_output else 'publishes'}"
            if not is_same_type(peer.topic_type, expected_type):
                mismatches[topic] = (
                    f"{subject} {peer.topic_type}, but the task specifies {expected_type}"
                )
            elif qos:
                # The graph reports as infinite the durations that `qos` leaves at their default.
                qos = copy(qos)
                qos.deadline = qos.liveliness_lease_duration = Infinite
                profiles = (qos, peer.qos_profile) if is_output else (peer.qos_profile, qos)
                compatibility, reason = qos_check_compatible(*profiles)
                if compatibility == QoSCompatibility.ERROR:
                    cause = reason.removeprefix("ERROR: ").partition(";")[0]
                    mismatches[topic] = f"{subject} it with incompatible QoS: {cause}"

    for source in task.sources:
        topic = node.resolve_topic_name(source.topic)
        qos = RELIABLE_QOS if task.control.stepping else None
        check_endpoints(
            topic, source.type, node.get_publishers_info_by_topic(topic), qos, is_output=False
        )
    for key_path, action in task.actions.items():
        topic = node.resolve_topic_name(task.get_command_topic(key_path))
        check_endpoints(
            topic,
            action.type,
            node.get_subscriptions_info_by_topic(topic),
            COMMAND_QOS,
            is_output=True,
        )
    return mismatches


def check_live_graph(process: NodeProcess, node: Node, task: Task, seconds: float) -> list[str]:
    """Subscribe to the task's inputs for `seconds`, without publishing.

    Returns:
        One message for each fault that would prevent the actor from running.
    """
    inputs, clock = Inputs(task), _TaskClock(node, task)
    faults: dict[tuple[str, str], str] = {}

    def on_message(topic: str, latched: bool, message: Any) -> None:
        if fault := inputs.receive_message(topic, message, clock.get_time_ns(), latched):
            faults[fault[:2]] = fault.detail

    subscribe_observations(node, task, on_message)
    estop, conflicts = EStop.from_task(node, task, lambda: None), PublisherConflicts(node, task)
    create_steady_timer(node, _POLL_PERIOD_S, conflicts.find_conflicts)
    if estop:
        create_steady_timer(node, _POLL_PERIOD_S, estop.poll)
    started_at = time.monotonic()

    def poll_observations() -> bool:
        """Record the current faults, and return whether sampling is complete."""
        if clock.consume_clock_switch():
            # The faults recorded so far were computed from the steady clock.
            faults.clear()
            inputs.discard_observations(0)
        for channel in inputs.observations.values():
            fault = channel.find_fault(clock.get_time_ns())
            if fault and channel.value is not None:
                faults[fault[:2]] = (
                    f"{fault.detail} intermittently: its publisher is too slow or stalls"
                )
        return process.stop_requested() or time.monotonic() > started_at + seconds

    process.spin_until(poll_observations)
    estop_reason = estop.get_blocking_reason(is_active=False) if estop else None
    resets_by_function = isinstance(task.reset, Reset) and task.reset.function
    for channel in filter(None, [*inputs.observations.values(), inputs.deadman]):
        if channel.value is None and (fault := channel.find_fault(0)):
            may_be_goal = resets_by_function and channel.source.is_persistent_if_latched
            hint = "; expected if episode.reset.function publishes it" if may_be_goal else ""
            faults[fault.topic, channel.name] = fault.detail + hint

    mismatches = find_mismatches(node, task)
    lines = [f"{topic}: {cause}" for topic, cause in mismatches.items()]
    for (name, _), detail in faults.items():
        if (topic := node.resolve_topic_name(name)) not in mismatches:
            lines.append(f"{topic}: {detail}")
    for signal in task.signals.values():
        if signal.topic and not node.count_publishers(node.resolve_topic_name(signal.topic)):
            lines.append(f"{node.resolve_topic_name(signal.topic)}: the topic has no publisher")
    for key_path in task.actions:
        topic = node.resolve_topic_name(task.get_command_topic(key_path))
        if not node.count_subscribers(topic):
            lines.append(f"{topic}: the command topic has no subscriber")
    for service, service_type in task.services:
        client = node.create_client(import_message_type(service_type, "srv"), service)
        if not client.wait_for_service(_SERVICE_TIMEOUT_S):
            lines.append(
                f"{node.resolve_service_name(service)}: no {service_type} service is available"
            )
    lines += conflicts.find_conflicts()
    lines += find_controller_rejections(process, node, task)
    return list(dict.fromkeys(filter(None, [*lines, estop_reason])))


class _TaskClock:
    """Steady time, until the first message of a simulated task's clock."""

    def __init__(self, node: Node, task: Task) -> None:
        self._simulated_ns: int | None = None
        self._has_switched = False
        if task.sim and not task.control.stepping:
            # The MuJoCo bridge's clock is remapped into its namespace.
            for topic in {node.resolve_topic_name("/clock"), node.resolve_topic_name("clock")}:
                node.create_subscription(Clock, topic, self._on_clock, qos_profile_sensor_data)

    def get_time_ns(self) -> int:
        return time.monotonic_ns() if self._simulated_ns is None else self._simulated_ns

    def consume_clock_switch(self) -> bool:
        """Return True once, after the change to simulated time."""
        has_switched, self._has_switched = self._has_switched, False
        return has_switched

    def _on_clock(self, message: Clock) -> None:
        self._has_switched |= self._simulated_ns is None
        self._simulated_ns = to_nanoseconds(message.clock)
