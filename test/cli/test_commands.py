"""The commands that need no ROS."""

import json
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from ddpg_ros import load_policy
from ddpg_ros.cli.main import main

from support.processes import wait_until
from support.tasks import (
    assert_counted_exactly,
    read_all_transitions,
    write_counting_task,
    write_robot_task,
)


@pytest.fixture
def cli(capsys):
    """A function that runs `ddpg-ros` in this process. Teardown restores the signal handlers."""
    handlers = {
        signal_number: signal.getsignal(signal_number)
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }

    def run_cli(*arguments, expected_status=0):
        assert main([str(argument) for argument in arguments]) == expected_status
        stdout, stderr = capsys.readouterr()
        return stderr if expected_status else stdout

    yield run_cli
    for signal_number, handler in handlers.items():
        signal.signal(signal_number, handler)


@pytest.mark.parametrize("name", ["check", "train", "up", "eval"])
@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["pendulum", "--set", "lerner.tau=1"], "unknown key 'lerner'; did you mean 'learner'?"),
        (["task.yaml", "--set", "action.low=5"], "low[0] = 5 is above high[0] = 2"),
        (["missing.yaml"], "missing.yaml: no such task file"),
        (["pendulum", "--set", "policy=missing.safetensors"], "missing.safetensors: No such file"),
        (["pendulum", "--set", "sim.gym=Nowhere-v0"], "cannot make 'Nowhere-v0'"),
        (["pendulum", "--set", "steps"], "should be KEY=VALUE"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_status_2(
    cli, name, arguments, expected_error
):
    write_robot_task()
    (line,) = cli(name, *arguments, expected_status=2).splitlines()
    assert expected_error in line
    assert not Path("runs").exists()


def test_check_prints_summary_of_valid_task(cli):
    assert "state[3] to action[1], on each message of state" in cli("check", write_robot_task())


def test_train_stores_exact_transitions_and_resumes(cli):
    stdout = cli("train", write_counting_task(), "--run-dir", "my run")
    assert_counted_exactly(read_all_transitions("my run"), 200)
    assert "--set steps=400 --run-dir 'my run'" in stdout
    assert Path("my run/learning_curve.png").read_bytes().startswith(b"\x89PNG")
    summary = json.loads(cli("info", "my run", "--json"))
    assert (summary["transitions"], summary["episodes"], summary["updates"]) == (200, 22, 160)

    for _ in range(2):
        cli("train", "my run/resolved_task.yaml", "--run-dir", "my run", "--set", "steps=300")
        resumed_summary = json.loads(cli("info", "my run", "--json"))
        assert (resumed_summary["transitions"], resumed_summary["updates"]) == (300, 260)
        assert resumed_summary["policy_version"] > summary["policy_version"]


def test_train_runs_without_rclpy(processes):
    program = (
        "import sys; sys.modules.update(rclpy=None, std_msgs=None);"
        "from ddpg_ros.cli.main import main; sys.exit(main())"
    )
    assert (
        processes.start_process(
            "python", "-c", program, "train", write_counting_task()
        ).wait_for_exit()
        == 0
    )


def test_train_saves_run_after_repeated_sigint(processes, cli):
    child = processes.start_process(
        "ddpg-ros", "train", write_counting_task(steps=None), "--run-dir", "run"
    )
    wait_until(Path("run/experience").exists)
    child.send_signal(signal.SIGINT)
    child.stop_process()
    summary = json.loads(cli("info", "run", "--json"))
    assert 0 <= summary["transitions"] - 40 - summary["updates"] <= 32
    assert "Traceback" not in child.output


def test_train_discards_invalid_environment_steps(cli):
    stdout = cli("train", write_counting_task(), "--run-dir", "run", "--set", "sim.kwargs.nan_at=4")
    assert "No evaluation" in stdout
    transitions = read_all_transitions("run")
    assert len(transitions) == 200
    assert set(transitions.next_observations["state"][:, 1]) == {1, 2, 3}


@pytest.mark.parametrize(
    ("kwargs", "expected_error"),
    [("{nan_at: 1}", "no valid step"), ("{raise_at: [1, 3]}", "ValueError: injected step failure")],
)
def test_train_reports_cause_of_environment_failure(cli, kwargs, expected_error):
    assert expected_error in cli(
        "train", write_counting_task(), "--set", f"sim.kwargs={kwargs}", expected_status=1
    )


def test_integer_actions_are_stored_as_executed(cli):
    overrides = ["--set", "sim.gym=counting_env:Odd-v0", "--set", "sim.kwargs.action_space=integer"]
    cli("train", write_counting_task(), *overrides, "--run-dir", "run")
    assert_counted_exactly(read_all_transitions("run"), 200)
    assert set(read_all_transitions("run").command.flat) == set(range(6))


def test_eval_returns_match_reference_gymnasium_loop(cli, pendulum_policy):
    policy, environment, expected = load_policy(pendulum_policy), gymnasium.make("Pendulum-v1"), []
    for seed in 7, 8:
        observation, _ = environment.reset(seed=seed)
        expected.append(0)
        for _ in range(200):
            observation, reward, *_ = environment.step(policy.act(observation))
            expected[-1] += reward
    options = "--policy", pendulum_policy, "--episodes", 2, "--seed", 7, "--json"
    result = json.loads(cli("eval", "pendulum", *options))
    assert result["returns"] == pytest.approx(expected)
    assert result["mean_return"] == pytest.approx(np.mean(expected))


def test_incompatible_policy_and_directory_without_run_are_rejected(cli, pendulum_policy):
    assert "does not fit" in cli(
        "eval", write_counting_task(), "--policy", pendulum_policy, expected_status=2
    )
    assert "not a run directory" in cli("info", ".", expected_status=2)
