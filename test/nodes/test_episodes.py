"""Resets, the deadman switch, dry runs and diagnostics, tested through the robot's topics."""

import time
from itertools import count
from pathlib import Path

import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from sensor_msgs.msg import Joy
from std_msgs.msg import Bool, Float32MultiArray, Float64, String
from std_srvs.srv import SetBool, Trigger

from ddpg_ros import read_transitions

from support.graph import LATCHED_QOS, STOP
from support.tasks import LONG_TIMEOUTS, read_all_transitions, write_robot_task

RESET = {"service": "reset", "type": "std_srvs/srv/SetBool", "request": {"data": True}}
DEADMAN = {"topic": "joy", "type": "sensor_msgs/msg/Joy", "field": "buttons[1]"}


def create_reset_service(graph, success=True):
    requests = []

    def _on_reset(request, response):
        requests.append(request.data)
        response.success, response.message = success, "gripper jammed"
        return response

    graph.node.create_service(SetBool, "reset", _on_reset)
    return requests


def test_reset_precedes_each_episode_and_no_transition_spans_a_reset(processes, graph, robot):
    task = write_robot_task(episode={"max_steps": 3, "reset": RESET}, steps=12)
    resets, statuses = create_reset_service(graph), graph.collect_messages(String, "ddpg/status")
    learner = processes.start_node("ddpg_learner", task)
    graph.wait_until(lambda: statuses)
    processes.start_node("ddpg_actor", task)
    graph.repeat_until(
        lambda: robot.publish_state([len(resets), 0, 0]), lambda: learner.poll() is not None
    )
    rows = read_all_transitions("run")
    assert resets == [True] * 4
    assert rows.observations["state"][:, 0].tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]
    assert (rows.next_observations["state"] == rows.observations["state"]).all()
    assert (rows.last_command[::3] == STOP).all() and rows.truncated[2::3].all()


@pytest.mark.parametrize(
    ("has_service", "expected_error"), [(True, "gripper jammed"), (False, "was not found in 0.2 s")]
)
def test_failed_or_missing_reset_service_deactivates_actor_without_commands(
    processes, graph, robot, has_service, expected_error
):
    if has_service:
        create_reset_service(graph, success=False)
    reset = RESET | {"timeout_s": 60 if has_service else 0.2}
    actor = processes.start_node("ddpg_actor", write_robot_task(episode={"reset": reset}))
    robot.publish_state_until(lambda: expected_error in actor.output)
    assert graph.get_actor_state() == "inactive" and robot.commands == []


def test_observation_received_before_reset_is_discarded(processes, graph, robot):
    task = write_robot_task(episode={"reset": RESET}, control={"rate_hz": 20})
    actor = processes.start_node("ddpg_actor", task, {"episode.reset.settle_s": 1})
    robot.publish_state_until(
        lambda: "Ready" in actor.output and graph.node.count_subscribers("state")
    )
    robot.publish_state([1, 0, 0])
    resets = create_reset_service(graph)
    graph.wait_until(lambda: resets and "'state' has had no message" in actor.output)
    assert robot.commands == []
    robot.wait_for_command()


def test_reset_service_timeout_deactivates_actor_without_commands(processes, graph, robot):
    actor = processes.start_node(
        "ddpg_actor", write_robot_task(autostart=False, episode={"reset": RESET | {"timeout_s": 1}})
    )
    pending_future = Future()

    async def block_forever(request, response):
        await pending_future

    graph.node.create_service(
        SetBool, "reset", block_forever, callback_group=ReentrantCallbackGroup()
    )

    def activate_and_check_timeout():
        assert graph.change_actor_state("activate")
        robot.publish_state_until(lambda: graph.get_actor_state() == "inactive")
        return "did not respond in 1 s" in actor.output

    graph.wait_until(activate_and_check_timeout)
    assert robot.commands == []


def test_operator_reset_waits_for_activation(processes, graph, robot):
    task = write_robot_task(episode={"max_steps": 2, "reset": "operator"})
    actor = processes.start_node("ddpg_actor", task)
    for episode in 1, 2:
        robot.publish_state_until(
            lambda count=episode: actor.output.count("reset the robot, then") == count
        )
        assert graph.get_actor_state() == "inactive"
        graph.wait_until(lambda: robot.commands[-1:] == [STOP])
        assert graph.call_service(Trigger, "ddpg_actor/activate", Trigger.Request()).success
        command_count = len(robot.commands)
    robot.publish_state_until(lambda: robot.commands[command_count:][-1:] == [STOP])
    assert len(robot.commands[command_count:]) == 3


