"""Fast DDS settings of a node's own process. Other middleware ignores them."""

import os
import re
import resource
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

from ddpg_ros.bringup.dds_environment import PROFILE_VARIABLES, is_localhost_discovery
from ddpg_ros.task.task_file import get_config_directory

_MAX_FILE_BYTES = 256 * 1024
"""Half of the shared-memory segment that rmw_fastrtps requests."""
_LOG_TIMEOUT_S = 0.5
_LAST_LOG_LINE = b"Unable to Register SHM Transport"
_EXPECTED_LOG_LINE = re.compile(rb"RTPS_TRANSPORT_SHM|RTPS_MSG_OUT|" + _LAST_LOG_LINE)
_SEGMENT_NAME = re.compile(rb"Failed to create segment (fast\w+)")


def apply_transport_defaults() -> None:
    """Select UDP and fast retransmission unless the user has configured otherwise.

    Fast DDS blocks all of a process's publishing for up to a second when it opens the shared
    memory of a new or dead peer. By default it retransmits a lost command only after 3 s.
    """
    os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    if not any(map(os.environ.get, PROFILE_VARIABLES)):
        # Fast DDS 3, which renamed the variable and the XML elements, comes with rclpy 9 (Kilted).
        is_version_3 = int(version("rclpy").partition(".")[0]) >= 9
        profile = get_config_directory() / ("fastdds_3.xml" if is_version_3 else "fastdds_2.xml")
        os.environ[PROFILE_VARIABLES[is_version_3]] = str(profile)


@contextmanager
def disable_shared_memory() -> Iterator[None]:
    """Create the process's first node in this context to disable the shared-memory transport.

    Under localhost discovery, rmw_fastrtps adds that transport regardless of the configuration.
    A file size limit makes its initialisation fail, which leaves UDP and the discovery range.
    """
    if not is_localhost_discovery() or "fastrtps" not in get_rmw_implementation_identifier():
        yield
        return
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Fast DDS 2 logs the failure to stdout, and Fast DDS 3 to stderr.
    saved_streams, (reader, writer) = {1: os.dup(1), 2: os.dup(2)}, os.pipe()
    for stream in saved_streams:
        os.dup2(writer, stream)
    resource.setrlimit(resource.RLIMIT_FSIZE, (_MAX_FILE_BYTES, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        log = _read_transport_log(reader)
        for stream, saved_descriptor in saved_streams.items():
            os.dup2(saved_descriptor, stream)
        for descriptor in *saved_streams.values(), reader, writer:
            os.close(descriptor)
        # Fast DDS does not delete the empty segment file.
        for name in _SEGMENT_NAME.findall(log):
            Path("/dev/shm", name.decode()).unlink(missing_ok=True)
        lines = log.splitlines(keepends=True)
        sys.stderr.buffer.writelines(line for line in lines if not _EXPECTED_LOG_LINE.search(line))
        sys.stderr.buffer.flush()


def _read_transport_log(descriptor: int) -> bytes:
    """Read up to `_LAST_LOG_LINE` or a timeout, since Fast DDS logs from another thread."""
    log = b""
    while b"\n" not in log.partition(_LAST_LOG_LINE)[2]:
        if not select.select([descriptor], [], [], _LOG_TIMEOUT_S)[0]:
            break
        log += os.read(descriptor, 65536)
    return log
