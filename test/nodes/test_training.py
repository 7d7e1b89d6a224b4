"""Training with the bridge, the actor and the learner started as separate processes."""

import json
import signal
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from std_msgs.msg import Float64MultiArray, String, UInt8MultiArray

from ddpg_ros import Source, read_transitions
from ddpg_ros.storage.policy_file import decode_weights
from ddpg_ros.transport.protocol import encode_transitions

from support.graph import LATCHED_QOS, Robot
from support.processes import wait_until
from support.realtime_run import read_status_value
from support.tasks import (
    assert_counted_exactly,
    create_random_transitions,
    load_robot_task,
    read_all_transitions,
    write_counting_task,
    write_robot_task,
)

NODES = "ddpg_gym_bridge", "ddpg_actor", "ddpg_learner"


def get_status_value(statuses, name):
    return json.loads(statuses[-1].data)[name] if statuses else 0


@pytest.mark.parametrize("order", list(permutations(NODES)), ids="-".join)
def test_transitions_are_exact_for_every_node_start_order(processes, order):
    task, nodes = write_counting_task(), {}
    for name in order:
        node = nodes[name] = processes.start_node(name, task)
        wait_until(lambda node=node: "Ready" in node.output or "Training into" in node.output)
    assert nodes["ddpg_learner"].wait_for_exit() == 0
    rows = read_all_transitions("run")
    assert_counted_exactly(rows, 200)
    assert rows.source.tolist() == [Source.WARMUP] * 40 + [Source.POLICY] * 160
    is_same_episode = np.diff(rows.episode) == 0
    assert (np.diff(rows.policy_version)[is_same_episode] > 0).any(), "no mid-episode weight update"
    assert json.loads(Path("run/status.json").read_text())["updates"] == 160


def test_learner_and_lock_step_simulator_keep_update_to_data_ratio(processes, graph):
    task, statuses = write_counting_task(steps=None), graph.collect_messages(String, "ddpg/status")
    for name in NODES:
        processes.start_node(name, task, {"learner.updates_per_step": 3})
    graph.wait_until(lambda: len({status.data for status in statuses}) > 30)
    for counts in (json.loads(status.data) for status in statuses):
        assert 0 <= max(0, counts["transitions"] - 40) - counts["updates"] / 3 <= 2 * 16


def test_killed_learner_resumes_without_lost_or_duplicate_transitions(processes):
    task = write_counting_task(steps=1500)
    *_, learner = (processes.start_node(name, task) for name in NODES)
    for transition_count in 0, 300:
        wait_until(lambda min_count=transition_count: read_status_value("transitions") > min_count)
        learner.stop_process(signal.SIGKILL)
        learner = processes.start_node("ddpg_learner", task)
    assert learner.wait_for_exit() == 0
    assert_counted_exactly(read_all_transitions("run"), 1500)


def test_realtime_simulator_runs_without_learner_and_late_learner_receives_all_transitions(
    processes, graph
):
    task, overrides = write_counting_task(steps=400), {"sim.realtime": True}
    steps = graph.collect_messages(Float64MultiArray, "sim/step")
    processes.start_node("ddpg_actor", task, overrides)
    processes.start_node("ddpg_gym_bridge", task, overrides)
    # data[6] is the episode index; episode 20 is well past the warm-up.
    graph.wait_until(lambda: steps and steps[-1].data[6] > 20)
    assert processes.start_node("ddpg_learner", task, overrides).wait_for_exit() == 0
    rows = read_all_transitions("run")
    assert_counted_exactly(rows, 400)


def test_spooled_transitions_are_delivered_by_next_actor(processes, graph):
    task, robot = write_robot_task(), Robot(graph)
    actor = processes.start_node("ddpg_actor", task)
    robot.publish_state_until(lambda: len(robot.commands) > 10)
    assert actor.stop_process() == 0 and "They are kept in" in actor.output
    statuses = graph.collect_messages(String, "ddpg/status")
    processes.start_node("ddpg_actor", task)
    processes.start_node("ddpg_learner", task)
    graph.wait_until(lambda: get_status_value(statuses, "stored"))
    assert len(read_all_transitions("run")) >= 10


def test_late_subscriber_receives_large_weights_and_learner_rejects_invalid_payloads(
    processes, graph
):
    publish_payload = graph.create_bytes_publisher("ddpg/transitions")
    learner = processes.start_node(
        "ddpg_learner", write_robot_task(), {"learner.actor_hidden": [512, 512]}
    )
    graph.repeat_until(
        lambda: publish_payload(b"invalid"), lambda: "not safetensors" in learner.output
    )
    other_task_payload = encode_transitions(
        create_random_transitions(load_robot_task(), 3), "another task"
    )
    graph.repeat_until(
        lambda: publish_payload(other_task_payload),
        lambda: "other fields, bounds or reward" in learner.output,
    )
    weights = graph.collect_messages(UInt8MultiArray, "ddpg/weights", LATCHED_QOS)
    graph.wait_until(lambda: weights)
    assert decode_weights(bytes(weights[0].data)).architecture.hidden_sizes == (512, 512)
    assert learner.stop_process() == 0
    assert list(read_transitions("run")) == []
    assert learner.output.count("Refused") == 2


def test_bridge_steps_only_on_valid_command_for_current_step(processes, graph):
    steps = graph.collect_messages(Float64MultiArray, "sim/step")
    command_publisher = graph.node.create_publisher(Float64MultiArray, "sim/command", 10)
    processes.start_node("ddpg_gym_bridge", write_counting_task())
    step_id = graph.wait_until(lambda: steps)[0].data[0]

    def publish_commands():
        stop = [-1, 0, 2]
        stale = [step_id - 1, 0, 2]
        truncated_command = [step_id]
        invalid = [step_id, np.nan, 2]
        for data in stop, stale, truncated_command, invalid, [step_id, 1.5, 2.25]:
            command_publisher.publish(Float64MultiArray(data=[float(value) for value in data]))

    graph.repeat_until(publish_commands, lambda: steps[-1].data[0] != step_id)
    assert list(steps[-1].data) == [step_id + 1, 0, 0, 11.5, 1.5, 2.25, 0, 1, 1.5, 2.25]
