"""Routes messages to their channels, and combines the channels into the control step's input."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.control.observations.channels import (
    STALE,
    Channel,
    DeadmanChannel,
    Fault,
    TakeoverChannel,
)
from ddpg_ros.control.observations.signals import EventChannel, FlagChannel
from ddpg_ros.data.step_outcome import REWARD
from ddpg_ros.task.schema.observation import Observation
from ddpg_ros.task.schema.task import Task

STEP_ID, EXECUTED_COMMAND = "control.stepping.id", "control.stepping.executed"


class InputSnapshot(NamedTuple):
    """The valid and fresh inputs at one time.

    Attributes:
        observations: The observations by name.
        signals: The reward, the episode end flags and the step id, by key path.
        fault: The first fault of any input, if there is one.
        takeover: The teleoperation command, with NaN in the groups that the policy controls.
    """

    observations: ArrayDict
    signals: ArrayDict
    fault: Fault | None
    takeover: Array | None = None


class Inputs:
    """The channels of a task's observations, signals, deadman and takeover topics."""

    def __init__(self, task: Task, checks_stamps: bool = True) -> None:
        """With `checks_stamps`, frozen or lagging header stamps add to an observation's age."""
        self._is_simulated = task.sim is not None
        self.observations = {
            name: Channel(name, source, expires=not task.lockstep, checks_stamps=checks_stamps)
            for name, source in task.observations.items()
        }
        self._trigger = self.observations.get(task.control.on_message or "")
        self.signals = _create_signal_channels(task)
        self.events = [channel for channel in self.signals if isinstance(channel, EventChannel)]
        self.deadman = DeadmanChannel(task.deadman) if task.deadman else None
        self._action_size = len(task.command.low)
        self._takeovers = [
            (TakeoverChannel(key_path, action, source), task.get_action_slice(key_path))
            for key_path, action in task.actions.items()
            if (source := action.takeover_source)
        ]
        other_channels = [self.deadman, *self.signals, *(channel for channel, _ in self._takeovers)]
        self._channels_by_topic: dict[str, list[Channel]] = defaultdict(list)
        for channel in filter(None, [*self.observations.values(), *other_channels]):
            self._channels_by_topic[channel.source.topic].append(channel)

    def receive_message(
        self, topic: str, message: Any, now_ns: int, latched: bool = False
    ) -> Fault | None:
        """Decode and store `message`, and return its first fault.

        `latched` is True for a message from the topic's transient-local subscription.
        """
        fault = None
        for channel in self._channels_by_topic[topic]:
            if not channel.record_arrival(now_ns, latched):
                continue
            if not channel.is_latched and channel.is_outdated(message, now_ns):
                continue
            channel.receive_message(message, now_ns)
            if channel.message_fault:
                fault = fault or channel.find_fault(now_ns)
        return fault

    def clear_events(self) -> None:
        """Reset the accumulated rewards and flags, after a step has consumed them."""
        for channel in self.events:
            channel.clear_value()

    def discard_observations(self, now_ns: int) -> None:
        """Require a measurement later than `now_ns` for every observation that is not latched."""
        for channel in self.observations.values():
            channel.discard_value(now_ns)
        if self._is_simulated:
            # A reset may restart the simulator's clock.
            self.reset_stamp_offsets()

    def reset_stamp_offsets(self, only_stepped_back: bool = False) -> None:
        """Accept the current offsets of all sensors' clocks, or of those that have stepped back."""
        for channel in self.observations.values():
            channel.reset_stamp_offsets(only_stepped_back)

    def has_stale_observation(self, now_ns: int) -> bool:
        """Return whether any observation is older than its `max_age_s`."""
        faults = (channel.find_fault(now_ns) for channel in self.observations.values())
        return any(fault and fault.kind == STALE for fault in faults)

    def discard_takeover(self) -> None:
        """Discard the latest teleoperation command of every action group."""
        for channel, _ in self._takeovers:
            channel.value = None

    def is_trigger(self, topic: str, message: Any) -> bool:
        """Return whether `control.on_message` steps on this message."""
        trigger = self._trigger
        return (
            trigger is not None
            and topic == trigger.source.topic
            and trigger.decoder.is_trigger(message)
        )

    def get_snapshot(self, now_ns: int) -> InputSnapshot:
        """Return the inputs that are valid and fresh at `now_ns`, and the first fault."""
        first_fault = self.deadman.find_fault(now_ns) if self.deadman else None
        observations: ArrayDict = {}
        signals: ArrayDict = {}
        for channels, values in (self.observations.values(), observations), (self.signals, signals):
            for channel in channels:
                if fault := channel.find_fault(now_ns):
                    first_fault = first_fault or fault
                elif channel.value is not None:
                    values[channel.name] = channel.value
        if not self._takeovers:
            return InputSnapshot(observations, signals, first_fault)
        takeover = np.full(self._action_size, np.nan)
        for channel, elements in self._takeovers:
            first_fault = first_fault or channel.find_fault(now_ns)
            takeover[elements] = channel.get_command(now_ns)
        return InputSnapshot(
            observations, signals, first_fault, None if np.isnan(takeover).all() else takeover
        )


def _create_signal_channels(task: Task) -> list[Channel]:
    trigger = task.trigger
    channels: list[Channel] = []
    for name, signal in task.signals.items():
        if (source := signal.source) is None:
            continue
        paired = trigger is not None and not signal.events
        if trigger and source.topic == trigger.topic:
            channels.append(Channel(name, source, expires=False))
        elif name != REWARD:
            channels.append(FlagChannel(name, source, paired=paired))
        elif paired or signal.events:
            channels.append(EventChannel(name, source, paired=paired))
        else:
            channels.append(Channel(name, source, expires=True))
    if (stepping := task.control.stepping) and trigger:
        for name, path, size in (
            (STEP_ID, stepping.id, 1),
            (EXECUTED_COMMAND, stepping.executed, len(task.command.low)),
        ):
            source = Observation.from_field(trigger.topic, trigger.type, path, size=size)
            channels.append(Channel(name, source, expires=False))
    return channels
