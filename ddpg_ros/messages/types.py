"""Introspection of installed ROS message types and their field paths."""

import re
from importlib import import_module
from typing import Any, NamedTuple

from ddpg_ros.errors import InputError, suggest_name
from ddpg_ros.messages.field_paths import parse_path

_ARRAY_DECLARATION_PATTERN = re.compile(r"sequence<([^,>]+).*|(.+)\[(\d+)\]")
_NUMERIC_TYPE_PATTERN = re.compile(r"float|double|boolean|u?int\d+")


class FieldInfo(NamedTuple):
    """The numeric field that a field path selects."""

    primitive: str
    size: int | None
    """The number of selected elements, or None for a variable-length selection."""
    is_array: bool
    length: int | None
    """The length of the array that the path ends in, if the length is fixed."""


def import_message_type(name: str, family: str = "msg") -> Any:
    """Return the class of `package/msg/Name`, or with `family="srv"` of a service type.

    Raises:
        InputError: The name is malformed, or the type is not installed.
    """
    match = re.fullmatch(rf"(\w+)/(?:{family}/)?(\w+)", name)
    if match is None:
        raise InputError(f"'{name}' should have the form package/{family}/Name")
    package, class_name = match.groups()
    try:
        module = import_module(f"{package}.{family}")
    except ImportError:
        raise InputError(f"'{package}' is not installed or sourced, or has no {family}") from None
    class_names = [class_name for class_name in dir(module) if class_name[0].isupper()]
    if class_name not in class_names:
        raise InputError(
            f"{package}/{family} has no '{class_name}'; {suggest_name(class_name, class_names)}"
        )
    return getattr(module, class_name)


def is_same_type(first_name: str, second_name: str) -> bool:
    """Compare two message type names, in which `msg/` is optional."""
    return first_name.replace("/msg/", "/") == second_name.replace("/msg/", "/")


def split_declaration(declaration: str) -> tuple[str, bool, int | None]:
    """Return a field's element type, whether it is an array, and the array's fixed length."""
    array = _ARRAY_DECLARATION_PATTERN.fullmatch(declaration)
    if array is None:
        return declaration, False, None
    return array[1] or array[2], True, int(array[3]) if array[3] else None


def describe_field(type_name: str, path: str) -> FieldInfo:
    """Resolve a field path such as `pose.covariance[0:6]` in the message type `type_name`.

    Raises:
        InputError: The path does not exist, or does not select at least first_name number.
    """
    field_type, is_array, length = type_name, False, None
    parts = parse_path(path)
    for depth, (name, selector) in enumerate(parts, start=1):
        is_message = "/" in field_type
        fields = import_message_type(field_type).get_fields_and_field_types() if is_message else {}
        if name not in fields:
            suggestion = suggest_name(name, fields) if fields else "it has no fields"
            raise InputError(f"'{path}': {field_type} has no field '{name}'; {suggestion}")
        field_type, is_array, length = split_declaration(fields[name])
        if selector is not None and not is_array:
            raise InputError(f"'{path}': '{name}' is not an array")
        if is_array and selector is None and depth < len(parts):
            raise InputError(f"'{path}': '{name}' is an array; add an index, as in {name}[0]")
        end = selector + 1 if isinstance(selector, int) else selector and selector.stop
        if length and end and end > length:
            raise InputError(f"'{path}': '{name}' has only {length} elements")
    if not _NUMERIC_TYPE_PATTERN.fullmatch(field_type):
        raise InputError(f"'{path}' is a {field_type}, not a number")

    _, selector = parts[-1]
    if not is_array or isinstance(selector, int):
        return FieldInfo(field_type, 1, is_array, length)
    selection = selector or slice(0, None)
    stop = length if selection.stop is None else selection.stop
    if stop is not None and stop <= selection.start:
        raise InputError(f"'{path}' selects nothing: the slice is empty")
    return FieldInfo(field_type, stop and stop - selection.start, is_array, length)


def list_numeric_paths(type_name: str) -> list[str]:
    """List the paths of all numeric fields, except `header`, `layout` and covariances."""
    paths = []
    for name, declaration in import_message_type(type_name).get_fields_and_field_types().items():
        field_type, is_array, _ = split_declaration(declaration)
        if name in ("header", "layout") or name.endswith("covariance"):
            continue
        if _NUMERIC_TYPE_PATTERN.fullmatch(field_type):
            paths.append(name)
        elif "/" in field_type and not is_array:
            paths += [f"{name}.{path}" for path in list_numeric_paths(field_type)]
    return paths
