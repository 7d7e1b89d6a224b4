"""`ddpg_mujoco_bridge`: serves an MJCF model on a robot's topics, without lock-step."""

import time
from functools import partial
from typing import TYPE_CHECKING, Any

from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger

from ddpg_ros.errors import InputError
from ddpg_ros.messages.values import set_time
from ddpg_ros.nodes.common.parameters import (
    NODE_OPTIONS,
    derive_node_seed,
    load_task_from_parameters,
    set_use_sim_time,
)
from ddpg_ros.nodes.common.process import NodeProcess, create_steady_timer, create_warning_logger
from ddpg_ros.nodes.common.topics import COMMAND_QOS
from ddpg_ros.sim.in_process import derive_training_seed, require_built_in_simulator

if TYPE_CHECKING:
    from ddpg_ros.sim.mujoco.display import Display
    from ddpg_ros.sim.mujoco.robot import SimulatedRobot

_GRAPH_POLL_PERIOD_S = 0.1
_SPEED_WINDOW_S = 10.0


class MujocoBridge:
    """Advances `robot` on a timer, publishes its sensors and `/clock`, and serves its reset."""

    def __init__(
        self, node: Node, robot: "SimulatedRobot", display: "Display", reset_service: str
    ) -> None:
        self._node = node
        self._robot = robot
        self._display = display
        self._warning_logger = create_warning_logger(node)
        self._clock = Clock()
        self._clock_publisher = node.create_publisher(Clock, "/clock", 1)
        self._sensor_publishers = {
            sensor.topic: node.create_publisher(sensor.type, sensor.topic, 5)
            for sensor in robot.sensors
        }
        self._subscribed_topics: set[str] = set()
        self._speed_window_start = time.monotonic(), 0
        for topic, message_type in robot.input_types.items():
            node.create_subscription(
                message_type, topic, partial(self._on_command, topic), COMMAND_QOS
            )
        node.create_service(Trigger, reset_service, self._on_reset_request)
        # Missed ticks are skipped: a catch-up burst would run faster than the other nodes.
        create_steady_timer(node, robot.tick_ns / 1e9 / robot.sim.speed, self._on_tick_timer)
        create_steady_timer(node, _GRAPH_POLL_PERIOD_S, self._update_subscribed_topics)
        create_steady_timer(node, _SPEED_WINDOW_S, self._check_real_time_factor)

    def _on_tick_timer(self) -> None:
        messages = self._robot.advance_tick(self._subscribed_topics)
        set_time(self._clock.clock, self._robot.now_ns)
        self._clock_publisher.publish(self._clock)
        for topic, message in messages:
            self._sensor_publishers[topic].publish(message)
        self._display.update_display()

    def _on_command(self, topic: str, message: Any) -> None:
        try:
            self._robot.receive_message(topic, message)
        except InputError as error:
            self._warning_logger.log_rejection(
                f"{self._node.resolve_topic_name(topic)}: Refused a command: {error}"
            )

    def _on_reset_request(self, _: Any, response: Any) -> Any:
        self._robot.world.reset()
        response.success = True
        return response

    def _update_subscribed_topics(self) -> None:
        self._subscribed_topics = {
            topic
            for topic, publisher in self._sensor_publishers.items()
            if publisher.get_subscription_count()
        }

    def _check_real_time_factor(self) -> None:
        (start_s, start_ns), self._speed_window_start = (
            self._speed_window_start,
            (time.monotonic(), self._robot.now_ns),
        )
        speed = (self._robot.now_ns - start_ns) / 1e9 / (time.monotonic() - start_s)
        if speed < 0.8 * self._robot.sim.speed:
            self._warning_logger(
                "slow",
                f"The simulation runs at only {speed:.2g} times real time, "
                f"below sim.speed = {self._robot.sim.speed:g}.",
            )


def serve_node(process: NodeProcess) -> None:
    """Run the bridge node until a stop is requested."""
    node = Node("ddpg_mujoco_bridge", **NODE_OPTIONS)
    process.executor.add_node(node)
    task, directory = load_task_from_parameters(node)
    task = derive_node_seed(node, task)
    set_use_sim_time(node, False)
    if task.sim_kind != "mujoco":
        raise InputError(
            f"the bridge needs a task with `sim: {{mujoco: FILE}}`, not {task.sim_kind}"
        )
    require_built_in_simulator(task, "the bridge")
    from ddpg_ros.sim.mujoco.display import Display
    from ddpg_ros.sim.mujoco.robot import RESET_SERVICE, SimulatedRobot

    weights = directory.load_initial_weights(task)
    robot = SimulatedRobot(
        task, derive_training_seed(task, weights.origin.transitions if weights else 0)
    )
    with Display(robot) as display:
        MujocoBridge(node, robot, display, RESET_SERVICE)
        node.get_logger().info(f"Ready to simulate at {robot.sim.speed:g} times real time.")
        process.spin_until(process.stop_requested)
