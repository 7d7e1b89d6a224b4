"""One input's latest value, with its validity and its age."""

import math
import time
from collections import defaultdict, deque
from typing import Any, NamedTuple

import numpy as np

from ddpg_ros.arrays import Array, is_all_finite
from ddpg_ros.messages.command_decoder import CommandDecoder
from ddpg_ros.messages.decoders import Decoder, UnusableMessageError, create_decoder, get_stamp_ns
from ddpg_ros.task.schema.action import Action
from ddpg_ros.task.schema.observation import Observation

NANOSECONDS_PER_SECOND = 1_000_000_000
SILENT = "silent"
STALE = "stale"
DEADMAN = "deadman"
MAX_STREAM_PERIOD_S = 2.0

_MAX_SENSOR_DELAY_NS = 2 * NANOSECONDS_PER_SECOND
_STREAM_TIMEOUT_PERIODS = 3
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_SHORT_VECTOR_SIZE = 100

_INTERVAL_COUNT = 3
_MAX_INTERVAL_RATIO = 3

_WINDOW_NS = 250_000_000
_WINDOW_MESSAGE_COUNT = 3
_MAX_CLOCK_DRIFT = 0.001
"""In seconds per second: twice the fastest slew of NTP."""


class Fault(NamedTuple):
    """A reason to stop the robot. `kind` groups repeated faults, and `detail` is for the log."""

    topic: str
    kind: str
    detail: str


