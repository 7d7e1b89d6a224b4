"""Selects the arguments and parameters of an including launch file that apply to this package."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ddpg_ros.bringup.plan import is_task_key
from ddpg_ros.bringup.shared_parameters import is_task_parameter

_USE_SIM_TIME = "use_sim_time"
"""The only inherited argument: by convention it applies to every node of a launch."""
_SET_BY_LAUNCH_FILE = "task", "run_dir", "set", "mode"


def select_arguments(
    configurations: Mapping[str, Any],
    passed_names: Collection[str],
    defaults: Mapping[str, str | None],
) -> tuple[dict[str, str], list[str]]:
    """Separate the arguments that were passed to the include from inherited configurations.

    Args:
        configurations: All launch configurations in scope.
        passed_names: The names of the include's own arguments.
        defaults: The declared arguments; None marks a required one.

    Returns:
        The arguments to plan with, and the inherited names that would have changed the plan.
    """
    arguments = {name: default for name, default in defaults.items() if default is not None}
    ignored_names = []
    for name, value in configurations.items():
        if name in passed_names or name == _USE_SIM_TIME:
            arguments[name] = value
        elif (name in defaults or is_task_key(name)) and value != defaults.get(name):
            ignored_names.append(name)
    return arguments, ignored_names


def filter_global_parameters(entries: Iterable[Any]) -> list[Any]:
    """Drop each `SetParameter` pair that is for other nodes. The nodes filter parameter files."""
    return [
        entry
        for entry in entries
        if not isinstance(entry, tuple)
        or entry[0] == _USE_SIM_TIME
        or (entry[0] not in _SET_BY_LAUNCH_FILE and is_task_parameter(entry[0], entry[1], False))
    ]
