"""Evaluation, rollback and operator commands during training on the nodes."""

import json

import numpy as np
import pytest
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import String

from ddpg_ros import Source, load_policy, load_task, read_transitions, save_policy
from ddpg_ros.cli.main import main

from support.tasks import (
    create_constant_weights,
    load_robot_task,
    read_all_transitions,
    write_function,
    write_robot_task,
    write_small_task,
)


def test_up_and_train_run_identical_noise_free_evaluations_and_save_best_policy(processes):
    evaluation = {"episodes": 3, "every_steps": 150}
    task_file = write_small_task("PointGoal", steps=700, evaluation=evaluation)
    for command in "up", "train":
        child = processes.start_process("ddpg-ros", command, task_file, "--run-dir", command)
        assert child.wait_for_exit() == 0
    np.testing.assert_array_equal(
        read_all_transitions("up").command, read_all_transitions("train").command
    )
    rows, best_policy = read_all_transitions("up"), load_policy("up/best.safetensors")
    is_best_evaluation = (rows.source == Source.EVALUATION) & (
        rows.policy_version == best_policy.origin.version
    )
    expected_commands = [
        best_policy.act(state) for state in rows.observations["state"][is_best_evaluation]
    ]
    np.testing.assert_allclose(rows.command[is_best_evaluation], expected_commands, atol=1e-6)
    assert best_policy.origin.returns == pytest.approx(
        rows.reward[is_best_evaluation][:30].reshape(3, 10).sum(1)
    )
    assert len(set(rows.policy_version[rows.source == Source.EVALUATION])) >= 3


@pytest.mark.parametrize("command", ["up", "train"])
def test_ars_runs_evaluation_episodes_between_trials(processes, command):
    sim = load_task(write_small_task("PointGoal")).sim.model_dump(mode="json")
    overrides = {"sim": json.dumps(sim), "steps": 600, "learner": "{algorithm: ars}"}
    overrides["evaluation"] = "{enabled: true, episodes: 2, every_steps: 200}"
    arguments = [
        argument for name in overrides for argument in ("--set", f"{name}={overrides[name]}")
    ]
    child = processes.start_process(
        "ddpg-ros", command, "task.yaml", *arguments, "--run-dir", "run"
    )
    assert child.wait_for_exit() == 0
    rows = read_all_transitions("run")
    assert not rows.trial[rows.source == Source.EVALUATION].any()
    assert len(load_policy("run/best.safetensors").origin.returns) == 2
    assert rows.trial.max() > 40


@pytest.fixture
def start_fine_tuning(processes, graph):
    """Factory that starts fine-tuning a constant policy (command 0.5) on a given reward."""

    def start_nodes(reward, **overrides):
        save_policy(create_constant_weights(load_robot_task(), 0.25), "start.safetensors")
        overrides |= {"policy": "start.safetensors", "episode": {"max_steps": 4}}
        task = write_robot_task(reward={"function": write_function("reward", reward)}, **overrides)
        fine_tuning_settings = {"critic_updates": 20, "anchor_steps": 5}
        parameters = {"exploration.warmup_steps": 8, "learner.updates_per_step": 10}
        parameters |= {
            "learner.actor_learning_rate": 0.02,
            "learner.fine_tuning": json.dumps(fine_tuning_settings),
        }
        statuses = graph.collect_messages(String, "ddpg/status")
        processes.start_node("ddpg_actor", task, parameters)
        learner = processes.start_node("ddpg_learner", task, parameters)
        return learner, lambda key: json.loads(statuses[-1].data)[key] if statuses else None

    return start_nodes


def test_learner_rolls_back_when_evaluation_return_drops(start_fine_tuning, robot):
    # The reward is 0 for any deviation from the initial policy, which the critic cannot fit.
    reward = "lambda obs, action, next_obs: float(abs(action[0] - 0.5) < 1e-4)"
    learner, get_status_value = start_fine_tuning(
        reward, evaluation={"episodes": 2, "every_steps": 20}
    )
    robot.publish_state_until(lambda: get_status_value("rollbacks"))
    assert "significantly below the best policy's; rolled back" in learner.output
    assert load_policy("run/best.safetensors").act([1, 0, 0]) == pytest.approx([0.5])


def test_operator_can_freeze_roll_back_disable_exploration_and_resume(
    start_fine_tuning, processes, graph, robot, capsys
):
    def run_operator_command(command):
        child = processes.start_process("ddpg-ros", command, "--namespace", processes.namespace)
        robot.publish_state_until(lambda: child.poll() is not None)
        assert child.returncode == 0

    def set_exploration_scale(value):
        parameters = [Parameter("exploration.scale", value=value).to_parameter_msg()]
        request = SetParameters.Request(parameters=parameters)
        return graph.call_service(SetParameters, "ddpg_actor/set_parameters", request).results[0]

    reward = "lambda obs, action, next_obs: action[0]"
    learner, get_status_value = start_fine_tuning(reward, evaluation={"enabled": False})
    robot.publish_state_until(
        lambda: get_status_value("updates") and abs(robot.commands[-1] - 0.5) > 1
    )
    run_operator_command("freeze")
    graph.wait_until(lambda: get_status_value("frozen"))
    update_count, transition_count = get_status_value("updates"), get_status_value("transitions")
    run_operator_command("roll-back")
    for invalid_scale in -1.0, float("nan"), "low":
        assert "should be 0 or more" in set_exploration_scale(invalid_scale).reason
    assert set_exploration_scale(0).successful
    robot.publish_state_until(lambda: robot.commands[-5:] == pytest.approx([0.5] * 5))
    robot.publish_state_until(lambda: get_status_value("transitions") > transition_count + 5)
    assert get_status_value("updates") == update_count
    run_operator_command("resume")
    robot.publish_state_until(lambda: get_status_value("updates") > update_count)
    assert learner.stop_process() == 0 and main(["info", "run", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["rollbacks"] == 1
    assert summary["transitions"] == sum(map(len, read_transitions("run")))
