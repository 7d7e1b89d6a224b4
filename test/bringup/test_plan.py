from pathlib import Path

import pytest

from ddpg_ros import InputError
from ddpg_ros.bringup.plan import create_launch_plan, plan_launch

from support.tasks import write_robot_task


@pytest.fixture(autouse=True)
def subnet_environment(monkeypatch, isolated_environment):
    """Subnet discovery variables. These tests only create plans, and start no ROS process."""
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
    monkeypatch.setenv("ROS_STATIC_PEERS", "robot.invalid")
    monkeypatch.setenv("ROS_DISTRO", "humble")


def test_simulated_task_uses_localhost_discovery_and_unique_namespace():
    plans = [create_launch_plan("pendulum"), create_launch_plan(write_robot_task(sim="external"))]
    assert len({"/", *(plan.namespace for plan in plans)}) == 3
    for plan in plans:
        assert plan.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
        assert plan.environment["ROS_LOCALHOST_ONLY"] == "1"
        assert "ROS_STATIC_PEERS" not in plan.environment


def test_hardware_task_or_network_option_keeps_discovery_range():
    robot_plan, network_plan = (
        create_launch_plan(write_robot_task()),
        create_launch_plan("pendulum", namespace="lab", network=True),
    )
    assert (robot_plan.namespace, network_plan.namespace) == ("/", "/lab")
    assert robot_plan.executables == ["ddpg_actor", "ddpg_learner", "ddpg_guard"]
    for plan in robot_plan, network_plan:
        assert plan.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "SUBNET"


def test_launch_arguments_override_task_keys(pendulum_policy):
    arguments = {"task": "pendulum", "policy": "", "steps": "5", "learner.tau": "1", "rviz": "no"}
    task = plan_launch("train", arguments).task
    assert (task.steps, task.learner.tau, task.policy) == (5, 1, None)
    deploy_plan = plan_launch("deploy", arguments | {"policy": str(pendulum_policy)})
    assert deploy_plan.executables == ["ddpg_actor", "ddpg_gym_bridge"]
    with pytest.raises(InputError, match="did you mean 'tau'"):
        plan_launch("train", {"task": "pendulum", "learner.tua": "1"})


def test_mujoco_plan_includes_guard_and_bridge_and_remaps_clock():
    plan = create_launch_plan("arm", ["action.topic=/real_arm"], namespace="lab")
    assert "/real_arm:=/lab/real_arm" in plan.nodes[0].ros_arguments
    assert plan.executables == ["ddpg_actor", "ddpg_learner", "ddpg_guard", "ddpg_mujoco_bridge"]
    assert plan.isolated and "/clock:=/lab/clock" in plan.nodes[0].ros_arguments
    with pytest.raises(InputError, match="no body 'gaol'"):
        create_launch_plan("arm", ["sim.markers=gaol"])


def test_role_selects_executables_and_dry_run_omits_learner():
    task = write_robot_task()
    assert create_launch_plan(task, role="robot").executables == ["ddpg_actor", "ddpg_guard"]
    assert create_launch_plan(task, role="learner").executables == ["ddpg_learner"]
    assert create_launch_plan(task, ["dry_run=true"]).executables == ["ddpg_actor", "ddpg_guard"]
    with pytest.raises(InputError, match="same namespace"):
        create_launch_plan("pendulum", role="robot")


def test_split_roles_use_lossy_link_profile_unless_profile_is_set(monkeypatch):
    name, task = "FASTRTPS_DEFAULT_PROFILES_FILE", write_robot_task()
    assert name not in create_launch_plan(task).environment
    for role in "robot", "learner":
        assert (
            "max_message_size"
            in Path(create_launch_plan(task, role=role).environment[name]).read_text()
        )
    monkeypatch.setenv(name, "custom.xml")
    assert create_launch_plan(task, role="robot").environment[name] == "custom.xml"


def test_robot_role_uses_fixed_default_run_directory():
    assert create_launch_plan(write_robot_task(), role="robot").directory.path == Path(
        "runs/task-robot"
    )


def test_fleet_plan_has_one_learner_and_per_robot_namespace_and_clock():
    plan = plan_launch("train", {"task": "arm", "actors": "2", "namespace": "lab"}, fleet=True)
    assert [node[:2] for node in plan.nodes[:3]] == [
        ("ddpg_actor", "/lab/robot_0"),
        ("ddpg_actor", "/lab/robot_1"),
        ("ddpg_learner", "/lab"),
    ]
    assert len(plan.nodes) == 7 and "/clock:=/lab/robot_1/clock" in plan.nodes[-1].ros_arguments
    for task, actors, expected_error in (
        (write_robot_task(), 2, "role `robot`"),
        ("pendulum", 17, "at most 16"),
    ):
        with pytest.raises(InputError, match=expected_error):
            create_launch_plan(task, actors=actors)


def test_namespace_is_relative_to_that_of_including_launch_file():
    def get_namespace(task, namespace=""):
        arguments = {"task": str(task), "namespace": namespace}
        return plan_launch("train", arguments, parent_namespace="/robot1").namespace

    assert (
        get_namespace(write_robot_task())
        == get_namespace(write_robot_task(sim="external"))
        == "/robot1"
    )
    assert get_namespace(write_robot_task(), "arm") == "/robot1/arm"
    assert get_namespace(write_robot_task(), "/lab") == "/lab"
    assert get_namespace("pendulum").startswith("/robot1/sim_")


def test_remapping_of_including_launch_file_cannot_connect_mujoco_task_to_robot():
    arguments = create_launch_plan("rover", namespace="lab").nodes[0].ros_arguments
    assert {"cmd_vel:=/lab/cmd_vel", "reset:=/lab/reset"} <= set(arguments)


def test_nodes_stop_in_order_with_guard_after_actor_and_learner():
    plan = create_launch_plan("arm", actors=2)
    running_indices, stages = set(range(len(plan.nodes))), []
    while indices := plan.select_nodes_to_stop(running_indices):
        stages.append([plan.nodes[index].executable.removeprefix("ddpg_") for index in indices])
        running_indices -= set(indices)
    assert stages == [["actor"] * 2, ["learner"], ["guard"] * 2, ["mujoco_bridge"] * 2]
