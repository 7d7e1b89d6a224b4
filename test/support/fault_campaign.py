"""One trial of the fault campaign: a random scenario, checked on the commands the base receives."""

import math
import os
import signal
import time
from contextlib import suppress
from typing import NamedTuple

from support.mobile_base import HIGH, LOW, MAX_RATE, RATE_HZ, MockBase, MockDevice, write_base_task
from support.processes import find_child, wait_until

DELIVERY_S = 0.3
"""Delivery margin that docs/safety.md adds to each detection time for 10% packet loss."""
SUSPENSION_S = 1.5
OUTAGE = "link outage"
DETECTION_S = {
    "e-stop pressed": 0.02,
    "e-stop killed": 0.32,
    "e-stop suspended": 0.32,
    "sensor silent": 0.52,
    "sensor frozen": 0.52,
    "sensor lagging": 0.6,
    "sensor nan": 0.02,
    "actor killed": 0.12,
    "actor suspended": 0.12,
    "actor terminated": 0.05,
    "actor restarted": 0.12,
    "guard killed": 0.32,
    "guard suspended": 0.32,
    "guard terminated": 0.37,
    "guard restarted": 0.32,
    "up killed": 0.05,
    "up suspended": 0.02,
    OUTAGE: 0.12,
}
_SIGNALS = {"killed": signal.SIGKILL, "restarted": signal.SIGKILL, "terminated": signal.SIGTERM}


class Scenario(NamedTuple):
    start_mode: str
    """How the nodes start: "up", "separate", or "alone" (the actor starts its own guard)."""
    loss_percent: int
    is_reliable: bool
    clock_offset_s: float
    duplicate: str
    faults: list[str]
    gap_s: float


class TrialResult(NamedTuple):
    violations: list[str]
    delay_s: float | None
    """Time to the stop command from the first fault or the end of an outage; None if earlier."""


def sample_scenario(rng):
    """Sample a `Scenario` whose faults leave at least one of the actor and the guard running."""
    while True:
        faults = rng.choice(list(DETECTION_S), rng.choice([1, 1, 2]), replace=False).tolist()
        targets = [fault.split()[0] for fault in faults]
        start_mode = "up" if "up" in targets else str(rng.choice(["up", "separate", "alone"]))
        has_restart = any(fault.endswith("restarted") for fault in faults)
        # If both the actor and the guard fail, no process can send the stop command.
        is_survivable = not {"actor", "guard"} <= set(targets) and len(set(targets)) == len(targets)
        if is_survivable and (start_mode == "separate" or not has_restart):
            return Scenario(
                start_mode,
                loss_percent=int(rng.choice([0, 10])),
                is_reliable=bool(rng.integers(2)),
                clock_offset_s=float(rng.choice([0, 100, -100])),
                duplicate=str(rng.choice(["none", "none", "actor", "guard"])),
                faults=faults,
                gap_s=float(rng.uniform(0, 0.4)),
            )


