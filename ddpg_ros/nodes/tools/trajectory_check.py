"""Checks whether ros2_control's trajectory controller would accept a task's commands."""

from collections.abc import Iterator
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python

from ddpg_ros.nodes.common.process import NodeProcess
from ddpg_ros.nodes.common.publisher_conflicts import get_full_node_name
from ddpg_ros.nodes.tools.operator import call_service
from ddpg_ros.task.schema.action import Action
from ddpg_ros.task.schema.task import Task

_PARTIAL_JOINTS = "allow_partial_joints_goal"
_INTEGRATION = "allow_integration_in_goal_trajectories"
_FINAL_VELOCITY = "allow_nonzero_velocity_at_trajectory_end"
_PARAMETER_NAMES = _PARTIAL_JOINTS, "joints", "command_interfaces", _INTEGRATION, _FINAL_VELOCITY
_TIMEOUT_S = 3.0


def find_controller_rejections(process: NodeProcess, node: Node, task: Task) -> Iterator[str]:
    """Yield why a controller would drop each message. Other kinds of subscriber are skipped."""
    for key_path, action in task.actions.items():
        if action.type_name == "JointTrajectory":
            topic = node.resolve_topic_name(task.get_command_topic(key_path))
            endpoints = node.get_subscriptions_info_by_topic(topic)
            for name in sorted(set(map(get_full_node_name, endpoints))):
                if parameters := _request_parameters(process, node, name):
                    for reason in _find_rejections(action, parameters):
                        yield f"{topic}: {name} rejects {reason}"


def _find_rejections(action: Action, parameters: dict[str, Any]) -> Iterator[str]:
    joints, controller_joints = set(action.joints or ()), set(parameters["joints"] or ())
    if unknown_joints := sorted(joints - controller_joints):
        yield (
            f"the joint {', '.join(unknown_joints)}: "
            f"it controls {', '.join(sorted(controller_joints))}"
        )
    if (missing_joints := sorted(controller_joints - joints)) and not parameters[_PARTIAL_JOINTS]:
        yield f"commands without the joint {', '.join(missing_joints)}: {_PARTIAL_JOINTS} is false"
    if "position" not in action.field_paths:
        if "velocity" not in action.field_paths:
            yield "points without positions or velocities"
        elif not parameters[_INTEGRATION]:
            yield f"points without positions: {_INTEGRATION} is false"
    if "velocity" in action.field_paths and parameters[_FINAL_VELOCITY] is False:
        yield f"a final velocity: {_FINAL_VELOCITY} is false"
    if "effort" in action.field_paths and "effort" not in (parameters["command_interfaces"] or ()):
        yield "effort: it is not among its command_interfaces"


def _request_parameters(process: NodeProcess, node: Node, node_name: str) -> dict[str, Any] | None:
    """Return None unless the node responds and has the parameters of a trajectory controller."""
    client = node.create_client(GetParameters, f"{node_name}/get_parameters")
    parameters = {}
    # One request per parameter, since one undeclared name fails the entire request.
    for name in _PARAMETER_NAMES:
        response = call_service(process, client, GetParameters.Request(names=[name]), _TIMEOUT_S)
        values = response.values if response else []
        parameters[name] = parameter_value_to_python(values[0]) if values else None
        if parameters[_PARTIAL_JOINTS] is None:
            return None
    return parameters
