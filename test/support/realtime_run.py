"""Helpers that run the counting environment in real time and verify its run directory."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from ddpg_ros import Transitions, read_transitions

from support.processes import wait_until
from support.tasks import assert_counted_exactly, write_counting_task

RATE_HZ = 50


def write_realtime_task(**overrides):
    """Write the counting task at `RATE_HZ` in real time, with no step limit or evaluation."""
    sim = json.loads(write_counting_task().read_text())["sim"] | {"realtime": True}
    defaults = {"sim": sim, "steps": None, "control": {"rate_hz": RATE_HZ}}
    return write_counting_task(**defaults | {"evaluation": {"enabled": False}} | overrides)


def start_robot(processes, task, parameters=None):
    """Start the actor and the Gymnasium bridge; return the actor process once it is ready."""
    actor = processes.start_node("ddpg_actor", task, parameters)
    processes.start_node("ddpg_gym_bridge", task, parameters)
    wait_until(lambda: "Ready" in actor.output)
    return actor


def has_spool_warning(process):
    """Return whether an actor logged that it cannot spool, or exited with spooled transitions."""
    return any(text in process.output for text in ("kept in memory only", "They are kept in"))


def read_status_value(key, run_dir="run"):
    """Return `key` of status.json in `run_dir`, or 0 if the file does not exist yet."""
    with suppress(FileNotFoundError):
        return json.loads(Path(run_dir, "status.json").read_text())[key]
    return 0


def wait_for_more_transitions(count=1, run_dir="run"):
    """Wait until the learner has stored `count` additional transitions."""
    target_count = read_status_value("transitions", run_dir) + count
    wait_until(lambda: read_status_value("transitions", run_dir) >= target_count)


def read_transitions_by_actor(run_dir="run"):
    """Return one `Transitions` for each actor, asserting contiguous sequence numbers."""
    batches = {}
    for batch in read_transitions(run_dir):
        actor_batches = batches.setdefault(batch.actor, [])
        assert batch.first == (actor_batches[-1].end if actor_batches else 0), (
            "lost or duplicate transitions"
        )
        actor_batches.append(batch)
    return [Transitions.concatenate(actor_batches) for actor_batches in batches.values()]


def read_complete_run(run_dir="run"):
    """Return the transitions of a single actor, asserting that no simulator step is missing."""
    (rows,) = read_transitions_by_actor(run_dir)
    assert_counted_exactly(rows, len(rows))
    return rows


def measure_timing(rows):
    """Format the count of transitions and missed steps, and the maximum control period.

    A step is missed if the simulator executed an older command than that step's.
    """
    is_same_episode = np.diff(rows.episode) == 0
    missed_count = (rows.command[:-1] != rows.last_command[1:]).any(axis=1)[is_same_episode].sum()
    max_period_ms = np.diff(rows.stamp_ns)[is_same_episode].max() / 1e6
    return (
        f"{len(rows)} transitions, {missed_count} steps missed, "
        f"longest period {max_period_ms:.0f} ms"
    )
