"""Subscriptions to a task's input topics that are compatible with any publisher's QoS."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, qos_profile_sensor_data

from ddpg_ros.messages.types import import_message_type
from ddpg_ros.nodes.common.process import create_steady_timer
from ddpg_ros.nodes.common.topics import LATCHED_QOS, RELIABLE_QOS
from ddpg_ros.task.schema.task import Task

_GRAPH_POLL_PERIOD_S = 0.2
_EVENT_QOS = QoSProfile(depth=100, reliability=qos_profile_sensor_data.reliability)


def create_latched_subscription(
    node: Node, message_type: Any, topic: str, on_message: Callable[[Any], None]
) -> None:
    """Subscribe once a transient-local publisher exists: a volatile one would log a QoS warning."""

    def poll_publishers() -> None:
        publishers = node.get_publishers_info_by_topic(node.resolve_topic_name(topic))
        if any(info.qos_profile.durability == LATCHED_QOS.durability for info in publishers):
            timer.cancel()
            node.create_subscription(message_type, topic, on_message, LATCHED_QOS)

    timer = create_steady_timer(node, _GRAPH_POLL_PERIOD_S, poll_publishers)


def subscribe_observations(
    node: Node, task: Task, on_message: Callable[[str, bool, Any], None]
) -> None:
    """Subscribe to every topic in `task.sources`, with `on_message(topic, latched, message)`."""
    observation_topics = {source.topic for source in task.observations.values()}
    sources = task.sources
    latchable_topics = {source.topic for source in sources if source.is_persistent_if_latched}
    for topic, type_name in {source.topic: source.type for source in sources}.items():
        message_type = import_message_type(type_name)
        # Best effort matches every publisher, but no step of `control.stepping` may be lost.
        qos = qos_profile_sensor_data if topic in observation_topics else _EVENT_QOS
        qos = RELIABLE_QOS if task.control.stepping else qos
        node.create_subscription(message_type, topic, partial(on_message, topic, False), qos)
        # A second subscription to the trigger topic would run two steps per message.
        if topic in latchable_topics and not (task.trigger and topic == task.trigger.topic):
            create_latched_subscription(node, message_type, topic, partial(on_message, topic, True))
