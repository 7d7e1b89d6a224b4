"""Starts the nodes of a launch plan as child processes, and terminates them on exit."""

import subprocess
import threading
from collections.abc import Callable

from ddpg_ros.bringup.plan import LEARNER, LaunchPlan, PlannedNode
from ddpg_ros.bringup.supervision import start_node_process

_EXIT_TIMEOUT_S = 30.0


class Supervisor:
    """Context manager that runs the nodes of `plan` and passes their output to `log_line`."""

    def __init__(self, plan: LaunchPlan, log_line: Callable[[str], None]) -> None:
        self._plan = plan
        self._log_line = log_line
        self._children: list[tuple[str, subprocess.Popen[str]]] = []
        self._output_threads: list[threading.Thread] = []

    def __enter__(self) -> "Supervisor":
        self._children = [(node.executable, self._start_node(node)) for node in self._plan.nodes]
        self._output_threads = [
            threading.Thread(target=self._forward_output, args=(node, child), daemon=True)
            for node, (_, child) in zip(self._plan.nodes, self._children, strict=True)
        ]
        for thread in self._output_threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        for executable in self._plan.executables:
            children = [child for name, child in self._children if name == executable]
            for child in children:
                child.terminate()
            for child in children:
                try:
                    child.wait(_EXIT_TIMEOUT_S)
                except subprocess.TimeoutExpired:
                    child.kill()
                    child.wait()
        for thread in self._output_threads:
            thread.join(1.0)

    def get_exit_statuses(self) -> list[tuple[str, int]]:
        """Return the executable name and the exit status of each node that has exited."""
        statuses = [(name, child.poll()) for name, child in self._children]
        return [(name, status) for name, status in statuses if status is not None]

    def _start_node(self, node: PlannedNode) -> "subprocess.Popen[str]":
        plan, executable = self._plan, node.executable
        arguments = ["-r", f"__ns:={node.namespace}", *node.ros_arguments]
        if executable == LEARNER:
            # The progress display already shows the learner's info messages.
            arguments += ["--log-level", "warn"]
        return start_node_process(
            executable,
            arguments,
            {"RCUTILS_CONSOLE_OUTPUT_FORMAT": "[{severity}] {message}"} | plan.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )

    def _forward_output(self, node: PlannedNode, child: "subprocess.Popen[str]") -> None:
        robot_name = node.namespace.removeprefix(self._plan.namespace).strip("/")
        assert child.stdout is not None
        with child.stdout:
            for line in child.stdout:
                self._log_line(f"{robot_name} {line}".strip())
