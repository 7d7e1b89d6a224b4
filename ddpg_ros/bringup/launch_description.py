"""Builds the launch description from the launch plan that `ddpg-ros up` also uses."""

import inspect
import signal
from collections.abc import Collection
from functools import partial
from typing import Any

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    GroupAction,
    IncludeLaunchDescription,
    LogInfo,
    OpaqueFunction,
)
from launch.events import matches_action
from launch.events.process import ShutdownProcess, SignalProcess
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node

from ddpg_ros.bringup.launch_scope import filter_global_parameters, select_arguments
from ddpg_ros.bringup.plan import GUARD, LaunchPlan, plan_launch
from ddpg_ros.bringup.supervision import add_supervisor_variable
from ddpg_ros.errors import InputError

_SIGTERM_TIMEOUT_S = "30"
_ARGUMENTS = [
    ("task", None, "A task file, or the name of a shipped task."),
    ("policy", "", "A policy file. Overrides the task's `policy`."),
    ("run_dir", "", "Run directory; an existing run is resumed. Default: new, under runs/."),
    ("namespace", "", "Namespace of the nodes. Default: a unique one for a simulated task."),
    ("role", "all", "The nodes to start on this host: all, robot or learner."),
    ("network", "false", "Allow DDS discovery beyond localhost for a simulated task."),
    ("use_sim_time", "", "Use /clock as the time source. Default: only for a simulated task."),
]
_ACTORS_ARGUMENT = (
    "actors",
    "2",
    "Number of simulated robots that send transitions to the learner.",
)


def create_launch_description(mode: str, fleet: bool = False) -> LaunchDescription:
    """Describe the nodes for `mode` (train or deploy). `fleet` adds the `actors` argument."""
    argument_specs = _ARGUMENTS + [_ACTORS_ARGUMENT] * fleet

    def create_actions(context: Any) -> list[Any]:
        configurations = context.launch_configurations
        defaults = {name: default for name, default, _ in argument_specs}
        passed_names = _find_passed_argument_names(context, description)
        arguments, ignored_names = select_arguments(configurations, passed_names, defaults)
        plan = plan_launch(mode, arguments, fleet, configurations.get("ros_namespace") or "/")
        configurations["global_params"] = filter_global_parameters(
            configurations.get("global_params", [])
        )
        actions = _NodeGroup(plan).nodes
        if not ignored_names:
            return actions
        notice = (
            f"ddpg_ros ignores the including launch file's {', '.join(ignored_names)}; "
            "it reads only the arguments that are passed to its include."
        )
        return [LogInfo(msg=notice), *actions]

    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=help_text)
        for name, default, help_text in argument_specs
    ]
    # Scoped, so that these defaults do not become those of the including launch file.
    group = GroupAction([*declarations, OpaqueFunction(function=create_actions)])
    description = LaunchDescription([group])
    return description


def _find_passed_argument_names(context: Any, description: LaunchDescription) -> Collection[str]:
    """Return the names passed to the action that includes `description`, or on the command line.

    launch merges them with all the including files' configurations, and records no origin. The
    action is on the call stack, because launch visits entities recursively.
    """
    for frame in inspect.stack(context=0):
        entity = frame.frame.f_locals.get("entity")
        if (
            isinstance(entity, IncludeLaunchDescription)
            and entity.launch_description_source.get_launch_description(context) is description
        ):
            return [
                perform_substitutions(context, normalize_to_list_of_substitutions(name))
                for name, _ in entity.launch_arguments
            ]
    raise InputError("start this launch file with `ros2 launch` or IncludeLaunchDescription")


class _NodeGroup:
    """When one node exits, stops the plan's other nodes in order, and no unrelated process."""

    def __init__(self, plan: LaunchPlan) -> None:
        self._plan = plan
        self._running_indices = set(range(len(plan.nodes)))
        self.nodes = [
            Node(
                package="ddpg_ros",
                executable=executable,
                namespace=None if namespace == "/" else namespace,
                ros_arguments=ros_arguments,
                env=add_supervisor_variable(plan.environment),
                output="screen",
                sigterm_timeout=_SIGTERM_TIMEOUT_S,
                on_exit=partial(self._on_exit, index),
            )
            for index, (executable, namespace, ros_arguments) in enumerate(plan.nodes)
        ]

    def _on_exit(self, exited_index: int, _: Any, context: Any) -> list[EmitEvent]:
        self._running_indices.discard(exited_index)
        actions = []
        for index in self._plan.select_nodes_to_stop(self._running_indices):
            node = self.nodes[index]
            if not context.is_shutdown:
                actions.append(
                    EmitEvent(event=ShutdownProcess(process_matcher=matches_action(node)))
                )
            elif self._plan.nodes[index].executable == GUARD and "pid" in (
                node.process_details or {}
            ):
                # launch assumes that SIGINT reached the guard, which has its own session.
                event = SignalProcess(
                    signal_number=signal.SIGINT, process_matcher=matches_action(node)
                )
                actions.append(EmitEvent(event=event))
        return actions
