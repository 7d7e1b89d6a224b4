"""The `learner` section: the algorithm and its hyperparameters."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, model_validator

from ddpg_ros.task.schema.keys import (
    Count,
    FilePath,
    FunctionName,
    Keyword,
    KeywordOrValue,
    Namespace,
    Number,
    Positive,
    Section,
    Sizes,
    Value,
    declare_key,
    declare_section,
    get_non_default_keys,
)
from ddpg_ros.task.size_limits import MAX_BATCH_SIZE

Activation = Literal["elu", "relu", "silu", "tanh"]
Squash = Literal["tanh", "softsign", "clip"]

# The defaults of `LearnerSettings` are TD3's; each preset overrides some of them.
_DDPG_PRESET = {"critics": 1, "policy_delay": 1, "target_noise": 0.0, "target_networks": "both"}
PRESETS: dict[str, dict[str, Any]] = {
    "td3": {},
    "ddpg": _DDPG_PRESET,
    "bires_ddpg": _DDPG_PRESET | {"residual_weight": 0.05},
    "ars": {"actor_hidden": [], "layer_norm": False, "squash": "clip"},
}
_ARS_KEYS = {*PRESETS["ars"], "algorithm", "ars", "activation", "normalise"}
_ARS_KEYS |= {"namespace", "threads", "save_period_s"}

# `true` enables an optional section with its defaults, and `false` disables it.
_Switch = BeforeValidator(lambda value: {} if value is True else None if value is False else value)


class UpdateRates(NamedTuple):
    """The hyperparameters whose defaults differ when fine-tuning."""

    updates_per_step: float
    tau: float
    actor_learning_rate: float


class Prioritised(Section):
    """Prioritised experience replay (PER)."""

    alpha: Number = declare_key(
        0.6,
        "Prioritised replay exponent α: a transition's sampling probability is proportional to "
        "its TD error to the power α.",
        gt=0,
        le=1,
    )
    beta: Number = declare_key(
        0.4,
        "Importance-sampling exponent β of prioritised replay. 1 fully corrects the sampling bias.",
        ge=0,
        le=1,
    )
    anneal_updates: Count | None = declare_key(
        None,
        "Number of gradient updates over which the prioritised replay exponent `beta` is annealed "
        "to 1.",
        gt=0,
    )


class Hindsight(Section):
    """Hindsight experience replay (HER)."""

    achieved: str = declare_key(
        "achieved_goal",
        "Name of the observation or feature that holds the achieved goal, for hindsight "
        "experience replay (HER).",
        fixed=True,
    )
    desired: str = declare_key(
        "desired_goal",
        "Name of the observation or feature that holds the desired goal, for hindsight experience "
        "replay (HER).",
        fixed=True,
    )
    copies: Count = declare_key(
        4,
        "Number of relabelled HER copies of each transition. With 4, copies fill 80% of the "
        "replay buffer.",
        gt=0,
    )


class FineTuning(Section):
    """Settings for a run that starts from a pretrained policy."""

    critic_updates: Count = declare_key(
        500,
        "Number of critic-only gradient updates before the first actor update, when fine-tuning.",
        ge=0,
    )
    critic_rate_share: Positive | None = declare_key(
        None,
        "Multiplier of `critic_learning_rate` when fine-tuning, where low exploration noise needs "
        "lower-variance critics. Default: 0.25, or 0.1 with a `base`.",
    )
    radius: Positive = declare_key(
        0.1,
        "Trust region radius when fine-tuning: the mean distance between the actions of the actor "
        "and of the anchor, a moving average of the actor.",
        unit="half ranges",
    )
    anchor_steps: Count | None = declare_key(
        None,
        "Time constant of the trust region's anchor, a moving average of the actor, in "
        "transitions. Default: 10 / (1 - `discount`), and at most 10,000.",
        unit="steps",
        gt=0,
    )
    trust_region: bool = declare_key(
        True,
        "Whether fine-tuning constrains actor updates to a trust region. With `false`, the actor "
        "follows the unconstrained policy gradient.",
    )


class Ars(Section):
    """Augmented Random Search (ARS)."""

    step_size: Positive = declare_key(
        0.02,
        "ARS step size α. Each update is also divided by the standard deviation of the returns.",
    )
    deviation: Positive = declare_key(0.03, "Standard deviation of the ARS weight perturbations.")
    directions: Count = declare_key(
        8,
        "Number of perturbation directions per ARS iteration. Each direction is evaluated in two "
        "episodes.",
        gt=0,
        fixed=True,
    )
    kept: Count | None = declare_key(
        None,
        "Number of top-performing directions used in each ARS update. Default: half of "
        "`directions`.",
        gt=0,
    )
    biases: bool = declare_key(
        False,
        "Whether ARS also optimises the biases, which the original algorithm does not.",
        fixed=True,
    )
    alive_bonus: Number = declare_key(
        0.0,
        "Survival bonus that ARS subtracts from each step's reward, to avoid a policy that stands "
        "still.",
    )
    patience_s: Positive = declare_key(
        10.0,
        "Actor timeout for ARS: the episode of an actor that sends nothing for this duration is "
        "reassigned to another actor.",
        unit="s",
    )

    @model_validator(mode="after")
    def _validate_kept(self) -> "Ars":
        if (self.kept or 0) > self.directions:
            raise ValueError(f"kept is {self.kept}, but there are {self.directions} directions")
        return self


class LearnerSettings(Section):
    """The algorithm, its networks, replay buffer and optimisers."""

    algorithm: Literal["td3", "ddpg", "bires_ddpg", "ars"] = declare_key(
        "td3",
        "Learning algorithm. The documented key defaults apply to `td3`; `ddpg`, `bires_ddpg` and "
        "`ars` are presets that override some defaults.",
        fixed=True,
    )
    updates_per_step: Positive | None = declare_key(
        None,
        "Update-to-data (UTD) ratio: gradient updates per transition after the warm-up. May be "
        "fractional. Default: 1, or 2 when fine-tuning.",
    )
    round_steps: Count = declare_key(
        16,
        "Number of transitions per training round. The learner publishes weights after each "
        "round's updates, and a lock-step simulator leads the learner by at most two rounds.",
        unit="steps",
        gt=0,
    )
    discount: Number = declare_key(0.99, "Discount factor γ per step.", ge=0, le=1)
    n_step: Count | None = declare_key(
        None,
        "Number of rewards in the n-step return before bootstrapping. Default: 3, or 1 if "
        "`discount` is at most 0.95 and `hindsight` is off.",
        unit="steps",
        gt=0,
    )
    batch_size: Count = declare_key(
        128, "Number of transitions in each minibatch.", gt=0, le=MAX_BATCH_SIZE
    )
    replay_size: Count = declare_key(
        1_000_000,
        "Capacity of the replay buffer in transitions, including HER copies. The oldest "
        "transitions are evicted first.",
        gt=0,
    )
    favour_recent: bool = declare_key(
        True,
        "Whether the replay sampling probability increases linearly from the oldest to the newest "
        "transition. Ignored offline, when fine-tuning and with prioritised replay.",
    )
    prioritised: Annotated[Prioritised | None, _Switch] = declare_key(
        None,
        "Prioritised experience replay (PER), which samples by TD error: `true`, or a mapping of "
        "PER settings.",
    )
    hindsight: Annotated[Hindsight | None, _Switch] = declare_key(
        None,
        "Hindsight experience replay (HER), which relabels each episode with achieved goals: "
        "`true`, or a mapping of HER settings.",
    )

    demonstration_share: Number = declare_key(
        0.5,
        "Fraction of each minibatch sampled from demonstrations and takeovers, if the run has any.",
        ge=0,
        lt=1,
    )
    cloning_weight: Number = declare_key(
        1.0,
        "Weight of the behaviour cloning loss on demonstrations and takeovers, and on all data in "
        "offline training. 1 matches TD3+BC.",
        ge=0,
    )
    cloning_steps: Count = declare_key(
        10_000,
        "Number of transitions over which the behaviour cloning weight decays to 0 in online "
        "training.",
        unit="steps",
        gt=0,
    )

    actor_hidden: Sizes = declare_key(
        [128, 128],
        "Hidden layer sizes of the actor network. An initial `policy` keeps its own layer sizes.",
        fixed=True,
    )
    critic_hidden: Sizes = declare_key(
        [128, 128], "Hidden layer sizes of each critic network.", fixed=True
    )
    activation: Activation = declare_key(
        "relu", "Activation function of the hidden layers.", fixed=True
    )
    critic_activation: Activation | None = declare_key(
        None,
        "Activation function of the critics' hidden layers. Default: the value of `activation`.",
        fixed=True,
    )
    layer_norm: bool = declare_key(
        True, "Whether to apply LayerNorm before each hidden activation.", fixed=True
    )
    squash: Squash = declare_key(
        "tanh",
        "Squashing function that maps the actor network's output into the action bounds.",
        fixed=True,
    )
    normalise: bool = declare_key(
        True,
        "Whether to normalise network inputs by their running mean and standard deviation.",
        fixed=True,
    )
    encoder: FunctionName | None = declare_key(
        None,
        "Factory of a custom encoder shared by the actor and the critics: `f(input_size)` returns "
        "a torch module.",
        fixed=True,
    )
    actor_network: FunctionName | None = declare_key(
        None,
        "Factory of a custom actor network: `f(state_size, action_size)` returns a torch module.",
        fixed=True,
    )
    critic_network: FunctionName | None = declare_key(
        None,
        "Factory of a custom critic network: `f(state_size, action_size, reward_size)` returns a "
        "torch module.",
        fixed=True,
    )
    auxiliary_loss: FunctionName | None = declare_key(
        None,
        "Auxiliary loss function, called as `f(networks, batch)` and added to the actor and "
        "critic losses.",
    )
    critics_from: FilePath | None = declare_key(
        None, "Run directory from which a new run loads its initial critics."
    )

    critics: Count = declare_key(2, "Number of critic networks in the ensemble.", ge=1, fixed=True)
    critic_learning_rate: Number = declare_key(
        2e-3,
        "Adam learning rate of the critics and the encoder. When training from scratch, the rate "
        "of the built-in critics' output layer is multiplied by the value scale.",
        gt=0,
    )
    critic_loss: Annotated[
        Annotated[Literal["mse", "huber"], Keyword] | Annotated[FunctionName, Value], KeywordOrValue
    ] = declare_key(
        "mse",
        "Critic loss function: `mse`, `huber`, or `FILE.py:name`, called as `f(q, target)` to "
        "return the element-wise loss.",
    )
    huber_threshold: Positive = declare_key(
        1.0, "Huber loss threshold δ: the TD error above which the critic loss is linear."
    )
    residual_weight: Number = declare_key(
        0.0,
        "Weight η of the Bi-Res-DDPG residual loss term, whose gradient flows through Q(s').",
        ge=0,
    )
    target_networks: Literal["critics", "both", "none"] = declare_key(
        "critics",
        "Networks that have a target network: the critics, both actor and critics, or none.",
        fixed=True,
    )
    tau: Number | None = declare_key(
        None,
        "Polyak coefficient τ of the target network update; 1 is a hard update. Default: 0.02, or "
        "0.01 when fine-tuning.",
        gt=0,
        le=1,
    )
    target_period: Count | None = declare_key(
        None,
        "Number of gradient updates between target network updates. Default: `policy_delay`.",
        gt=0,
    )
    target_value: Literal["auto", "min", "mean"] = declare_key(
        "auto",
        "Reduction over the critic ensemble in the TD target. `min` is the minimum of a random "
        "pair. `auto` is `mean` until a terminal transition is stored, then `min`.",
    )
    target_noise: Number | None = declare_key(
        None,
        "Standard deviation of the target policy smoothing noise. Default: 0.2 when fine-tuning "
        "or once a terminal transition is stored, otherwise 0.",
        unit="half ranges",
        ge=0,
    )
    target_noise_clip: Number = declare_key(
        0.5,
        "Maximum absolute value of the target policy smoothing noise.",
        unit="half ranges",
        ge=0,
    )

    actor_learning_rate: Positive | None = declare_key(
        None, "Adam learning rate of the actor. Default: 0.001, or 0.0005 when fine-tuning."
    )
    policy_delay: Count = declare_key(2, "Number of critic updates per actor update.", gt=0)
    actor_value: Literal["mean", "first"] = declare_key(
        "mean",
        "Q-value that the actor maximises: the mean of all critics, or the first critic only, "
        "which is cheaper per update.",
    )
    action_gradient_clip: Positive | None = declare_key(
        None, "Maximum absolute value of each element of the action gradient dQ/da."
    )
    action_l2: Number = declare_key(
        0.0, "Coefficient of the L2 penalty on actions in the actor loss.", ge=0
    )
    saturation_penalty: Number = declare_key(
        0.1,
        "Coefficient of the penalty on large actor outputs before squashing, which prevents "
        "vanishing gradients at the action bounds.",
        ge=0,
    )
    rate_decay: Number = declare_key(
        1e-4,
        "Learning rate decay: the learning rates are divided by √(1 + `rate_decay` * updates), "
        "and at most by 8. Ignored when fine-tuning.",
        ge=0,
    )
    weight_l2: Number = declare_key(
        0.0,
        "L2 regularisation coefficient: each loss includes `weight_l2` / 2 times the sum of the "
        "network's squared weights.",
        ge=0,
    )
    max_gradient_norm: Positive | None = declare_key(
        None,
        "Gradient clipping threshold on the global norm, applied separately to the actor and to "
        "all critics together.",
    )

    fine_tuning: FineTuning = declare_section(
        FineTuning, "Fine-tuning settings, for a run that starts from a `policy` or a `base`."
    )
    ars: Ars = declare_section(Ars, "Augmented Random Search settings, for `algorithm: ars`.")
    namespace: Namespace | None = declare_key(
        None, "ROS namespace of the learner's topics. Default: each actor's own namespace."
    )
    threads: Count = declare_key(
        1, "Number of CPU threads for torch. Only large networks benefit from more than one.", gt=0
    )
    save_period_s: Number = declare_key(
        5.0, "Interval between saves of the checkpoint and the policy file.", unit="s", gt=0
    )

    @property
    def is_ars(self) -> bool:
        """Whether the algorithm is ARS rather than one of the DDPG family."""
        return self.algorithm == "ars"

    def get_update_rates(self, fine_tuning: bool) -> UpdateRates:
        """Return the rates. Fine-tuning defaults to twice the updates, of half the size."""
        factor = 2 if fine_tuning else 1
        return UpdateRates(
            self.updates_per_step or factor,
            self.tau or 0.02 / factor,
            self.actor_learning_rate or 1e-3 / factor,
        )

    @property
    def window_steps(self) -> int:
        """`n_step` or its default."""
        # With a short horizon, the bias from exploration noise in an n-step return outweighs the
        # faster reward propagation, unless rewards are sparse.
        return self.n_step or (3 if self.discount > 0.95 or self.hindsight else 1)

    @property
    def anchor_steps(self) -> float:
        """`fine_tuning.anchor_steps` or its default."""
        return self.fine_tuning.anchor_steps or 10 / max(1 - self.discount, 1e-3)

    @property
    def has_user_code(self) -> bool:
        """Whether any network or loss is a user function."""
        has_user_network = self.encoder or self.actor_network or self.critic_network
        return bool(has_user_network or self.auxiliary_loss or ":" in self.critic_loss)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, document: Any) -> Any:
        if not isinstance(document, dict):
            return document
        return PRESETS.get(str(document.get("algorithm")), {}) | document

    @model_validator(mode="after")
    def _validate_key_dependencies(self) -> "LearnerSettings":
        non_default_keys, has_targets = get_non_default_keys(self), self.target_networks != "none"
        for name in sorted(non_default_keys - _ARS_KEYS) if self.is_ars else ():
            raise ValueError(f"`{name}` is for the DDPG family, not for `algorithm: ars`")
        for name, requirement, is_satisfied in (
            ("ars", "`algorithm: ars`", self.is_ars),
            ("huber_threshold", "`critic_loss: huber`", self.critic_loss == "huber"),
            ("target_value", "several `critics`", self.critics > 1),
            ("actor_value", "several `critics`", self.critics > 1),
            ("residual_weight", "`target_networks`", has_targets),
            ("tau", "`target_networks`", has_targets),
            ("target_period", "`target_networks`", has_targets),
            ("actor_hidden", "the built-in actor, not `actor_network`", not self.actor_network),
            (
                "critic_hidden",
                "the built-in critics, not `critic_network`",
                not self.critic_network,
            ),
        ):
            if name in non_default_keys and not is_satisfied:
                raise ValueError(f"`{name}` needs {requirement}")
        if self.algorithm == "bires_ddpg" and not self.residual_weight:
            raise ValueError("`bires_ddpg` with `residual_weight: 0` is `ddpg`")
        return self
