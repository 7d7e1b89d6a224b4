"""Encoders from a command vector to ROS messages, one for each action group."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ddpg_ros.arrays import Array
from ddpg_ros.errors import InputError
from ddpg_ros.messages.field_paths import PathSegment, parse_path
from ddpg_ros.messages.types import describe_field, import_message_type, split_declaration
from ddpg_ros.messages.values import build_message, split_nanoseconds
from ddpg_ros.task.schema.action import TRAJECTORY_FIELDS, Action
from ddpg_ros.task.schema.task import Task

NO_STEP = -1.0
_PYTHON_TYPES = {"float": float, "double": float, "boolean": bool}


class Command(NamedTuple):
    """A command for all action groups.

    Attributes:
        values: In command units, shaped (action_size,).
        step_id: The simulator step that it answers, under `control.stepping`.
        stops: Whether it is the stop command.
    """

    values: Array
    step_id: float = NO_STEP
    is_stop: bool = False


class FieldWriter:
    """Writes `size` values to the fields at `paths` of one message, which it reuses.

    Attributes:
        message: The message, with `constants` in its other fields.
        primitives: The ROS field type of each value.
    """

    def __init__(
        self,
        type_name: str,
        paths: Sequence[str],
        size: int,
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        """Raise `InputError` unless `paths` select exactly `size` distinct elements."""
        self.message = build_message(type_name, constants or {}, "constants")
        self.primitives: list[str] = []
        # For each value: its array and index, or its message and field name; and its Python type.
        self._targets: list[tuple[Any, int | str, type]] = []
        fields = [describe_field(type_name, path) for path in paths]
        fixed_size = sum(field.size or 0 for field in fields)
        remaining_size = size - fixed_size
        unbounded_count = sum(field.size is None for field in fields)
        if unbounded_count > 1:
            raise InputError(
                f"only one array in fields={list(paths)} may have a variable length; "
                "slice the others"
            )
        if remaining_size < 1 if unbounded_count else remaining_size != 0:
            qualifier = "more than " if unbounded_count else ""
            raise InputError(
                f"fields={list(paths)} select {qualifier}{fixed_size} values, but low has {size}"
            )

        for path, field in zip(paths, fields, strict=True):
            *parent_path, (name, subscript) = parse_path(path)
            parent = _allocate_submessage(self.message, parent_path)
            python_type = _PYTHON_TYPES.get(field.primitive, int)
            self.primitives += [field.primitive] * (field.size or remaining_size)
            if not field.is_array:
                self._targets.append((parent, name, python_type))
                continue
            start = subscript.start if isinstance(subscript, slice) else subscript or 0
            end = start + (field.size or remaining_size)
            values = getattr(parent, name)
            if field.length is None:
                values.extend([python_type()] * (end - len(values)))
            self._targets += [(values, index, python_type) for index in range(start, end)]
        if len({(id(container), key) for container, key, _ in self._targets}) < size:
            raise InputError(f"fields={list(paths)} select the same element twice")

    def write_values(self, values: Sequence[float]) -> Any:
        """Return `message` with `values` in its fields."""
        # rclpy silently corrupts a NumPy scalar or an int in a float field.
        for (container, key, python_type), value in zip(self._targets, values, strict=True):
            if isinstance(key, int):
                container[key] = python_type(value)
            else:
                setattr(container, key, python_type(value))
        return self.message


def create_group_writer(task: Task, action: Action) -> FieldWriter:
    """Return the writer of a group's elements, preceded by the step id under `control.stepping`."""
    paths, constants = action.field_paths, action.constants
    joint_count = len(action.joints or ())
    if action.type_name == "JointState":
        paths = [f"{field}[:{joint_count}]" for field in paths]
        constants = constants | {"name": action.joints}
    elif action.type_name == "JointTrajectory":
        paths = [f"points[0].{TRAJECTORY_FIELDS[field]}[:{joint_count}]" for field in paths]
        duration = split_nanoseconds(round(1e9 * (action.duration_s or task.period_s or 0)))
        points = [{"time_from_start": duration}]
        constants = constants | {"joint_names": action.joints, "points": points}
    id_paths = [task.control.stepping.answer] if task.control.stepping else []
    return FieldWriter(action.type, id_paths + paths, len(id_paths) + len(action.low), constants)


class _ActionGroup(NamedTuple):
    topic: str
    writer: FieldWriter
    elements: slice
    is_trajectory: bool


class CommandEncoder:
    """Splits a command into the messages of a task's action groups.

    Attributes:
        message_types: The message class of each command topic.
    """

    def __init__(self, task: Task) -> None:
        self._has_step_ids = task.control.stepping is not None
        self._groups = [
            _ActionGroup(
                task.get_command_topic(key_path),
                create_group_writer(task, action),
                task.get_action_slice(key_path),
                action.type_name == "JointTrajectory",
            )
            for key_path, action in task.actions.items()
        ]
        self.message_types = {group.topic: type(group.writer.message) for group in self._groups}

    def encode_command(self, command: Command, now_ns: int) -> Iterator[tuple[str, Any]]:
        """Yield each topic and its message, stamped `now_ns` and valid until the next call."""
        all_values = command.values.tolist()
        for topic, writer, elements, is_trajectory in self._groups:
            values = all_values[elements]
            # NaN is `hold` for a position that was never measured, and so never commanded.
            if any(map(math.isnan, values)):
                continue
            message = writer.write_values(
                [command.step_id, *values] if self._has_step_ids else values
            )
            if header := getattr(message, "header", None):
                # Zero means "on arrival": a controller drops a trajectory that ends in its past.
                stamp_ns = 0 if is_trajectory and command.is_stop else now_ns
                header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, 10**9)
            yield topic, message


def _allocate_submessage(message: Any, path: Sequence[PathSegment]) -> Any:
    """Return the submessage at `path`, extending the message arrays on `path` as needed."""
    for name, subscript in path:
        type_name, _, _ = split_declaration(message.get_fields_and_field_types()[name])
        message = getattr(message, name)
        if isinstance(subscript, int):
            missing_count = subscript + 1 - len(message)
            message.extend(import_message_type(type_name)() for _ in range(missing_count))
            message = message[subscript]
    return message
