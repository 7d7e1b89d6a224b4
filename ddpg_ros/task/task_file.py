"""Reading and writing of task files, with overrides."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ddpg_ros.errors import InputError
from ddpg_ros.task.schema.keys import (
    ANY_NAME,
    FilePath,
    FunctionName,
    Namespace,
    RosName,
    get_child_keys,
)
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.size_limits import MAX_TASK_FILE_BYTES, MAX_TASK_VALUES, check_size
from ddpg_ros.task.validation_errors import format_validation_error

_STRING_TYPES = (str, str | None, RosName | None, Namespace | None, FunctionName | None)
_PATH_TYPES = (Path, FilePath | None)


def get_config_directory() -> Path:
    """Return `config/`: next to the package in a checkout, under `share/` once installed."""
    package = Path(__file__).resolve().parents[1]
    installed = (prefix / "share/ddpg_ros/config" for prefix in package.parents)
    if (package.parent / "package.xml").is_file():
        return package.parent / "config"
    return next(filter(Path.is_dir, installed), package.parent / "config")


def list_shipped_tasks() -> dict[str, Path]:
    """Return the path of each shipped task file, by task name."""
    return {file.stem: file for file in sorted(get_config_directory().glob("*.yaml"))}


def find_task(name: str | Path) -> Path:
    """Return the absolute path of a task file or of a shipped task, or raise InputError."""
    path = Path(name).expanduser()
    if path.is_file():
        return path.absolute()
    shipped = list_shipped_tasks()
    if str(name) not in shipped:
        raise InputError(f"{name}: no such task file; the shipped tasks are: {', '.join(shipped)}")
    return shipped[str(name)]


def read_task(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Task:
    """Read a task and validate it against the schema, without resolving it or running user code.

    Args:
        name: The path of a task file, or the name of a shipped task.
        overrides: Values by key path. A string is parsed as YAML unless the key takes a string.

    Raises:
        InputError: The file is unreadable or invalid.
    """
    path = find_task(name)
    try:
        check_size("task file is too large", path.stat().st_size, MAX_TASK_FILE_BYTES)
        document = _parse_yaml(path.read_bytes())
        _validate_document_type(document)
        _remove_empty_sections(document)
        for key_path, value in (overrides or {}).items():
            _apply_override(document, key_path, value)
        return validate_task(document, path.parent)
    except (InputError, OSError) as error:
        raise InputError(f"{name}: {error}") from error


def validate_task(document: Mapping[str, Any], directory: Path) -> Task:
    """Validate a parsed task whose relative paths start at `directory`, or raise InputError."""
    try:
        return Task.model_validate(document, context={"directory": directory})
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Convert `key.path=value` strings to overrides."""
    overrides = {}
    for assignment in assignments:
        key_path, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"override '{assignment}' should be KEY=VALUE, as in learner.tau=0.01")
        overrides[key_path.strip()] = value
    return overrides


def dump_task(task: Task) -> str:
    """Serialise `task` as YAML with absolute paths, so that it loads from any directory."""
    writer = YAML(typ="safe", pure=True)
    writer.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    writer.dump(task.model_dump(mode="json", exclude_none=True), text)
    return text.getvalue()


def _parse_yaml(source: bytes | str) -> Any:
    try:
        document = YAML(typ="safe", pure=True).load(source)
    except MarkedYAMLError as error:
        # A no-break space, as pasted from a web page, is invisible and fails on a later line.
        has_no_break_space = isinstance(source, bytes) and "\N{NO-BREAK SPACE}".encode() in source
        hint = (
            "; the file has no-break spaces: replace them with ASCII spaces"
            if has_no_break_space
            else ""
        )
        raise InputError(f"line {error.problem_mark.line + 1}: {error.problem}{hint}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"not readable as YAML: {str(error).splitlines()[0]}") from None
    _validate_expanded_size(document)
    return document


def _validate_expanded_size(document: Any) -> None:
    """Reject YAML aliases that are recursive, or that expand to too many values."""
    values = [document]
    for value in values:
        if isinstance(value, dict | list | tuple):
            values += value.values() if isinstance(value, dict) else value
        if len(values) > MAX_TASK_VALUES:
            raise InputError(
                f"the file has over {MAX_TASK_VALUES:,} values with its aliases expanded"
            )


def _validate_document_type(document: Any) -> None:
    if not isinstance(document, dict):
        raise InputError("the file should be a YAML mapping, such as `sim: {gym: Pendulum-v1}`")
    if any(isinstance(value, dict) and "ros__parameters" in value for value in document.values()):
        raise InputError("this is a ROS parameter file; a task file has its keys at the top level")


def _remove_empty_sections(document: dict[str, Any]) -> None:
    for name, value in list(document.items()):
        # A section whose keys are all commented out parses as null.
        if value is None and (
            get_child_keys(Task, [name]) or get_child_keys(Task, [name, ANY_NAME])
        ):
            del document[name]


def _apply_override(document: dict[str, Any], key_path: str, value: Any) -> None:
    *parents, name = key_path.split(".")
    for parent in parents:
        section = document.get(parent)
        if section is not None and not isinstance(section, dict):
            raise InputError(f"cannot set '{key_path}': '{parent}' is {section!r}, not a mapping")
        # Copy the section, because a YAML alias makes two sections the same object.
        document[parent] = dict(section or {})
        document = document[parent]
    field = get_child_keys(Task, parents).get(name)
    annotation = field and field.annotation
    if isinstance(value, str) and (
        value == "null" or annotation not in _STRING_TYPES + _PATH_TYPES
    ):
        try:
            value = _parse_yaml(value)
        except InputError as error:
            raise InputError(f"cannot set '{key_path}' to '{value}': {error}") from None
    elif annotation in _PATH_TYPES and isinstance(value, str | Path):
        # A path in an override is relative to the working directory, not to the task file.
        value = Path(value).expanduser().absolute()
    document[name] = value
