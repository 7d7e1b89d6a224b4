"""Validation across sections. Each rule raises a ValueError that starts with its key path."""

from typing import TYPE_CHECKING

from ddpg_ros.errors import suggest_name
from ddpg_ros.task.schema.base import BASE_COMMAND, LAST_COMMAND, LAST_OUTPUT
from ddpg_ros.task.schema.episode import SIGNAL_SOURCE_ERROR
from ddpg_ros.task.schema.learner import Hindsight
from ddpg_ros.task.schema.observation import PAST_COMMANDS, PAST_OBSERVATIONS

if TYPE_CHECKING:
    from ddpg_ros.task.schema.task import Task

_RESERVED_NAMES = {PAST_OBSERVATIONS, PAST_COMMANDS, BASE_COMMAND, LAST_COMMAND, LAST_OUTPUT}


def validate_sections(task: "Task") -> None:
    """Raise ValueError if the sections of `task` are inconsistent or a required key is missing."""
    if not task.training and task.policy is None and task.base is None:
        raise ValueError("policy: deploy mode needs a policy file")
    if task.base and task.training and not task.base.residual:
        raise ValueError("base.residual: required for training, to bound the residual")
    if task.policy and task.policy.suffix == ".onnx":
        raise ValueError(
            f"policy: set the ONNX file {task.policy.name} as `base.file`; "
            "`base` defines its inputs and output scaling"
        )
    if task.sim_kind == "gym" or task.control.stepping:
        _validate_stepped_simulation(task)
    if task.sim_kind != "gym":
        _validate_robot(task)
        if task.training:
            _validate_robot_training(task)
    if task.observations and task.training:
        _validate_learning(task)
    for name in task.features.keys() & {*task.observations, *_RESERVED_NAMES}:
        raise ValueError(f"features.{name}: the name is reserved or used by an observation")
    for name in task.observations.keys() & _RESERVED_NAMES:
        raise ValueError(f"observations.{name}: the name is reserved")


def _validate_stepped_simulation(task: "Task") -> None:
    for name, is_set in {
        "dry_run": task.dry_run,
        "episode.reset": task.episode.reset,
        "episode.success": task.episode.success,
        "safety.limits": task.safety.limits,
        "safety.on_stop": task.safety.on_stop,
        "action.takeover": any(action.takeover for action in task.actions.values()),
        "named action groups": isinstance(task.action, dict),
        "action.stop: hold": any(action.stop == "hold" for action in task.actions.values()),
    }.items():
        if is_set:
            raise ValueError(f"{name}: not supported with `sim.gym` or `control.stepping`")


def _validate_robot(task: "Task") -> None:
    control = task.control
    if not task.observations or task.action is None:
        raise ValueError("a task needs `observations` and `action`, or `sim: {gym: ID}`")
    if not any(observation.policy for observation in task.observations.values()) and not any(
        feature.policy for feature in task.features.values()
    ):
        raise ValueError("observations: at least one observation or feature needs `policy: true`")
    if control.on_message is None and control.rate_hz is None:
        raise ValueError("control: set `rate_hz` or `on_message`")
    if control.on_message is not None and task.trigger is None:
        raise ValueError(
            f"control.on_message: no observation is named '{control.on_message}'; "
            + suggest_name(control.on_message, task.observations)
        )
    for name, signal in task.signals.items():
        if not (signal.function or signal.topic):
            raise ValueError(f"{name}: {SIGNAL_SOURCE_ERROR}")
    if control.stepping:
        if task.sim_kind != "external" or task.trigger is None:
            raise ValueError("control.stepping: needs `control.on_message` and `sim: external`")
        for name, signal in task.signals.items():
            if signal.topic not in (None, task.trigger.topic):
                raise ValueError(
                    f"{name}.topic: `control.stepping` needs the step topic "
                    f"'{task.trigger.topic}', not '{signal.topic}'"
                )
    for key_path, action in task.actions.items():
        if action.type_name == "JointTrajectory" and not (action.duration_s or control.rate_hz):
            raise ValueError(f"{key_path}.duration_s: required unless `control.rate_hz` is set")
    for name in task.safety.limits:
        _validate_observation_name(task, "safety.limits", name)


def _validate_observation_name(task: "Task", key_path: str, name: str) -> None:
    valid_names = [*task.observations, *task.features]
    if name not in valid_names:
        raise ValueError(
            f"{key_path}: no observation or feature is named '{name}'; "
            + suggest_name(name, valid_names)
        )


def _validate_learning(task: "Task") -> None:
    exploration, size = task.exploration, len(task.command.low)
    for name, values in ("noise", exploration.noise), ("ou_theta", exploration.ou_theta):
        if values and len(values) not in (1, size):
            raise ValueError(f"exploration.{name}: {len(values)} values for {size} action elements")
    if task.learner.is_ars:
        _validate_ars(task)
    if task.learner.hindsight:
        _validate_hindsight(task, task.learner.hindsight)


def _validate_ars(task: "Task") -> None:
    if task.exploration.kind == "parameter":
        raise ValueError(
            "exploration.kind: `parameter` is not supported with ARS, which perturbs the weights"
        )
    if any(action.takeover for action in task.actions.values()):
        raise ValueError(
            "action.takeover: not supported with ARS, which would attribute teleoperated steps "
            "to the perturbed weights"
        )
    if task.control.stepping and not task.lockstep:
        raise ValueError(
            "sim.realtime: ARS needs each episode to wait for its weights, which requires lock-step"
        )
    if not (task.episode.max_steps or task.episode.terminated or task.episode.truncated):
        raise ValueError(
            "episode.max_steps: ARS compares episode returns, so set `max_steps`, `terminated` "
            "or `truncated`"
        )


def _validate_hindsight(task: "Task", hindsight: Hindsight) -> None:
    _validate_observation_name(task, "learner.hindsight.achieved", hindsight.achieved)
    _validate_observation_name(task, "learner.hindsight.desired", hindsight.desired)
    if hindsight.achieved == hindsight.desired:
        raise ValueError(
            f"learner.hindsight: `achieved` and `desired` are the same: '{hindsight.desired}'"
        )
    if task.base:
        raise ValueError(
            "learner.hindsight: not supported with `base`, whose command depends on the "
            "original goal"
        )
    if task.history.observations:
        raise ValueError(
            "learner.hindsight: history.observations would keep the old goal after relabelling"
        )
    for name in "reward", "episode.terminated":
        signal = task.signals.get(name)
        if signal and signal.topic and task.sim_kind != "gym":
            raise ValueError(
                f"learner.hindsight: relabelling needs {name} as a function, "
                f"not the topic '{signal.topic}'"
            )


def _validate_robot_training(task: "Task") -> None:
    if task.reward is None:
        raise ValueError("reward: required for training")
    for name, limit in task.safety.limits.items():
        if limit.penalty is None:
            raise ValueError(
                f"safety.limits.{name}.penalty: required for training. It must exceed the largest "
                "remaining cost of an episode, or the policy learns to terminate by a violation"
            )
    if task.sim_kind != "hardware":
        return
    for key_path, action in task.actions.items():
        if action.max_rate is None:
            raise ValueError(
                f"{key_path}.max_rate: training on hardware requires a rate limit, or `none`"
            )
    if task.safety.estop_topic is None and task.safety.deadman is None:
        raise ValueError(
            "safety.estop_topic: training on hardware requires a topic, `none` or `safety.deadman`"
        )
