"""Every later release must read the run directories in `test/fixtures` with the same results."""

import hashlib
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from ddpg_ros import Transitions, load_policy, load_task, read_transitions
from ddpg_ros.cli.main import main
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.training.trainer import Trainer
from ddpg_ros.transport.protocol import decode_transitions
from ddpg_ros.transport.send_queue import SendQueue

from support.processes import wait_until
from support.tasks import REPOSITORY

FIXTURES = REPOSITORY / "test/fixtures"
TD3_RUNS = [
    "format_1/delta_action",
    "format_1/hindsight",
    "format_1/pendulum",
    "format_1/prioritised",
    "format_1/residual",
    "format_1/user_networks",
]
ARS_RUNS = ["format_1/ars"]
ALL_RUNS = TD3_RUNS + ARS_RUNS
SPOOLED_RUNS = ["format_1/delta_action", "format_1/pendulum"]


def copy_run(name):
    """Copy the fixture to `run` in the test's working directory, and return its expected.json."""
    shutil.copytree(FIXTURES / name, "run")
    return json.loads(Path("run/expected.json").read_text())


def resume_run():
    """Resume `run`; any warning fails the test."""
    return Trainer(load_task("run/task.yaml"), RunDirectory("run"), pytest.fail)


def deliver_spool(run, transition_count):
    """Send spooled transitions as a new actor would, until `run` holds `transition_count`."""
    send_queue = SendQueue(Path("run/actors/ddpg_actor"), run.task_digest, "new", 1)

    def send_pending_payloads():
        send_queue.process_status(run.get_status(), 0)
        for payload in send_queue.poll(0):
            run.receive_transitions(*decode_transitions(payload, run.task_digest))

    try:
        wait_until(lambda: run.get_status().transitions >= transition_count, send_pending_payloads)
    finally:
        send_queue.close()


def read_columns():
    return Transitions.concatenate(list(read_transitions("run"))).get_columns()


def assert_column_hashes(expected_hashes, row_count):
    """Compare the first `row_count` rows of each recorded column with its SHA-256."""
    columns = read_columns()
    hashes = {
        name: hashlib.sha256(columns[name][:row_count].tobytes()).hexdigest()
        for name in expected_hashes
    }
    assert hashes == expected_hashes


@pytest.fixture
def restore_signal_handlers():
    """`ddpg-ros train` replaces these handlers in the calling process."""
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    handlers = {number: signal.getsignal(number) for number in numbers}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


def test_every_fixture_is_listed():
    names = [path.parent.relative_to(FIXTURES) for path in FIXTURES.glob("*/*/task.yaml")]
    assert sorted(map(str, names)) == sorted(ALL_RUNS)


@pytest.mark.parametrize("name", ALL_RUNS)
def test_policies_return_the_recorded_commands(name):
    expected = copy_run(name)
    task = load_task("run/task.yaml")
    assert "policy.safetensors" in expected["commands"]
    for file_name, expected_commands in expected["commands"].items():
        policy = load_policy(f"run/{file_name}", task=task)
        commands = [policy.act(row["obs"], row["last_command"]) for row in expected["inputs"]]
        np.testing.assert_allclose(commands, expected_commands, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ALL_RUNS)
def test_every_transition_is_read_unchanged(name):
    expected = copy_run(name)
    assert sum(map(len, read_transitions("run"))) == expected["transition_count"]
    assert_column_hashes(expected["column_sha256"], expected["transition_count"])


@pytest.mark.parametrize("name", ALL_RUNS)
def test_resumed_run_has_the_recorded_counters(name):
    expected = copy_run(name)
    with resume_run() as run:
        assert run.learner.counters.model_dump() == expected["counters"]
        assert run.get_status().episodes == expected["episode_count"]
        assert run.get_status().task_digest == expected["task_digest"]


@pytest.mark.parametrize("name", TD3_RUNS)
def test_resumed_learner_returns_the_recorded_q_values_and_td_errors(name):
    expected = copy_run(name)
    columns = {key: column[expected["value_rows"]] for key, column in read_columns().items()}
    batch = Transitions.from_columns("test", 0, columns)
    with resume_run() as run:
        q_values, td_errors = run.learner.q_values(batch), run.learner.td_errors(batch)
    np.testing.assert_allclose(q_values, expected["q_values"], rtol=0, atol=1e-4)
    np.testing.assert_allclose(td_errors, expected["td_errors"], rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ARS_RUNS)
def test_resumed_ars_run_continues_with_the_unfinished_trial(name):
    expected = copy_run(name)
    with resume_run() as run:
        run.receive_transitions(Transitions.from_rows("test", 0, []))
        run.assign_trials()
        trial = run.get_status().allowance.trials["test"]
    assert {"id": trial.id, "seed": trial.seed, "step": trial.step} == expected["next_trial"]


@pytest.mark.usefixtures("restore_signal_handlers")
@pytest.mark.parametrize("name", ALL_RUNS)
def test_training_continues_with_more_transitions_and_updates(name):
    expected = copy_run(name)
    step_count = expected["transition_count"] + 40
    assert main(["train", "run/task.yaml", "--run-dir", "run", "--set", f"steps={step_count}"]) == 0

    assert sum(map(len, read_transitions("run"))) == step_count
    assert_column_hashes(expected["column_sha256"], expected["transition_count"])
    with resume_run() as run:
        status = run.get_status()
    assert (status.run, status.transitions) == (expected["counters"]["run"], step_count)
    assert status.updates > expected["counters"]["updates"]


@pytest.mark.parametrize("name", SPOOLED_RUNS)
def test_spooled_transitions_are_delivered(name):
    expected = copy_run(name)
    transition_count = expected["transition_count"] + expected["spooled_count"]
    with resume_run() as run:
        deliver_spool(run, transition_count)
    assert sum(map(len, read_transitions("run"))) == transition_count
    assert_column_hashes(expected["column_sha256_with_spool"], transition_count)
