"""Finds other publishers of a task's commands, and joints that have two publishers."""

from collections.abc import Iterator
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from ddpg_ros.messages.types import import_message_type
from ddpg_ros.nodes.common import topics
from ddpg_ros.nodes.common.serialized_subscription import SerializedSubscription, get_endpoint_gid
from ddpg_ros.task.schema.task import Task

_JOINT_STATE = "sensor_msgs/msg/JointState"
_SAMPLING_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
_UNKNOWN_NODE = "_NODE_NAME_UNKNOWN_"


class PublisherConflicts:
    """Monitors the publishers of a task's command and joint state topics."""

    def __init__(self, node: Node, task: Task) -> None:
        self._node = node
        self._command_topics = [
            node.resolve_topic_name(task.get_command_topic(key)) for key in task.actions
        ]
        self._joints_by_topic: dict[str, set[str]] = {}
        for source in task.observations.values():
            if source.joints:
                self._joints_by_topic.setdefault(source.topic, set()).update(source.joints)
        self._subscriptions: dict[str, SerializedSubscription] = {}
        self._published_joints: dict[tuple[str, bytes], set[str]] = {}

    def find_conflicts(self) -> list[str]:
        """Return one message per conflict. Call it periodically: it samples the joint states."""
        return [*self._find_command_conflicts(), *self._find_joint_conflicts()]

    def destroy(self) -> None:
        """Destroy the subscriptions. Call it before destroying the node."""
        for subscription in self._subscriptions.values():
            subscription.destroy()

    def _find_command_conflicts(self) -> Iterator[str]:
        node = self._node
        for topic in self._command_topics:
            names = set(map(get_full_node_name, node.get_publishers_info_by_topic(topic)))
            # Exclude this namespace's actor and guard by topic, since node names can be remapped.
            for own_topic in topics.HEARTBEAT, topics.GUARD_READY:
                own_endpoints = node.get_publishers_info_by_topic(
                    node.resolve_topic_name(own_topic)
                )
                names -= set(map(get_full_node_name, own_endpoints))
            for name in sorted(names):
                if not name.endswith(_UNKNOWN_NODE):
                    yield f"{topic}: {name} also publishes commands"

    def _find_joint_conflicts(self) -> Iterator[str]:
        for topic, joints in self._joints_by_topic.items():
            resolved_topic = self._node.resolve_topic_name(topic)
            endpoints = self._node.get_publishers_info_by_topic(resolved_topic)
            if len(endpoints) < 2:
                continue
            self._sample_joint_names(topic)
            publisher_by_joint: dict[str, str] = {}
            for endpoint in endpoints:
                name = get_full_node_name(endpoint)
                published_joints = self._published_joints.get(
                    (topic, get_endpoint_gid(endpoint)), set()
                )
                if shared_joints := sorted(published_joints & joints & publisher_by_joint.keys()):
                    yield (
                        f"{resolved_topic}: {publisher_by_joint[shared_joints[0]]} "
                        f"and {name} both publish the joint {', '.join(shared_joints)}"
                    )
                publisher_by_joint = dict.fromkeys(published_joints, name) | publisher_by_joint

    def _sample_joint_names(self, topic: str) -> None:
        joint_state = import_message_type(_JOINT_STATE)
        if topic not in self._subscriptions:
            self._subscriptions[topic] = SerializedSubscription(
                self._node, joint_state, topic, _SAMPLING_QOS
            )
        samples = self._subscriptions[topic].take_samples()
        newest_samples = {sample.publisher_gid: bytes(sample.cdr) for sample in samples}
        for gid, cdr in newest_samples.items():
            self._published_joints[topic, gid] = set(deserialize_message(cdr, joint_state).name)


def get_full_node_name(endpoint: Any) -> str:
    """Return the fully qualified node name of a `TopicEndpointInfo`."""
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"
