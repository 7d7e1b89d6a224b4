"""Simulated sensors, which write the model's state to the messages of a robot's drivers."""

from array import array
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.errors import InputError, prefix_errors
from ddpg_ros.messages.types import import_message_type
from ddpg_ros.sim.mujoco.world import World
from ddpg_ros.task.schema.observation import Observation
from ddpg_ros.task.schema.sim import Lidar, MujocoSim
from ddpg_ros.task.schema.task import Task

_SCALAR_JOINT_TYPES = [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)]
_FIXED_FRAME = "odom"


class Sensor(NamedTuple):
    """A sensor topic, with the function that writes a measurement into a message."""

    topic: str
    type: Any
    rate_hz: float
    fill_message: Callable[[Any], None]


def create_sensors(world: World, task: Task, sim: MujocoSim) -> list[Sensor]:
    """Create every sensor that the model supports, on the task's topics where it has them."""
    sensors = []

    def add_sensor(
        name: str, type_name: str, fill_message: Callable[[Any], None], rate_hz: float | None = None
    ) -> None:
        source = _find_source(task, name, type_name)
        topic = source.topic if source else name
        sensors.append(
            Sensor(
                topic, import_message_type(type_name), rate_hz or sim.sensor_rate_hz, fill_message
            )
        )

    def find_site(key_path: str, site: str, name: str, type_name: str) -> int | None:
        with prefix_errors(key_path):
            is_required = site in world.list_names("site") or _find_source(task, name, type_name)
            return world.get_id("site", site) if is_required else None

    add_sensor("joint_states", "sensor_msgs/msg/JointState", _JointStateSensor(world, task))
    imu, scan, odom = "sensor_msgs/msg/Imu", "sensor_msgs/msg/LaserScan", "nav_msgs/msg/Odometry"
    if (site := find_site("sim.imu_site", sim.imu_site, "imu", imu)) is not None:
        add_sensor("imu", imu, partial(_fill_imu, world, site))
    if (site := find_site("sim.lidar.site", sim.lidar.site, "scan", scan)) is not None:
        add_sensor("scan", scan, _LidarSensor(world, site, sim.lidar), sim.lidar.rate_hz)
    with prefix_errors("sim.base"):
        free_bodies = world.model.jnt_bodyid[world.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        if sim.base or len(free_bodies):
            body = world.get_id("body", sim.base) if sim.base else int(free_bodies[0])
            add_sensor("odom", odom, partial(_fill_odometry, world, body))
        elif _find_source(task, "odom", odom):
            raise InputError("required for odometry, because no body has a free joint")
    add_sensor("contact", "std_msgs/msg/Bool", partial(_fill_contact, world))
    with prefix_errors("sim.tracked"):
        for name in sim.tracked:
            fill_message = partial(_fill_tracked, world, world.get_id("body", name))
            add_sensor(name, "geometry_msgs/msg/PoseStamped", fill_message)
    return sensors


def _find_source(task: Task, name: str, type_name: str) -> Observation | None:
    """Return the task's input for a sensor, matched by topic name or by an unambiguous type."""
    type_matches = [
        source
        for source in task.sources
        if import_message_type(source.type) is import_message_type(type_name)
    ]
    name_matches = [source for source in type_matches if source.topic.rpartition("/")[2] == name]
    is_unambiguous = type_name.startswith(("sensor_", "nav_"))
    return next(iter(name_matches or (type_matches if is_unambiguous else [])), None)


class _JointStateSensor:
    def __init__(self, world: World, task: Task) -> None:
        model, names = world.model, world.list_names("joint")
        joints = [
            index
            for index, name in enumerate(names)
            if name and model.jnt_type[index] in _SCALAR_JOINT_TYPES
        ]
        self._data = world.data
        self._names = [names[joint] for joint in joints]
        self._position_indices, self._velocity_indices = (
            model.jnt_qposadr[joints],
            model.jnt_dofadr[joints],
        )
        source = _find_source(task, "joint_states", "sensor_msgs/msg/JointState")
        with prefix_errors("observations"):
            for joint in (source and source.joints) or ():
                world.get_id("joint", joint)

    def __call__(self, message: Any) -> None:
        message.name = self._names
        message.position = array("d", self._data.qpos[self._position_indices].tobytes())
        message.velocity = array("d", self._data.qvel[self._velocity_indices].tobytes())
        message.effort = array("d", self._data.qfrc_actuator[self._velocity_indices].tobytes())


class _LidarSensor:
    def __init__(self, world: World, site: int, lidar: Lidar) -> None:
        self._world = world
        self._site = site
        self._lidar = lidar
        angles = np.linspace(-np.pi, np.pi, lidar.beams, endpoint=False)
        self._directions = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])

    def __call__(self, message: Any) -> None:
        model, data, lidar = self._world.model, self._world.data, self._lidar
        directions = self._directions @ data.site_xmat[self._site].reshape(3, 3).T
        ranges = np.empty(lidar.beams)
        mujoco.mj_multiRay(
            model,
            data,
            pnt=data.site_xpos[self._site],
            vec=directions.ravel(),
            geomgroup=None,
            flg_static=True,
            bodyexclude=model.site_bodyid[self._site] or -1,
            geomid=np.empty(lidar.beams, np.int32),
            dist=ranges,
            normal=None,
            nray=lidar.beams,
            cutoff=mujoco.mjMAXVAL,
        )
        ranges[(ranges < 0) | (ranges > lidar.range_max)] = np.inf
        ranges[ranges < lidar.range_min] = -np.inf
        message.header.frame_id = lidar.site
        message.angle_min, message.angle_increment = -np.pi, 2 * np.pi / lidar.beams
        message.angle_max = np.pi - message.angle_increment
        message.range_min, message.range_max = lidar.range_min, lidar.range_max
        message.scan_time = 1 / lidar.rate_hz
        message.ranges = array("f", ranges.astype(np.float32).tobytes())


