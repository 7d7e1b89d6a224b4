"""Writing of test bags, and lookup of third-party bags that are not in the repository."""

import os
from pathlib import Path

import pytest
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from support.tasks import REPOSITORY


def find_public_bag(name):
    """Return the directory of the public bag `name`; skip the test if it does not exist."""
    path = Path(os.environ.get("DDPG_ROS_BAGS", REPOSITORY.parent / "shared/data/bags"), name)
    if not path.is_dir():
        pytest.skip(f"public bag {name} not found; set DDPG_ROS_BAGS to its parent directory")
    return path


def write_bag(path, records, storage="MCAP"):
    """Write `records`, tuples of `(seconds, topic, message)`, as a bag and return `path`."""
    typestore, connections = get_typestore(Stores.ROS2_JAZZY), {}
    with Writer(Path(path), version=9, storage_plugin=StoragePlugin[storage]) as writer:
        for seconds, topic, message in sorted(records, key=lambda record: record[0]):
            if topic not in connections:
                package = type(message).__module__.partition(".")[0]
                type_name = f"{package}/msg/{type(message).__name__}"
                connections[topic] = writer.add_connection(topic, type_name, typestore=typestore)
            writer.write(
                connections[topic], round(1e9 * (1000 + seconds)), serialize_message(message)
            )
    return path
