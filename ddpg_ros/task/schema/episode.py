"""The `control`, `reward` and `episode` sections: step timing, signals and resets."""

from typing import Annotated, Any, Literal

from pydantic import model_validator

from ddpg_ros.task.schema.keys import (
    Count,
    FunctionName,
    Keyword,
    KeywordOrValue,
    Number,
    Numbers,
    Positive,
    RosName,
    Section,
    Value,
    declare_key,
)
from ddpg_ros.task.schema.observation import Observation
from ddpg_ros.task.size_limits import MAX_RATE_HZ

SIGNAL_SOURCE_ERROR = "set either `function`, or `topic`, `type` and `field`"


class Stepping(Section):
    """The message fields of a simulator whose steps have ids."""

    id: str = declare_key(..., "Field path of the step id in the simulator's observation message.")
    executed: str = declare_key(
        ..., "Field path of the last executed command in the simulator's observation message."
    )
    answer: str = declare_key(
        ...,
        "Path of the float64 field in the command message that echoes the step id. "
        "A stop command has the id -1.",
    )
    lockstep: bool = declare_key(
        True,
        "Whether the simulator blocks until each step's command arrives, and so waits for the "
        "learner.",
    )


class Control(Section):
    """The trigger of the control step."""

    rate_hz: Positive | None = declare_key(
        None,
        "Rate of the control loop's timer. With `on_message`: the expected rate of the "
        "triggering messages.",
        unit="Hz",
        le=MAX_RATE_HZ,
        fixed=True,
    )
    on_message: str | None = declare_key(
        None, "Name of the observation whose messages each trigger one control step."
    )
    stepping: Stepping | None = declare_key(
        None, "Step id protocol for an external simulator that numbers its steps."
    )


class Signal(Section):
    """A per-step value, computed by a function or read from a topic."""

    function: FunctionName | None = declare_key(
        None,
        "Function that computes the reward or episode-end signal: `FILE.py:name` or "
        "`module:name`, called as `f(obs, action, next_obs)`.",
        fixed=True,
    )
    topic: RosName | None = declare_key(
        None,
        "Topic that provides the reward or episode-end signal, as an alternative to `function`.",
    )
    type: str | None = declare_key(
        None, "Message type of the topic that provides the reward or episode-end signal."
    )
    field: str | None = declare_key(
        None, "Field path of the reward or episode-end signal in the topic's message.", fixed=True
    )
    events: bool = declare_key(
        False,
        "Whether the topic that provides the reward or episode-end signal is sporadic: a step gets "
        "the sum of the values received during the step, or 0.",
    )

    @property
    def size(self) -> int:
        """The number of values per step."""
        return 1

    @property
    def source(self) -> Observation | None:
        """The signal's topic as an input of the control step, or None for a function."""
        if self.topic and self.type and self.field:
            return Observation.from_field(self.topic, self.type, self.field, size=self.size)
        return None

    @model_validator(mode="after")
    def _validate_source(self) -> "Signal":
        topic_keys = (self.topic, self.type, self.field)
        if any(topic_keys) and (self.function or not all(topic_keys)):
            raise ValueError(SIGNAL_SOURCE_ERROR)
        return self


class Reward(Signal):
    """The reward signal, a scalar or a weighted vector."""

    weights: Numbers | None = declare_key(
        None,
        "Weight of each component of a vector reward. The policy maximises the weighted sum.",
        fixed=True,
    )

    @property
    def size(self) -> int:
        """The number of reward components."""
        return len(self.weights or [1])

    @model_validator(mode="after")
    def _validate_weights(self) -> "Reward":
        if self.weights and not any(self.weights):
            raise ValueError(f"`weights` needs a non-zero value, got {self.weights}")
        return self


class Reset(Section):
    """The service or function that resets the robot between episodes."""

    service: RosName | None = declare_key(
        None, "Reset service, called before each episode with the robot stopped."
    )
    type: str | None = declare_key(
        None, "Service type of the reset service, such as `std_srvs/srv/Trigger`."
    )
    request: dict[str, Any] = declare_key(
        {}, "Field values of the reset service's request. Omitted fields keep their defaults."
    )
    function: FunctionName | None = declare_key(
        None, "Reset function, called as `f(robot)` before each episode, in place of `service`."
    )
    timeout_s: Positive = declare_key(
        30.0,
        "Timeout of a reset: applies to each call, and to the reset function's code between calls.",
        unit="s",
    )
    settle_s: Number = declare_key(
        0.1, "Settling time after a reset, during which observations are ignored.", unit="s", ge=0
    )

    @model_validator(mode="after")
    def _validate_method(self) -> "Reset":
        service_keys = self.service, self.type
        if (any(service_keys) or self.request) if self.function else not all(service_keys):
            raise ValueError("set either `function`, or `service` and `type`")
        return self


class Episode(Section):
    """Termination, truncation, success and reset of an episode."""

    max_steps: Count | None = declare_key(
        None,
        "Time limit of an episode. Reaching the limit is a truncation, never a terminal state.",
        unit="steps",
        gt=0,
    )
    terminated: Signal | None = declare_key(
        None, "Termination signal: true in a terminal state, after which no reward follows."
    )
    truncated: Signal | None = declare_key(
        None, "Truncation signal: true when the episode ends in a non-terminal state."
    )
    success: FunctionName | None = declare_key(
        None,
        "Success criterion of an evaluation episode, called as `f(obs, action, next_obs)` on the "
        "last transition.",
    )
    reset: (
        Annotated[Annotated[Reset, Value] | Annotated[Literal["operator"], Keyword], KeywordOrValue]
        | None
    ) = declare_key(
        None,
        "Reset between episodes: a service, a function, or `operator`, which deactivates the "
        "actor after each episode. Default: the next episode starts immediately.",
    )
