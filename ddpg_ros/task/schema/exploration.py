"""The `exploration` section: exploration noise and warm-up."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from ddpg_ros.task.schema.keys import (
    AcceptScalar,
    Count,
    Number,
    Positive,
    Section,
    declare_key,
    get_non_default_keys,
)

_Stds = Annotated[list[Annotated[Number, Field(ge=0)]], AcceptScalar, Field(min_length=1)]
_Fractions = Annotated[
    list[Annotated[Number, Field(gt=0, le=1)]], AcceptScalar, Field(min_length=1)
]


class Exploration(Section):
    """The actor's exploration noise and its schedule."""

    kind: Literal["gaussian", "ou", "parameter"] = declare_key(
        "gaussian",
        "Type of exploration noise: independent Gaussian action noise, Ornstein-Uhlenbeck action "
        "noise, or parameter-space noise.",
    )
    noise: _Stds | None = declare_key(
        None,
        "Standard deviation of the exploration noise: one number for all elements, or one per "
        "element. For `kind: parameter`, the target distance from the unperturbed action. "
        "Default: 0.3 for `gaussian`, 0.2 for `ou` and `parameter`, 0 for ARS; one third of the "
        "default when fine-tuning.",
        unit="half ranges",
    )
    ou_theta: _Fractions = declare_key(
        [0.15],
        "Mean-reversion rate θ of the Ornstein-Uhlenbeck noise, per step: one number for all "
        "elements, or one per element.",
    )
    parameter_deviation: Positive = declare_key(
        0.05, "Initial standard deviation of the adaptive parameter-space noise."
    )
    scale: Number = declare_key(
        1.0,
        "Multiplier of the exploration noise; a value below 1 also multiplies `random_chance`. "
        "Adjustable per actor at runtime.",
        ge=0,
    )
    anneal_steps: Count | None = declare_key(
        None,
        "Number of transitions over which the exploration noise is annealed linearly to "
        "`final_scale`. Default: 30,000. If neither key is set, annealing applies only to "
        "`gaussian` with the default `noise`, when training from scratch.",
        unit="steps",
        gt=0,
    )
    final_scale: Number | None = declare_key(
        None, "Multiplier of the exploration noise at the end of annealing. Default: 0.33.", ge=0
    )
    random_chance: Number = declare_key(
        0.0, "Probability of a uniformly random action in each step (ε-greedy).", ge=0, le=1
    )
    evaluation_chance: Number = declare_key(
        0.0,
        "Probability of exploration noise in each evaluation step. Deploy mode never adds noise.",
        ge=0,
        le=1,
    )
    warmup_steps: Count | None = declare_key(
        None,
        "Number of transitions collected before the first gradient update. Default: 500 with "
        "random actions, or 200 with a `policy` or `base`. ARS has no warm-up.",
        unit="steps",
        gt=0,
    )
    warmup_smoothing_s: Number = declare_key(
        0.5,
        "Correlation time of the random warm-up actions. 0 gives white noise, and is the default "
        "with `sim.gym`.",
        unit="s",
        ge=0,
    )

    @model_validator(mode="after")
    def _validate_noise_keys(self) -> "Exploration":
        non_default_keys = get_non_default_keys(self)
        for name, required_kind in ("ou_theta", "ou"), ("parameter_deviation", "parameter"):
            if name in non_default_keys and self.kind != required_kind:
                raise ValueError(f"`{name}` needs `kind: {required_kind}`, not `{self.kind}`")
        if self.kind == "parameter" and len(self.noise or ()) > 1:
            raise ValueError(f"`noise` must be one distance for `kind: parameter`: {self.noise}")
        return self
