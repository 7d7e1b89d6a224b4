"""Temporary nodes and service calls for the `ddpg-ros` commands."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rcl_interfaces.srv import ListParameters
from rclpy.exceptions import InvalidNamespaceException
from rclpy.node import Node
from std_srvs.srv import Trigger

from ddpg_ros.errors import InputError, RunError
from ddpg_ros.nodes.common.process import NodeProcess
from ddpg_ros.signals import StopRequest

_RESPONSE_TIMEOUT_S = 10.0
_RETRY_PERIOD_S = 1.0
_REJECTION_TIMEOUT_S, _REJECTION_RETRY_PERIOD_S = 3.0, 0.2
_RETRYABLE_SERVICES = "deactivate", "freeze"
"""Retrying any other request could clear a newer fault or e-stop, or roll back twice."""


@contextmanager
def create_temporary_node(namespace: str) -> Iterator[tuple[NodeProcess, Node]]:
    """Initialise rclpy, and yield the process and a uniquely named node in `namespace`."""
    with NodeProcess(StopRequest()) as process:
        try:
            node = Node(f"ddpg_ros_cli_{os.getpid()}", namespace=namespace)
        except InvalidNamespaceException:
            raise InputError(f"'{namespace}' is not a ROS namespace") from None
        process.executor.add_node(node)
        yield process, node


def call_service(
    process: NodeProcess,
    client: Any,
    request: Any,
    timeout_s: float,
    retry_period_s: float = _RETRY_PERIOD_S,
) -> Any:
    """Return the first response, or None after `timeout_s` or a stop signal.

    `request` is sent again every `retry_period_s`: a response can be lost just after discovery.
    """
    deadline, next_request_at, futures = time.monotonic() + timeout_s, 0.0, []
    while not process.stop_requested() and (now := time.monotonic()) < deadline:
        if now >= next_request_at and client.wait_for_service(0.1):
            futures.append(client.call_async(request))
            next_request_at = now + retry_period_s
        process.executor.spin_once(0.05 if futures else 0)
        for future in futures:
            if future.done():
                return future.result()
    return None


def call_trigger_service(namespace: str, node_name: str, service: str) -> str | None:
    """Call the Trigger service `service` of the node `node_name` in `namespace`.

    Returns:
        None on success, or the node's reason for rejecting the request.

    Raises:
        RunError: The call timed out.
    """
    with create_temporary_node(namespace) as (process, node):
        trigger_client = node.create_client(Trigger, f"{node_name}/{service}")

        def request_response(client: Any, retry_period_s: float) -> Any:
            request, was_ready = client.srv_type.Request(), client.service_is_ready()
            if response := call_service(
                process, client, request, _RESPONSE_TIMEOUT_S, retry_period_s
            ):
                return response
            if client is trigger_client and (was_ready or client.service_is_ready()):
                raise RunError(
                    f"{node_name}/{service} timed out after {_RESPONSE_TIMEOUT_S:g} s; "
                    "the request may or may not have been executed"
                )
            raise RunError(
                f"no {node_name} responds in {node.get_namespace()}; pass its --namespace"
            )

        if service in _RETRYABLE_SERVICES:
            response = request_response(trigger_client, _RETRY_PERIOD_S)
            # Of two actors with one name, the inactive one may reply before the other has stopped.
            deadline = time.monotonic() + _REJECTION_TIMEOUT_S
            while not response.success and time.monotonic() < deadline:
                time.sleep(_REJECTION_RETRY_PERIOD_S)
                response = request_response(trigger_client, _RETRY_PERIOD_S)
        else:
            # The request is sent only once, so first verify that responses arrive.
            request_response(
                node.create_client(ListParameters, f"{node_name}/list_parameters"), _RETRY_PERIOD_S
            )
            response = request_response(trigger_client, math.inf)
        return None if response.success else str(response.message)
