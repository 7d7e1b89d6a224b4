"""Runs the installed executables as child processes."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

TIMEOUT_S = 90


def wait_until(condition, idle=lambda: time.sleep(0.01)):
    """Poll `condition` for up to `TIMEOUT_S`, calling `idle` between polls; return its value."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition still false after {TIMEOUT_S} s"
        idle()
    return result


def list_children(pid):
    """Return the PIDs of the children of `pid`; empty if it has exited."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []


def find_child(pid, executable):
    """Return the PID of the child process that runs `executable`, or None."""
    for child in list_children(pid):
        arguments = Path(f"/proc/{child}/cmdline").read_text().split("\0")
        if executable in [Path(argument).name for argument in arguments[:5]]:
            return child
    return None


def is_alive(pid):
    """Return whether `pid` exists and is not a zombie."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


class ChildProcess(subprocess.Popen):
    """A child process whose stdout and stderr go to the file `log_path`."""

    def __init__(self, command, log_path, **options):
        self.log_path = log_path
        with log_path.open("wb") as file:
            super().__init__(
                command, stdin=subprocess.PIPE, stdout=file, stderr=file, text=True, **options
            )

    @property
    def output(self):
        return self.log_path.read_text()

    def wait_for_exit(self):
        """Wait up to `TIMEOUT_S`, and return the exit status."""
        return self.wait(TIMEOUT_S)

    def stop_process(self, signal_number=signal.SIGINT):
        """Send `signal_number`, and return the exit status."""
        self.send_signal(signal_number)
        return self.wait_for_exit()


class Processes:
    """The child processes of one test, with their ROS namespace and default `Host`."""

    def __init__(self, log_directory):
        self.namespace = f"/test_{secrets.token_hex(4)}"
        self.host = None
        self._log_directory = log_directory
        self._children = []

    def start_process(self, executable, *arguments, host=None, **options):
        """Start `executable` of this Python environment on `host`; return its `ChildProcess`."""
        host = host or self.host
        prefix = host.prefix if host else []
        command = [*prefix, Path(sys.executable).with_name(executable), *map(str, arguments)]
        child = ChildProcess(
            command, self._log_directory / f"{len(self._children)}-{executable}.txt", **options
        )
        self._children.append(child)
        return child

    def start_node(self, executable, task, parameters=None, *ros_arguments):
        """Start a node in `self.namespace` with the `task` file and the ROS `parameters`."""
        parameters = {"task": str(task), "run_dir": "run"} | (parameters or {})
        arguments = [
            argument
            for name in parameters
            for argument in ("-p", f"{name}:={json.dumps(parameters[name])}")
        ]
        return self.start_process(
            executable, "--ros-args", "-r", f"__ns:={self.namespace}", *arguments, *ros_arguments
        )

    def kill_processes(self):
        """SIGKILL the children and their children, without waiting for repeated stop commands."""
        running_pids = [child.pid for child in self._children if child.poll() is None]
        grandchild_pids = [pid for parent in running_pids for pid in list_children(parent)]
        for pid in running_pids + grandchild_pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for child in self._children:
            child.communicate()

    def terminate_processes(self):
        """Terminate the children, and print their output for pytest's failure report."""
        # SIGTERM first: Fast DDS leaks its shared memory segments on SIGKILL.
        for child in self._children:
            child.terminate()
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(10)
            child.kill()
            child.communicate()
            print(f"--- {child.log_path.name}\n{child.output}")
