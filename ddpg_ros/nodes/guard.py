"""`ddpg_guard`: a watchdog that stops the robot when an armed actor's heartbeat times out."""

import math
import time
from array import array
from typing import NamedTuple

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Float64MultiArray, Int64, Int64MultiArray

from ddpg_ros.errors import InputError
from ddpg_ros.messages.encoders import Command
from ddpg_ros.nodes.common.dds_transport import disable_shared_memory
from ddpg_ros.nodes.common.guard_protocol import STOP_DELIVERY_TIMEOUT_S, HeartbeatCodec
from ddpg_ros.nodes.common.parameters import (
    NODE_OPTIONS,
    configure_sim_time,
    load_task_from_parameters,
)
from ddpg_ros.nodes.common.process import NodeProcess, create_steady_timer, create_warning_logger
from ddpg_ros.nodes.common.robot_port import RobotPort
from ddpg_ros.nodes.common.stop_repeater import REPEAT_DURATION_S, REPEAT_PERIOD_S
from ddpg_ros.nodes.common.topics import GUARD_FIRED, GUARD_READY, HEARTBEAT
from ddpg_ros.sim.registry import has_robot_interface
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.task_file import read_task

_CHECK_PERIOD_S = 0.01
_SLOW_REPEAT_PERIOD_S = 0.1
"""The slow repetition reaches a subscriber that is discovered late, or after an outage."""


class _ArmedActor(NamedTuple):
    received_at: float
    stop_command: Command


class Guard:
    """Acknowledges actor heartbeats, and stops the robot after `safety.hang_timeout_s`."""

    def __init__(self, node: Node, task: Task) -> None:
        self.robot = RobotPort(node, task)
        self.is_exiting = False
        """If set, armed heartbeats are not acknowledged, so actors stop before the guard exits."""
        self._node = node
        self._codec = HeartbeatCodec(node, task)
        self._timeout_s = task.hang_timeout_s
        self._warn = create_warning_logger(node)
        self._armed_actors: dict[int, _ArmedActor] = {}
        self._overdue_since: dict[int, float] = {}
        self._fired_ids: set[int] = set()
        """Actors that timed out and have not disarmed since."""
        self._stop_command: Command | None = None
        self._fired_at = self._stop_sent_at = self._repeat_until = -math.inf
        self._ready_publisher = node.create_publisher(
            Int64MultiArray, GUARD_READY, qos_profile_sensor_data
        )
        self._fired_publisher = node.create_publisher(Int64, GUARD_FIRED, 10)
        node.create_subscription(
            Float64MultiArray, HEARTBEAT, self._on_heartbeat, qos_profile_sensor_data
        )
        create_steady_timer(node, _CHECK_PERIOD_S, self._check_actors)

    @property
    def is_needed(self) -> bool:
        """An actor is armed, or the stop command is still being repeated."""
        return bool(self._armed_actors or self._stop_command)

    def _on_heartbeat(self, message: Float64MultiArray) -> None:
        try:
            actor_id, stop_values = self._codec.decode_heartbeat(message)
        except InputError as error:
            self._warn.log_rejection(f"Not guarding an actor with another task: {error}.")
            return
        now = time.monotonic()
        if stop_values is None:
            self._armed_actors.pop(actor_id, None)
            if actor_id in self._fired_ids:
                self._fired_ids.remove(actor_id)
                # The actor is alive, and delivers its own stop command.
                self._repeat_until = self._fired_at + REPEAT_DURATION_S
        elif actor_id in self._fired_ids:
            self._fired_publisher.publish(Int64(data=actor_id))
            return
        else:
            if actor_id not in self._armed_actors:
                self._node.get_logger().info("Guarding an active actor.")
            self._armed_actors[actor_id] = _ArmedActor(now, Command(stop_values, is_stop=True))
            # Without a reply the actor does not start, or stops.
            if self.is_exiting or now - self._fired_at < REPEAT_DURATION_S:
                return
            self._stop_command = None
        reply = [actor_id, self.robot.count_subscribers(), stop_values is not None]
        self._ready_publisher.publish(Int64MultiArray(data=array("q", reply)))

    def _check_actors(self) -> None:
        now = time.monotonic()
        self._overdue_since = {
            actor_id: self._overdue_since.get(actor_id, now)
            for actor_id, actor in self._armed_actors.items()
            if now - actor.received_at > self._timeout_s
        }
        for actor_id, overdue_since in self._overdue_since.items():
            # Not in the first check: if the guard itself was suspended, heartbeats are queued.
            if now - overdue_since > _CHECK_PERIOD_S / 2:
                self._stop_robot(actor_id, now)
        self.robot.poll_stop_service()
        self._repeat_stop_command(now)

    def _stop_robot(self, actor_id: int, now: float) -> None:
        self._stop_command = self._armed_actors.pop(actor_id).stop_command
        self._fired_ids.add(actor_id)
        self._fired_at, self._repeat_until = now, now + STOP_DELIVERY_TIMEOUT_S
        self._repeat_stop_command(now)
        self.robot.call_stop_service()
        self._fired_publisher.publish(Int64(data=actor_id))
        self._node.get_logger().error(
            f"Actor heartbeat timed out (safety.hang_timeout_s={self._timeout_s:g}): "
            "sent the stop command."
        )

    def _repeat_stop_command(self, now: float) -> None:
        """Repeat to reliable subscribers too: a command from the actor may still be in transit."""
        if now > self._repeat_until:
            self._stop_command = None
        elapsed_s = now - self._fired_at
        period_s = REPEAT_PERIOD_S if elapsed_s < REPEAT_DURATION_S else _SLOW_REPEAT_PERIOD_S
        if self._stop_command and now - self._stop_sent_at >= period_s:
            self._stop_sent_at = now
            self.robot.publish_command(self._stop_command)


def serve_node(process: NodeProcess) -> None:
    """Run the guard until a stop signal arrives and no actor depends on it."""
    with disable_shared_memory():
        node = Node("ddpg_guard", **NODE_OPTIONS)
    process.executor.add_node(node)
    # `read_task` does not resolve the task, so no user code runs in the guard.
    task, _ = load_task_from_parameters(node, read_task)
    if not has_robot_interface(task):
        raise InputError(f"a task with sim.{task.sim_kind} has no robot topics and needs no guard")
    configure_sim_time(node, task)
    guard = Guard(node, task)
    node.get_logger().info(
        f"Ready to stop the robot after {task.hang_timeout_s:g} s without a heartbeat."
    )
    process.spin_until(process.stop_requested)
    # The guard exits last: the actor may have received the same signal, and fail to stop the robot.
    guard.is_exiting = True
    deadline = time.monotonic() + STOP_DELIVERY_TIMEOUT_S + 2 * task.hang_timeout_s
    process.spin_until(lambda: not guard.is_needed or time.monotonic() > deadline)
    process.spin_until(lambda: not guard.robot.poll_stop_service())