class Channel:
    """The latest value of one observation or signal.

    Attributes:
        value: Read-only and shaped (source.size,); None if it is missing or invalid.
        message_fault: The fault of the latest message, if it was invalid.
        is_latched: The topic is transient-local and not periodic, so `value` never expires.
    """

    def __init__(
        self, name: str, source: Observation, *, expires: bool, checks_stamps: bool = False
    ) -> None:
        """With `expires`, `source.max_age_s` applies; with `checks_stamps`, stamp lag counts."""
        self.name = name
        self.source = source
        self.decoder: Decoder = create_decoder(source)
        self.value: Array | None = None
        self.message_fault: Fault | None = None
        self.is_latched = self._has_latched_message = False
        self._max_age_s = self._configured_max_age_s = source.age_limit_s if expires else math.inf
        self._can_latch = source.is_persistent_if_latched
        # Only a topic that may be latched needs its period.
        needs_period = expires and source.max_age_s is None and self._can_latch
        self._period = PeriodEstimator() if needs_period else None
        self._checks_stamps = checks_stamps
        self._stamp_monitors: dict[str, StampMonitor] = defaultdict(StampMonitor)
        self._measured_ns = self._arrival_ns = 0
        self._discarded_ns: int | None = None

    def record_arrival(self, now_ns: int, latched: bool) -> bool:
        """Classify the topic as latched or periodic. Return False for a redundant latched copy."""
        if self._period and not latched:
            self._period.add_message(now_ns / NANOSECONDS_PER_SECOND)
        self._has_latched_message |= latched and self._can_latch
        if self._has_latched_message:
            period_s = self._period.period_s if self._period else None
            self.is_latched = period_s is None
            timeout_s = math.inf if period_s is None else _STREAM_TIMEOUT_PERIODS * period_s
            self._max_age_s = max(self._configured_max_age_s, timeout_s)
        return self.is_latched or not latched

    def receive_message(self, message: Any, now_ns: int) -> None:
        """Decode and validate `message`, which sets `value` or `message_fault`."""
        self._measured_ns = self._estimate_measurement_time(message, now_ns)
        try:
            value, self._measured_ns = self.decoder.merge_message(message, self._measured_ns)
        except UnusableMessageError as error:
            self._reject_value("unusable", str(error))
            return
        if value is not None:
            self._accept_value(value)

    def discard_value(self, now_ns: int) -> None:
        """Require a later measurement, unless the value is latched and may never be repeated."""
        if self._period:
            # A goal that every reset publishes is not periodic, even if the episodes are regular.
            self._period.skip_interval()
        if not self.is_latched:
            self.value = self.message_fault = None
            self._discarded_ns = now_ns
        self.decoder.reset_state()

    def reset_stamp_offsets(self, only_stepped_back: bool) -> None:
        """Estimate the offsets of the publishers' clocks again."""
        for publisher, monitor in list(self._stamp_monitors.items()):
            if monitor.has_stepped_back or not only_stepped_back:
                del self._stamp_monitors[publisher]

    def is_outdated(self, message: Any, now_ns: int) -> bool:
        """Return whether `message` was measured before `discard_value` and delivered after it."""
        discarded_ns = self._discarded_ns
        # Only near the local time, since a sensor may have its own clock.
        if discarded_ns is None or not 0 <= now_ns - discarded_ns < _MAX_SENSOR_DELAY_NS:
            return False
        return max(0, discarded_ns - _MAX_SENSOR_DELAY_NS) < get_stamp_ns(message) < discarded_ns

    def find_fault(self, now_ns: int) -> Fault | None:
        """Return a fault if `value` is missing, invalid or stale at `now_ns`."""
        if self.value is None:
            return self.message_fault or self._create_fault(SILENT, self.decoder.describe_missing())
        if not self._is_fresh(now_ns):
            detail = f"is older than its max_age_s of {self._max_age_s:g}"
            if self._arrival_ns - self._measured_ns > self._max_age_s * NANOSECONDS_PER_SECOND / 2:
                detail += f": {self.decoder.describe_lag()}"
            return self._create_fault(STALE, detail)
        return None

    def _estimate_measurement_time(self, message: Any, now_ns: int) -> int:
        self._arrival_ns = now_ns
        if not self._checks_stamps or self._max_age_s == math.inf:
            return now_ns
        monitor = self._stamp_monitors[self.decoder.identify_publisher(message)]
        return monitor.estimate_measurement_time(get_stamp_ns(message), now_ns)

    def _is_fresh(self, now_ns: int) -> bool:
        # A negative age means that the clock jumped back, so the true age is unknown.
        age_s = (now_ns - self._measured_ns) / NANOSECONDS_PER_SECOND
        return (age_s if age_s >= 0 else math.inf) <= self._max_age_s

    def _accept_value(self, value: Array) -> None:
        size = len(value)
        if size != self.source.size:
            self._reject_value("length", f"has {size} values, not {self.source.size}")
        # A bounded norm proves the common case without a call. NaN compares false.
        elif (
            size < _SHORT_VECTOR_SIZE and math.hypot(*value.tolist()) <= _FLOAT32_MAX
        ) or is_all_finite(value):
            # User functions and the recorder share this array.
            value.setflags(write=False)
            self.value, self.message_fault = value, None
        else:
            self._reject_value("finite", self.decoder.describe_non_finite())

    def _reject_value(self, kind: str, detail: str) -> None:
        self.value, self.message_fault = None, self._create_fault(kind, detail)

    def _create_fault(self, kind: str, detail: str) -> Fault:
        return Fault(self.source.topic, kind, f"'{self.name}' {detail}")


class TakeoverChannel(Channel):
    """An action group's teleoperation command. When it expires, the policy resumes control."""

    def __init__(self, name: str, action: Action, source: Observation) -> None:
        super().__init__(name, source, expires=True)
        self.decoder = CommandDecoder(action)

    def find_fault(self, now_ns: int) -> Fault | None:
        """Return the fault of an invalid message that has not expired."""
        return self.message_fault if self._is_fresh(now_ns) else None

    def get_command(self, now_ns: int) -> Array:
        """Return the group's command, or NaN in every element if it has expired."""
        if self.value is not None and self._is_fresh(now_ns):
            return self.value
        return np.full(self.source.size or 0, np.nan)


class DeadmanChannel(Channel):
    """The deadman switch. Its age is in steady time, since the operator acts in real time."""

    def __init__(self, source: Observation) -> None:
        super().__init__(DEADMAN, source, expires=True)
        self.has_several_publishers = False
        """If so, a release lasts for `max_age_s` even if another publisher reports it as held."""
        self._released_at = -math.inf

    def receive_message(self, message: Any, now_ns: int) -> None:
        """Store `message` with the steady time; `now_ns` is ignored."""
        super().receive_message(message, time.monotonic_ns())

    def find_fault(self, now_ns: int) -> Fault | None:
        """Return a fault, whose kind starts with `DEADMAN`, unless the switch is held."""
        fault = super().find_fault(time.monotonic_ns())
        return fault and fault._replace(kind=f"{DEADMAN} {fault.kind}")

    def _accept_value(self, value: Array) -> None:
        super()._accept_value(value)
        if not self.message_fault and not value.any():
            self._released_at = time.monotonic()
            self._reject_value("released", "is released")
        elif self.has_several_publishers and time.monotonic() < self._released_at + self._max_age_s:
            self._reject_value("released", "is released by one of its publishers")


