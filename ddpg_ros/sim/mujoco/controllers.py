"""Simulated ros2_control controllers, which convert command messages to actuator controls."""

from typing import Any

import mujoco
import numpy as np

from ddpg_ros.arrays import Array, is_all_finite
from ddpg_ros.errors import InputError, prefix_errors
from ddpg_ros.messages.command_decoder import CommandDecoder
from ddpg_ros.messages.decoders import UnusableMessageError, get_stamp_ns
from ddpg_ros.messages.types import import_message_type
from ddpg_ros.sim.mujoco.world import World
from ddpg_ros.task.schema.action import Action
from ddpg_ros.task.schema.sim import MujocoSim
from ddpg_ros.task.schema.task import Task

_DRIVE_TIMEOUT_NS = 500_000_000


class Controller:
    """Forwards command elements to actuators, which hold the last command indefinitely."""

    def __init__(self, world: World, action: Action, actuators: list[int]) -> None:
        self.topic = action.topic
        self.type = import_message_type(action.type)
        self.actuators = actuators
        self._has_joint_names = action.has_joint_names
        self._controls = world.data.ctrl
        self._read_command = CommandDecoder(action).decode_message

    def receive_command(self, message: Any, now_ns: int) -> None:
        """Set the actuator controls from `message`, or raise InputError if it is invalid."""
        try:
            values = self._read_command(message)
        except UnusableMessageError as error:
            raise InputError(f"the message {error}") from None
        self._set_controls(values[: len(self.actuators)] if self._has_joint_names else values)

    def enforce_timeout(self, now_ns: int) -> None:
        """Do nothing: this controller has no command timeout."""

    def _set_controls(self, values: Array) -> None:
        if len(values) != len(self.actuators) or not is_all_finite(values):
            raise InputError(f"expected {len(self.actuators)} finite values, got {values.tolist()}")
        self._controls[self.actuators] = values


class DriveController(Controller):
    """A differential-drive controller, which rejects stale commands and stops on a timeout."""

    def __init__(self, world: World, action: Action, sim: MujocoSim) -> None:
        if (drive := sim.drive) is None:
            raise InputError("a Twist needs `sim.drive`, which names the wheels")
        super().__init__(world, action, _find_actuators(world, drive.left + drive.right))
        wheel_signs = np.array([-1] * len(drive.left) + [1] * len(drive.right))
        self._wheel_offsets = wheel_signs * drive.wheel_separation / 2
        self._wheel_radius = drive.wheel_radius
        self._last_command_ns = 0

    def receive_command(self, message: Any, now_ns: int) -> None:
        """Set the wheel velocities from a Twist, or raise InputError if it is stale or invalid."""
        if 0 < get_stamp_ns(message) < now_ns - _DRIVE_TIMEOUT_NS:
            raise InputError(f"header.stamp is more than {_DRIVE_TIMEOUT_NS / 1e9:g} s old")
        twist = getattr(message, "twist", message)
        self._set_controls(
            (twist.linear.x + self._wheel_offsets * twist.angular.z) / self._wheel_radius
        )
        self._last_command_ns = now_ns

    def enforce_timeout(self, now_ns: int) -> None:
        """Stop the wheels if the last command is older than the timeout."""
        if now_ns - self._last_command_ns > _DRIVE_TIMEOUT_NS:
            self._controls[self.actuators] = 0


def create_controllers(world: World, task: Task, sim: MujocoSim) -> list[Controller]:
    """Create one controller per action group.

    Groups without `joints` are assigned the remaining actuators, in order.
    """
    controllers: list[Controller] = []
    groups_without_joints = [
        action for action in task.actions.values() if not (action.joints or action.is_twist)
    ]
    for key_path, action in task.actions.items():
        with prefix_errors(key_path):
            if action.is_twist:
                controllers.append(DriveController(world, action, sim))
            elif action.joints:
                controllers.append(Controller(world, action, _find_actuators(world, action.joints)))
    assigned = {actuator for controller in controllers for actuator in controller.actuators}
    unassigned = [actuator for actuator in range(world.model.nu) if actuator not in assigned]
    if groups_without_joints and (
        element_count := sum(len(action.low) for action in groups_without_joints)
    ) != len(unassigned):
        raise InputError(
            f"action: {element_count} elements for {len(unassigned)} actuators; set `joints`"
        )
    for action in groups_without_joints:
        controllers.append(Controller(world, action, unassigned[: len(action.low)]))
        unassigned = unassigned[len(action.low) :]
    return controllers


def _find_actuators(world: World, joints: list[str]) -> list[int]:
    model, actuators = world.model, []
    for joint in joints:
        targets_joint = model.actuator_trnid[:, 0] == world.get_id("joint", joint)
        matches = np.flatnonzero(
            targets_joint & (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
        )
        if not len(matches):
            raise InputError(f"no actuator of the model drives the joint '{joint}'")
        actuators.append(int(matches[0]))
    return actuators
