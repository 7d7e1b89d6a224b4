"""The launch files, included from a parent launch file. Tests that need `launch_ros` may skip."""

import os
import re
import signal
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from ddpg_ros.bringup.launch_scope import filter_global_parameters, select_arguments

from support.graph import STOP
from support.processes import find_child, is_alive, list_children, wait_until
from support.tasks import REPOSITORY, write_robot_task

needs_launch = pytest.mark.skipif(find_spec("launch_ros") is None, reason="no launch_ros")

BRINGUP_PROGRAM = """
import sys
from launch import LaunchDescription, LaunchService
from launch.actions import (
    DeclareLaunchArgument, ExecuteProcess, GroupAction, IncludeLaunchDescription, LogInfo
)
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import PushRosNamespace, SetParameter, SetRemap

launch_file, namespace, *arguments = sys.argv[1:]
declared = {"autostart": "true", "device": "/dev/ttyUSB0", "sim": "false", "role": "leader"}
service = LaunchService()
service.include_launch_description(LaunchDescription([
    *(DeclareLaunchArgument(name, default_value=value) for name, value in declared.items()),
    ExecuteProcess(cmd=["sleep", "600"]),
    GroupAction([
        PushRosNamespace(namespace),
        SetRemap("other", "torque"),
        SetParameter("autostart", True),
        SetParameter("wheel_radius", 0.1),
        IncludeLaunchDescription(
            launch_file, launch_arguments=[argument.split(":=") for argument in arguments]
        ),
        DeclareLaunchArgument("policy", default_value="own_default"),
        LogInfo(msg=LaunchConfiguration("policy")),
    ]),
]))
sys.exit(service.run())
"""


@pytest.fixture
def start_bringup(processes, tmp_path, monkeypatch):
    prefix = tmp_path / "install"
    (index_directory := prefix / "share/ament_index/resource_index/packages").mkdir(parents=True)
    (index_directory / "ddpg_ros").touch()
    (prefix / "lib").mkdir()
    (prefix / "lib/ddpg_ros").symlink_to(Path(sys.executable).parent)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(prefix), prepend=":")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")

    def start_launch(*arguments):
        task = write_robot_task(autostart=None, safety={"estop_topic": "none", "hang_timeout_s": 3})
        arguments = f"task:={task}", "action.topic:=other", *arguments
        launch_file = REPOSITORY / "launch/train.launch.py"
        program = "python", "-c", BRINGUP_PROGRAM, launch_file, processes.namespace, *arguments
        bringups.append(processes.start_process(*program, preexec_fn=os.setpgrp))
        wait_until(lambda: "Ready to train" in bringups[-1].output or bringups[-1].poll())
        assert bringups[-1].poll() is None
        return bringups[-1]

    bringups = []
    yield start_launch
    for bringup in bringups:
        with suppress(ProcessLookupError):
            os.killpg(bringup.pid, signal.SIGKILL)


@needs_launch
def test_parent_arguments_and_parameters_do_not_activate_actor(start_bringup, graph, robot):
    bringup = start_bringup()
    assert graph.get_actor_state() == "inactive" and robot.commands == []
    assert "ignores the including launch file's autostart, device, sim, role" in bringup.output
    assert "own_default" in bringup.output
    assert graph.change_actor_state("activate")
    robot.wait_for_command()


@needs_launch
@pytest.mark.parametrize("event", ["actor crash", "end of training"])
def test_only_package_nodes_exit_and_guard_exits_last(start_bringup, robot, event):
    bringup = start_bringup("autostart:=true", *["steps:=20"] * (event == "end of training"))
    robot.wait_for_command()
    driver_pid = find_child(bringup.pid, "sleep")
    if event == "actor crash":
        os.kill(find_child(bringup.pid, "ddpg_actor"), signal.SIGKILL)
    robot.publish_state_until(
        lambda: bringup.poll() is not None or list_children(bringup.pid) == [driver_pid]
    )
    assert is_alive(driver_pid) and robot.commands[-1] == STOP
    exit_pattern = r"\[(ddpg_\w+)-\d\]: process has (?:died|finished)"
    wait_until(lambda: len(re.findall(exit_pattern, bringup.output)) == 3)
    assert re.findall(exit_pattern, bringup.output)[-1] == "ddpg_guard"


@needs_launch
@pytest.mark.parametrize(
    ("send_signal", "signal_number"),
    [
        (os.killpg, signal.SIGINT),
        (os.killpg, signal.SIGTSTP),
        (os.killpg, signal.SIGSTOP),
        (os.killpg, signal.SIGKILL),
        (os.kill, signal.SIGKILL),
    ],
)
def test_signal_to_launch_stops_robot(start_bringup, graph, robot, send_signal, signal_number):
    bringup = start_bringup("autostart:=true", "role:=robot")
    robot.wait_for_command()
    node_pids = [find_child(bringup.pid, name) for name in ("ddpg_actor", "ddpg_guard")]
    send_signal(bringup.pid, signal_number)
    robot.wait_for_command(STOP)
    if signal_number in (signal.SIGTSTP, signal.SIGSTOP):
        os.killpg(bringup.pid, signal.SIGCONT)
        assert graph.get_actor_state() == "inactive"
    else:
        wait_until(lambda: not any(map(is_alive, node_pids)))
    assert "escalating" not in bringup.output
    assert not re.search(r"ddpg_\w+-\d\]: process has died", bringup.output)


def test_only_passed_arguments_and_use_sim_time_are_selected():
    configurations = {"task": "a", "steps": "5", "autostart": "true", "role": "x", "rviz": "no"}
    defaults = {"task": None, "role": "all", "use_sim_time": ""}
    assert select_arguments(
        configurations | {"use_sim_time": "true"}, ["task", "steps"], defaults
    ) == (
        {"task": "a", "steps": "5", "role": "all", "use_sim_time": "true"},
        ["autostart", "role"],
    )
    kept = ["params.yaml", ("use_sim_time", True), ("safety.estop_topic", "stop")]
    dropped = [("autostart", True), ("mode", "train"), ("task", "patrol"), ("wheel_radius", 0.1)]
    assert filter_global_parameters(kept + dropped) == kept
