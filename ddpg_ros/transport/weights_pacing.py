"""Limits the publication rate of weights: on a lossy link, new ones abort those in transit."""

import math

from ddpg_ros.data.transitions import Source, Transitions

_PEER_TIMEOUT_S = 2.0
_DELIVERY_TIMEOUT_S = 2.0
_MIN_BYTES_PER_S = 100_000


class WeightsPacing:
    """Uses the `policy_version` of an actor's transitions as its acknowledgement of weights.

    Each `now` is a monotonic time in seconds.
    """

    def __init__(self) -> None:
        self._version = -1
        self._deadline = -math.inf
        self._received_at: dict[str, float] = {}
        """The time of each actor's last batch."""
        self._outdated_received_at: dict[str, float] = {}
        """The same, for the actors that have not yet used the newest version."""

    def record_publication(self, version: int, size: int, now: float) -> None:
        """Record that the weights of `version`, `size` bytes long, were published."""
        self._version = version
        self._deadline = now + _DELIVERY_TIMEOUT_S + size / _MIN_BYTES_PER_S
        self._received_at = {
            actor: received_at
            for actor, received_at in self._received_at.items()
            if now - received_at < _PEER_TIMEOUT_S
        }
        self._outdated_received_at = dict(self._received_at)

    def record_transitions(self, batch: Transitions, now: float) -> None:
        """Record which policy version the last row of the non-empty `batch` used."""
        self._received_at[batch.actor] = self._outdated_received_at[batch.actor] = now
        if batch.policy_version[-1] == self._version or batch.source[-1] == Source.EVALUATION:
            del self._outdated_received_at[batch.actor]

    def allows_publication(self, now: float) -> bool:
        """Return whether all live actors use the last weights, or their delivery has timed out."""
        return now > self._deadline or all(
            now - received_at > _PEER_TIMEOUT_S
            for received_at in self._outdated_received_at.values()
        )
