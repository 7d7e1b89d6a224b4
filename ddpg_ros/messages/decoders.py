"""Decoders from ROS messages to arrays, one for each `Observation.kind`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.messages.field_paths import PathSegment, parse_path
from ddpg_ros.task.schema.observation import Observation

# Angles are transmitted as float32, whose rounding must not change the bin of a beam on an edge.
_EDGE_TOLERANCE_RAD = 1e-5


class UnusableMessageError(ValueError):
    """A message has no usable value. The text continues a sentence that names the input."""


class Decoder(ABC):
    """Converts one topic's messages to arrays.

    The defaults suit a decoder whose every message holds the complete value. The `describe_*`
    results continue a sentence that starts with the observation's name.
    """

    @abstractmethod
    def decode_message(self, message: Any) -> Array:
        """Return a new array, or raise `UnusableMessageError`."""

    def merge_message(self, message: Any, measured_ns: int) -> tuple[Array | None, int]:
        """Return the value after `message`, None while incomplete, and its oldest part's time."""
        return self.decode_message(message), measured_ns

    def reset_state(self) -> None:  # noqa: B027
        """Discard the parts of earlier messages."""

    def identify_publisher(self, message: Any) -> str:
        """Return a key that distinguishes publishers with different clocks."""
        return ""

    def is_trigger(self, message: Any) -> bool:
        """Return whether `control.on_message` steps on `message`."""
        return True

    def describe_missing(self) -> str:
        """Return why there is no value yet."""
        return "has had no message"

    def describe_lag(self) -> str:
        """Return why the value is stale although messages arrive."""
        return "messages arrive, but their stamps are frozen or lag behind the ROS clock"

    def describe_non_finite(self) -> str:
        """Return which part of the latest value is not finite."""
        return "holds NaN or inf"


class FieldDecoder(Decoder):
    """Concatenates fields of a ROS message, or of any object with the same attributes."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = [parse_path(path) for path in paths]

    def decode_message(self, message: Any) -> Array:
        """Return a float64 vector. It is short if an array in `message` lacks an element."""
        arrays = [np.array(_read_field(message, path), np.float64, ndmin=1) for path in self._paths]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


class ScanDecoder(Decoder):
    """Reduces a LaserScan to the minimum valid range in each of its equal sectors."""

    def __init__(
        self, bin_count: int, angles: Sequence[float], mask: Sequence[Sequence[float]]
    ) -> None:
        """The sectors span `angles`; beams in a `mask` entry are ignored. All are in radians."""
        self._bin_count = bin_count
        self._mask = [
            (start - _EDGE_TOLERANCE_RAD, end + _EDGE_TOLERANCE_RAD) for start, end in mask
        ]
        self._start_rad = angles[0] - _EDGE_TOLERANCE_RAD
        self._bin_width_rad = (angles[1] - angles[0]) / bin_count

    def decode_message(self, scan: Any) -> Array:
        """Return the ranges in metres, shaped (bin_count,), within the scan's range limits."""
        ranges = np.array(scan.ranges, np.float64)
        angles = scan.angle_min + scan.angle_increment * np.arange(len(ranges))
        is_too_close, has_no_return = ranges == -np.inf, ranges == np.inf
        # Drivers report a failed beam as 0, even those whose range_min is 0.
        is_measured = (ranges > 0) & (ranges <= scan.range_max)
        bins = (angles - self._start_rad) % (2 * np.pi) // self._bin_width_rad
        is_valid = (is_measured | is_too_close | has_no_return) & (bins < self._bin_count)
        for start, end in self._mask:
            is_valid &= (angles - start) % (2 * np.pi) > end - start
        if not is_valid.any():
            raise UnusableMessageError("has no valid beam")
        min_ranges = np.full(self._bin_count, float(scan.range_max))
        valid_ranges = np.maximum(ranges[is_valid], scan.range_min)
        np.minimum.at(min_ranges, bins[is_valid].astype(int), valid_ranges)
        return min_ranges


