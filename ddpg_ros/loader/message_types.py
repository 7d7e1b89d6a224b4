"""Resolution of a task's topics and services against the installed ROS message types."""

import numpy as np

from ddpg_ros.errors import InputError, prefix_errors
from ddpg_ros.messages.encoders import create_group_writer
from ddpg_ros.messages.types import describe_field, import_message_type
from ddpg_ros.messages.values import build_request
from ddpg_ros.task.schema.action import Action
from ddpg_ros.task.schema.episode import Reset
from ddpg_ros.task.schema.observation import Observation
from ddpg_ros.task.schema.task import Task

# Commands pass through float32, which represents integers exactly up to this magnitude.
_MAX_EXACT_INTEGER = 2**24


def resolve_message_types(task: Task) -> Task:
    """Return `task` with each observation's `size` and each action's `integer` filled in.

    Raises:
        InputError: A type is not installed, or a field path or value does not match its type.
    """
    topic_types: dict[str, type] = {}

    def register_topic(topic: str, type_name: str) -> None:
        message_type = import_message_type(type_name)
        if (first_type := topic_types.setdefault(topic, message_type)) is not message_type:
            raise InputError(
                f"topic '{topic}' is listed with two types: {first_type.__name__} and {type_name}"
            )

    observations, actions = {}, {}
    for name, observation in task.observations.items():
        with prefix_errors(f"observations.{name}"):
            register_topic(observation.topic, observation.type)
            observations[name] = observation.model_copy(update={"size": _resolve_size(observation)})
    signal_sources = {name: signal.source for name, signal in task.signals.items()}
    for key_path, source in (signal_sources | {"safety.deadman": task.deadman}).items():
        if source:
            with prefix_errors(key_path):
                _validate_source_size(source)
                register_topic(source.topic, source.type)
    for key_path, action in task.actions.items():
        with prefix_errors(key_path):
            for topic in action.topic, *([action.takeover.topic] if action.takeover else []):
                register_topic(topic, action.type)
            actions[key_path.removeprefix("action.")] = _resolve_integer_action(task, action)
    if (stepping := task.control.stepping) and task.trigger:
        with prefix_errors("control.stepping"):
            describe_field(task.trigger.type, stepping.id)
            describe_field(task.trigger.type, stepping.executed)
    _validate_service_requests(task)

    resolved_action = actions if isinstance(task.action, dict) else actions["action"]
    return task.model_copy(update={"observations": observations, "action": resolved_action})


def _validate_source_size(source: Observation) -> None:
    if describe_field(source.type, source.field_paths[0]).size != source.size:
        expected = "one number" if source.size == 1 else f"a slice of {source.size} numbers"
        raise InputError(f"'{source.field_paths[0]}' should select {expected}")


def _validate_service_requests(task: Task) -> None:
    reset = task.reset if isinstance(task.reset, Reset) else None
    for key_path, call in ("episode.reset", reset), ("safety.on_stop", task.safety.on_stop):
        with prefix_errors(key_path):
            if call and call.type:
                build_request(call.type, call.request)


def _resolve_integer_action(task: Task, action: Action) -> Action:
    primitives = create_group_writer(task, action).primitives[-len(action.low) :]
    is_integer = [primitive not in ("float", "double") for primitive in primitives]
    if not (action.integer or any(is_integer)):
        return action
    if not action.integer and (action.integer is False or not all(is_integer)):
        raise InputError(
            f"`fields` {action.field_paths} include integers: "
            "set `integer: true`, or use two groups"
        )
    for index, primitive in enumerate(primitives):
        limits = np.iinfo(primitive if "int" in primitive else np.int32)
        minimum, maximum = (0, 1) if primitive == "boolean" else (limits.min, limits.max)
        minimum, maximum = max(minimum, -_MAX_EXACT_INTEGER), min(maximum, _MAX_EXACT_INTEGER)
        stop = action.stop[index : index + 1] if isinstance(action.stop, list) else []
        for value in action.low[index], action.high[index], *stop:
            if value % 1 or not minimum <= value <= maximum:
                raise InputError(
                    f"low, high and stop of element {index} must be integers in "
                    f"[{minimum}, {maximum}], not {value:g}"
                )
    if action.rate_limit and min(action.rate_limit) * (task.period_s or 0) < 1:
        raise InputError(
            f"max_rate = {action.rate_limit} must allow a change of 1 in each period of "
            "`control.rate_hz`"
        )
    return action.model_copy(update={"integer": True})


def _resolve_size(observation: Observation) -> int:
    sizes: list[int | None]
    match observation.kind:
        case "joints":
            sizes = [len(observation.element_names or ())]
        case "scan":
            sizes = [observation.bins]
        case "fields":
            sizes = [
                describe_field(observation.type, path).size for path in observation.field_paths
            ]
    if None in sizes:
        if observation.size is None:
            path = observation.field_paths[sizes.index(None)]
            raise InputError(f"'{path}' has a variable length, so `size` is required")
        return observation.size
    total_size = sum(size or 0 for size in sizes)
    if observation.size not in (None, total_size):
        raise InputError(f"size is {observation.size}, but the fields have {total_size} numbers")
    return total_size
