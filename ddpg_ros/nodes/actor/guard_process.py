"""The guard that an actor on hardware starts if it is run without one."""

import json
import os
import subprocess
from contextlib import suppress
from tempfile import TemporaryFile

from rclpy.node import Node

from ddpg_ros.bringup.supervision import start_node_process
from ddpg_ros.nodes.common import topics
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.task_file import dump_task

_EXIT_TIMEOUT_S = 2.0


class GuardProcess:
    """A `ddpg_guard` child process with the actor's task and remappings."""

    def __init__(self, node: Node, task: Task) -> None:
        self._node = node
        self._task = task
        self._process: subprocess.Popen[str] | None = None

    @property
    def has_started(self) -> bool:
        """Whether the guard process was started."""
        return self._process is not None

    @property
    def has_exited(self) -> bool:
        """Whether the guard process was started and has exited."""
        return self._process is not None and self._process.poll() is not None

    def start_process(self) -> None:
        """Start the guard, passing the task through a temporary file."""
        self._node.get_logger().info("No guard is running; starting ddpg_guard.")
        with TemporaryFile("w", encoding="utf-8") as task_file:
            print(dump_task(self._task), file=task_file, flush=True)
            descriptor = task_file.fileno()
            arguments = self._build_arguments(f"/proc/self/fd/{descriptor}")
            self._process = start_node_process(
                "ddpg_guard", arguments, os.environ, pass_fds=[descriptor]
            )

    def terminate_process(self) -> None:
        """Send SIGTERM and wait up to 2 s. A guard that repeats the stop command exits later."""
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_TIMEOUT_S)

    def _build_arguments(self, task_file: str) -> list[str]:
        """Build the guard's ROS arguments; the actor's may be scoped to the actor's node name."""
        node, task = self._node, self._task
        names = [*map(task.get_command_topic, task.actions), "/clock"]
        names += [topics.HEARTBEAT, topics.GUARD_READY, topics.GUARD_FIRED]
        remappings = {name: node.resolve_topic_name(name) for name in names}
        if on_stop := task.safety.on_stop:
            remappings[on_stop.service] = node.resolve_service_name(on_stop.service)
        remappings["__ns"] = node.get_namespace()
        use_sim_time = json.dumps(node.get_parameter("use_sim_time").value)
        arguments = ["-p", f"task:={task_file}", "-p", f"use_sim_time:={use_sim_time}"]
        for name, resolved_name in remappings.items():
            arguments += ["-r", f"{name}:={resolved_name}"]
        return arguments
