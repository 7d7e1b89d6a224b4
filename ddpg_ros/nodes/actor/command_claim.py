"""Mutual exclusion between actors that share a command topic, in any namespace."""

import math
import os
import secrets
import time
from array import array
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Float64MultiArray

from ddpg_ros.bringup.dds_environment import is_localhost_discovery
from ddpg_ros.nodes.actor.host_lock import HostLock
from ddpg_ros.nodes.common.topics import COMMAND_CLAIM
from ddpg_ros.task.schema.task import Task

_DISCOVERY_S = 3.5
"""Longer than the period at which Fast DDS announces a participant by default."""
_CLAIM_DURATION_S = 0.15
_LEASE_MARGIN_S = 1.5
"""Added to `safety.hang_timeout_s`, so that a dead owner's guard finishes stopping the robot.

`Interlocks` requires the lease to be longer than `safety.hang_timeout_s`.
"""


class ClaimState(IntEnum):
    """An actor's ownership of its command topics. The values are published."""

    IDLE = 0
    CLAIMING = 1
    OWNING = 2
    STOPPING = 3


class _Peer(NamedTuple):
    state: int
    expires_at: float
    topic: str


class CommandClaim:
    """Each actor publishes `[id, state, lease in seconds]` below each resolved command topic.

    Since discovery can take seconds, the actors of one host also share a lock for each topic.
    """

    def __init__(self, node: Node, task: Task) -> None:
        self._state = ClaimState.IDLE
        # Start time in milliseconds, so that the older actor has priority in simultaneous claims.
        self._id = time.time_ns() // 10**6 * 1000 + secrets.randbelow(1000)
        self._lease_s = task.hang_timeout_s + _LEASE_MARGIN_S
        self._peers: dict[float, _Peer] = {}
        self._published_at = self._claimed_at = time.monotonic()
        is_single_host = is_localhost_discovery() and not os.environ.get("ROS_STATIC_PEERS")
        self._discovered_at = time.monotonic() + (0 if is_single_host else _DISCOVERY_S)
        self._locks: dict[str, HostLock] = {}
        self._publishers = []
        qos = qos_profile_sensor_data
        for key_path in task.actions:
            topic = node.resolve_topic_name(task.get_command_topic(key_path))
            self._locks[topic] = HostLock(f"{node.context.get_domain_id()}{topic}")
            claim_topic, on_claim = f"{topic}/{COMMAND_CLAIM}", partial(self._on_claim, topic)
            self._publishers.append(node.create_publisher(Float64MultiArray, claim_topic, qos))
            node.create_subscription(Float64MultiArray, claim_topic, on_claim, qos)

    @property
    def is_owner(self) -> bool:
        """Whether this actor owns the topics; False after a suspension longer than the lease."""
        is_renewed = time.monotonic() - self._published_at < self._lease_s
        return self._state is ClaimState.OWNING and is_renewed

    def find_conflict(self) -> str | None:
        """Return a message if another actor owns a command topic or has an earlier claim."""
        contested_topics = [topic for topic, lock in self._locks.items() if lock.is_held_by_other()]
        contested_topics += [
            peer.topic
            for peer_id, peer in self._get_live_peers().items()
            if peer.state == ClaimState.OWNING
            or (peer.state == ClaimState.STOPPING and self._state is ClaimState.OWNING)
            or (peer.state == self._state == ClaimState.CLAIMING and peer_id < self._id)
        ]
        return f"another actor is active on {contested_topics[0]}" if contested_topics else None

    def pop_expired_owner(self) -> bool:
        """Return True once after the lease of an owner expires without a stop command."""
        peers, self._peers = self._peers, self._get_live_peers()
        expired_ids = peers.keys() - self._peers.keys()
        return any(peers[peer_id].state == ClaimState.OWNING for peer_id in expired_ids)

    def update_state(self, is_active: bool, is_stopping: bool) -> None:
        """Advance this actor's state and publish it."""
        now = time.monotonic()
        if not (is_active and all(lock.acquire() for lock in self._locks.values())):
            for lock in self._locks.values():
                lock.release()
            was_owner = self._state in (ClaimState.OWNING, ClaimState.STOPPING)
            self._state = ClaimState.STOPPING if was_owner and is_stopping else ClaimState.IDLE
        elif not self.is_owner:
            if self._state is not ClaimState.CLAIMING:
                self._state, self._claimed_at = ClaimState.CLAIMING, now
            if self._is_uncontested(now):
                self._state = ClaimState.OWNING
        self._published_at = now
        for publisher in self._publishers:
            # One subscription is this actor's own.
            if publisher.get_subscription_count() > 1:
                data = array("d", [self._id, self._state, self._lease_s])
                publisher.publish(Float64MultiArray(data=data))

    def _is_uncontested(self, now: float) -> bool:
        peers = self._get_live_peers().values()
        if now < self._discovered_at or any(peer.state != ClaimState.IDLE for peer in peers):
            return False
        return not peers or now - self._claimed_at >= _CLAIM_DURATION_S

    def _get_live_peers(self) -> dict[float, _Peer]:
        now = time.monotonic()
        return {peer_id: peer for peer_id, peer in self._peers.items() if now < peer.expires_at}

    def _on_claim(self, topic: str, message: Float64MultiArray) -> None:
        if len(message.data) == 3 and all(map(math.isfinite, message.data)):
            peer_id, state, lease_s = message.data
            if peer_id != self._id:
                self._peers[peer_id] = _Peer(int(state), time.monotonic() + lease_s, topic)
