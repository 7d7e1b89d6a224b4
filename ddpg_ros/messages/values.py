"""Construction of messages and service requests from plain values, and time fields."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddpg_ros.errors import InputError, suggest_name
from ddpg_ros.messages.types import import_message_type, split_declaration

_SIMULATION_INTERFACES_OK = 1
_SCALAR_TYPES = {"float": float, "double": float, "boolean": bool, "string": str, "wstring": str}


def build_request(service_type: str, values: Mapping[str, Any]) -> Any:
    """Build a service request from nested field values, or raise InputError."""
    return _build_from_values(import_message_type(service_type, "srv").Request, values, "request")


def build_message(type_name: str, values: Mapping[str, Any], path: str = "message") -> Any:
    """Build a message from nested field values. `path` prefixes the text of an InputError."""
    return _build_from_values(import_message_type(type_name), values, path)


def _build_from_values(message_type: Any, values: Any, path: str) -> Any:
    declarations = message_type.get_fields_and_field_types()
    if not isinstance(values, Mapping):
        raise InputError(f"{path} should be a mapping with the keys {', '.join(declarations)}")
    fields = {}
    for name, raw_value in values.items():
        value = raw_value.tolist() if isinstance(raw_value, np.ndarray) else raw_value
        if name not in declarations:
            raise InputError(
                f"{path} has no field '{name}'; {suggest_name(str(name), declarations)}"
            )
        element_type, is_array, length = split_declaration(declarations[name])
        if not is_array:
            fields[name] = _convert_element(element_type, value, f"{path}.{name}")
        elif isinstance(value, list | tuple) and length in (None, len(value)):
            fields[name] = [
                _convert_element(element_type, item, f"{path}.{name}") for item in value
            ]
        else:
            raise InputError(
                f"{path}.{name} should be a list of {length or 'any number of'} values, "
                f"not {value!r:.80}"
            )
    return message_type(**fields)


def _convert_element(field_type: str, value: Any, path: str) -> Any:
    if "/" in field_type:
        return _build_from_values(import_message_type(field_type), value, path)
    value = value.item() if isinstance(value, np.generic) else value
    expected_type = _SCALAR_TYPES.get(field_type.partition("<")[0], int)
    # rclpy silently corrupts an int in a float field.
    if expected_type is float and type(value) is int:
        return float(value)
    if type(value) is not expected_type or not _is_in_range(field_type, value):
        raise InputError(f"{path} should be a {field_type}, not {value!r}")
    return value


def _is_in_range(field_type: str, value: Any) -> bool:
    return "int" not in field_type or bool(
        np.iinfo(field_type).min <= value <= np.iinfo(field_type).max
    )


def split_nanoseconds(nanoseconds: int) -> dict[str, int]:
    """Return the `sec` and `nanosec` fields of a Time or a Duration."""
    return {"sec": nanoseconds // 10**9, "nanosec": nanoseconds % 10**9}


def set_time(time: Any, nanoseconds: int) -> None:
    """Set a Time or a Duration message in place."""
    time.sec, time.nanosec = divmod(nanoseconds, 10**9)


def to_nanoseconds(time: Any) -> int:
    """Convert a Time or a Duration message to nanoseconds."""
    return int(time.sec * 10**9 + time.nanosec)


def is_failure_response(response: Any) -> bool:
    """Detect a failure by the conventions of std_srvs, ros2_control and simulation_interfaces."""
    code = getattr(getattr(response, "result", None), "result", _SIMULATION_INTERFACES_OK)
    is_success = getattr(response, "success", True) and getattr(response, "ok", True)
    return not is_success or code != _SIMULATION_INTERFACES_OK
