"""The `action` section: one group of command elements and its topic."""

import math
import re
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import model_validator

from ddpg_ros.task.schema.keys import (
    FieldPaths,
    Keyword,
    KeywordOrValue,
    NoneKeyword,
    Numbers,
    Positive,
    PositiveNumbers,
    RosName,
    Section,
    Value,
    declare_key,
)
from ddpg_ros.task.schema.observation import Observation, validate_joints
from ddpg_ros.task.size_limits import MAX_STEP_VALUES, check_size

TRAJECTORY_FIELDS = {"position": "positions", "velocity": "velocities", "effort": "effort"}
_TYPES_WITH_JOINT_NAMES = ("JointState", "JointTrajectory")
_PER_ELEMENT_KEYS = ("low", "high", "max_rate", "max_change", "stop")
_CLOSED_SLICE_PATTERN = re.compile(r"\[(\d*):(\d+)\]$")


class Takeover(Section):
    """A teleoperation topic that overrides the policy."""

    topic: RosName = declare_key(
        ..., "Teleoperation topic, of the action's message type. Its commands override the policy."
    )
    max_age_s: Positive = declare_key(
        0.3, "Timeout after the last teleoperation command before the policy resumes.", unit="s"
    )


class Action(Section):
    """One action group: the elements that are published in one command message."""

    topic: RosName = declare_key(..., "Topic on which the actor publishes commands.")
    type: str = declare_key(
        ..., "Message type of the command topic. The actor sets `header.stamp` if there is one."
    )
    fields: FieldPaths | None = declare_key(
        None,
        "Field paths that receive the command elements, in order. For JointState and "
        "JointTrajectory: any of `position` (the default), `velocity` and `effort`.",
        fixed=True,
    )
    joints: FieldPaths | None = declare_key(
        None,
        "Names of the commanded joints, in order. Required for JointState and JointTrajectory.",
        fixed=True,
    )
    low: Numbers = declare_key(
        ...,
        "Lower bound of the command: one number for all elements, or one per element.",
        unit="command",
        fixed=True,
    )
    high: Numbers = declare_key(
        ...,
        "Upper bound of the command: one number for all elements, or one per element.",
        unit="command",
        fixed=True,
    )
    max_rate: Annotated[Annotated[PositiveNumbers, Value] | NoneKeyword, KeywordOrValue] | None = (
        declare_key(
            None,
            "Rate limit of the command: one number for all elements, one per element, or `none`. "
            "Required for training on hardware.",
            unit="command/s",
        )
    )
    max_change: PositiveNumbers | None = declare_key(
        None,
        "Enables delta actions: the maximum offset of a command from the measured position. "
        "One number for all elements, or one per element.",
        unit="command",
        fixed=True,
    )
    stop: (
        Annotated[Annotated[Numbers, Value] | Annotated[Literal["hold"], Keyword], KeywordOrValue]
        | None
    ) = declare_key(
        None,
        "Command that stops the robot: one number for all elements, one per element, or `hold` "
        "for the measured position. May lie outside the action bounds. Default: zeros for Twist "
        "types; required for all other types.",
        unit="command",
    )
    measured: str | None = declare_key(
        None,
        "Name of the observation that measures the position of a position command. "
        "Default: the observation that reads the action's `joints`.",
    )
    integer: bool | None = declare_key(
        None,
        "Whether commands are rounded to integers. Default: true if the message fields are "
        "integers or booleans.",
    )
    duration_s: Positive | None = declare_key(
        None,
        "Value of `time_from_start` in a JointTrajectory command. Default: one control period.",
        unit="s",
    )
    takeover: Takeover | None = declare_key(
        None, "Teleoperation input that overrides the policy's commands."
    )
    constants: dict[str, Any] = declare_key(
        {}, "Constant values for other fields of the command message, such as `header.frame_id`."
    )

    @property
    def type_name(self) -> str:
        """The message type without its package, such as `Twist`."""
        return self.type.rpartition("/")[2]

    @property
    def field_paths(self) -> list[str]:
        """`fields`, or its default for joint messages."""
        return self.fields or ["position"]

    @property
    def has_joint_names(self) -> bool:
        """Whether the command message addresses joints by name."""
        return self.type_name in _TYPES_WITH_JOINT_NAMES

    @property
    def is_twist(self) -> bool:
        """Whether the command message is a Twist or a TwistStamped."""
        return self.type_name in ("Twist", "TwistStamped")

    @property
    def is_position(self) -> bool:
        """Whether the task declares a position command. A plain array could hold velocities."""
        if self.has_joint_names:
            return self.field_paths == ["position"]
        return self._has_position_keys and not self.is_twist

    @property
    def _has_position_keys(self) -> bool:
        return bool(self.max_change or self.measured or self.stop == "hold")

    @property
    def takeover_source(self) -> Observation | None:
        """The takeover topic as an input of the control step."""
        if (takeover := self.takeover) is None:
            return None
        return Observation.from_field(
            takeover.topic, self.type, self.field_paths[0], takeover.max_age_s, len(self.low)
        )

    @property
    def rate_limit(self) -> list[float] | None:
        """`max_rate` per element in command units per second, or None if unlimited."""
        return self.max_rate if isinstance(self.max_rate, list) else None

    @property
    def stop_values(self) -> list[float]:
        """The stop command per element, with NaN for `hold`."""
        if isinstance(self.stop, list):
            return self.stop
        return [math.nan if self.stop == "hold" else 0.0] * len(self.low)

    @model_validator(mode="before")
    @classmethod
    def _broadcast_scalars(cls, document: Any) -> Any:
        # This runs in the schema because the guard reads a task without resolving message types.
        if not isinstance(document, dict):
            return document
        scalar_keys = [name for name in _PER_ELEMENT_KEYS if isinstance(document.get(name), Real)]
        if not scalar_keys:
            return document
        element_count = _infer_element_count(document)
        check_size("command size", element_count, MAX_STEP_VALUES, "numbers")
        return document | {name: [document[name]] * element_count for name in scalar_keys}

    @model_validator(mode="after")
    def _validate_action(self) -> "Action":
        self._validate_bounds()
        self._validate_message_keys()
        if self.stop is None and not self.is_twist:
            raise ValueError(
                f"set `stop` to the stop command, or to `hold` for positions: "
                f"{self.type_name} has no "
                "default, because zeros would drive a position controller to zero at full speed"
            )
        if self._has_position_keys and not self.is_position:
            raise ValueError("`stop: hold`, `max_change` and `measured` are for positions only")
        return self

    def _validate_bounds(self) -> None:
        for name in _PER_ELEMENT_KEYS:
            values = getattr(self, name)
            if isinstance(values, list) and len(values) != len(self.low):
                raise ValueError(f"low has {len(self.low)} values but {name} has {len(values)}")
        for index, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            if low > high:
                raise ValueError(f"low[{index}] = {low:g} is above high[{index}] = {high:g}")
            if max(-low, high) > 1e30:
                raise ValueError(
                    f"low[{index}] = {low:g} and high[{index}] = {high:g} must be within ±1e30"
                )

    def _validate_message_keys(self) -> None:
        if self.has_joint_names and not self.joints:
            raise ValueError(f"`joints` is required for the message type {self.type_name}")
        if not self.has_joint_names and not self.fields:
            raise ValueError(f"`fields` is required for the message type {self.type_name}")
        if self.takeover and self.takeover.topic == self.topic:
            raise ValueError(
                f"`takeover.topic` must differ from the command topic '{self.topic}', "
                "to which the robot subscribes"
            )
        if self.duration_s and self.type_name != "JointTrajectory":
            raise ValueError(
                f"`duration_s` needs the type trajectory_msgs/msg/JointTrajectory, not {self.type}"
            )
        if self.joints:
            fields = self.field_paths if self.has_joint_names else ["position"]
            validate_joints(self.joints, fields)
            if (size := len(fields) * len(self.joints)) != len(self.low):
                raise ValueError(f"`joints` needs {size} values but low has {len(self.low)}")


def _infer_element_count(document: dict[str, Any]) -> int:
    """Return the size of an unvalidated action group, from its bounds, `joints` or `fields`.

    A field path counts as one element unless it ends in a closed slice, such as `data[0:3]`.
    The loader checks the result against the message type.
    """

    def get_value_as_list(name: str) -> list[Any]:
        value = document.get(name)
        return list(value) if isinstance(value, list | tuple) else [value]

    for name in "low", "high":
        if isinstance(document.get(name), list | tuple):
            return max(1, len(document[name]))
    if document.get("joints"):
        has_joint_names = str(document.get("type")).rpartition("/")[2] in _TYPES_WITH_JOINT_NAMES
        return len(get_value_as_list("joints")) * (
            len(get_value_as_list("fields")) if has_joint_names else 1
        )
    slices = [_CLOSED_SLICE_PATTERN.search(str(path)) for path in get_value_as_list("fields")]
    return max(1, sum(int(match[2]) - int(match[1] or 0) if match else 1 for match in slices))
