"""Operator services. Unlike a lifecycle transition, each returns the reason for a rejection."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode
from rclpy.node import Node
from std_srvs.srv import Trigger

TriggerHandler = Callable[[], str | None]
"""Returns None on success, or the reason for rejecting the request."""


def create_trigger_services(node: Node, handlers: Mapping[str, TriggerHandler]) -> None:
    """Create a `std_srvs/Trigger` service `~/<name>` for each entry of `handlers`."""
    for name, handler in handlers.items():
        node.create_service(Trigger, f"~/{name}", partial(_handle_trigger_request, handler))


def reject_invalid_transitions(node: LifecycleNode) -> None:
    """Make `change_state` return failure for an unavailable transition instead of raising."""
    # rclpy raises out of the executor for a request with the id of an unavailable transition.
    change_state = node._service_change_state
    change_state.callback = partial(_handle_change_state_request, change_state.callback)


def _handle_trigger_request(handler: TriggerHandler, _: Any, response: Any) -> Any:
    try:
        rejection_reason = handler()
    except rclpy_implementation.RCLError:
        rejection_reason = "the node's lifecycle state is not `inactive`"
    response.success, response.message = rejection_reason is None, rejection_reason or ""
    return response


def _handle_change_state_request(change_state: Any, request: Any, response: Any) -> Any:
    try:
        return change_state(request, response)
    except rclpy_implementation.RCLError:
        response.success = False
        return response
