"""Deduplicates log messages about persistent or recurring faults."""

import math
import re
import time
from collections.abc import Callable, Hashable

WarningCallback = Callable[[str], object]

_SUPPRESSION_TIMEOUT_S = 60.0


class DeduplicatingLogger:
    """Logs a message again only after its key has not been reported for 60 s."""

    def __init__(self, log_message: WarningCallback) -> None:
        self._log_message = log_message
        self._last_reported_at: dict[Hashable, float] = {}

    def __call__(self, key: Hashable, message: str) -> None:
        """Log `message` unless `key`, which identifies the fault, was reported recently."""
        now = time.monotonic()
        if now - self._last_reported_at.get(key, -math.inf) > _SUPPRESSION_TIMEOUT_S:
            self._log_message(message)
        self._last_reported_at[key] = now

    def log_rejection(self, message: str) -> None:
        """Log `message`, deduplicated without its digits and parenthesised details."""
        self(re.sub(r"\(.*|\d+", "", message), message)
