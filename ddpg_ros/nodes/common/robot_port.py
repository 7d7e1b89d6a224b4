"""The ROS implementation of `Port`, used by the actor and the guard."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

from ddpg_ros.messages.encoders import Command, CommandEncoder
from ddpg_ros.messages.types import import_message_type
from ddpg_ros.messages.values import build_request, is_failure_response
from ddpg_ros.nodes.common.topics import COMMAND_QOS, LATCHED_QOS
from ddpg_ros.sim.registry import is_emulated_hardware
from ddpg_ros.task.schema.task import Task

_STOP_SERVICE_TIMEOUT_S = 2.0


class ServiceCall:
    """The ROS implementation of `Call`."""

    def __init__(self, client: Any, request: Any) -> None:
        self.is_sent = False
        self._client = client
        self._request = request
        self._future: Any = None
        self.poll_response()

    def poll_response(self) -> Any:
        """Send the request if the server is ready; return the response, or None until then."""
        if not self.is_sent and self._client.service_is_ready():
            self._future, self.is_sent = self._client.call_async(self._request), True
        return self._future.result() if self.is_sent and self._future.done() else None

    def cancel_request(self) -> None:
        """Stop waiting for the response."""
        if self.is_sent:
            self._client.remove_pending_request(self._future)


class RobotPort:
    """Publishes commands and a reset's messages, and calls the robot's services."""

    def __init__(
        self, node: Node, task: Task, on_send: Callable[[Command], None] = lambda command: None
    ) -> None:
        """`send` calls `on_send` after it has published a command."""
        self._node = node
        self._on_send = on_send
        # The handle, since constructing rclpy's `Time` takes several times as long as reading it.
        self._clock = node.get_clock().handle
        self._encoder = CommandEncoder(task)
        message_types = self._encoder.message_types
        self._has_header = any(hasattr(type_, "header") for type_ in message_types.values())
        # Not lifecycle publishers, which would drop the stop command once inactive.
        self._command_publishers = {
            topic: node.create_publisher(message_type, topic, COMMAND_QOS)
            for topic, message_type in message_types.items()
        }
        self._latched_publishers: dict[tuple[str, type], Any] = {}
        self._uses_relative_names = is_emulated_hardware(task)
        self._clients: dict[tuple[str, str], Any] = {}
        # Created now, so that DDS has connected them before their first call.
        for service, service_type in task.services:
            self._ensure_client(service, service_type)
        self._stop_service = stop = None if task.dry_run else task.safety.on_stop
        self._stop_client: Any = stop and self._ensure_client(stop.service, stop.type)
        self._stop_call: ServiceCall | None = None
        self._stop_call_deadline = 0.0

    def get_time_ns(self) -> int:
        """Return the node's ROS time."""
        return int(self._clock.get_now().nanoseconds)

    def get_steady_time_s(self) -> float:
        """Return the monotonic time."""
        return time.monotonic()

    def send_command(self, command: Command) -> None:
        """Publish a new `command`, then call `on_send`."""
        self.publish_command(command)
        self._on_send(command)

    def publish_command(self, command: Command) -> None:
        """Publish `command` on the topics of all action groups."""
        now_ns = self.get_time_ns() if self._has_header else 0
        for topic, message in self._encoder.encode_command(command, now_ns):
            self._command_publishers[topic].publish(message)

    def count_subscribers(self) -> int:
        """Return the number of subscriptions that DDS has matched with the command topics."""
        publishers = self._command_publishers.values()
        return sum(publisher.get_subscription_count() for publisher in publishers)

    def find_unsubscribed_topic(self) -> str | None:
        """Return a command topic that DDS has matched with no subscription."""
        for publisher in self._command_publishers.values():
            if not publisher.get_subscription_count():
                return str(publisher.topic_name)
        return None

    def has_best_effort_subscriber(self) -> bool:
        """Return whether any subscriber of the commands could lose a message."""
        return any(
            endpoint.qos_profile.reliability != ReliabilityPolicy.RELIABLE
            for publisher in self._command_publishers.values()
            for endpoint in self._node.get_subscriptions_info_by_topic(publisher.topic_name)
        )

    def wait_for_acknowledgement(self, timeout_s: float) -> bool:
        """Return whether every reliable subscriber has received every command."""
        timeout, publishers = Duration(seconds=timeout_s), self._command_publishers.values()
        return all(publisher.wait_for_all_acked(timeout) for publisher in publishers)

    def publish_latched(self, topic: str, message: Any) -> None:
        """Publish `message` with transient-local durability."""
        topic = self._restrict_name(topic)
        key = topic, type(message)
        if key not in self._latched_publishers:
            publisher = self._node.create_publisher(type(message), topic, LATCHED_QOS)
            self._latched_publishers[key] = publisher
        self._latched_publishers[key].publish(message)

    def call_service(self, service: str, service_type: str, request: Any) -> ServiceCall:
        """Start a service call without blocking."""
        return ServiceCall(self._ensure_client(service, service_type), request)

    def resolve_topic(self, topic: str) -> str:
        """Return the fully qualified name of `topic`, after remapping."""
        return str(self._node.resolve_topic_name(topic))

    def call_stop_service(self) -> None:
        """Start a call of `safety.on_stop`, if it is set. `poll_stop_service` completes it."""
        if stop := self._stop_service:
            self._stop_call = ServiceCall(self._stop_client, build_request(stop.type, stop.request))
            self._stop_call_deadline = time.monotonic() + _STOP_SERVICE_TIMEOUT_S

    def poll_stop_service(self) -> bool:
        """Advance the call of `safety.on_stop`, and log a failure. Return whether it is pending."""
        if self._stop_call is None or self._stop_service is None:
            return False
        response = self._stop_call.poll_response()
        if response is None and time.monotonic() < self._stop_call_deadline:
            return True
        if response is None or is_failure_response(response):
            timeout_text = f"did not answer within {_STOP_SERVICE_TIMEOUT_S:g} s"
            outcome = f"failed: {response}" if response else timeout_text
            self._node.get_logger().error(
                f"The stop service {self._stop_service.service} {outcome}."
            )
        self._stop_call.cancel_request()
        self._stop_call = None
        return False

    def find_blocking_reason(self) -> str | None:
        """Return a reason to stay inactive if `safety.on_stop` has no server."""
        if self._stop_service and not self._stop_client.service_is_ready():
            return f"the stop service {self._stop_service.service} is not there"
        return None

    def _restrict_name(self, name: str) -> str:
        """Make `name` relative under `sim.mujoco`, so that a reset cannot reach a real robot."""
        return name.removeprefix("/") if self._uses_relative_names else name

    def _ensure_client(self, service: str, service_type: str) -> Any:
        service = self._restrict_name(service)
        key = service, service_type
        if key not in self._clients:
            self._clients[key] = self._node.create_client(
                import_message_type(service_type, "srv"), service
            )
        return self._clients[key]