def test_reward_published_after_observation_is_paired_with_its_step(processes, graph, robot):
    scalar_topic = {"type": "std_msgs/msg/Float64", "field": "data"}
    episode = {"terminated": scalar_topic | {"topic": "done"}}
    task = write_robot_task(reward=scalar_topic | {"topic": "reward"}, episode=episode, steps=30)
    publishers = {
        name: graph.node.create_publisher(Float64, name, 10) for name in ("reward", "done")
    }
    statuses = graph.collect_messages(String, "ddpg/status")
    learner = processes.start_node("ddpg_learner", task)
    graph.wait_until(lambda: statuses)
    processes.start_node("ddpg_actor", task)
    graph.wait_until(
        lambda: all(publisher.get_subscription_count() for publisher in publishers.values())
    )
    robot.publish_state_until(lambda: robot.commands)
    # Mock simulator: step on each command, or after 0.5 s without one.
    for step in count(1):
        command_count, deadline = len(robot.commands), time.monotonic() + 0.5
        robot.publish_state([step, 0, 0])
        publishers["reward"].publish(Float64(data=float(step)))
        publishers["done"].publish(Float64(data=float(step % 5 == 0)))
        graph.wait_until(
            lambda start=command_count, end_s=deadline: (
                robot.commands[start:] or time.monotonic() > end_s
            )
        )
        if learner.poll() is not None or step > 200:
            break
    rows = read_all_transitions("run")
    next_steps = rows.next_observations["state"][:, 0]
    assert len(rows) == 30 and rows.reward[:, 0].tolist() == next_steps.tolist()
    assert rows.terminated.tolist() == (next_steps % 5 == 0).tolist()


def test_task_mismatch_deactivates_actor_and_stores_no_transitions(processes, graph, robot):
    actor = processes.start_node("ddpg_actor", write_robot_task(), {"run_dir": "on_the_robot"})
    learner = processes.start_node("ddpg_learner", "task.yaml", {"action.high": [1]})
    robot.publish_state_until(lambda: "action.high is [1.0] there and [2.0] here" in actor.output)
    graph.wait_until(lambda: graph.get_actor_state() == "inactive")
    assert learner.stop_process() == 0 and not list(read_transitions("run"))


def test_commands_and_resets_require_held_deadman(processes, graph, robot):
    task = write_robot_task(safety={"deadman": DEADMAN}, episode={"reset": RESET})
    joy, resets = graph.node.create_publisher(Joy, "joy", 10), create_reset_service(graph)
    actor = processes.start_node("ddpg_actor", task)

    def publish_deadman(button_state, condition):
        graph.repeat_until(
            lambda: (joy.publish(Joy(buttons=[1, button_state])), robot.publish_state([1, 0, 0])),
            condition,
        )

    def is_moving():
        return robot.commands and robot.commands[-1] != STOP

    publish_deadman(0, lambda: "'deadman' is released" in actor.output)
    assert (resets, robot.commands) == ([], [])
    publish_deadman(1, is_moving)
    publish_deadman(0, lambda: not is_moving())
    publish_deadman(1, is_moving)
    robot.publish_state_until(lambda: not is_moving() and "'deadman' is older" in actor.output)


def test_dry_run_publishes_no_commands_and_writes_no_files(processes, graph, robot):
    task = write_robot_task(dry_run=True, episode={"max_steps": 2, "reset": RESET})
    resets = create_reset_service(graph)
    previews = graph.collect_messages(Float32MultiArray, "ddpg/preview")
    actor, guard = (
        processes.start_node(name, task, LONG_TIMEOUTS) for name in ("ddpg_actor", "ddpg_guard")
    )
    robot.publish_state_until(
        lambda: len(previews) > 5 and graph.node.count_publishers("ddpg/preview") == 2
    )
    assert graph.node.count_publishers("torque") == 0
    assert (actor.stop_process(), guard.stop_process()) == (0, 0)
    assert resets == [] and not Path("run").exists()


def test_diagnostics_report_idle_reason_and_control_metrics(processes, graph, robot):
    arrays = graph.collect_messages(DiagnosticArray, "/diagnostics")
    task = write_robot_task(safety={"estop_topic": "estop"})
    processes.start_node("ddpg_actor", task)
    processes.start_node("ddpg_learner", task)

    def find_latest_status(node, text):
        name = f"{processes.namespace}/{node}"
        statuses = [status for array in arrays for status in array.status if status.name == name]
        return statuses and text in str(statuses[-1]) and statuses[-1]

    idle_status = graph.wait_until(lambda: find_latest_status("ddpg_actor", "inactive"))
    assert idle_status.level == DiagnosticStatus.WARN and "has no publisher" in idle_status.message
    graph.node.create_publisher(Bool, "estop", LATCHED_QOS).publish(Bool())
    graph.wait_until(lambda: find_latest_status("ddpg_actor", "has had no message"))
    active_status = robot.publish_state_until(
        lambda: find_latest_status("ddpg_actor", "latency_median_ms")
    )
    values = {entry.key: entry.value for entry in active_status.values}
    assert active_status.message == "active" and float(values["rate_hz"]) > 0
    assert values["overruns"] == "0" and 0 <= float(values["saturated_share"]) <= 1
    assert robot.publish_state_until(
        lambda: find_latest_status("ddpg_learner", "key='actors', value='1'")
    )