class JointDecoder(Decoder):
    """Merges the named joints from JointState messages, in any order and from any publishers."""

    def __init__(self, joints: Sequence[str], fields: Sequence[str]) -> None:
        self._joints = joints
        self._columns = {joint: column for column, joint in enumerate(joints)}
        self._fields = fields
        self._values = np.zeros((len(fields), len(joints)))
        self._measured_ns: dict[str, int] = {}
        self._unused_joints: set[str] = set()

    def decode_message(self, state: Any) -> Array:
        """Update the joints in `state`; return all joints' latest values, field by field."""
        for index, joint in enumerate(state.name):
            if joint not in self._columns:
                self._unused_joints.add(joint)
                continue
            for row, field in enumerate(self._fields):
                values = getattr(state, field)
                # NaN keeps the joint invalid while other publishers' messages arrive.
                is_complete = len(values) == len(state.name)
                self._values[row, self._columns[joint]] = values[index] if is_complete else np.nan
        return self._values.flatten()

    def merge_message(self, state: Any, measured_ns: int) -> tuple[Array | None, int]:
        """Return the value and its oldest joint's time, or None until every joint has arrived."""
        value = self.decode_message(state)
        for joint in self._columns.keys() & state.name:
            self._measured_ns[joint] = measured_ns
        if len(self._measured_ns) < len(self._joints):
            return None, measured_ns
        return value, min(self._measured_ns.values())

    def reset_state(self) -> None:
        """Require a new message for every joint."""
        self._measured_ns.clear()

    def identify_publisher(self, state: Any) -> str:
        """Return the first selected joint in `state`: every publisher has its own joints."""
        return next((joint for joint in self._joints if joint in state.name), "")

    def is_trigger(self, state: Any) -> bool:
        """Return whether `state` has the first joint: only one publisher may trigger a step."""
        return self._joints[0] in state.name

    def describe_missing(self) -> str:
        """Name the missing joints and the received ones."""
        if not self._measured_ns and not self._unused_joints:
            return super().describe_missing()
        missing = ", ".join(joint for joint in self._joints if joint not in self._measured_ns)
        received = ", ".join(sorted({*self._measured_ns, *self._unused_joints}))
        return f"lacks the joint {missing}; the topic has {received}"

    def describe_lag(self) -> str:
        """Name the joint with the oldest measurement."""
        oldest_joint = min(self._joints, key=self._measured_ns.__getitem__)
        return f"the joint {oldest_joint} is not published, or its stamps are frozen or lag"

    def describe_non_finite(self) -> str:
        """Name the joint fields that are NaN or inf."""
        indices = np.argwhere(~np.isfinite(self._values)).tolist()
        names = [f"{self._joints[column]}.{self._fields[row]}" for row, column in indices]
        return f"has no finite {', '.join(names)}" if names else super().describe_non_finite()


_DECODER_FACTORIES: dict[str, Callable[[Observation], Decoder]] = {
    "fields": lambda source: FieldDecoder(source.field_paths),
    "joints": lambda source: JointDecoder(source.joints or (), source.field_paths),
    "scan": lambda source: ScanDecoder(source.bins or 0, source.scan_angles, source.mask or ()),
}
"""The decoder registry, by `Observation.kind`."""


def create_decoder(observation: Observation) -> Decoder:
    """Return a new decoder for `observation.kind`."""
    return _DECODER_FACTORIES[observation.kind](observation)


def get_stamp_ns(message: Any) -> int:
    """Return `message.header.stamp` in nanoseconds, or 0 for a message without a header."""
    stamp = getattr(getattr(message, "header", None), "stamp", None)
    return int(stamp.sec * 10**9 + stamp.nanosec) if stamp else 0


def _read_field(value: Any, path: list[PathSegment]) -> Any:
    for name, subscript in path:
        value = getattr(value, name)
        if isinstance(subscript, int) and subscript >= len(value):
            return ()
        if subscript is not None:
            value = value[subscript]
    return value
