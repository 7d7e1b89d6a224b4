"""Generates a commented task file from a snapshot of the ROS graph."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ddpg_ros.messages.decoders import FieldDecoder
from ddpg_ros.messages.types import list_numeric_paths

REWARD_TEMPLATE = '''\
def reward(obs, action, next_obs):
    """`obs` and `next_obs` map each observation's name to an array in the sensor's units."""
    raise NotImplementedError("implement reward(obs, action, next_obs)")
'''

_MAX_FIELD_COUNT = 16
_DEFAULT_FIELDS = {
    "Odometry": ["twist.twist.linear.x", "twist.twist.angular.z"],
    "Imu": [
        f"{part}.{axis}" for part in ("angular_velocity", "linear_acceleration") for axis in "xyz"
    ],
    "Range": ["range"],
}
_SENSOR_TYPES = ("JointState", "LaserScan", *_DEFAULT_FIELDS)
# In the order of preference.
_COMMAND_TYPES = (
    "TwistStamped",
    "Twist",
    "JointTrajectory",
    "Float64MultiArray",
    "Float32MultiArray",
    "JointState",
)


@dataclass
class Topic:
    """A discovered topic. `sample` is its last message; `receive_times` are in seconds."""

    name: str
    type: str
    has_publishers: bool = False
    has_subscribers: bool = False
    is_latched: bool = False
    sample: Any = None
    receive_times: list[float] = field(default_factory=list)
    joints: dict[str, None] = field(default_factory=dict)
    """The joint names from all publishers, in order of first reception."""

    @property
    def kind(self) -> str:
        """The message type without its package, such as `Twist`."""
        return self.type.rpartition("/")[2]

    @property
    def rate_hz(self) -> float | None:
        """The mean message rate, or None with fewer than two messages."""
        times = self.receive_times
        return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else None

    @property
    def is_command_topic(self) -> bool:
        """Whether the robot appears to receive commands on this topic."""
        # A teleoperation node may publish on cmd_vel too.
        is_candidate = not self.has_publishers or re.search("cmd|command", self.name)
        return bool(self.has_subscribers and self.kind in _COMMAND_TYPES and is_candidate)


class GraphSnapshot(NamedTuple):
    """The topics and services discovered in the ROS graph."""

    topics: list[Topic]
    services: dict[str, str]
    """Service types by service name."""


def draft_task(snapshot: GraphSnapshot, reward_file: str) -> str:
    """Return the task file's YAML text, with its reward function in `reward_file`.

    Values that only the user can supply are `TODO`, which `ddpg-ros check` rejects.
    """
    topics = [topic for topic in snapshot.topics if topic.kind != "Clock"]
    command_topics = [topic for topic in topics if topic.is_command_topic]
    command_topics.sort(key=lambda topic: _COMMAND_TYPES.index(topic.kind))
    estop_topics = [
        topic for topic in topics if topic.kind == "Bool" and re.search("stop|lock", topic.name)
    ]
    sensor_topics = [
        topic
        for topic in topics
        if topic.has_publishers and topic not in command_topics + estop_topics
    ]
    joints = list({joint: None for topic in sensor_topics for joint in topic.joints})
    lines = ["# Replace each TODO, remove unneeded observations, then run `ddpg-ros check`."]
    if len(topics) < len(snapshot.topics):
        lines.append("# sim: external  # a clock is published; if it is a simulator's, uncomment")
    lines += [
        "control: {rate_hz: 10}",
        "",
        "observations:",
        *_format_observations(sensor_topics),
        "",
        "action:",
    ]
    for index, topic in enumerate(command_topics or [Topic("TODO", "TODO")]):
        keys = _format_action(topic, joints)
        lines += (
            ["  # Or:", *(f"  # {key}" for key in keys)] if index else [f"  {key}" for key in keys]
        )
    lines += ["", f"reward: {{function: {json.dumps(reward_file + ':reward')}}}"]
    lines += [
        "episode:",
        "  max_steps: 200",
        "  reset: operator  # activate the actor for each episode",
    ]
    for name, type_name in sorted(snapshot.services.items()):
        if "reset" in name.rpartition("/")[2]:
            lines.append(f"  # reset: {{service: {name}, type: {type_name}}}")
    estop_topic = estop_topics[0].name if estop_topics else ""
    lines += [
        "",
        "safety:",
        f"  estop_topic: {estop_topic} # a Bool that is true to stop, or `none`",
    ]
    lines += ["  # limits:  # a violation stops the robot and adds a reward penalty"]
    lines += ["  #   an_observation: {low: 0.2, penalty: 10}"]
    return "\n".join(lines) + "\n"


def _format_observations(topics: list[Topic]) -> list[str]:
    lines, names = [], set()
    has_sensors = any(topic.kind in _SENSOR_TYPES and topic.sample for topic in topics)
    for topic in topics:
        if not (selection := _format_field_selection(topic)):
            reason = "has no numeric fields, or too many" if topic.sample else "had no message"
            lines.append(f"  # {topic.name} ({topic.type}) {reason}.")
            continue
        name = topic.name.rpartition("/")[2]
        name = topic.name.strip("/").replace("/", "_") if name in names else name
        names.add(name)
        if topic.rate_hz and topic.rate_hz < 6 and not topic.is_latched:
            selection.append(f"max_age_s: {3 / topic.rate_hz:.2g}")
        rate_comment = "latched" if topic.is_latched else f"{topic.rate_hz or 0:.3g} Hz"
        keys = [f"topic: {topic.name}", f"type: {topic.type}", *selection]
        comment_prefix = "" if topic.kind in _SENSOR_TYPES or not has_sensors else "# "
        lines += [
            f"  {comment_prefix}{_format_yaml_string(name)}:  # {rate_comment}",
            *(f"  {comment_prefix}  {key}" for key in keys),
        ]
    return lines


def _format_field_selection(topic: Topic) -> list[str]:
    if (sample := topic.sample) is None:
        return []
    if topic.kind == "JointState":
        has_velocity = len(sample.velocity) == len(sample.name) and math.isfinite(
            sum(sample.velocity)
        )
        fields = "position, velocity" if has_velocity else "position"
        return [f"joints: {_format_yaml_list(list(topic.joints))}", f"fields: [{fields}]"]
    if topic.kind == "LaserScan":
        start, end = sorted([sample.angle_min, sample.angle_max])
        return ["bins: 24", *([f"angles: [{start:.3f}, {end:.3f}]"] if end - start < 6 else [])]
    paths = _DEFAULT_FIELDS.get(topic.kind) or list_numeric_paths(topic.type)
    size = (
        len(FieldDecoder(paths).decode_message(sample)) if 0 < len(paths) <= _MAX_FIELD_COUNT else 0
    )
    return [f"fields: {_format_yaml_list(paths)}", f"size: {size}"] if size else []


def _format_action(topic: Topic, joints: list[str]) -> list[str]:
    keys = [f"topic: {topic.name}", f"type: {topic.type}"]
    size = len(joints) or 1
    if is_twist := topic.kind.startswith("Twist"):
        prefix, size = "twist." if topic.kind == "TwistStamped" else "", 2
        keys.append(f"fields: [{prefix}linear.x, {prefix}angular.z]")
    else:
        keys += [] if topic.kind.startswith("Joint") else ["fields: [data]"]
        keys += (
            [f"joints: {_format_yaml_list(joints)}  # in the controller's order"] if joints else []
        )
    placeholders = _format_yaml_list(["TODO"] * size)
    keys += [
        f"low: {placeholders}",
        f"high: {placeholders}",
        f"max_rate: {placeholders}  # units per second",
    ]
    if not is_twist:
        keys.append("stop: TODO  # `hold` for positions; else the stop command, such as [0, 0]")
    return keys


def _format_yaml_list(names: list[str]) -> str:
    return f"[{', '.join(map(_format_yaml_string, names))}]"


def _format_yaml_string(name: str) -> str:
    is_plain_scalar = re.fullmatch(r"[A-Za-z][\w.]*", name) and name.lower() not in (
        "true",
        "false",
        "null",
    )
    return name if is_plain_scalar else json.dumps(name)
