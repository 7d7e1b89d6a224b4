"""The `observations`, `features` and `history` sections: the policy's inputs."""

import math
from typing import Annotated, Literal

from pydantic import model_validator

from ddpg_ros.errors import suggest_name
from ddpg_ros.task.schema.keys import (
    Count,
    FieldPaths,
    FunctionName,
    KeywordOrValue,
    NoneKeyword,
    Numbers,
    Positive,
    RosName,
    Section,
    Value,
    declare_key,
)

PAST_OBSERVATIONS, PAST_COMMANDS = "past_observations", "past_commands"

_DEFAULT_MAX_AGE_S = 0.5
_SENSOR_TYPES = ("/Odometry", "/Wrench", "/WrenchStamped")
_JOINT_FIELDS = ("position", "velocity", "effort")


def validate_joints(joints: list[str], fields: list[str]) -> None:
    """Raise ValueError if a joint is repeated, or a field is not a JointState field."""
    if len(set(joints)) < len(joints):
        raise ValueError(f"a joint is listed twice in `joints`: {joints}")
    for field in set(fields) - set(_JOINT_FIELDS):
        raise ValueError(
            f"`fields`: joints have no '{field}'; {suggest_name(field, _JOINT_FIELDS)}"
        )


class Observation(Section):
    """A vector that is decoded from the messages of one topic."""

    topic: RosName = declare_key(..., "Topic from which the observation is read.")
    type: str = declare_key(
        ..., "Message type of the observation topic, such as `std_msgs/msg/Float32MultiArray`."
    )
    fields: FieldPaths | None = declare_key(
        None,
        "Field paths whose values are concatenated into the observation, in order. With `joints`: "
        "any of `position` (the default), `velocity` and `effort`.",
        fixed=True,
    )
    joints: FieldPaths | None = declare_key(
        None, "Names of the joints to read from a JointState message, in order.", fixed=True
    )
    bins: Count | None = declare_key(
        None,
        "Number of equal angular sectors of a LaserScan. Each sector gives its minimum range.",
        gt=0,
        fixed=True,
    )
    angles: Numbers | None = declare_key(
        None,
        "Angular range [start, end] covered by the LaserScan sectors. Default: [-π, π].",
        unit="rad",
        fixed=True,
    )
    mask: list[Numbers] | None = declare_key(
        None,
        "Angular ranges [start, end] in which LaserScan beams are ignored, for example where the "
        "beams hit the robot's body.",
        unit="rad",
    )
    size: Count | None = declare_key(
        None,
        "Number of elements in the observation. Required if `fields` selects a variable-length "
        "array.",
        gt=0,
        fixed=True,
    )
    max_age_s: Annotated[Annotated[Positive, Value] | NoneKeyword, KeywordOrValue] | None = (
        declare_key(
            None,
            "Staleness timeout: the robot is stopped while the observation's newest message is "
            f"older. Default: {_DEFAULT_MAX_AGE_S} s, or `none` for a latched, non-periodic "
            "publisher whose type is not Odometry, a wrench or in `sensor_msgs`.",
            unit="s",
        )
    )
    policy: bool = declare_key(
        True,
        "Whether the observation is a policy input. With `false`, the observation is still stored "
        "and passed to the reward function.",
        fixed=True,
    )

    @property
    def kind(self) -> Literal["fields", "joints", "scan"]:
        """The tag that selects the observation's decoder."""
        return "joints" if self.joints else "scan" if self.bins else "fields"

    @property
    def field_paths(self) -> list[str]:
        """`fields`, or its default for joints."""
        return self.fields or ["position"]

    @property
    def scan_angles(self) -> list[float]:
        """`angles` or its default, as [start, end] in radians."""
        return self.angles or [-math.pi, math.pi]

    @property
    def age_limit_s(self) -> float:
        """`max_age_s` or its default; infinite for `none`."""
        return math.inf if self.max_age_s == "none" else self.max_age_s or _DEFAULT_MAX_AGE_S

    @property
    def is_persistent_if_latched(self) -> bool:
        """Whether a latched publisher's message stays valid indefinitely."""
        # Some drivers latch their streams, and a failed sensor must still stop the robot.
        is_sensor = self.type.startswith("sensor_msgs/") or self.type.endswith(_SENSOR_TYPES)
        return self.max_age_s == "none" or (self.max_age_s is None and not is_sensor)

    @property
    def element_names(self) -> list[str] | None:
        """The name of each element, or None if the names depend on the message type."""
        match self.kind:
            case "joints":
                return [
                    f"{joint}.{field}" for field in self.field_paths for joint in self.joints or ()
                ]
            case "scan":
                assert self.bins is not None
                start, end = self.scan_angles
                sector_width = (end - start) / self.bins
                return [
                    f"from {start + index * sector_width:.3f} rad" for index in range(self.bins)
                ]
            case "fields":
                return None

    @classmethod
    def from_field(
        cls,
        topic: str,
        message_type: str,
        path: str,
        max_age_s: float = _DEFAULT_MAX_AGE_S,
        size: int = 1,
    ) -> "Observation":
        """Describe an internal input of the control step, such as a reward or a deadman."""
        return cls.model_construct(
            topic=topic, type=message_type, fields=[path], size=size, max_age_s=max_age_s
        )

    @model_validator(mode="after")
    def _validate_decoder_keys(self) -> "Observation":
        for name, type_name in ("joints", "JointState"), ("bins", "LaserScan"):
            if getattr(self, name) and not self.type.endswith(f"/{type_name}"):
                raise ValueError(
                    f"`{name}` needs the type sensor_msgs/msg/{type_name}, not {self.type}"
                )
        if self.kind != "joints" and bool(self.fields) == (self.kind == "scan"):
            raise ValueError("set `fields`, or `joints` for JointState, or `bins` for LaserScan")
        if self.type.endswith("/JointState") and self.kind != "joints":
            raise ValueError("`joints` is required: the joint order in a JointState can change")
        validate_joints(self.joints or [], self.field_paths if self.kind == "joints" else [])
        self._validate_scan_angles()
        return self

    def _validate_scan_angles(self) -> None:
        is_scan, span = self.kind == "scan", self.scan_angles[-1] - self.scan_angles[0]
        if self.angles and not (is_scan and len(self.angles) == 2 and 0 < span < 6.2832):
            raise ValueError(
                "`angles` needs `bins`, and [start, end] in radians with start < end, "
                f"at most 2π apart; got {self.angles}"
            )
        for pair in self.mask or ():
            if not (is_scan and len(pair) == 2 and 0 < pair[1] - pair[0] < 2 * math.pi):
                raise ValueError(
                    f"`mask` needs `bins`, and pairs [start, end] in radians with start < end, "
                    f"less than 2π apart; got {pair}"
                )


class Feature(Section):
    """A vector that a user function computes from the observations."""

    function: FunctionName = declare_key(
        ...,
        "Function that computes the feature, called as `f(obs)` with the observations and all "
        "previously declared features.",
        fixed=True,
    )
    size: Count = declare_key(
        ..., "Number of elements that the feature function returns.", gt=0, fixed=True
    )
    policy: bool = declare_key(True, "Whether the feature is a policy input.", fixed=True)


class History(Section):
    """Previous observations and commands as additional policy inputs."""

    observations: Count | None = declare_key(
        None,
        "Number of previous observations appended to the policy input (frame stacking).",
        gt=0,
        le=100,
        fixed=True,
    )
    actions: Count | None = declare_key(
        None,
        "Number of previously executed commands appended to the policy input.",
        gt=0,
        le=100,
        fixed=True,
    )
