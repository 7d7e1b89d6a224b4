"""Discovers the topics and services of a running robot, for `ddpg-ros init`."""

import re
import time
from contextlib import suppress
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from ddpg_ros.errors import InputError
from ddpg_ros.messages.types import import_message_type
from ddpg_ros.nodes.common.process import NodeProcess, create_steady_timer
from ddpg_ros.nodes.common.topics import LATCHED_QOS
from ddpg_ros.nodes.tools.task_draft import GraphSnapshot, Topic

_DISCOVERY_PERIOD_S = 0.2
_INFRASTRUCTURE_TOPICS = re.compile(
    r"/(rosout|parameter_events|tf|tf_static|diagnostics.*)$|/ddpg/"
)
# Too large for a vector observation, or to transfer over Wi-Fi only for sampling.
_LARGE_MESSAGE_TYPES = re.compile(r"Image|PointCloud|OccupancyGrid|Marker")


def inspect_graph(process: NodeProcess, node: Node, seconds: float) -> GraphSnapshot:
    """Sample the topics for `seconds`, without publishing. Names are relative to the namespace."""
    topics: dict[str, Topic] = {}
    subscribed_names: set[str] = set()

    def on_message(topic: Topic, message: Any) -> None:
        topic.receive_times.append(time.monotonic())
        topic.sample = message
        if topic.type.endswith("/JointState"):
            topic.joints |= dict.fromkeys(message.name)

    def discover_topics() -> None:
        for name, (type_name, *_) in node.get_topic_names_and_types():
            if _INFRASTRUCTURE_TOPICS.search(name):
                continue
            topic = topics.setdefault(name, Topic(name, type_name))
            publishers = node.get_publishers_info_by_topic(name)
            topic.has_publishers = bool(publishers)
            topic.is_latched = any(
                publisher.qos_profile.durability == LATCHED_QOS.durability
                for publisher in publishers
            )
            topic.has_subscribers = node.count_subscribers(name) > (name in subscribed_names)
            if (
                publishers
                and name not in subscribed_names
                and not _LARGE_MESSAGE_TYPES.search(type_name)
            ):
                qos = LATCHED_QOS if topic.is_latched else qos_profile_sensor_data
                # A type that is not installed here is only listed.
                with suppress(InputError):
                    node.create_subscription(
                        import_message_type(type_name), name, partial(on_message, topic), qos
                    )
                    subscribed_names.add(name)

    create_steady_timer(node, _DISCOVERY_PERIOD_S, discover_topics)
    deadline = time.monotonic() + seconds
    process.spin_until(lambda: process.stop_requested() or time.monotonic() > deadline)
    namespace = node.get_namespace().rstrip("/") + "/"
    for topic in topics.values():
        topic.name = topic.name if namespace == "/" else topic.name.removeprefix(namespace)
    services = {
        name if namespace == "/" else name.removeprefix(namespace): type_names[0]
        for name, type_names in node.get_service_names_and_types()
    }
    return GraphSnapshot(sorted(topics.values(), key=lambda topic: topic.name), services)
