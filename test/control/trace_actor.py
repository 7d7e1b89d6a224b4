"""Lists the package's files that run between an observation's callback and its command's publish.

Usage: trace_actor.py TASK_FILE..., for tasks that read a TwistStamped on `twist` or a JointState
on `joints`, and publish on `command`. It writes one sorted list per task to `files.json`.
"""

import json
import sys
import time
from pathlib import Path

from geometry_msgs.msg import TwistStamped
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import JointState

import ddpg_ros
from ddpg_ros.nodes.actor.node import ActorNode
from ddpg_ros.nodes.common.process import NodeProcess
from ddpg_ros.signals import StopRequest

PACKAGE_DIRECTORY = Path(ddpg_ros.__file__).parent
STEP_COUNT = 40
TIMEOUT_S = 60


class CallTracer:
    """A `sys.setprofile` function that collects one set of files per published command."""

    def __init__(self):
        self.traces = []
        self._files = None

    def __call__(self, frame, event, _):
        code = frame.f_code
        if code is ActorNode._on_message.__code__ and event in ("call", "return"):
            self._files = set() if event == "call" else None
        if self._files is None or event != "call":
            return
        if code is Publisher.publish.__code__:
            if frame.f_locals["self"].topic_name.endswith("/command"):
                self.traces.append(self._files)
                self._files = None
        elif (path := Path(code.co_filename)).is_relative_to(PACKAGE_DIRECTORY):
            self._files.add(str(path.relative_to(PACKAGE_DIRECTORY)))


def trace_task(task_file):
    """Return the union of the files of the first `STEP_COUNT` steps, including the very first."""
    sys.argv[1:] = ["--ros-args", "-p", f"task:={task_file}", "-p", f"run_dir:={task_file}.run"]
    tracer, deadline = CallTracer(), time.monotonic() + TIMEOUT_S
    with NodeProcess(StopRequest()) as process:
        actor, robot = ActorNode(process), Node("robot")
        messages = {
            robot.create_publisher(TwistStamped, "twist", 1): TwistStamped(),
            robot.create_publisher(JointState, "joints", 1): JointState(name=["a"], position=[0.0]),
        }
        robot.create_subscription(TwistStamped, "command", lambda _: None, 1)

        def publish_observations():
            for publisher, message in messages.items():
                message.header.stamp = robot.get_clock().now().to_msg()
                publisher.publish(message)

        robot.create_timer(0.02, publish_observations)
        process.executor.add_node(actor)
        process.executor.add_node(robot)
        sys.setprofile(tracer)
        process.spin_until(lambda: len(tracer.traces) >= STEP_COUNT or time.monotonic() > deadline)
        sys.setprofile(None)
        actor.close(process)
    assert len(tracer.traces) >= STEP_COUNT, f"{len(tracer.traces)} commands in {TIMEOUT_S} s"
    return sorted(set().union(*tracer.traces))


if __name__ == "__main__":
    Path("files.json").write_text(json.dumps([trace_task(path) for path in sys.argv[1:]]))
