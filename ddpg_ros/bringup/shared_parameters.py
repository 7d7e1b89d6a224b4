"""Distinguishes task parameters from other nodes' in a parameter file's wildcard sections."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML

from ddpg_ros.task.schema.keys import ANY_NAME, get_child_keys
from ddpg_ros.task.schema.task import Task

_NODE_PARAMETERS = "task", "run_dir", "set"
_PARAMETERS_KEY = "ros__parameters"
_MISSPELLING_SIMILARITY = 0.75


def find_shared_names(argv: Sequence[str], node_name: str) -> dict[str, bool]:
    """Return the parameters that only a wildcard section of a parameter file sets.

    The value for each is whether its section also sets `task`. rcl does not record a parameter's
    origin, so the files in `argv` are read again.
    """
    shared_names: dict[str, bool] = {}
    explicit_names = set()
    reader = YAML(typ="base", pure=True)
    reader.allow_duplicate_keys = True
    for option, value in zip(argv, argv[1:], strict=False):
        if option in ("-p", "--param"):
            explicit_names.add(value.partition(":=")[0].rpartition(":")[2])
        elif option == "--params-file":
            for document in reader.load_all(Path(value).read_bytes()):
                for node_pattern, names in _iterate_sections(document):
                    if node_pattern == node_name:
                        explicit_names.update(names)
                    elif "*" in node_pattern:
                        shared_names |= dict.fromkeys(names, "task" in names)
    return {name: shared_names[name] for name in shared_names.keys() - explicit_names}


def is_task_parameter(name: str, value: Any, section_sets_task: bool) -> bool:
    """Return whether a parameter that is set for all nodes is a task key, or a misspelt one.

    `autostart: true` is common among other nodes and would move hardware, so it is accepted only
    if `section_sets_task`: its section also sets `task`.
    """
    if name in _NODE_PARAMETERS:
        return True
    path: list[str] = []
    parts, is_mapping = name.split("."), isinstance(value, str) and value.startswith("{")
    for index, part in enumerate(parts, 1):
        keys = get_child_keys(Task, path)
        accepts_any_name = bool(path) and bool(get_child_keys(Task, [*path, ANY_NAME]))
        if part in keys or (accepts_any_name and (index < len(parts) or is_mapping)):
            path.append(part)
        elif matches := get_close_matches(part, keys, 1, _MISSPELLING_SIMILARITY):
            path.append(matches[0])
        else:
            # Within a task section, accept a plain mapping's keys or a less similar misspelling.
            return len(path) > 1 or (bool(path) and bool(get_close_matches(part, keys, cutoff=0.6)))
    if len(path) > 1:
        return True
    if name == "autostart" and value is not False and not section_sets_task:
        return False
    if is_mapping:
        return bool(get_child_keys(Task, path) or get_child_keys(Task, [*path, ANY_NAME]))
    return _is_plausible_value(path[0], value)


def _is_plausible_value(key: str, value: Any) -> bool:
    """Check `value` against the type of `key`: `device: /dev/ttyUSB0` is for another node."""
    if key == "mode":
        return bool(get_close_matches(str(value), ["train", "deploy"], 1, _MISSPELLING_SIMILARITY))
    annotation: Any = Task.model_fields[key].annotation
    try:
        TypeAdapter(annotation).validate_python(value)
    except ValidationError:
        return False
    return True


def _iterate_sections(mapping: Any, node_pattern: str = "") -> Iterator[tuple[str, list[str]]]:
    """Yield the last component of each section's node pattern, with its parameter names."""
    for key, value in mapping.items() if isinstance(mapping, dict) else ():
        if key == _PARAMETERS_KEY:
            yield node_pattern, list(_iterate_names(value, ""))
        else:
            yield from _iterate_sections(value, key.rstrip("/").rpartition("/")[2])


def _iterate_names(value: Any, prefix: str) -> Iterator[str]:
    if not isinstance(value, dict):
        yield prefix.removeprefix(".")
        return
    for key, member in value.items():
        yield from _iterate_names(member, f"{prefix}.{key}")
