"""The observation element that measures the position of each position command element."""

from typing import NamedTuple

from ddpg_ros.errors import InputError, suggest_name
from ddpg_ros.task.schema.action import Action
from ddpg_ros.task.schema.observation import Observation
from ddpg_ros.task.schema.task import Task


class MeasuredPosition(NamedTuple):
    """An observation's name, and the index of one of its elements."""

    observation: str
    offset: int


def find_measured_positions(task: Task) -> dict[int, MeasuredPosition]:
    """Return the measured position of each command element that has one, by element index.

    Raises:
        InputError: An action group needs a measured position that no observation provides.
    """
    positions: dict[int, MeasuredPosition] = {}
    for key_path, action in task.actions.items():
        matches = _match_observation(action, task.observations) if action.is_position else []
        if not matches and (action.measured or action.max_change or action.stop == "hold"):
            raise InputError(f"{key_path}.measured: {_describe_missing_measurement(action, task)}")
        positions |= enumerate(matches, task.get_action_slice(key_path).start)
    return positions


def _match_observation(
    action: Action, observations: dict[str, Observation]
) -> list[MeasuredPosition]:
    size = len(action.low)
    for name, observation in observations.items():
        if action.measured not in (None, name):
            continue
        if observation.kind == "joints":
            joints = action.joints or (observation.joints if action.measured else None) or []
            required = [f"{joint}.position" for joint in joints]
            elements = observation.element_names or []
            if len(required) == size and set(required) <= set(elements):
                return [MeasuredPosition(name, elements.index(element)) for element in required]
        elif action.measured and observation.size == size:
            return [MeasuredPosition(name, index) for index in range(size)]
    return []


def _describe_missing_measurement(action: Action, task: Task) -> str:
    name, size = action.measured, len(action.low)
    if name and name not in task.observations:
        return f"no observation is named '{name}'; {suggest_name(name, task.observations)}"
    if action.joints:
        subject = f"'{name}' does not read" if name else "no observation reads"
        return f"{subject} the position of {', '.join(action.joints)}"
    if name:
        return f"'{name}' does not have {size} positions; set the action's `joints` to select some"
    return "name the observation with the measured position, or set the action's `joints`"
