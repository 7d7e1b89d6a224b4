"""Augmented Random Search (ARS) on the nodes."""

import json
import signal

import numpy as np
from std_msgs.msg import String

from ddpg_ros import load_policy, load_task, read_transitions
from ddpg_ros.sim.evaluation import evaluate_policy

from support.tasks import read_all_transitions, write_small_task, write_task


def write_ars_task(steps, **ars):
    task_file = write_small_task("PointGoal")
    learner = {
        "algorithm": "ars",
        "ars": {"directions": 4, "step_size": 0.2, "deviation": 0.2} | ars,
    }
    return write_task(
        {
            "sim": load_task(task_file).sim.model_dump(mode="json"),
            "learner": learner,
            "steps": steps,
        }
    )


def test_up_and_train_give_identical_ars_commands_and_a_trained_policy(processes):
    task_file = write_ars_task(2000)
    for command in "up", "train":
        child = processes.start_process("ddpg-ros", command, task_file, "--run-dir", command)
        assert child.wait_for_exit() == 0
    np.testing.assert_array_equal(
        read_all_transitions("up").command, read_all_transitions("train").command
    )
    assert read_all_transitions("up").trial[::10].tolist() == list(range(1, 201))
    assert evaluate_policy(load_task(task_file), load_policy("up"), 20, 1000).mean_return > -3.5


def test_multi_actor_ars_continues_after_actor_and_learner_are_killed(processes, graph):
    # The kill times change the sampled directions, and with only 4 some runs do not converge.
    task_file = write_ars_task(None, patience_s=1, directions=8)
    learner_namespace = processes.namespace
    overrides = {"learner.namespace": learner_namespace}
    statuses = graph.collect_messages(String, "ddpg/status")
    learner, actors = processes.start_node("ddpg_learner", task_file, overrides), []
    for name in "one", "two":
        processes.namespace = f"{learner_namespace}/{name}"
        processes.start_node("ddpg_gym_bridge", task_file, overrides | {"run_dir": name})
        actors.append(processes.start_node("ddpg_actor", task_file, overrides | {"run_dir": name}))
    processes.namespace = learner_namespace

    def get_status_value(key):
        return json.loads(statuses[-1].data)[key] if statuses else {}

    def wait_for_updates(count):
        target_count = get_status_value("updates") + count
        graph.wait_until(lambda: get_status_value("updates") >= target_count)

    graph.wait_until(lambda: len(get_status_value("stored")) == 2)
    actors[0].stop_process(signal.SIGKILL)
    wait_for_updates(5)
    learner.stop_process(signal.SIGKILL)
    learner = processes.start_node("ddpg_learner", task_file, overrides)
    graph.wait_until(lambda: get_status_value("start") == 2)
    wait_for_updates(30)
    assert learner.stop_process() == 0
    assert len({batch.actor for batch in read_transitions("run")}) == 2
    assert evaluate_policy(load_task(task_file), load_policy("run"), 20, 1000).mean_return > -3.5
