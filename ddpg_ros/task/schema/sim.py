"""The `sim` section: a tagged union with one member per built-in simulator."""

from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Discriminator, Tag, model_validator

from ddpg_ros.task.schema.keys import (
    KEYWORD_TAG,
    AcceptScalar,
    Count,
    FilePath,
    FunctionName,
    Keyword,
    Number,
    Numbers,
    Positive,
    RosName,
    Section,
    declare_key,
    declare_section,
    is_keyword,
)

BuiltInSimKind = Literal["gym", "mujoco"]
"""The tag of a built-in simulator, which is also the key that selects it in `sim`."""

_Names = Annotated[list[str], AcceptScalar]
_Topics = Annotated[list[RosName], AcceptScalar]


class GymSim(Section):
    """A Gymnasium environment."""

    kind: ClassVar[BuiltInSimKind] = "gym"

    gym: str = declare_key(..., "Gymnasium environment id, or `module:Env-v0`.", fixed=True)
    kwargs: dict[str, Any] = declare_key({}, "Keyword arguments for `gymnasium.make`.", fixed=True)
    realtime: bool | None = declare_key(
        None,
        "Whether the Gymnasium environment steps on a timer instead of waiting for each command. "
        "Default: lock-step in training; real time in deployment if the environment or "
        "`control.rate_hz` defines a period.",
    )
    action_low: Numbers | None = declare_key(
        None,
        "Override of the Gymnasium action space's lower bounds: one number for all elements, or "
        "one per element.",
    )
    action_high: Numbers | None = declare_key(
        None,
        "Override of the Gymnasium action space's upper bounds: one number for all elements, or "
        "one per element.",
    )
    import_path: FilePath = declare_key(
        ".",
        "Directory appended to `sys.path` to import the module of a `module:Env-v0` id.",
        validate_default=True,
    )


class Lidar(Section):
    """A simulated planar lidar."""

    site: str = declare_key(
        "lidar",
        "MuJoCo site of the simulated lidar, which scans the site's x-y plane from -π to π "
        "relative to the x axis.",
    )
    beams: Count = declare_key(
        180, "Number of beams in each simulated lidar scan.", gt=0, le=10_000
    )
    range_min: Positive = declare_key(
        0.05, "Minimum range of the simulated lidar. Shorter ranges read -inf.", unit="m"
    )
    range_max: Positive = declare_key(
        8.0, "Maximum range of the simulated lidar. Longer ranges read +inf.", unit="m"
    )
    rate_hz: Positive = declare_key(10.0, "Scan rate of the simulated lidar.", unit="Hz")

    @model_validator(mode="after")
    def _validate_range(self) -> "Lidar":
        if self.range_min >= self.range_max:
            raise ValueError(
                f"range_min = {self.range_min:g} must be below range_max = {self.range_max:g}"
            )
        return self


class Drive(Section):
    """A simulated differential-drive controller."""

    left: _Names = declare_key(
        ..., "MuJoCo joints of the left wheels, each with a velocity actuator."
    )
    right: _Names = declare_key(
        ..., "MuJoCo joints of the right wheels, each with a velocity actuator."
    )
    wheel_radius: Positive = declare_key(
        ..., "Wheel radius of the simulated differential drive.", unit="m"
    )
    wheel_separation: Positive = declare_key(
        ..., "Distance between the left and right wheels of the differential drive.", unit="m"
    )


class MujocoSim(Section):
    """An MJCF model that is simulated behind the topics of a robot."""

    kind: ClassVar[BuiltInSimKind] = "mujoco"

    mujoco: FilePath = declare_key(
        ...,
        "MJCF model file, simulated with MuJoCo on the same topics as hardware. Excludes `gym`.",
        fixed=True,
    )
    speed: Positive = declare_key(
        1.0, "Target real-time factor: simulated seconds per wall-clock second."
    )
    sensor_rate_hz: Positive = declare_key(
        50.0, "Publication rate of all simulated sensors except the lidar.", unit="Hz"
    )
    delay_s: Number = declare_key(
        0.0, "Latency between a simulated measurement and its publication.", unit="s", ge=0
    )
    jitter_s: Number = declare_key(
        0.0, "Maximum uniformly random sensor latency added to `delay_s`.", unit="s", ge=0
    )
    dropout: Number = declare_key(
        0.0, "Probability that a simulated sensor message is dropped.", ge=0, lt=1
    )
    base: str | None = declare_key(
        None, "MuJoCo body that odometry tracks. Default: the first body with a free joint."
    )
    imu_site: str = declare_key("imu", "MuJoCo site of the simulated IMU.")
    lidar: Lidar = declare_section(
        Lidar, "Simulated planar lidar, enabled if the model has the site `lidar.site`."
    )
    drive: Drive | None = declare_key(
        None, "Differential-drive controller that converts Twist commands to wheel velocities."
    )
    tracked: _Topics = declare_key(
        [], "MuJoCo bodies whose poses are published, each on a topic named after the body."
    )
    markers: _Topics = declare_key(
        [],
        "MuJoCo mocap bodies positioned by Point messages, each on a topic named after the body.",
    )
    on_reset: FunctionName | None = declare_key(
        None,
        "Randomisation function, called as `f(model, data, random)` at each simulator reset.",
    )
    viewer: bool = declare_key(False, "Whether to open the MuJoCo viewer window.")
    video: FilePath | None = declare_key(
        None, "Output file for a video of the simulation: `.gif`, or `.mp4` with FFmpeg."
    )
    video_s: Positive = declare_key(
        30.0, "Duration of the simulation video, starting at the first command.", unit="s"
    )


def _get_sim_tag(value: Any) -> str:
    if is_keyword(value):
        return KEYWORD_TAG
    keys = value if isinstance(value, dict) else [getattr(value, "kind", None)]
    # Without a simulator key, validation as `gym` reports the missing or misspelt key.
    kinds = [kind for kind in get_args(BuiltInSimKind) if kind in keys] or ["gym"]
    return f"<{kinds[-1]}>"


Sim = Annotated[
    Annotated[GymSim, Tag("<gym>")]
    | Annotated[MujocoSim, Tag("<mujoco>")]
    | Annotated[Literal["external"], Keyword],
    Discriminator(_get_sim_tag),
]
