"""The root of the task schema, and the values derived from several sections."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Discriminator, Tag, model_validator

from ddpg_ros.task.schema.action import Action
from ddpg_ros.task.schema.base import Base
from ddpg_ros.task.schema.episode import Control, Episode, Reset, Reward, Signal
from ddpg_ros.task.schema.evaluation import EvaluationSettings
from ddpg_ros.task.schema.exploration import Exploration
from ddpg_ros.task.schema.keys import (
    VALUE_TAG,
    Count,
    FilePath,
    GroupName,
    Section,
    Value,
    declare_key,
    declare_section,
)
from ddpg_ros.task.schema.learner import LearnerSettings
from ddpg_ros.task.schema.observation import Feature, History, Observation
from ddpg_ros.task.schema.rules import validate_sections
from ddpg_ros.task.schema.safety import Safety, StopService
from ddpg_ros.task.schema.sim import BuiltInSimKind, GymSim, MujocoSim, Sim
from ddpg_ros.task.schema.storage import Storage

Device = Literal["auto", "cpu", "cuda"]


def _get_action_tag(value: Any) -> str:
    children = list(value.values()) if isinstance(value, dict) else []
    has_groups = children and all(isinstance(child, dict | Action) for child in children)
    return "<groups>" if has_groups else VALUE_TAG


_Actions = Annotated[
    Annotated[Action, Value] | Annotated[dict[GroupName, Action], Tag("<groups>")],
    Discriminator(_get_action_tag),
]


class JoinedActions(NamedTuple):
    """The concatenated elements of all action groups, in command units."""

    low: list[float]
    high: list[float]
    stop: list[float]
    """NaN where the stop is `hold`."""
    rate_limited: bool


class Task(Section):
    """A validated task file: the robot interface, the objective and the training settings."""

    sim: Sim | None = declare_key(
        None,
        "Simulator: a Gymnasium environment, a MuJoCo model, or `external` for a simulator that "
        "is started separately. A task without `sim` runs on hardware.",
        fixed=True,
    )
    mode: Literal["train", "deploy"] = declare_key(
        "train",
        "Operating mode. `train` explores and learns. `deploy` runs inference only, with weights "
        "from `policy` and no exploration, learner or reward.",
    )
    policy: FilePath | None = declare_key(
        None,
        "Policy file or Stable-Baselines3 zip: the policy to deploy, or the initial policy to "
        "fine-tune.",
    )
    base: Base | None = declare_key(
        None, "Frozen external base policy, to whose command the trained policy adds a residual."
    )
    device: Device = declare_key(
        "auto",
        "Compute device. `auto` selects CUDA if available; `cuda` is an error without a CUDA "
        "device.",
    )
    autostart: bool | None = declare_key(
        None,
        "Whether the actor activates itself at startup. Default: true with `sim`, false on "
        "hardware.",
    )
    dry_run: bool = declare_key(
        False,
        "Whether commands are published only on `ddpg/preview`, with no resets, recording or "
        "training.",
    )
    steps: Count | None = declare_key(
        None, "Total number of transitions in the run at which training ends.", unit="steps", gt=0
    )
    seed: Count = declare_key(
        0,
        "Random seed of the networks, replay sampling, exploration and the simulator.",
        ge=0,
        lt=2**63,
    )
    control: Control = declare_section(
        Control, "Trigger of the control step: a timer or a message."
    )
    observations: dict[str, Observation] = declare_key(
        {}, "Observations that the actor reads from topics, by name."
    )
    features: dict[str, Feature] = declare_key(
        {}, "Features that user functions compute from the observations, by name."
    )
    history: History = declare_section(
        History, "Previous observations and commands that are appended to the policy input."
    )
    action: _Actions | None = declare_key(
        None,
        "Command that the actor publishes: the keys of one action group, or a mapping of named "
        "action groups.",
    )
    reward: Reward | None = declare_key(
        None, "Reward of each step, from a function or a topic. Required for training."
    )
    episode: Episode = declare_section(Episode, "Termination, truncation and reset of episodes.")
    safety: Safety = declare_section(Safety, "Conditions that stop the robot.")
    exploration: Exploration = declare_section(
        Exploration, "Exploration noise and warm-up, in train mode."
    )
    evaluation: EvaluationSettings = declare_section(
        EvaluationSettings, "Evaluation episodes without exploration noise, in train mode."
    )
    learner: LearnerSettings = declare_section(
        LearnerSettings, "Learning algorithm and hyperparameters."
    )
    storage: Storage = declare_section(Storage, "Disk usage limits of the actor and the learner.")

    @property
    def sim_kind(self) -> Literal["hardware", "external"] | BuiltInSimKind:
        """The tag of the `sim` union."""
        match self.sim:
            case None:
                return "hardware"
            case "external":
                return "external"
            case _:
                return self.sim.kind

    @property
    def gym_sim(self) -> GymSim:
        """The `sim` section of a task whose `sim_kind` is `gym`."""
        assert isinstance(self.sim, GymSim), self.sim_kind
        return self.sim

    @property
    def mujoco_sim(self) -> MujocoSim:
        """The `sim` section of a task whose `sim_kind` is `mujoco`."""
        assert isinstance(self.sim, MujocoSim), self.sim_kind
        return self.sim

    @property
    def training(self) -> bool:
        """Whether `mode` is `train`."""
        return self.mode == "train"

    @property
    def learns(self) -> bool:
        """Whether the task runs a learner: train mode without `dry_run`."""
        return self.training and not self.dry_run

    @property
    def episodic(self) -> bool:
        """Whether the actor computes rewards and ends episodes. In deploy mode, only in MuJoCo."""
        return not self.dry_run and (self.training or self.sim_kind == "mujoco")

    @property
    def actions(self) -> dict[str, Action]:
        """The action groups by key path. A resolved task has at least one."""
        if isinstance(self.action, dict):
            return {f"action.{name}": group for name, group in self.action.items()}
        return {"action": self.action} if self.action else {}

    def get_action_slice(self, key_path: str) -> slice:
        """Return the indices of the action group `key_path` in the concatenated command."""
        sizes = [len(group.low) for group in self.actions.values()]
        index = list(self.actions).index(key_path)
        return slice(sum(sizes[:index]), sum(sizes[: index + 1]))

    @property
    def command(self) -> JoinedActions:
        """The bounds and stop values of the concatenated command."""
        groups = self.actions.values()
        return JoinedActions(
            [value for group in groups for value in group.low],
            [value for group in groups for value in group.high],
            [value for group in groups for value in group.stop_values],
            any(group.rate_limit for group in groups),
        )

    def copy_without_base(self) -> "Task":
        """Return a copy without `base`, whose spec describes commands instead of residuals."""
        return self.model_copy(update={"base": None})

    def get_command_topic(self, key_path: str) -> str:
        """Return the topic of the action group `key_path`, or its preview topic in a dry run."""
        if self.dry_run:
            return "/".join(["ddpg/preview", *key_path.split(".")[1:]])
        return self.actions[key_path].topic

    @property
    def reset(self) -> Reset | Literal["operator"] | None:
        """`episode.reset`, or None if the task is not episodic."""
        return self.episode.reset if self.episodic else None

    @property
    def services(self) -> list[tuple[str, str]]:
        """The name and type of each configured service that is called in this mode."""
        calls = [self.reset, None if self.dry_run else self.safety.on_stop]
        return [
            (call.service, call.type)
            for call in calls
            if isinstance(call, Reset | StopService) and call.service and call.type
        ]

    @property
    def deadman(self) -> Observation | None:
        """`safety.deadman` as an input of the control step."""
        switch = self.safety.deadman
        if switch is None:
            return None
        return Observation.from_field(switch.topic, switch.type, switch.field, switch.max_age_s)

    @property
    def sources(self) -> list[Observation]:
        """All inputs of the control step: observations, deadman, signals and takeovers."""
        internal_sources = [self.deadman, *(signal.source for signal in self.signals.values())]
        internal_sources += [action.takeover_source for action in self.actions.values()]
        return [*self.observations.values(), *filter(None, internal_sources)]

    @property
    def reward_weights(self) -> list[float]:
        """`reward.weights`, or `[1.0]` for a scalar reward."""
        return (self.reward and self.reward.weights) or [1.0]

    @property
    def warmup_steps(self) -> int:
        """`exploration.warmup_steps` or its default."""
        default_steps = 200 if self.policy or self.base else 500
        return 0 if self.learner.is_ars else self.exploration.warmup_steps or default_steps

    def is_evaluation_enabled(self, fine_tuning: bool) -> bool:
        """Return `evaluation.enabled` or its default."""
        if self.evaluation.enabled is not None:
            return self.evaluation.enabled
        # Without exploration noise, an episode that terminates only at a goal might never end.
        has_time_limit = self.episode.max_steps or self.episode.truncated
        return bool(has_time_limit) and (fine_tuning or not self.learner.is_ars)

    @property
    def exploration_noise(self) -> list[float]:
        """`exploration.noise` or its default, in half ranges."""
        default_std = 0.3 if self.exploration.kind == "gaussian" else 0.2
        return self.exploration.noise or [0.0 if self.learner.is_ars else default_std]

    @property
    def lockstep(self) -> bool:
        """Whether the simulator waits for each command."""
        return self.control.stepping is not None and self.control.stepping.lockstep

    @property
    def starts_active(self) -> bool:
        """`autostart` or its default."""
        return self.sim is not None if self.autostart is None else self.autostart

    @property
    def resumes_automatically(self) -> bool:
        """`safety.auto_resume` or its default."""
        if self.safety.auto_resume is not None:
            return self.safety.auto_resume
        return bool(self.sim or self.autostart) and not self.safety.on_stop

    @property
    def period_s(self) -> float | None:
        """The control period, or None if `control.rate_hz` is not set."""
        return 1 / self.control.rate_hz if self.control.rate_hz else None

    @property
    def hang_timeout_s(self) -> float:
        """`safety.hang_timeout_s` or its default."""
        return self.safety.hang_timeout_s or max(2 * (self.period_s or 0), 0.1)

    @property
    def trigger(self) -> Observation | None:
        """The observation whose messages trigger control steps, or None with a timer."""
        return self.observations.get(self.control.on_message or "")

    @property
    def signals(self) -> dict[str, Signal]:
        """The reward, termination and truncation signals in use, by key path.

        With `control.stepping`, signals from the step message are also read in deploy mode.
        """
        configured_signals = {
            "reward": self.reward,
            "episode.terminated": self.episode.terminated,
            "episode.truncated": self.episode.truncated,
        }
        return {
            name: signal
            for name, signal in configured_signals.items()
            if signal
            and (self.training or self.episodic or (signal.topic and self.control.stepping))
        }

    @model_validator(mode="after")
    def _validate_sections(self) -> "Task":
        validate_sections(self)
        return self
