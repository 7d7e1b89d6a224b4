"""Data integrity when the learner or the actor is killed or interrupted."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from std_msgs.msg import Float64MultiArray

from ddpg_ros import load_policy
from ddpg_ros.storage.run_directory import RunDirectory

from support.processes import wait_until
from support.realtime_run import (
    RATE_HZ,
    has_spool_warning,
    measure_timing,
    read_complete_run,
    read_status_value,
    read_transitions_by_actor,
    start_robot,
    wait_for_more_transitions,
    write_realtime_task,
)

# A large critic makes a save slow enough to be interrupted.
SLOW_SAVES = {"learner.save_period_s": 0.3, "learner.critic_hidden": [256, 256]}
PARTIAL_CHECKPOINT = Path("run/.checkpoint.safetensors.part")


def suspend_during_save(learner):
    """Suspend `learner` with SIGSTOP while its partial checkpoint file exists."""
    while True:
        wait_until(PARTIAL_CHECKPOINT.exists, idle=lambda: time.sleep(0.0002))
        learner.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, learner.pid, os.WSTOPPED)
        if PARTIAL_CHECKPOINT.exists():
            return
        learner.send_signal(signal.SIGCONT)


def test_learner_killed_at_random_times_loses_and_duplicates_no_transitions(processes, full):
    task, rng = write_realtime_task(), np.random.default_rng(0)
    actor, kill_count = start_robot(processes, task), 50 if full else 3
    for kill_index in range(kill_count + 1):
        learner = processes.start_node("ddpg_learner", task, SLOW_SAVES)
        wait_until(lambda process=learner: "Training into" in process.output)
        wait_for_more_transitions()
        if kill_index < kill_count:
            # The sleep randomises the kill time; it does not synchronise processes.
            time.sleep(rng.uniform(0, 1)) if kill_index % 2 else suspend_during_save(learner)
            assert learner.stop_process(signal.SIGKILL) == -signal.SIGKILL
    assert actor.stop_process() == 0 and learner.stop_process() == 0
    assert not has_spool_warning(actor) and read_status_value("start") > kill_count
    rows = read_complete_run()
    assert len(rows) == read_status_value("transitions")
    save_kill_count = kill_count - kill_count // 2
    print(f"FAULTS {kill_count} kills, {save_kill_count} in a checkpoint: {measure_timing(rows)}")


def test_actor_killed_without_learner_loses_only_unspooled_transitions(processes, graph, full):
    task, commands = write_realtime_task(), graph.collect_messages(Float64MultiArray, "sim/command")
    processes.start_node("ddpg_gym_bridge", task)
    killed_at_ns = []
    for kill_index in range(10 if full else 1):
        actor = processes.start_node("ddpg_actor", task)
        target_count = len(commands) + 3 * RATE_HZ + 7 * kill_index
        graph.wait_until(lambda min_count=target_count: len(commands) > min_count)
        killed_at_ns.append(time.time_ns())
        actor.stop_process(signal.SIGKILL)
    learner, actor = (processes.start_node(name, task) for name in ("ddpg_learner", "ddpg_actor"))
    wait_until(lambda: len(read_status_value("stored") or ()) > len(killed_at_ns))
    assert actor.stop_process() == 0 and learner.stop_process() == 0
    assert not list(Path("run/actors").rglob("*.log"))
    last_stamps_ns = sorted(rows.stamp_ns[-1] for rows in read_transitions_by_actor())[:-1]
    lost_s = np.subtract(killed_at_ns, last_stamps_ns) / 1e9
    print(f"FAULTS {len(lost_s)} killed actors lost at most {lost_s.max():.2f} s")
    assert len(lost_s) == len(killed_at_ns) and (lost_s.max() < 1 or not full)


def test_repeated_sigint_during_save_leaves_run_directory_consistent(processes):
    arguments = [f"--set={name}={value}" for name, value in SLOW_SAVES.items()]
    train = processes.start_process(
        "ddpg-ros", "train", write_realtime_task(), *arguments, "--run-dir", "run"
    )
    wait_for_more_transitions(100)
    suspend_during_save(train)
    train.send_signal(signal.SIGINT)
    train.send_signal(signal.SIGCONT)
    train.send_signal(signal.SIGINT)
    assert train.wait_for_exit() in (0, 1) and "Traceback" not in train.output
    checkpoint = RunDirectory("run").read_checkpoint()
    assert len(read_complete_run()) == checkpoint.statistics.transitions
    assert load_policy("run").origin == checkpoint.weights.origin
