"""`ddpg-ros up`: starts the nodes of a task without `ros2 launch`."""

import signal
import time
from argparse import Namespace
from contextlib import suppress

from ddpg_ros.bringup.plan import LEARNER, LaunchPlan, create_launch_plan, require_rclpy
from ddpg_ros.bringup.supervisor import Supervisor
from ddpg_ros.cli.progress import Progress
from ddpg_ros.cli.summary import print_run_summary
from ddpg_ros.errors import InputError, RunError
from ddpg_ros.signals import StopRequest
from ddpg_ros.storage.files import decode_file
from ddpg_ros.storage.payload import parse_json
from ddpg_ros.transport.status import Status

_POLL_PERIOD_S = 0.1


def run_command(arguments: Namespace) -> None:
    """Run the nodes until one exits or a stop signal arrives, then summarise the run."""
    plan = create_launch_plan(
        arguments.task,
        arguments.set,
        arguments.run_dir,
        arguments.namespace,
        arguments.network,
        arguments.role,
        arguments.actors,
    )
    require_rclpy()
    if LEARNER in plan.executables:
        plan.directory.acquire_lock().close()
    discovery_scope = "on localhost only" if plan.isolated else "on the ROS network"
    print(
        f"Starting {', '.join(plan.executables)} in {plan.namespace}, {discovery_scope}", flush=True
    )

    stop_requested = StopRequest()
    previous_status = _read_status(plan)
    with Progress(plan.task.steps) as progress:

        def show_progress() -> None:
            status = _read_status(plan)
            if status and (previous_status is None or status.start > previous_status.start):
                progress.show_status(status)

        with Supervisor(plan, progress.print_message) as supervisor:
            while not supervisor.get_exit_statuses() and not stop_requested():
                time.sleep(_POLL_PERIOD_S)
                show_progress()
        show_progress()

    for name, status in supervisor.get_exit_statuses():
        # A node that is still starting has not installed its SIGTERM handler yet.
        if status not in (0, -signal.SIGTERM):
            cause = (
                f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
            )
            raise (InputError if status == 2 else RunError)(
                f"{name} {cause}, so all nodes were stopped"
            )
    if LEARNER in plan.executables and plan.directory.policy.exists():
        print_run_summary(plan.task, plan.directory, arguments)


def _read_status(plan: LaunchPlan) -> Status | None:
    with suppress(InputError):
        return decode_file(lambda text: parse_json(Status, text), plan.directory.status)
    return None
