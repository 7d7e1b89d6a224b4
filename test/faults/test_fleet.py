"""Multiple actors on one learner, and multiple learners in one namespace."""

import signal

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
from support.tasks import assert_counted_exactly, write_counting_task


def test_up_stores_all_transitions_of_multiple_actors(processes, full):
    actor_count, duration_s = (10, 60) if full else (3, 2)
    task = write_realtime_task()
    arguments = "--set", "learner.updates_per_step=0.1", "--actors", actor_count
    up = processes.start_process("ddpg-ros", "up", task, *arguments, "--run-dir", "run")
    wait_until(lambda: len(read_status_value("stored") or ()) == actor_count)
    wait_for_more_transitions(actor_count * RATE_HZ * duration_s)
    assert up.stop_process() == 0 and not has_spool_warning(up)
    actor_transitions = read_transitions_by_actor()
    for rows in actor_transitions:
        assert_counted_exactly(rows, len(rows))
        print(f"FAULTS one of {actor_count} actors: {measure_timing(rows)}")
    assert len({rows.command[0].tobytes() for rows in actor_transitions}) == actor_count, (
        "identical noise"
    )


def test_lock_step_actors_finish_with_all_transitions_stored(processes):
    up = processes.start_process(
        "ddpg-ros", "up", write_counting_task(steps=1500), "--actors", 2, "--run-dir", "run"
    )
    assert up.wait_for_exit() == 0 and not has_spool_warning(up)
    assert 1500 <= sum(map(len, read_transitions_by_actor())) < 1600
    assert read_status_value("finished")


def test_second_learner_is_rejected_until_first_is_killed(processes):
    task = write_realtime_task()
    first_learner, actor = processes.start_node("ddpg_learner", task), start_robot(processes, task)
    wait_for_more_transitions(50)
    same_run_learner, other_run_learner = (
        processes.start_node("ddpg_learner", task, {"run_dir": run_dir})
        for run_dir in ("run", "other")
    )
    assert same_run_learner.wait_for_exit() == 2
    assert "another learner is writing this run" in same_run_learner.output
    assert other_run_learner.wait_for_exit() == 2
    assert f"already serves {processes.namespace}" in other_run_learner.output
    assert first_learner.poll() is None
    first_learner.stop_process(signal.SIGKILL)

    replacement_learner = processes.start_node("ddpg_learner", task, {"run_dir": "other"})
    # The actor may have logged this already, if `other_run_learner` published before it exited.
    wait_until(lambda: "Training into" in replacement_learner.output)
    wait_until(lambda: "this actor belongs to run" in actor.output)
    assert replacement_learner.stop_process() == 0
    processes.start_node("ddpg_learner", task)
    wait_until(lambda: "The learner has restarted" in actor.output)
    wait_for_more_transitions(100)
    assert actor.stop_process() == 0
    assert len(read_complete_run()) > 150
