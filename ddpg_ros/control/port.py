"""The control loop's interface to a robot, implemented by ROS topics or by function calls."""

from typing import Any, Protocol

from ddpg_ros.messages.encoders import Command


class Call(Protocol):
    """An asynchronous service call, whose request is sent once its server is discovered."""

    is_sent: bool

    def poll_response(self) -> Any:
        """Send the request if that is now possible; return the response, or None until then."""

    def cancel_request(self) -> None:
        """Stop waiting for the response. A request that was sent cannot be revoked."""


class Port(Protocol):
    """A robot's clock, command topics and services."""

    def get_time_ns(self) -> int:
        """Return the robot's time, which may be simulated."""

    def get_steady_time_s(self) -> float:
        """Return a monotonic time that does not stall."""

    def send_command(self, command: Command) -> None:
        """Send `command` on the topics of all action groups."""

    def publish_latched(self, topic: str, message: Any) -> None:
        """Publish `message` with transient-local durability."""

    def call_service(self, service: str, service_type: str, request: Any) -> Call:
        """Start a service call without blocking."""

    def resolve_topic(self, topic: str) -> str:
        """Return the fully qualified name of `topic`."""

    def call_stop_service(self) -> None:
        """Call `safety.on_stop`, if it is set."""
