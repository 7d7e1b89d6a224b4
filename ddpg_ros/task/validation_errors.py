"""Conversion of a pydantic validation error to one line that names the key."""

from difflib import get_close_matches

from pydantic import ValidationError

from ddpg_ros.errors import suggest_name
from ddpg_ros.task.schema.keys import KEYWORD_TAG, get_child_keys, iterate_declared_keys
from ddpg_ros.task.schema.task import Task


def format_validation_error(validation_error: ValidationError) -> str:
    """Return the most relevant error as `key.path: cause`."""
    # A misspelt key is also reported as a missing key; the unknown key is the cause.
    error = min(validation_error.errors(), key=lambda error: error["type"] != "extra_forbidden")
    path = [str(part) for part in error["loc"] if not str(part).startswith("<")]
    key_path = ".".join(path)
    if error["type"] == "extra_forbidden":
        return f"unknown key '{key_path}'; {_suggest_key(path)}"
    if error["type"] == "missing":
        return f"{key_path}: this key is required"
    child_keys = get_child_keys(Task, path)
    if error["type"] == "value_error":
        cause = error["msg"].removeprefix("Value error, ")
    elif error["type"] == "model_type" or (child_keys and KEYWORD_TAG in error["loc"]):
        keys = ", ".join(child_keys)
        cause = f"should be a mapping with the keys {keys}, not {error['input']!r:.80}"
    else:
        cause = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r:.80}"
    return f"{key_path}: {cause}" if key_path else cause


def _suggest_key(path: list[str]) -> str:
    """Suggest a similar key of the same section, or else the same key in another section."""
    *parents, name = path
    siblings = get_child_keys(Task, parents)
    if not get_close_matches(name, siblings, cutoff=0.75):
        for key_path, _ in iterate_declared_keys(Task):
            if key_path.rpartition(".")[2] == name:
                return f"did you mean '{key_path}'?"
    return suggest_name(name, siblings)
