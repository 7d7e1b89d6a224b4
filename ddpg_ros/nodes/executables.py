"""The nodes' entry points, which set up signals and the interpreter before the slow imports."""

import os
import signal
from functools import partial
from importlib import import_module

from ddpg_ros.bringup.supervision import SupervisorMonitor
from ddpg_ros.errors import run_program
from ddpg_ros.signals import StopRequest
from ddpg_ros.startup import prepare_process

_NODE_MODULES = {
    "ddpg_actor": "actor.node",
    "ddpg_learner": "learner.node",
    "ddpg_guard": "guard",
    "ddpg_gym_bridge": "bridges.gym",
    "ddpg_mujoco_bridge": "bridges.mujoco",
}


def run_node(executable: str) -> int:
    """Run the node `executable`, such as `ddpg_actor`, and return its exit status."""
    stop_requested = StopRequest()
    prepare_process()
    supervisor = SupervisorMonitor()
    if executable == "ddpg_guard":
        # The guard must outlive a signal that suspends or kills the actor's process group.
        for signal_number in signal.SIGTSTP, signal.SIGTTOU:
            signal.signal(signal_number, signal.SIG_IGN)
        if supervisor.is_supervised and os.getpgrp() != os.getpid():
            os.setsid()
    from ddpg_ros.nodes.common.process import NodeProcess

    node_module = import_module(f"ddpg_ros.nodes.{_NODE_MODULES[executable]}")

    def main() -> None:
        with NodeProcess(stop_requested, supervisor) as process:
            node_module.serve_node(process)

    return run_program(executable, main)


actor = partial(run_node, "ddpg_actor")
learner = partial(run_node, "ddpg_learner")
guard = partial(run_node, "ddpg_guard")
gym_bridge = partial(run_node, "ddpg_gym_bridge")
mujoco_bridge = partial(run_node, "ddpg_mujoco_bridge")
