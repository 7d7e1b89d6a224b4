"""The environment variables that configure the nodes' DDS discovery and transport."""

import os

from ddpg_ros.task.task_file import get_config_directory

PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
# Each of these can connect to other hosts regardless of the discovery range.
_REMOTE_DISCOVERY_VARIABLES = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "CYCLONEDDS_URI",
    *PROFILE_VARIABLES,
)


def is_localhost_discovery() -> bool:
    """Whether this process's environment restricts automatic discovery to the host."""
    is_localhost_range = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    return is_localhost_range or os.environ.get("ROS_LOCALHOST_ONLY") == "1"


def create_dds_environment(isolated: bool, across_machines: bool) -> dict[str, str]:
    """Return a copy of this process's environment, with the DDS settings for the nodes.

    Args:
        isolated: Restrict discovery to localhost.
        across_machines: Select the lossy-link Fast DDS profile, unless the user has set a profile.
    """
    environment = dict(os.environ)
    if isolated:
        for name in _REMOTE_DISCOVERY_VARIABLES:
            environment.pop(name, None)
        environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        environment["SKIP_DEFAULT_XML_FILE"] = "1"
        if environment.get("ROS_DISTRO") == "humble":
            environment["ROS_LOCALHOST_ONLY"] = "1"
        # Zenoh has no discovery range: its router connects to any network it is configured for.
        if "zenoh" in environment.get("RMW_IMPLEMENTATION", ""):
            environment["RMW_IMPLEMENTATION"] = "rmw_fastrtps_cpp"
    elif across_machines and not any(map(environment.get, PROFILE_VARIABLES)):
        environment |= dict.fromkeys(
            PROFILE_VARIABLES, str(get_config_directory() / "lossy_link.xml")
        )
    return environment
