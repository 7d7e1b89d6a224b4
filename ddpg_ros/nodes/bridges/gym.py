"""`ddpg_gym_bridge`: serves a Gymnasium environment on a step topic and a command topic."""

from array import array
from contextlib import closing

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray

from ddpg_ros.arrays import is_all_finite
from ddpg_ros.errors import InputError
from ddpg_ros.nodes.common.parameters import (
    NODE_OPTIONS,
    derive_node_seed,
    load_task_from_parameters,
)
from ddpg_ros.nodes.common.process import NodeProcess, create_steady_timer, create_warning_logger
from ddpg_ros.nodes.common.topics import RELIABLE_QOS
from ddpg_ros.sim.gym.world import ID, GymWorld
from ddpg_ros.sim.in_process import derive_training_seed
from ddpg_ros.task.schema.task import Task

_REPUBLISH_PERIOD_S = 0.1


class GymBridge:
    """Steps `world` on each command in lock-step, or else on a timer, and publishes each step."""

    def __init__(self, node: Node, task: Task, world: GymWorld) -> None:
        assert task.trigger is not None
        self._node = node
        self._task = task
        self._world = world
        self._warning_logger = create_warning_logger(node)
        self._command = self._stop_command = np.array(task.command.stop)
        self._clock_started = False
        self._has_stepped = False
        self._step_publisher = node.create_publisher(
            Float64MultiArray, task.trigger.topic, RELIABLE_QOS
        )
        self._command_subscription = node.create_subscription(
            Float64MultiArray, task.get_command_topic("action"), self._on_command, RELIABLE_QOS
        )
        create_steady_timer(node, _REPUBLISH_PERIOD_S, self._republish_step)
        if not task.lockstep:
            node.create_timer(task.period_s, self._on_step_timer)

    def _on_command(self, message: Float64MultiArray) -> None:
        data = np.array(message.data)
        if len(data) != 1 + len(self._command) or not is_all_finite(data):
            self._warning_logger.log_rejection(
                f"{self._command_subscription.topic_name}: Refused a command: expected a step id "
                f"and {len(self._command)} finite values, got {len(data)} values in total"
            )
            return
        self._command = data[1:]
        if not self._task.lockstep:
            # Real-time stepping starts at the first command, so no step precedes the actor.
            self._clock_started = True
        elif data[0] == self._world.data[ID]:
            self._step_world()

    def _on_step_timer(self) -> None:
        if self._clock_started:
            self._step_world()

    def _step_world(self) -> None:
        world = self._world
        if world.is_episode_over:
            self._command = self._stop_command
            if not self._task.training:
                self._node.get_logger().info(f"Episode return {world.episode_return:.1f}")
        world.execute_command(self._command)
        self._has_stepped = True
        self._publish_step()

    def _republish_step(self) -> None:
        """Republish the pending step for an actor that starts late or restarts."""
        if not self._has_stepped and not self._clock_started:
            self._publish_step()
        self._has_stepped = False

    def _publish_step(self) -> None:
        self._step_publisher.publish(Float64MultiArray(data=array("d", self._world.data.tobytes())))


def serve_node(process: NodeProcess) -> None:
    """Run the bridge node until a stop is requested."""
    node = Node("ddpg_gym_bridge", **NODE_OPTIONS)
    process.executor.add_node(node)
    task, directory = load_task_from_parameters(node)
    task = derive_node_seed(node, task)
    if task.sim_kind != "gym":
        raise InputError(f"the bridge needs a task with `sim: {{gym: ID}}`, not {task.sim_kind}")
    weights = directory.load_initial_weights(task)
    with closing(GymWorld(task)) as world:
        world.reset(derive_training_seed(task, weights.origin.transitions if weights else 0))
        GymBridge(node, task, world)
        node.get_logger().info(
            f"Ready to step {'in lock-step' if task.lockstep else 'in real time'}."
        )
        process.spin_until(process.stop_requested)
