"""Start the child processes of a benchmark, and isolate their ROS traffic."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


def restrict_ros_to_localhost():
    """Limit this process and its children to localhost discovery in a random ROS domain."""
    for name in "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER":
        os.environ.pop(name, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_DOMAIN_ID"] = str(1 + secrets.randbelow(101))
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


def build_cli_command(*arguments, assignments=()):
    """Return the command line of `ddpg-ros`, with a `--set` for each `KEY=VALUE` assignment."""
    options = [f"--set={assignment}" for assignment in assignments]
    return [Path(sys.executable).with_name("ddpg-ros"), *map(str, arguments), *options]


def build_node_command(executable, log_level="info", **parameters):
    """Return the command line of the node `executable` with the given ROS parameters."""
    command = [Path(sys.executable).with_name(executable), "--ros-args", "--log-level", log_level]
    for name, value in parameters.items():
        command += ["-p", f"{name}:={value}"]
    return command


def run_cli(*arguments, assignments=(), cwd=None):
    """Run `ddpg-ros` without output. If it fails, exit with its standard error."""
    command = build_cli_command(*arguments, assignments=assignments)
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"ddpg-ros {arguments[0]} exited with {result.returncode}:\n{result.stderr}")


@contextmanager
def start_process(command, **options):
    """Yield a `subprocess.Popen` in text mode, and terminate it when the context exits."""
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()
