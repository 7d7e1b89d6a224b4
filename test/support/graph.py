"""A plain rclpy node through which tests publish, subscribe and call services."""

import time
from array import array

import rclpy
from lifecycle_msgs.srv import ChangeState, GetState
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Float32MultiArray, UInt8MultiArray

from support.processes import wait_until

LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
STOP = -9


class Graph:
    """The test's node in `processes.namespace`, with its own context and executor."""

    def __init__(self, processes):
        self._context = rclpy.Context()
        rclpy.init(context=self._context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
        self.node = rclpy.create_node("test", namespace=processes.namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)

    def wait_until(self, condition):
        """Spin until `condition()` is truthy, and return its value."""
        return wait_until(condition, lambda: self._executor.spin_once(0.01))

    def repeat_until(self, action, condition):
        """Call `action` every 50 ms until `condition()` is truthy, and return its value.

        Messages can be lost before discovery completes, or on a best-effort subscription.
        """
        next_call_s = 0

        def retry_action():
            nonlocal next_call_s
            if not (result := condition()) and time.monotonic() >= next_call_s:
                action()
                next_call_s = time.monotonic() + 0.05
            return result

        return self.wait_until(retry_action)

    def collect_messages(self, interface_type, topic, qos=1000):
        """Return a list to which each message received on `topic` is appended."""
        messages = []
        self.node.create_subscription(interface_type, topic, messages.append, qos)
        return messages

    def create_bytes_publisher(self, topic):
        """Return a function that publishes a byte payload on the latched `topic`."""
        publisher = self.node.create_publisher(UInt8MultiArray, topic, LATCHED_QOS)
        return lambda payload: publisher.publish(UInt8MultiArray(data=array("B", payload)))

    def call_service(self, interface_type, service, request):
        """Call `service` and return its response, resending the request every 5 s."""
        client = self.node.create_client(interface_type, service)
        self.wait_until(client.service_is_ready)
        # A response is dropped if the server has not discovered this client yet.
        futures = []

        def poll_response():
            if not futures or time.monotonic() > futures[-1][1] + 5:
                futures.append((client.call_async(request), time.monotonic()))
            return next((future for future, _ in futures if future.done()), None)

        return self.wait_until(poll_response).result()

    def get_actor_state(self):
        """Return the label of the actor's lifecycle state."""
        response = self.call_service(GetState, "ddpg_actor/get_state", GetState.Request())
        return response.current_state.label

    def change_actor_state(self, transition):
        """Request the lifecycle `transition` (a label or an ID); return whether it succeeded."""
        request = ChangeState.Request()
        setattr(request.transition, "label" if isinstance(transition, str) else "id", transition)
        return self.call_service(ChangeState, "ddpg_actor/change_state", request).success

    def close(self):
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()


class Robot:
    """Publishes the observation topic and records the command topic of `write_robot_task`."""

    def __init__(self, graph):
        self._graph = graph
        self._state_publisher = graph.node.create_publisher(Float32MultiArray, "state", 10)
        self._messages = graph.collect_messages(Float32MultiArray, "torque")

    @property
    def commands(self):
        return [message.data[0] for message in self._messages]

    def publish_state(self, state):
        self._state_publisher.publish(Float32MultiArray(data=array("f", state)))

    def publish_state_until(self, condition, state=(1, 0, 0)):
        """Publish `state` repeatedly until `condition()` is truthy, and return its value."""
        return self._graph.repeat_until(lambda: self.publish_state(state), condition)

    def wait_for_command(self, value=None, state=(1, 0, 0)):
        """Publish `state` until a new command equals `value`, or is not `STOP` if that is None."""
        command_count = len(self.commands)

        def is_expected(command):
            return command != STOP if value is None else abs(command - value) < 1e-5

        self.publish_state_until(
            lambda: any(map(is_expected, self.commands[command_count:])), state
        )
