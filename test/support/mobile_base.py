"""A 50 Hz mobile base task, and handles that control the processes of mock_robot.py."""

import json
import re
import time
from pathlib import Path
from typing import NamedTuple

from support.processes import wait_until
from support.tasks import SMALL_LEARNER, write_task

RATE_HZ = 50
LOW, HIGH, MAX_RATE = (0.1, -1.0), (0.3, 1.0), (1.0, 4.0)
_PROGRAM = Path(__file__).with_name("mock_robot.py")


def write_base_task(name="task.yaml", **overrides):
    """Write the task. The lower speed bound is positive, so only a stop command is zero."""
    Path("base.py").write_text(
        "def reward(obs, action, next_obs): return -abs(action[1] - obs['speed'][0])"
    )
    speed = {"topic": "/odom", "type": "nav_msgs/msg/Odometry", "fields": ["twist.twist.linear.x"]}
    action = {"topic": "/cmd_vel", "type": "geometry_msgs/msg/TwistStamped"}
    action |= {"fields": ["twist.linear.x", "twist.angular.z"]}
    document = {
        "control": {"rate_hz": RATE_HZ},
        "observations": {"speed": speed},
        "action": action | {"low": LOW, "high": HIGH, "max_rate": MAX_RATE},
        "reward": {"function": "base.py:reward"},
        "safety": {"estop_topic": "/estop"},
        "learner": SMALL_LEARNER,
    }
    return write_task(document | overrides, name)


class ReceivedCommand(NamedTuple):
    arrival_s: float
    stamp_s: float
    linear: float
    angular: float

    @property
    def is_stop(self):
        return self.linear == self.angular == 0


class MockDevice:
    """A mock_robot.py process on `host`; `settings` override its `SETTINGS`."""

    def __init__(self, processes, host=None, **settings):
        self.process = processes.start_process("python", _PROGRAM, json.dumps(settings), host=host)

    def update_settings(self, **settings):
        """Send `settings` to the process, and wait until it has applied them."""
        update_count = self.process.output.count("updated")
        print(json.dumps(settings), file=self.process.stdin, flush=True)
        wait_until(lambda: self.process.output.count("updated") > update_count)


class MockBase(MockDevice):
    def read_commands(self):
        """Return every `ReceivedCommand` so far, in order of arrival."""
        lines = re.findall(r"^command (.*)\n", self.process.output, re.M)
        return [ReceivedCommand(*map(float, line.split())) for line in lines]

    def is_moving(self):
        commands = self.read_commands()
        return bool(commands) and not commands[-1].is_stop

    def activate_actor(self):
        """Request activation until it succeeds; return the monotonic time of the first request."""
        requested_at, earlier_output = time.monotonic(), self.process.output

        def request_activation():
            reply_count = self.process.output.count("activation")
            self.update_settings(activate=True)
            # A reply is lost if the actor has not discovered the client yet.
            deadline = time.monotonic() + 2
            wait_until(
                lambda: (
                    self.process.output.count("activation") > reply_count
                    or time.monotonic() > deadline
                )
            )
            return "activation True" in self.process.output.removeprefix(earlier_output)

        wait_until(request_activation, idle=lambda: time.sleep(0.1))
        return requested_at
