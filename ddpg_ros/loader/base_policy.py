"""Validation of the `base` section against the rest of the task."""

import hashlib
import math

from ddpg_ros.errors import InputError, suggest_name
from ddpg_ros.task.schema.task import Task


def validate_base_output_sizes(task: Task) -> None:
    """Raise InputError unless `base.scale`, `offset` and `residual` broadcast to the command."""
    if task.base:
        for name in "scale", "offset", "residual":
            _validate_length(f"base.{name}", getattr(task.base, name), len(task.command.low))


def resolve_base(task: Task) -> Task:
    """Return `task` with `base.digest`, which binds a residual policy to its base policy.

    Raises:
        InputError: The base's inputs, rate or file do not match the task.
    """
    if (base := task.base) is None:
        return task
    # Imported lazily, so that a task without `base` does not load the policy runtimes.
    from ddpg_ros.policy.external.base_policy import get_base_input_sizes

    sizes = get_base_input_sizes(task)
    for name, base_input in base.inputs.items():
        if name not in sizes:
            raise InputError(f"base.inputs: unknown input '{name}'; {suggest_name(name, sizes)}")
        for key in "scale", "offset":
            _validate_length(f"base.inputs.{name}.{key}", getattr(base_input, key), sizes[name])
    if (rate_hz := task.control.rate_hz) and not math.isclose(base.rate_hz or 0, rate_hz):
        actual = f"{base.rate_hz:g}" if base.rate_hz else "no value"
        raise InputError(f"base.rate_hz: must equal control.rate_hz = {rate_hz:g}, got {actual}")
    try:
        digest = hashlib.sha256(base.file.read_bytes()).hexdigest()[:12]
    except OSError as error:
        raise InputError(f"base.file: {base.file}: {error.strerror}") from None
    if base.digest not in (None, digest):
        raise InputError(
            f"base.file: {base.file} has changed: its digest is {digest}, "
            f"but base.digest is {base.digest}"
        )
    return task.model_copy(update={"base": base.model_copy(update={"digest": digest})})


def _validate_length(key_path: str, values: list[float] | None, size: int) -> None:
    if values and len(values) not in (1, size):
        raise InputError(f"{key_path}: {len(values)} values for {size} elements")
