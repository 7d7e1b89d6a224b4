"""Rewards and episode end flags on separate topics, and their assignment to control steps."""

from collections.abc import Iterable

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.control.observations.channels import Channel
from ddpg_ros.task.schema.observation import Observation

_SIGNAL_TIMEOUT_S = 0.05


class EventChannel(Channel):
    """The sum of the values since the last step or, if `paired`, the latest of them.

    Attributes:
        is_awaited: It has one message per step, for which `control.on_message` waits.
        has_received: A message has arrived since the last step.
    """

    def __init__(self, name: str, source: Observation, *, paired: bool) -> None:
        super().__init__(name, source, expires=False)
        self.is_awaited = paired
        self.clear_value()

    def clear_value(self) -> None:
        """Reset the value to zero for the next step."""
        self.value, self.has_received = np.zeros(self.source.size or 1), False
        self.message_fault = None

    def handle_timeout(self) -> None:
        """Set a fault, because the step's message has not arrived."""
        hint = f"if it is not published in every step, set {self.name}.events"
        self._reject_value("unpaired", f"did not arrive with its step; {hint}")

    def _accept_value(self, value: Array) -> None:
        self.has_received = True
        if self.value is not None:
            super()._accept_value(self._combine_values(self.value, value))

    def _combine_values(self, previous: Array, latest: Array) -> Array:
        return latest if self.is_awaited else previous + latest


class FlagChannel(EventChannel):
    """The logical OR of the messages since the last step."""

    def __init__(self, name: str, source: Observation, *, paired: bool) -> None:
        super().__init__(name, source, paired=paired)
        self._is_paired = paired
        self._has_received_false = False

    def handle_timeout(self) -> None:
        """Set a fault, unless the publisher has never sent `false` and so may send only `true`."""
        self.is_awaited = self._has_received_false
        if self._has_received_false:
            super().handle_timeout()

    def _accept_value(self, value: Array) -> None:
        super()._accept_value(value)
        if self._is_paired and not value.any():
            self._has_received_false = True
            if not self.is_awaited:
                # The topic does have a message in every step, and this one is late.
                self.handle_timeout()

    def _combine_values(self, previous: Array, latest: Array) -> Array:
        combined: Array = np.maximum(previous, np.abs(latest))
        return combined


class SignalSynchroniser:
    """Delays a step until its signals arrive, since DDS does not order messages across topics."""

    def __init__(self, channels: Iterable[EventChannel]) -> None:
        self._channels = list(channels)
        self._started_s: float | None = None
        self._timeout_s = _SIGNAL_TIMEOUT_S
        self._is_first_step = False

    def begin_step(self, now_s: float, is_first_step: bool) -> None:
        """Start waiting after a trigger message. A first step has no reward to wait for."""
        started_s = self._started_s
        if started_s is None:
            self._started_s, self._timeout_s = now_s, _SIGNAL_TIMEOUT_S
            self._is_first_step = is_first_step
        elif self._is_first_step:
            # The observation period is below the timeout: start halfway between two observations.
            self._started_s, self._timeout_s = now_s, (now_s - started_s) / 2
        else:
            self._timeout_s = 0

    def poll_step(self, now_s: float) -> bool:
        """Return True once per step, when all its signals have arrived or timed out."""
        if self._started_s is None:
            return False
        missing_channels = [
            channel for channel in self._channels if channel.is_awaited and not channel.has_received
        ]
        if (missing_channels or self._is_first_step) and now_s - self._started_s < self._timeout_s:
            return False
        for channel in [] if self._is_first_step else missing_channels:
            channel.handle_timeout()
        self._started_s = None
        return True
