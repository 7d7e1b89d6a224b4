"""Generates docs/task_reference.md from the schema."""

import json
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from ddpg_ros.task.schema.keys import (
    ANY_NAME,
    get_child_keys,
    get_field_metadata,
    iterate_declared_keys,
)
from ddpg_ros.task.schema.task import Task

_INTRODUCTION = """\
# Task file reference

<!-- Generated from the schema by `make docs`. -->

[The task file](task_file.md) explains the format, field paths and overrides.
A key marked † cannot change when a run resumes. A *required* key is required only if its section
is present. A single number is accepted for a list. The unit *half ranges* is (high - low) / 2 of an
action element: the unit of an action normalised to [-1, 1].
"""
_TABLE_HEADER = "\n| Key | Type | Default | Description |\n|---|---|---|---|"
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string", Path: "path"}
_CONSTRAINT_SYMBOLS = {"gt": ">", "ge": "≥", "le": "≤"}


def generate_reference_page() -> str:
    """Return the reference as Markdown, with one table per top-level section."""
    tables: dict[str, list[str]] = {"Top level": []}
    introductions = {}
    for key_path, field in iterate_declared_keys(Task):
        section = key_path.partition(".")[0]
        if key_path == section and (
            get_child_keys(Task, [section]) or get_child_keys(Task, [section, ANY_NAME])
        ):
            introductions[f"`{section}`"] = f"\n{field.description}\n"
        else:
            tables.setdefault("Top level" if key_path == section else f"`{section}`", []).append(
                _format_row(key_path, field)
            )
    lines = [_INTRODUCTION]
    for title, rows in tables.items():
        lines += [f"## {title}\n{introductions.get(title, '')}{_TABLE_HEADER}", *rows, ""]
    return "\n".join(lines)


def _format_row(key_path: str, field: FieldInfo) -> str:
    type_text = _format_type(field.annotation)
    for constraint in field.metadata:
        for name, symbol in _CONSTRAINT_SYMBOLS.items():
            if hasattr(constraint, name):
                type_text += f" {symbol} {getattr(constraint, name):g}"
    if unit := get_field_metadata(field, "unit"):
        type_text += f" ({unit})"
    if field.is_required():
        default = "*required*"
    else:
        default = (
            "" if field.default is None or field.default_factory else _format_default(field.default)
        )
    fixed_marker = " †" if get_field_metadata(field, "fixed") else ""
    return f"| `{key_path}`{fixed_marker} | {type_text} | {default} | {field.description} |"


def _format_default(value: Any) -> str:
    return f"`{json.dumps(value)}`".replace('"', "")


def _format_type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _format_type(arguments[0])
    if origin is Literal:
        return ", ".join(f"`{keyword}`" for keyword in arguments)
    if origin is list:
        return f"list of {_format_type(arguments[0])}"
    if origin in (None, dict):
        return _TYPE_NAMES.get(annotation, "mapping")
    names = (_format_type(argument) for argument in arguments if argument is not NoneType)
    return " or ".join(dict.fromkeys(names))


if __name__ == "__main__":
    print(generate_reference_page(), end="")
