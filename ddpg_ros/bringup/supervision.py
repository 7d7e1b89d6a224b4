"""Starts a node under `ddpg-ros up`, `ros2 launch` or an actor, and monitors that supervisor."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

_PR_SET_PDEATHSIG = 1
_SUPERVISOR_VARIABLE = "DDPG_ROS_SUPERVISOR_PID"
# Like the installed executables, it must not import from the working directory.
_PROGRAM = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "from ddpg_ros.nodes.executables import run_node; sys.exit(run_node(sys.argv[1]))"
)


def add_supervisor_variable(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` for a node that must not move the robot without this process."""
    return {**environment, _SUPERVISOR_VARIABLE: str(os.getpid())}


def start_node_process(
    executable: str, ros_arguments: Sequence[str], environment: Mapping[str, str], **options: Any
) -> "subprocess.Popen[str]":
    """Start a node that this process supervises. `options` are passed to `subprocess.Popen`."""
    return subprocess.Popen(
        [sys.executable, "-u", "-c", _PROGRAM, executable, "--ros-args", *ros_arguments],
        env=add_supervisor_variable(environment),
        stdin=subprocess.DEVNULL,
        text=True,
        # The terminal's signals reach only the supervisor, which stops the nodes in order.
        start_new_session=True,
        **options,
    )


class SupervisorMonitor:
    """Reads the supervisor's process state, since SIGKILL and SIGSTOP cannot be forwarded."""

    def __init__(self) -> None:
        """Request SIGTERM on the supervisor's exit. Install the signal handlers first."""
        pid = os.environ.get(_SUPERVISOR_VARIABLE)
        self.is_supervised = pid is not None
        self._descriptor: int | None = None
        if self.is_supervised:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
            with suppress(FileNotFoundError):
                self._descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
            if self._read_state() in b"ZX":
                signal.raise_signal(signal.SIGTERM)

    def is_running(self) -> bool:
        """Return False while the supervisor is suspended, and after its exit."""
        return not self.is_supervised or self._read_state() not in b"TZX"

    def _read_state(self) -> bytes:
        with suppress(ProcessLookupError):
            if self._descriptor is not None:
                return os.pread(self._descriptor, 128, 0).rpartition(b") ")[2][:1]
        return b"X"
