"""The rclpy context and executor of a node process, with timer and logger helpers."""

from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from ddpg_ros.bringup.supervision import SupervisorMonitor
from ddpg_ros.errors import InputError
from ddpg_ros.nodes.common.dds_transport import apply_transport_defaults
from ddpg_ros.reporting import DeduplicatingLogger
from ddpg_ros.signals import StopRequest

try:
    from rclpy.experimental.events_executor import EventsExecutor as _Executor
except ImportError:  # Humble
    _Executor = SingleThreadedExecutor

_SIGNAL_POLL_PERIOD_S = 0.05


class NodeProcess:
    """Context manager that initialises rclpy, and destroys the executor's nodes on exit."""

    def __init__(
        self, stop_requested: StopRequest, supervisor: SupervisorMonitor | None = None
    ) -> None:
        self.stop_requested = stop_requested
        self.supervisor = supervisor or SupervisorMonitor()
        apply_transport_defaults()
        # rclpy's own handlers would shut the context down before a stop command could be sent.
        try:
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        except (rclpy_implementation.RCLError, rclpy_implementation.UnknownROSArgsError) as error:
            raise InputError(str(error)) from None
        self.executor = _Executor()

    def __enter__(self) -> "NodeProcess":
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.executor.get_nodes():
            self.executor.remove_node(node)
            node.destroy_node()
        self.executor.shutdown()
        rclpy.shutdown()

    def spin_until(self, predicate: Callable[[], bool]) -> None:
        """Run callbacks until `predicate` returns True. An idle executor checks every 50 ms."""
        while not predicate():
            self.executor.spin_once(_SIGNAL_POLL_PERIOD_S)


def create_steady_timer(node: Node, period_s: float, callback: Callable[[], object]) -> Any:
    """Create a timer on the steady clock, which also fires while simulated time is paused."""
    return node.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def create_warning_logger(node: Node) -> DeduplicatingLogger:
    """Create a deduplicating logger that writes warnings to the node's log."""
    return DeduplicatingLogger(lambda message: node.get_logger().warning(message))