def _fill_imu(world: World, site: int, message: Any) -> None:
    model, data, object_type = world.model, world.data, mujoco.mjtObj.mjOBJ_SITE
    orientation, acceleration = np.empty(4), np.empty(6)
    mujoco.mju_mat2Quat(orientation, data.site_xmat[site])
    mujoco.mj_rnePostConstraint(model, data)
    mujoco.mj_objectAcceleration(model, data, object_type, site, acceleration, 1)
    message.header.frame_id = model.site(site).name
    _set_vector(message.orientation, orientation)
    _set_vector(message.angular_velocity, world.compute_local_velocity(object_type, site)[0])
    _set_vector(message.linear_acceleration, acceleration[3:])


def _fill_odometry(world: World, body: int, message: Any) -> None:
    angular, linear = world.compute_local_velocity(mujoco.mjtObj.mjOBJ_XBODY, body)
    message.header.frame_id, message.child_frame_id = _FIXED_FRAME, world.model.body(body).name
    _set_pose(message.pose.pose, world, body)
    _set_vector(message.twist.twist.angular, angular)
    _set_vector(message.twist.twist.linear, linear)


def _fill_tracked(world: World, body: int, message: Any) -> None:
    message.header.frame_id = _FIXED_FRAME
    _set_pose(message.pose, world, body)


def _fill_contact(world: World, message: Any) -> None:
    message.data, world.has_contact = world.has_contact, False


def _set_pose(pose: Any, world: World, body: int) -> None:
    _set_vector(pose.position, world.data.xpos[body])
    _set_vector(pose.orientation, world.data.xquat[body])


def _set_vector(vector: Any, values: Array) -> None:
    """Set a Vector3, Point or Quaternion. MuJoCo orders quaternions as (w, x, y, z)."""
    for name, value in zip("wxyz"[-len(values) :], values.tolist(), strict=True):
        setattr(vector, name, value)
