"""Parameter files that a robot's bringup passes to all of its nodes."""

import json
from pathlib import Path

import pytest

from ddpg_ros.bringup.shared_parameters import is_task_parameter

from support.tasks import write_robot_task

OTHER_NODES_KEYS = {
    "autostart": True,
    "robot_name": "r2",
    "device": "/dev/ttyUSB0",
    "sim": True,
    "model": "burger",
    "speed": 0.5,
    "control": {"frequency": 50},
    "frames": {"base": "base_link"},
}


def write_parameter_file(node_pattern, parameters):
    Path("params.yaml").write_text(json.dumps({node_pattern: {"ros__parameters": parameters}}))
    return "--params-file", "params.yaml"


def test_wildcard_keys_of_other_nodes_are_ignored_and_task_keys_are_applied(
    processes, graph, robot
):
    task = write_robot_task(autostart=None)
    arguments = write_parameter_file("/**", OTHER_NODES_KEYS | {"safety": {"hang_timeout_s": 4.0}})
    nodes = [
        processes.start_node(name, task, None, *arguments) for name in ("ddpg_actor", "ddpg_guard")
    ]
    graph.wait_until(lambda: all("Ready" in node.output or node.poll() for node in nodes))
    assert [node.poll() for node in nodes] == [None, None]
    assert "after 4 s without a heartbeat" in nodes[1].output
    assert graph.get_actor_state() == "inactive" and robot.commands == []


@pytest.mark.parametrize(
    ("node_pattern", "parameters", "error"),
    [
        ("/**", {"learner": {"discont": 0.9}}, "did you mean 'discount'"),
        ("/**", {"saftey.estop_topic": "stop"}, "did you mean 'safety'"),
        ("/**/ddpg_guard", {"robot_name": "r2"}, "unknown key 'robot_name'"),
    ],
)
def test_misspelt_key_in_parameter_file_is_an_error(processes, node_pattern, parameters, error):
    arguments = write_parameter_file(node_pattern, parameters)
    guard = processes.start_node("ddpg_guard", write_robot_task(), None, *arguments)
    assert guard.wait_for_exit() == 2 and error in guard.output


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("dry_run", True, True),
        ("dryrun", True, True),
        ("autostart", False, True),
        ("mode", "deplyo", True),
        ("mode", "mapping", False),
        ("device", "cpu", True),
        ("base", "base_link", False),
        ("controller", "pid", False),
        ("safety.estop", "/stop", True),
        ("safety.limits.scan.low", 0.2, True),
        ("observations.scan.max_age_s", 1.0, True),
        ("action.arm.max_rate", [1.0], True),
        ("device.port", "/dev/ttyUSB0", False),
    ],
)
def test_is_task_parameter_classifies_wildcard_keys(name, value, expected):
    assert is_task_parameter(name, value, section_sets_task=False) == expected
