"""The `safety` section: the conditions that stop the robot."""

from typing import Annotated, Any

from pydantic import model_validator

from ddpg_ros.task.schema.keys import AcceptScalar, Number, Positive, RosName, Section, declare_key

_OptionalBounds = Annotated[list[Number | None], AcceptScalar]
_LIMIT_DESCRIPTION = (
    "safety limit of an observation or feature: one number for all elements, or one per element, "
    "with `null` for no limit. For an observation with `joints`, one number or one per joint "
    "limits only the first field."
)


class Deadman(Section):
    """A switch that must be held for the robot to move."""

    topic: RosName = declare_key(
        ..., "Topic of the deadman switch. The robot moves only while the switch is held."
    )
    type: str = declare_key(
        "std_msgs/msg/Bool", "Message type of the deadman topic, such as `sensor_msgs/msg/Joy`."
    )
    field: str = declare_key(
        "data", "Field path that is non-zero while the deadman is held, such as `buttons[4]`."
    )
    max_age_s: Positive = declare_key(
        0.5,
        "Timeout after the last deadman message before the switch counts as released.",
        unit="s",
    )


class Limit(Section):
    """The safe range of one observation or feature."""

    low: _OptionalBounds | None = declare_key(None, f"Lower {_LIMIT_DESCRIPTION}", unit="sensor")
    high: _OptionalBounds | None = declare_key(None, f"Upper {_LIMIT_DESCRIPTION}", unit="sensor")
    penalty: Number | None = declare_key(
        None,
        "Penalty subtracted from the reward of the step that violates the safety limit. "
        "Required for training.",
        ge=0,
    )

    @model_validator(mode="after")
    def _validate_bounds(self) -> "Limit":
        if self.low is None and self.high is None:
            raise ValueError("set `low`, `high` or both")
        return self


class StopService(Section):
    """A service that is called whenever the robot is stopped."""

    service: RosName = declare_key(
        ..., "Stop service, called by the actor or the guard after the stop command."
    )
    type: str = declare_key(
        ..., "Service type of the stop service, such as `std_srvs/srv/Trigger`."
    )
    request: dict[str, Any] = declare_key(
        {}, "Field values of the stop service's request. Omitted fields keep their defaults."
    )


class Safety(Section):
    """Emergency stop, deadman, observation limits and the guard's watchdog."""

    estop_topic: RosName | None = declare_key(
        None,
        "Emergency stop topic (`std_msgs/msg/Bool`), or `none`. A true message from any publisher, "
        "or the loss of a publisher, stops the robot and deactivates the actor. Training on "
        "hardware requires `estop_topic` or `deadman`.",
    )
    deadman: Deadman | None = declare_key(
        None, "Deadman switch that the operator must hold for the robot to move."
    )
    limits: dict[str, Limit] = declare_key(
        {},
        "Safety limits by observation or feature name. A violation stops the robot and terminates "
        "the episode.",
    )
    on_stop: StopService | None = declare_key(
        None, "Service that puts the robot in a safe state after the stop command."
    )
    auto_resume: bool | None = declare_key(
        None,
        "Whether the actor resumes without the operator once all sensors are valid and within "
        "their limits. Default: true with `sim` or `autostart`. Not allowed with `on_stop`.",
    )
    needs_guard: bool | None = declare_key(
        None,
        "Whether the actor requires the guard (watchdog) node. `true`: move only under a guard "
        "that is started separately, as by `up` and the launch files. `false`: move even if no "
        "guard is running. Default: an actor on hardware starts a guard if none is running.",
    )
    hang_timeout_s: Positive | None = declare_key(
        None,
        "Watchdog timeout: the guard stops the robot when an active actor sends no heartbeat for "
        "this duration. Default: two control periods, and at least 0.1 s.",
        unit="s",
    )

    @model_validator(mode="after")
    def _validate_auto_resume(self) -> "Safety":
        if self.auto_resume and self.on_stop:
            raise ValueError(
                "`auto_resume: true` conflicts with `on_stop`: only the operator can resume "
                "after the stop service is called"
            )
        return self
