"""Decodes an action group's command from a message that another node has published."""

from typing import Any

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.messages.decoders import Decoder, FieldDecoder, UnusableMessageError
from ddpg_ros.task.schema.action import TRAJECTORY_FIELDS, Action


class CommandDecoder(Decoder):
    """The inverse of an action group's encoder."""

    def __init__(self, action: Action) -> None:
        self._action = action
        self._field_decoder = FieldDecoder(action.field_paths)

    def decode_message(self, message: Any) -> Array:
        """Return the group's elements. Joints are matched by name, in a trajectory's last point."""
        action = self._action
        if not action.has_joint_names:
            return self._field_decoder.decode_message(message)
        if action.type_name == "JointState":
            names, rows = message.name, [getattr(message, field) for field in action.field_paths]
        elif len(message.points):
            names, last_point = message.joint_names, message.points[-1]
            rows = [getattr(last_point, TRAJECTORY_FIELDS[field]) for field in action.field_paths]
        else:
            raise UnusableMessageError("has no point in `points`")
        if missing_joints := [joint for joint in action.joints or () if joint not in names]:
            raise UnusableMessageError(f"lacks the joint {', '.join(missing_joints)}")
        for field, row in zip(action.field_paths, rows, strict=True):
            if len(row) != len(names):
                raise UnusableMessageError(f"has {len(row)} {field} values for {len(names)} joints")
        indices = [list(names).index(joint) for joint in action.joints or ()]
        return np.array(rows, np.float64)[:, indices].ravel()
