"""A lock between the processes of one host, which needs no DDS discovery."""

import errno
import hashlib
import socket
from contextlib import closing


class HostLock:
    """An abstract Unix socket address, which carries no data and is released on process exit."""

    def __init__(self, name: str) -> None:
        self._address = f"\0ddpg_ros/{hashlib.sha256(name.encode()).hexdigest()}"
        self._socket: socket.socket | None = None

    def acquire(self) -> bool:
        """Return whether this object now holds the lock. It does not block."""
        if self._socket is None:
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            try:
                self._socket.bind(self._address)
            except OSError as error:
                self.release()
                if error.errno != errno.EADDRINUSE:
                    raise
        return self._socket is not None

    def release(self) -> None:
        """Release the lock if this object holds it."""
        if self._socket:
            self._socket.close()
            self._socket = None

    def is_held_by_other(self) -> bool:
        """Return whether another object, in any process, holds the lock."""
        if self._socket:
            return False
        with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as probe:
            return probe.connect_ex(self._address) == 0
