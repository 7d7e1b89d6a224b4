"""The commands that call a service of the actor or the learner."""

from argparse import Namespace

from ddpg_ros.bringup.plan import require_rclpy
from ddpg_ros.errors import RunError

_NODE_AND_SUCCESS_MESSAGE = {
    "activate": ("actor", "The actor is active."),
    "deactivate": ("actor", "The actor is inactive."),
    "clear-estop": ("actor", "The e-stop is clear. The robot stays stopped until `activate`."),
    "freeze": ("learner", "The policy is frozen. Actors continue to explore with it."),
    "resume": ("learner", "Training has resumed."),
    "roll-back": ("learner", "The best evaluated policy is restored."),
}


def run_command(arguments: Namespace) -> None:
    """Call the service named by `arguments.command`. Raise RunError if it is rejected."""
    require_rclpy()
    from ddpg_ros.nodes.tools.operator import call_trigger_service

    node_name, success_message = _NODE_AND_SUCCESS_MESSAGE[arguments.command]
    if rejection_reason := call_trigger_service(
        arguments.namespace, f"ddpg_{node_name}", arguments.command.replace("-", "_")
    ):
        if arguments.command == "deactivate":
            raise RunError(f"the robot may still be moving: {rejection_reason}")
        raise RunError(f"the {node_name} rejected {arguments.command}: {rejection_reason}")
    print(success_message)
