"""Loading of a task: reads the file, resolves derived keys and validates the result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ddpg_ros.errors import prefix_errors
from ddpg_ros.loader.base_policy import resolve_base, validate_base_output_sizes
from ddpg_ros.loader.message_types import resolve_message_types
from ddpg_ros.loader.validation import validate_resolved_task
from ddpg_ros.policy.backends.device import select_device
from ddpg_ros.sim.registry import find_simulator, has_robot_interface
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.task_file import read_task


def load_task(task: str | Path, overrides: Mapping[str, Any] | None = None) -> Task:
    """Load, resolve and validate a task.

    Args:
        task: The path of a task file, or the name of a shipped task.
        overrides: Values by key path, such as `{"learner.tau": 0.01}`.

    Returns:
        The task with its observation sizes, and all keys that a simulator defines, filled in.

    Raises:
        InputError: The task is invalid. The message names the key.
    """
    unresolved = read_task(task, overrides)
    with prefix_errors(str(task)):
        return _resolve_task(unresolved)


def _resolve_task(task: Task) -> Task:
    if simulator := find_simulator(task):
        task = simulator.resolve_task(task)
    if has_robot_interface(task):
        task = resolve_message_types(task)
    validate_base_output_sizes(task)
    validate_resolved_task(task)
    return resolve_base(task)


def check_runtime_requirements(task: Task) -> None:
    """Validate the device, simulator model, base policy and user networks.

    These checks are too slow for every node to repeat, so `load_task` omits them.

    Raises:
        InputError: One of them is unavailable or does not match the task.
    """
    if task.device == "cuda":
        select_device(task.device)
    if simulator := find_simulator(task):
        simulator.validate_model(task)
    if task.base:
        from ddpg_ros.policy.external.base_policy import BasePolicy

        BasePolicy(task)
    if task.learner.has_user_code:
        from ddpg_ros.learning.td3.learner import Learner

        Learner(task)
