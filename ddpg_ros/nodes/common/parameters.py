"""Loads a node's task from its ROS parameters, and declares the task's keys as parameters."""

import json
import math
import posixpath
import sys
import zlib
from array import array
from collections.abc import Callable, Collection
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from ddpg_ros.bringup.shared_parameters import find_shared_names, is_task_parameter
from ddpg_ros.errors import InputError
from ddpg_ros.loader.load import load_task
from ddpg_ros.nodes.common.process import create_steady_timer
from ddpg_ros.sim.registry import is_emulated_hardware
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.schema.keys import iterate_values
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.task_file import parse_assignments

NODE_OPTIONS = {"automatically_declare_parameters_from_overrides": True}
"""Exposes misspelt parameters, which ROS would ignore, to `load_task_from_parameters`."""

_CLOCK_SEARCH_PERIOD_S = 0.1
_ROS_PARAMETER_PREFIXES = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def load_task_from_parameters(
    node: Node,
    loader: Callable[[str, dict[str, Any]], Task] = load_task,
    adjustable: Collection[str] = (),
) -> tuple[Task, RunDirectory]:
    """Load the task, then declare each of its keys as a parameter of `node`.

    Args:
        node: A node created with `NODE_OPTIONS`.
        loader: Called with the task file and the overrides by key path.
        adjustable: The key paths that may be set at run time. All others are read-only.

    Returns:
        The task and the run directory.
    """
    overrides = {
        name: list(parameter.value) if isinstance(parameter.value, array) else parameter.value
        for name, parameter in node.get_parameters_by_prefix("").items()
        if not name.startswith(_ROS_PARAMETER_PREFIXES)
    }
    for name in overrides:
        node.undeclare_parameter(name)
    shared_names = find_shared_names(sys.argv, node.get_name())
    if ignored_names := [
        name
        for name, value in overrides.items()
        if name in shared_names and not is_task_parameter(name, value, shared_names[name])
    ]:
        node.get_logger().info(
            f"Ignoring parameters that a file sets for all nodes: {', '.join(ignored_names)}."
        )
    overrides = {name: value for name, value in overrides.items() if name not in ignored_names}
    task_file = _pop_string_parameter(overrides, "task")
    if not task_file:
        raise InputError("the parameter `task` is required: --ros-args -p task:=FILE")
    directory = RunDirectory.from_path_or_new(
        _pop_string_parameter(overrides, "run_dir"), task_file
    )
    entries = overrides.pop("set", [])
    assignments = [str(entry) for entry in (entries if isinstance(entries, list) else [entries])]
    explicit_overrides = {
        name: value for name, value in overrides.items() if name not in shared_names
    }
    task = loader(task_file, overrides | parse_assignments(assignments) | explicit_overrides)

    _declare_parameter(node, "task", task_file, "A task file, or the name of a shipped task.")
    _declare_parameter(node, "run_dir", str(directory.path), "The run directory.")
    for key_path, field, value in iterate_values(task):
        if value is not None:
            ros_value = value if _has_ros_type(value) else json.dumps(value)
            _declare_parameter(
                node, key_path, ros_value, field.description or "", key_path in adjustable
            )
    return task, directory


def add_parameter_callback(node: Node, name: str, on_change: Callable[[float], None]) -> None:
    """Call `on_change` with each new value of `name`. Accept only finite numbers >= 0."""

    def validate_parameters(parameters: list[Parameter]) -> SetParametersResult:
        for value in (parameter.value for parameter in parameters if parameter.name == name):
            if type(value) not in (int, float) or not 0 <= value < math.inf:
                return SetParametersResult(reason=f"{name} should be 0 or more, not {value!r}")
            on_change(value)
            node.get_logger().info(f"{name} is now {value:g}.")
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(validate_parameters)


def derive_node_seed(node: Node, task: Task) -> Task:
    """Return `task` with a seed derived from the namespace, so that a fleet's robots differ."""
    if not task.learner.namespace:
        return task
    relative_namespace = posixpath.relpath(
        node.get_namespace(), posixpath.join("/", task.learner.namespace)
    )
    offset = 0 if relative_namespace == "." else zlib.crc32(relative_namespace.encode())
    return task.model_copy(update={"seed": task.seed ^ offset})


def configure_sim_time(node: Node, task: Task) -> None:
    """Enable `use_sim_time` for a simulator, which runs at any speed, unless the user set it."""

    def detect_clock_publisher() -> None:
        if node.count_publishers(node.resolve_topic_name("/clock")):
            timer.cancel()
            set_use_sim_time(node, True)
            node.get_logger().info("Following the simulator's /clock.")

    if "use_sim_time" in node._parameter_overrides:
        return
    if is_emulated_hardware(task):
        set_use_sim_time(node, True)
    elif task.sim_kind == "external" and not task.control.stepping:
        timer = create_steady_timer(node, _CLOCK_SEARCH_PERIOD_S, detect_clock_publisher)


def set_use_sim_time(node: Node, enabled: bool) -> None:
    """Set the node's `use_sim_time` parameter."""
    node.set_parameters([Parameter("use_sim_time", value=enabled)])


def _pop_string_parameter(overrides: dict[str, Any], name: str) -> str:
    value = overrides.pop(name, "")
    if not isinstance(value, str):
        raise InputError(f"the parameter `{name}` should be a string: put quotes around {value}")
    return value


def _has_ros_type(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and not any(item is None or isinstance(item, list) for item in value)
    return not isinstance(value, dict)


def _declare_parameter(
    node: Node, name: str, value: Any, description: str, adjustable: bool = False
) -> None:
    # Dynamically typed, since `ros2 param set NAME 0` sends an integer.
    descriptor = ParameterDescriptor(
        description=description, read_only=not adjustable, dynamic_typing=adjustable
    )
    node.declare_parameter(name, value, descriptor, ignore_override=True)
