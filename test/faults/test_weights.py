"""Weight distribution with bursts, missing or invalid messages, and diverged training."""

from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import UInt8MultiArray

from ddpg_ros import load_policy
from ddpg_ros.storage.policy_file import decode_weights, encode_weights
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.transport.weights_pacing import WeightsPacing

from support.graph import LATCHED_QOS, Robot
from support.realtime_run import start_robot, wait_for_more_transitions, write_realtime_task
from support.tasks import (
    create_constant_weights,
    create_random_transitions,
    load_robot_task,
    write_robot_task,
)


def subscribe_diagnostics(graph, node):
    """Return a function that gives the latest diagnostics of `node` as a dictionary."""
    reports = graph.collect_messages(DiagnosticArray, "/diagnostics")

    def get_latest_report():
        statuses = [status for report in reports for status in report.status if node in status.name]
        latest = statuses and statuses[-1]
        if not latest:
            return {}
        return {"message": latest.message} | {entry.key: entry.value for entry in latest.values}

    return get_latest_report


def test_actor_keeps_only_latest_weights_of_a_burst(processes, graph):
    task, robot = load_robot_task(), Robot(graph)
    publish_payload = graph.create_bytes_publisher("ddpg/weights")
    actor = processes.start_node("ddpg_actor", write_robot_task(), {"exploration.noise": 0})
    resident_mb = []
    for versions, action in (range(1, 20), 0.25), (range(20, 400), 0.5):
        for version in versions:
            constant_action = action if version == versions[-1] else 0
            publish_payload(
                encode_weights(
                    create_constant_weights(task, constant_action, 50_000, version=version)
                )
            )
        robot.wait_for_command(2 * action)
        resident_mb.append(int(Path(f"/proc/{actor.pid}/statm").read_text().split()[1]) / 256)
    assert resident_mb[1] < resident_mb[0] + 40, "memory grew during a burst of 380 MB"


def test_diagnostics_report_missing_weights_and_count_invalid_payloads(processes, graph):
    task = write_realtime_task()
    get_actor_report = subscribe_diagnostics(graph, "actor")
    get_learner_report = subscribe_diagnostics(graph, "learner")
    start_robot(processes, task)
    processes.start_node("ddpg_learner", task, None, "-r", "ddpg/weights:=elsewhere")
    graph.create_bytes_publisher("ddpg/weights")(b"invalid")
    publish_payload = graph.create_bytes_publisher("ddpg/transitions")
    graph.repeat_until(
        lambda: publish_payload(b"invalid"),
        lambda: int(get_learner_report().get("refused_messages", 0)),
    )
    graph.wait_until(lambda: "newer weights do not arrive" in get_actor_report().get("message", ""))
    report = get_actor_report()
    assert report["refused_messages"] == "1" and {"policy_version", "policy_age_s"} <= set(report)


def test_diverged_weights_are_neither_published_nor_saved(processes, graph):
    task = write_realtime_task()
    weights_messages = graph.collect_messages(UInt8MultiArray, "ddpg/weights", LATCHED_QOS)
    learner = processes.start_node("ddpg_learner", task, {"learner.critic_learning_rate": 1e30})
    graph.wait_until(lambda: weights_messages)
    actor = start_robot(processes, task)
    graph.wait_until(lambda: learner.poll() is not None)
    assert learner.returncode == 1 and "training diverged" in learner.output
    for message in weights_messages:
        decode_weights(bytes(message.data))
    assert all(
        np.isfinite(array).all() for array in RunDirectory("run").read_checkpoint().state.values()
    )
    assert np.isfinite(load_policy("run").act([0, 0, 0, 0])).all()
    assert actor.poll() is None and "Refused" not in actor.output
    processes.start_node("ddpg_learner", task)
    wait_for_more_transitions(50)


def test_weights_publication_waits_for_active_actors_until_timeout():
    pacing, task = WeightsPacing(), load_robot_task()

    def record_transition(actor, version, now):
        pacing.record_transitions(
            create_random_transitions(task, 1, actor=actor, policy_version=version), now
        )

    record_transition("a", 0, 0)
    record_transition("b", 0, 0)
    pacing.record_publication(1, 300_000, 0)
    record_transition("a", 1, 1)
    assert not pacing.allows_publication(1)
    record_transition("b", 1, 1)
    assert pacing.allows_publication(1)
    pacing.record_publication(2, 300_000, 1)
    record_transition("a", 2, 2)
    assert not pacing.allows_publication(2) and pacing.allows_publication(3.5), "b timed out"
    record_transition("b", 1, 5.5)
    assert not pacing.allows_publication(5.5) and pacing.allows_publication(6.5), (
        "b never receives version 2"
    )


def test_weights_are_decoded_and_batches_encoded_off_control_thread(processes, graph):
    """The actor runs with both functions wrapped, so that they print their thread's name."""
    program = """
import sys, threading
from ddpg_ros.storage import payload
for name in "encode", "decode":
    def print_thread(*arguments, name=name, original=getattr(payload.Format, name)):
        print(name, threading.current_thread().name, flush=True)
        return original(*arguments)
    setattr(payload.Format, name, print_thread)
from ddpg_ros.nodes.executables import actor
sys.exit(actor())
"""
    task, robot = load_robot_task(), Robot(graph)
    arguments = "-r", f"__ns:={processes.namespace}", "-p", f"task:={write_robot_task()}"
    actor = processes.start_process(
        "python", "-c", program, "--ros-args", *arguments, "-p", "exploration.noise:=0"
    )
    payload = encode_weights(create_constant_weights(task, 0.25, hidden_size=500_000, version=1))
    assert len(payload) > 10**7
    graph.create_bytes_publisher("ddpg/weights")(payload)
    robot.wait_for_command(0.5)
    robot.publish_state_until(lambda: "encode" in actor.output)
    assert "decode" in actor.output and "MainThread" not in actor.output