class PeriodEstimator:
    """Distinguishes a periodic publisher from one that publishes on change."""

    def __init__(self) -> None:
        self.period_s: float | None = None
        """None until consecutive intervals have been regular; it never returns to None."""
        self._intervals_s: deque[float] = deque(maxlen=_INTERVAL_COUNT)
        self._last_time_s: float | None = None

    def add_message(self, time_s: float) -> None:
        """Record a message at `time_s`, and update `period_s`."""
        last_time_s, self._last_time_s = self._last_time_s, time_s
        if last_time_s is None:
            return
        self._intervals_s.append(time_s - last_time_s)
        if len(self._intervals_s) == _INTERVAL_COUNT:
            min_interval_s, median_s, max_interval_s = sorted(self._intervals_s)
            limit_s = min(MAX_STREAM_PERIOD_S, _MAX_INTERVAL_RATIO * median_s)
            if min_interval_s >= 0 and max_interval_s <= limit_s:
                self.period_s = median_s

    def skip_interval(self) -> None:
        """Exclude the interval that ends with the next message, because an event causes it."""
        self._last_time_s = None
        self._intervals_s.clear()


class StampMonitor:
    """Converts one publisher's stamps to the local clock, for any clock offset.

    The offset of a message is its arrival time minus its stamp. The baseline is the lowest offset
    that has lasted for a window. An offset above the baseline is lag, and adds to the age.
    """

    def __init__(self) -> None:
        self.has_stepped_back = False
        """A stamp was earlier than its predecessor, so lag may be a step of the sensor's clock."""
        self._baseline_ns = math.inf
        self._stamp_ns = self._measured_ns = self._arrival_ns = 0
        self._window_start_ns = self._window_count = 0
        self._window_max_ns = -math.inf

    def estimate_measurement_time(self, stamp_ns: int, arrival_ns: int) -> int:
        """Return when a message was measured, on the clock of `arrival_ns`."""
        if not stamp_ns:
            return arrival_ns
        if arrival_ns < self._arrival_ns or not self._stamp_ns:
            self._reset_estimate(arrival_ns)
        offset_ns = arrival_ns - stamp_ns
        self._update_baseline(offset_ns, arrival_ns)
        lag_ns = max(0, offset_ns - self._baseline_ns)
        if stamp_ns != self._stamp_ns:
            # One message with a wrong stamp does not invalidate its predecessor.
            self._measured_ns = max(self._measured_ns, arrival_ns - int(lag_ns))
        self.has_stepped_back |= stamp_ns < self._stamp_ns
        self.has_stepped_back &= lag_ns > _WINDOW_NS
        self._stamp_ns, self._arrival_ns = stamp_ns, arrival_ns
        return self._measured_ns

    def _reset_estimate(self, arrival_ns: int) -> None:
        self._baseline_ns, self._measured_ns = math.inf, arrival_ns
        self._start_window(arrival_ns)

    def _update_baseline(self, offset_ns: int, arrival_ns: int) -> None:
        self._window_max_ns = max(self._window_max_ns, offset_ns)
        self._window_count += 1
        duration_ns = arrival_ns - self._window_start_ns
        if duration_ns >= _WINDOW_NS and self._window_count >= _WINDOW_MESSAGE_COUNT:
            drifted_ns = self._baseline_ns + _MAX_CLOCK_DRIFT * duration_ns
            self._baseline_ns = min(drifted_ns, self._window_max_ns)
            self._start_window(arrival_ns)

    def _start_window(self, arrival_ns: int) -> None:
        self._window_start_ns, self._window_count, self._window_max_ns = arrival_ns, 0, -math.inf
