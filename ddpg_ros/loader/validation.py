"""Validation of a task whose observation sizes are resolved."""

from itertools import pairwise

from ddpg_ros.data.limits import ObservationLimit
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError, prefix_errors
from ddpg_ros.task.measured_positions import find_measured_positions
from ddpg_ros.task.schema.episode import Reset
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.size_limits import MAX_NETWORK_PARAMETERS, MAX_STEP_VALUES, check_size
from ddpg_ros.task.user_functions import (
    FEATURE_PARAMETERS,
    RESET_PARAMETERS,
    STEP_PARAMETERS,
    load_function,
)


def validate_resolved_task(task: Task) -> None:
    """Validate sizes, user functions, goals, measured positions and safety limits.

    Raises:
        InputError: The task is invalid. Nothing of an excessive size has been allocated.
    """
    # A TaskSpec has a name per observation element, so the declared sizes are checked first.
    declared_sizes = [observation.size or 0 for observation in task.observations.values()]
    _validate_step_size(task, declared_sizes + [feature.size for feature in task.features.values()])
    spec = TaskSpec.from_task(task)
    _validate_step_size(task, [observation.size for observation in spec.observations])
    _validate_network_sizes(task, spec)
    _validate_functions(task)
    _validate_goal_sizes(task, spec)
    find_measured_positions(task)
    for name in task.safety.limits:
        with prefix_errors(f"safety.limits.{name}"):
            ObservationLimit(task, name)


def _validate_step_size(task: Task, observation_sizes: list[int]) -> None:
    value_count = sum(observation_sizes) + len(task.command.low)
    check_size("observations and command of one step", value_count, MAX_STEP_VALUES, "numbers")


def _validate_network_sizes(task: Task, spec: TaskSpec) -> None:
    settings = task.learner
    for name, hidden_sizes, network_count in (
        ("actor_hidden", settings.actor_hidden, 1),
        ("critic_hidden", settings.critic_hidden, settings.critics),
    ):
        widths = [spec.input_size + spec.action_size, *hidden_sizes, spec.action_size]
        parameter_count = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths))
        check_size(
            f"learner.{name}", network_count * parameter_count, MAX_NETWORK_PARAMETERS, "parameters"
        )


def _validate_functions(task: Task) -> None:
    functions: dict[str, tuple[str | None, tuple[str, ...]]] = {
        name: (signal.function, STEP_PARAMETERS) for name, signal in task.signals.items()
    }
    for name, feature in task.features.items():
        functions[f"features.{name}"] = feature.function, FEATURE_PARAMETERS
    if task.episodic:
        functions["episode.success"] = task.episode.success, STEP_PARAMETERS
    if isinstance(task.reset, Reset):
        functions["episode.reset"] = task.reset.function, RESET_PARAMETERS
    for key_path, (reference, parameter_names) in functions.items():
        with prefix_errors(key_path):
            if reference:
                load_function(reference, parameter_names)


def _validate_goal_sizes(task: Task, spec: TaskSpec) -> None:
    if task.training and (hindsight := task.learner.hindsight):
        sizes = {observation.name: observation.size for observation in spec.observations}
        achieved_size, desired_size = sizes[hindsight.achieved], sizes[hindsight.desired]
        if achieved_size != desired_size:
            raise InputError(
                f"learner.hindsight: `achieved` has {achieved_size} numbers, "
                f"`desired` {desired_size}; the sizes must be equal"
            )
