"""Random fault injection on a base without a command timeout, and a fault-free endurance run."""

import time
from collections import defaultdict
from contextlib import closing

import numpy as np
import pytest

from support.fault_campaign import OUTAGE, Trial, check_commands, sample_scenario
from support.hosts import VirtualLink
from support.mobile_base import RATE_HZ, MockBase, MockDevice, ReceivedCommand, write_base_task
from support.processes import Processes, wait_until
from support.realtime_run import read_status_value


@pytest.fixture
def link():
    with closing(VirtualLink()) as link:
        yield link


def test_random_faults_stop_robot(link, tmp_path, monkeypatch, full, request):
    """Delays are asserted only with --full, which requires an otherwise idle machine."""
    first_seed = request.config.getoption("--campaign-seed")
    delays_s, failures = defaultdict(list), []
    for seed in range(first_seed, first_seed + (200 if full else 3)):
        scenario = sample_scenario(np.random.default_rng(seed))
        (directory := tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(directory)
        # Use a new ROS domain, since killed processes remain in the previous domain's graph.
        monkeypatch.setenv("ROS_DOMAIN_ID", str(1 + seed % 101))
        processes = Processes(directory)
        try:
            violations, delay_s = Trial(scenario, processes, link, is_timed=full).run_trial()
        finally:
            processes.kill_processes()
        if violations:
            failures.append(f"seed {seed}, {scenario}: {violations[:3]}; logs in {directory}")
        print(f"seed {seed}: delay {delay_s} s, {violations[:3]}, {scenario}", flush=True)
        faults = scenario.faults
        name = OUTAGE if OUTAGE in faults else faults[0] if len(faults) == 1 else "two faults"
        # After an outage, the stop command can arrive before both hosts' filters are replaced.
        is_early = delay_s is None and name != OUTAGE
        delays_s["stopped before the fault" if is_early else name].append(delay_s or 0)
    for name, values in sorted(delays_s.items()):
        print(f"FAULTS {name}: {len(values)} trials, worst delay {1e3 * max(values):.0f} ms")
    assert failures == []


@pytest.mark.parametrize(
    ("rows", "violation"),
    [
        ([(0.5, 0.1), (1.1, 0)], "before the activation"),
        ([(2.0, 0.31), (2.1, 0)], "outside the limits"),
        ([(2.0, 0.1), (2.02, 0.3), (2.1, 0)], "outside the limits"),
        ([(2.0, 0.1), (3.1, 0)], "after the deadline"),
        ([(2.0, 0.1), (2.1, 0), (4.0, 0.1), (4.1, 0)], "after the deadline"),
        ([(2.0, 0.1), (2.1, 0), (2.2, 0.1)], "not a stop command"),
    ],
)
def test_check_commands_detects_violation(rows, violation):
    commands = [ReceivedCommand(time_s, time_s, speed, 0) for time_s, speed in rows]
    result = check_commands(commands, activated_at=1, fault_at=2, deadline=3)
    assert any(violation in text for text in result.violations)


def test_no_false_stop_under_packet_loss_and_clock_offset(link, processes, full):
    if not full:
        pytest.skip("requires --full")
    duration_s, task = 30 * 60, write_base_task(learner={}, episode={"max_steps": 500})
    link.set_packet_loss(2, on_loopback=True)
    base = MockBase(processes, link.workstation, clock_offset_s=100)
    MockDevice(processes, link.workstation, name="estop")
    up = processes.start_process("ddpg-ros", "up", task, "--run-dir", "run", host=link.robot)
    base.activate_actor()
    wait_until(base.is_moving)
    # The sleep sets the run's duration; it does not synchronise processes.
    time.sleep(duration_s)
    commands, (dropped, delivered) = base.read_commands(), link.count_packets()
    stop_count = sum(command.is_stop for command in commands)
    update_count = read_status_value("updates")
    print(
        f"FAULTS {stop_count} stops in {len(commands)} commands and {update_count} updates, "
        f"{dropped} of {dropped + delivered} packets dropped, longest period "
        f"{1e3 * np.diff([command.stamp_s for command in commands]).max():.0f} ms"
    )
    assert stop_count == 0 and len(commands) > 0.99 * RATE_HZ * duration_s, up.output
    assert read_status_value("updates") > duration_s
