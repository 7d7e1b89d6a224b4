"""Runs the control loop on a port that records its calls, with a clock that the test advances."""

import math
from copy import deepcopy
from types import SimpleNamespace

from sensor_msgs.msg import JointState

from ddpg_ros import RunError
from ddpg_ros.control.loop import ActorState, ControlLoop
from ddpg_ros.control.step import ControlStep
from ddpg_ros.messages.encoders import CommandEncoder
from ddpg_ros.messages.values import split_nanoseconds
from ddpg_ros.policy.policy import Policy

from support.tasks import create_constant_weights


class _FakeCall:
    """A `Call` that returns the harness's current `service_response`."""

    is_sent = True

    def __init__(self, harness):
        self._harness = harness

    def poll_response(self):
        return self._harness.service_response

    def cancel_request(self):
        pass


class ControlLoopHarness:
    """An active loop and its `Port`. The policy outputs the constant `action`; None warms up."""

    def __init__(self, task, action=None, seed=0):
        policy = None if action is None else Policy(create_constant_weights(task, action))
        self.control = ControlStep(task, policy)
        self.commands, self.messages, self.calls, self.faults = [], [], [], []
        self.service_response, self.stop_service_count = SimpleNamespace(success=True), 0
        self._encoder, self._now_ns = CommandEncoder(task), 100 * 10**9
        self.loop = ControlLoop(task, self.control, self, seed, self.faults.append, blocking=True)
        self.loop.activate()

    @property
    def command_values(self):
        """The values of every command so far, rounded to five decimals."""
        return [command.values.round(5).tolist() for command in self.commands]

    def receive_message(self, topic, message=None, **fields):
        """Deliver `message`, or an object with `fields`, and run the step that it triggers."""
        if self.loop.receive_message(topic, message or SimpleNamespace(**fields)):
            self._run_operation(self.loop.run_step)

    def receive_joints(self, lift, elbow=0.0, age_s=0):
        """Deliver a JointState that is stamped `age_s` ago."""
        message = JointState(name=["lift", "elbow"], position=[float(lift), float(elbow)])
        for name, value in split_nanoseconds(self._now_ns - round(age_s * 1e9)).items():
            setattr(message.header.stamp, name, value)
        self.receive_message("joint_states", message)

    def advance_clock(self, duration_s):
        """Advance the clock, then poll the loop."""
        self._now_ns += round(duration_s * 1e9)
        self._run_operation(self.loop.poll)

    def run_step(self, *positions, after_s=0.1):
        """Advance the clock, deliver the joint `positions` if any, and run a timer step."""
        self._now_ns += round(after_s * 1e9)
        if positions:
            self.receive_joints(*positions)
        self._run_operation(self.loop.run_step)

    def finish_reset(self, *positions):
        """Advance the clock until the reset ends, delivering the joint `positions` if any."""
        while self.loop.state is ActorState.RESETTING:
            if positions:
                self.receive_joints(*positions)
            self.advance_clock(0.05)

    def stop_robot(self):
        """Deactivate the loop, and activate it again as an operator would."""
        self.loop.deactivate()
        self.loop.activate()

    def pop_transitions(self):
        """Stop the robot, and return all recorded transitions."""
        self.stop_robot()
        return self.control.recorder.pop_transitions()

    def _run_operation(self, operation):
        try:
            operation(math.inf)
        except RunError:
            self.stop_robot()
            raise

    def get_time_ns(self):
        return self._now_ns

    def get_steady_time_s(self):
        return self._now_ns / 1e9

    def send_command(self, command):
        self.commands.append(command)
        self.messages += deepcopy(list(self._encoder.encode_command(command, self._now_ns)))

    def publish_latched(self, topic, message):
        self.messages.append((topic, message))

    def call_service(self, service, service_type, request):
        self.calls.append((service, request))
        return _FakeCall(self)

    def resolve_topic(self, topic):
        return "/" + topic.removeprefix("/")

    def call_stop_service(self):
        self.stop_service_count += 1
