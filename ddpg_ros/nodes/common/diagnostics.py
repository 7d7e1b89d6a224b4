"""Publishes a node's status on `/diagnostics`."""

from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

PERIOD_S = 1.0


class Diagnostics:
    """A `/diagnostics` publisher. The node calls it every `PERIOD_S`."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def publish_status(self, state: str, warning: str | None, values: Mapping[str, object]) -> None:
        """Publish `state` and `values`, at level WARN if `warning` is set and otherwise OK."""
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if warning else DiagnosticStatus.OK,
            name=self._node.get_fully_qualified_name(),
            message=f"{state}: {warning}" if warning else state,
            values=[
                KeyValue(key=name, value=_format_value(value)) for name, value in values.items()
            ],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)


def _format_value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)
