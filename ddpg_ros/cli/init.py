"""`ddpg-ros init`: generates a task file from the running ROS graph."""

import shlex
from argparse import Namespace
from pathlib import Path

from ddpg_ros.bringup.plan import require_rclpy
from ddpg_ros.errors import InputError, RunError
from ddpg_ros.nodes.tools.task_draft import REWARD_TEMPLATE, draft_task


def run_command(arguments: Namespace) -> None:
    """Write `arguments.file` and, unless it exists, a reward function template beside it."""
    path = Path(arguments.file).expanduser()
    functions_path = path.with_name(f"{path.stem}_functions.py")
    if path.exists():
        raise InputError(f"{path} already exists; choose another file name")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such directory")
    require_rclpy()
    from ddpg_ros.nodes.tools.graph_inspection import inspect_graph
    from ddpg_ros.nodes.tools.operator import create_temporary_node

    with create_temporary_node(arguments.namespace) as (process, node):
        snapshot = inspect_graph(process, node, arguments.seconds)
    if not snapshot.topics:
        raise RunError(
            "no topics were discovered: check that the robot is running in this ROS_DOMAIN_ID"
        )
    path.write_text(draft_task(snapshot, functions_path.name), "utf-8")
    if not functions_path.exists():
        functions_path.write_text(REWARD_TEMPLATE, "utf-8")
    check_command = ["ddpg-ros", "check", str(path), "--live"]
    check_command += ["--namespace", arguments.namespace] if arguments.namespace != "/" else []
    print(f"Wrote {path}. Replace its TODOs, and write the reward in {functions_path}.")
    print(f"Next: {shlex.join(check_command)}")