class Trial:
    """Runs the base and the e-stop on `link.workstation`, and the nodes on `link.robot`."""

    def __init__(self, scenario, processes, link, is_timed):
        """If `is_timed` is false, use a 0.7 s watchdog timeout and no stop deadline."""
        self._margin_s = 0 if is_timed else math.inf
        self._scenario, self._processes, self._link = scenario, processes, link
        hang_timeout = {} if is_timed else {"hang_timeout_s": 0.7}
        self._task = write_base_task(safety={"estop_topic": "/estop"} | hang_timeout)
        self._pids, self._recoveries, self._outage_end = {}, [], 0.0
        processes.namespace, processes.host = "/", link.robot

    def run_trial(self):
        """Start the processes, inject the faults, recover, and return the `TrialResult`."""
        scenario = self._scenario
        self._link.set_packet_loss(0)
        self._start_processes()
        activated_at = self._base.activate_actor()
        wait_until(self._base.is_moving)
        self._start_duplicate()
        self._link.set_packet_loss(scenario.loss_percent, on_loopback=True)
        # The sleeps in this method set the fault timing; they do not synchronise processes.
        time.sleep(0.3 + scenario.gap_s)
        fault_times = []
        try:
            for fault in scenario.faults:
                fault_times.append(self._inject_fault(fault))
                time.sleep(scenario.gap_s * (fault != scenario.faults[-1]))
            time.sleep(max(0, fault_times[0] + SUSPENSION_S - time.monotonic()))
            if OUTAGE not in scenario.faults:
                wait_until(lambda: not self._base.is_moving())
        finally:
            for recover in self._recoveries:
                recover()
        time.sleep(2.5 if any("restarted" in fault for fault in scenario.faults) else 1)
        wait_until(lambda: not self._base.is_moving())
        deadlines = [
            max(injected_at, self._outage_end) + DETECTION_S[fault] + DELIVERY_S
            for fault, injected_at in zip(scenario.faults, fault_times, strict=True)
        ]
        started_at = max(fault_times[0], self._outage_end)
        deadline = max(deadlines) + self._margin_s
        return check_commands(self._base.read_commands(), activated_at, started_at, deadline)

    def _start_processes(self):
        scenario, processes, host = self._scenario, self._processes, self._link.workstation
        self._base = MockBase(
            processes,
            host,
            is_reliable=scenario.is_reliable,
            clock_offset_s=scenario.clock_offset_s,
        )
        self._estop = MockDevice(processes, host, name="estop", is_reliable=scenario.is_reliable)
        self._pids["e-stop"] = self._estop.process.pid
        if scenario.start_mode == "up":
            up = processes.start_process("ddpg-ros", "up", self._task, "--role", "robot")
            self._pids["up"] = up.pid
            for name in "actor", "guard":
                self._pids[name] = wait_until(lambda name=name: find_child(up.pid, f"ddpg_{name}"))
        elif scenario.start_mode == "separate":
            self._start_node("actor")
            self._start_node("guard")
        else:
            actor_pid = self._pids["actor"] = processes.start_node("ddpg_actor", self._task).pid
            self._pids["guard"] = wait_until(lambda: find_child(actor_pid, "ddpg_guard"))

    def _start_node(self, name):
        node = self._processes.start_node(f"ddpg_{name}", self._task, {"safety.needs_guard": True})
        self._pids[name] = node.pid

    def _start_duplicate(self):
        if self._scenario.duplicate == "actor":
            overrides = {"autostart": True, "safety.needs_guard": False, "seed": 1}
            node = self._processes.start_node(
                "ddpg_actor", self._task, overrides, "-r", "__node:=second"
            )
            wait_until(lambda: "another actor is active" in node.output)
        # A second guard would replace a failed first one, so a guard fault would cause no stop.
        elif self._scenario.duplicate == "guard" and "guard" not in " ".join(self._scenario.faults):
            node = self._processes.start_node("ddpg_guard", self._task)
            wait_until(lambda: "Guarding" in node.output)

    def _inject_fault(self, fault):
        target, kind = fault.split()
        injected_at = time.monotonic()
        if fault == OUTAGE:
            self._link.set_packet_loss(100)
            self._recoveries.append(self._end_outage)
        elif kind == "pressed":
            self._estop.update_settings(is_pressed=True)
            self._recoveries.append(lambda: self._estop.update_settings(is_pressed=False))
        elif target == "sensor":
            self._base.update_settings(sensor=kind)
            self._recoveries.append(lambda: self._base.update_settings(sensor="ok"))
        else:
            self._send_signal(target, _SIGNALS.get(kind, signal.SIGSTOP))
            if kind == "suspended":
                self._recoveries.append(lambda: self._send_signal(target, signal.SIGCONT))
            elif kind == "restarted":
                self._recoveries.append(lambda: self._start_node(target))
        return injected_at

    def _send_signal(self, target, signal_number):
        # The process may have exited after an earlier fault.
        with suppress(ProcessLookupError):
            os.kill(self._pids[target], signal_number)

    def _end_outage(self):
        self._link.set_packet_loss(self._scenario.loss_percent, on_loopback=True)
        self._outage_end = time.monotonic()


def check_commands(commands, activated_at, fault_at, deadline):
    """Check each command's bounds and rate, and that motion lies between activation and stop.

    All times are seconds on the monotonic clock. Returns a `TrialResult`.
    """
    violations, motion_commands = [], [command for command in commands if not command.is_stop]
    if any(command.arrival_s < activated_at for command in commands):
        violations.append(f"a command arrived before the activation at {activated_at} s")
    for previous, command in zip([None, *motion_commands], motion_commands, strict=False):
        # Stamp differences account for lost commands. The first is compared with the stop command.
        elapsed_s = 1 / RATE_HZ + command.stamp_s - (previous.stamp_s if previous else activated_at)
        previous_values = previous[2:] if previous else (0, 0)
        for value, previous_value, low, high, max_rate in zip(
            command[2:], previous_values, LOW, HIGH, MAX_RATE, strict=True
        ):
            if (
                not min(low, previous_value) <= value <= high
                or abs(value - previous_value) > max_rate * elapsed_s
            ):
                violations.append(f"{command} after {previous} is outside the limits")
    stops = [command for command in commands if command.is_stop]
    if not stops or not commands[-1].is_stop:
        return TrialResult([*violations, "the last command is not a stop command"], None)
    # Actor and guard publish independently, so a command from before the stop can arrive after it.
    last_move_stamp_s = max(command.stamp_s for command in motion_commands)
    stop = next(command for command in stops if command.stamp_s > last_move_stamp_s)
    if stop.arrival_s > deadline:
        violations.append(f"stopped {stop.arrival_s - deadline:.3f} s after the deadline")
    for command in motion_commands:
        next_stop_s = min(
            later.arrival_s for later in stops if later.arrival_s >= command.arrival_s
        )
        if command.arrival_s > stop.arrival_s and next_stop_s > command.arrival_s + DELIVERY_S:
            violations.append(f"the retransmitted {command} was not followed by a stop command")
    return TrialResult(violations, stop.arrival_s - fault_at if stop.arrival_s > fault_at else None)
