"""Assigns trials to actors by leases, which expire when an actor stops sending transitions."""

from itertools import count
from typing import NamedTuple

_READY_TIMEOUT_S = 2.0
"""An idle actor requests a trial more often than this."""


class _Lease(NamedTuple):
    trial: int
    ticket: int
    renewed_at: float


class TrialScheduler:
    """Tracks which actor runs which trial. All times are monotonic seconds."""

    def __init__(self, lease_timeout_s: float) -> None:
        self._lease_timeout_s = lease_timeout_s
        self._received_at: dict[str, float] = {}
        self._leases: dict[str, _Lease] = {}
        self._tickets = count(1)

    def record_message(self, actor: str, now: float, has_transitions: bool) -> None:
        """Mark `actor` as available. Only a message with transitions renews its lease."""
        self._received_at[actor] = now
        if has_transitions and actor in self._leases:
            self._leases[actor] = self._leases[actor]._replace(renewed_at=now)

    def release_lease(self, actor: str, trial: int) -> None:
        """End the lease of `actor` if it is for `trial`."""
        if actor in self._leases and self._leases[actor].trial == trial:
            del self._leases[actor]

    def assign_trials(self, pending: list[int], now: float) -> dict[str, tuple[int, int]]:
        """Lease `pending` trials to idle actors, and return every actor's trial and ticket."""
        self._received_at = {
            actor: received_at
            for actor, received_at in self._received_at.items()
            if now - received_at < _READY_TIMEOUT_S
        }
        self._leases = {
            actor: lease
            for actor, lease in self._leases.items()
            if lease.trial in pending and now - lease.renewed_at < self._lease_timeout_s
        }
        leased = {lease.trial for lease in self._leases.values()}
        idle_actors = [actor for actor in self._received_at if actor not in self._leases]
        unleased = (trial for trial in pending if trial not in leased)
        for actor, trial in zip(idle_actors, unleased, strict=False):
            self._leases[actor] = _Lease(trial, next(self._tickets), now)
        return {actor: (lease.trial, lease.ticket) for actor, lease in self._leases.items()}
