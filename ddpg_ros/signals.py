"""Converts signals to flags, so that no signal interrupts stopping the robot or saving a run."""

import signal


class StopRequest:
    """Installs signal handlers. A call returns whether SIGINT, SIGTERM or SIGHUP has arrived."""

    def __init__(self) -> None:
        self._is_requested = False
        signal.signal(signal.SIGINT, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        # Under nohup, SIGHUP must remain ignored.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, self._on_signal)

    def __call__(self) -> bool:
        return self._is_requested

    def _on_signal(self, *_: object) -> None:
        self._is_requested = True


class SuspendRequest:
    """Replaces suspension by SIGTSTP with a flag: a suspended actor could not stop the robot."""

    def __init__(self) -> None:
        self._is_requested = False
        signal.signal(signal.SIGTSTP, self._on_signal)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)

    def consume_request(self) -> bool:
        """Return whether SIGTSTP has arrived since the last call."""
        if not self._is_requested:
            return False
        self._is_requested = False
        return True

    def _on_signal(self, *_: object) -> None:
        self._is_requested = True
