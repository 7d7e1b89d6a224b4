"""`ddpg-ros check`: validates a task, optionally against the running robot."""

from argparse import Namespace

from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError, RunError
from ddpg_ros.loader.load import check_runtime_requirements, load_task
from ddpg_ros.sim.registry import find_simulator
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.task_file import parse_assignments


def run_command(arguments: Namespace) -> None:
    """Validate the task and print a summary of it."""
    task = load_task(arguments.task, parse_assignments(arguments.set))
    if task.policy:
        from ddpg_ros.storage.policy_file import load_task_weights

        load_task_weights(task)
    check_runtime_requirements(task)
    simulator = find_simulator(task)
    if arguments.live:
        _check_running_robot(task, arguments)
    elif simulator is None:
        _check_trajectory_fields(task)
    if simulator:
        target = simulator.describe_simulation(task)
    else:
        target = "an external simulator" if task.sim_kind == "external" else "hardware"
    trigger = task.trigger
    timing = f"on each message of {trigger.topic}" if trigger else f"at {task.control.rate_hz:g} Hz"
    print(f"{arguments.task}: OK")
    print(f"  {task.mode} on {target}")
    print(f"  maps {TaskSpec.from_task(task).format_summary()}, {timing}")
    for key_path, action in task.actions.items():
        print(f"  commands {task.get_command_topic(key_path)} from {action.low} to {action.high}")


def _check_trajectory_fields(task: Task) -> None:
    for key_path, action in task.actions.items():
        if action.type_name == "JointTrajectory" and "position" not in action.field_paths:
            raise InputError(
                f"{key_path}.fields: by default a trajectory controller rejects points without "
                f"`position`, but fields is {action.field_paths}; "
                "`check --live` queries the running controller"
            )


def _check_running_robot(task: Task, arguments: Namespace) -> None:
    from ddpg_ros.bringup.plan import require_rclpy

    require_rclpy()
    from ddpg_ros.nodes.tools.graph_check import check_live_graph
    from ddpg_ros.nodes.tools.operator import create_temporary_node

    with create_temporary_node(arguments.namespace) as (process, node):
        errors = check_live_graph(process, node, task, arguments.seconds)
    if errors:
        print(*errors, sep="\n")
        raise RunError(f"{arguments.task} is valid, but the running robot does not match it")
