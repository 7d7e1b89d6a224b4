"""The messages between an actor and its guard."""

import hashlib
import json
from array import array
from typing import NamedTuple

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray, MultiArrayDimension, MultiArrayLayout

from ddpg_ros.arrays import Array
from ddpg_ros.errors import InputError
from ddpg_ros.task.schema.task import Task

STOP_DELIVERY_TIMEOUT_S = 7.0
"""How long an exiting actor, or a guard that has fired, tries to deliver the stop command."""

_ACTION_KEYS = {"type", "fields", "joints", "low", "high", "stop", "duration_s", "constants"}


class HeartbeatMessage(NamedTuple):
    """A decoded heartbeat. `stop_command` has shape (action_size,), in command units."""

    actor_id: int
    stop_command: Array | None
    """None while the actor is disarmed. NaN marks a position that cannot be held."""


def compute_stop_fingerprint(node: Node, task: Task) -> str:
    """Hash the settings that determine when and how `node` stops the robot, after remapping."""
    actions = [
        [
            node.resolve_topic_name(task.get_command_topic(key_path)),
            action.model_dump(include=_ACTION_KEYS),
        ]
        for key_path, action in task.actions.items()
    ]
    on_stop = task.safety.on_stop
    service = on_stop and [
        node.resolve_service_name(on_stop.service),
        on_stop.type,
        on_stop.request,
    ]
    text = json.dumps([actions, service, task.hang_timeout_s], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class HeartbeatCodec:
    """`data` is `[actor id, 1 if armed else 0, *stop command]`; the label is the fingerprint."""

    def __init__(self, node: Node, task: Task) -> None:
        self._fingerprint = compute_stop_fingerprint(node, task)
        self._stop = np.array(task.command.stop)
        self._is_constant = ~np.isnan(self._stop)
        layout = MultiArrayLayout(dim=[MultiArrayDimension(label=self._fingerprint)])
        self._message = Float64MultiArray(layout=layout)

    def encode_heartbeat(self, heartbeat: HeartbeatMessage) -> Float64MultiArray:
        """Return a message that is valid until the next call."""
        values = [0] if heartbeat.stop_command is None else [1, *heartbeat.stop_command.tolist()]
        self._message.data = array("d", [heartbeat.actor_id, *values])
        return self._message

    def decode_heartbeat(self, message: Float64MultiArray) -> HeartbeatMessage:
        """Decode `message`. Raise InputError unless it matches this task and its stop command."""
        if [dimension.label for dimension in message.layout.dim] != [self._fingerprint]:
            raise InputError(
                "its action, remappings, safety.on_stop or safety.hang_timeout_s differ"
            )
        data = np.array(message.data)
        is_armed = bool(data[1:2].any())
        expected_size = 2 + len(self._stop) * is_armed
        if len(data) != expected_size or np.isinf(data).any() or not 0 <= data[0] < 2**53:
            raise InputError(
                f"its heartbeat should have {expected_size} values, none infinite, "
                f"and a valid actor id (got {data.tolist()})"
            )
        if is_armed and (data[2:] != self._stop)[self._is_constant].any():
            raise InputError(f"its stop command {data[2:].tolist()} is not action.stop")
        return HeartbeatMessage(int(data[0]), data[2:] if is_armed else None)
