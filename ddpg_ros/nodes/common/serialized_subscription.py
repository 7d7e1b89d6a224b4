"""A subscription that is polled through rcl's C API instead of an executor.

rclpy holds the GIL while it copies a message, and up to Jazzy does not report the publisher.
"""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import QoSProfile

from ddpg_ros.errors import RunError

_RCL_RET_SUBSCRIPTION_TAKE_FAILED = 401
_GID_BYTES = 16


class _Allocator(ctypes.Structure):
    """`rcutils_allocator_t`."""

    _fields_ = [("pointers", ctypes.c_void_p * 5)]


class _SerializedMessage(ctypes.Structure):
    """`rmw_serialized_message_t`."""

    _fields_ = [
        ("buffer", ctypes.c_void_p),
        ("length", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t),
        ("allocator", _Allocator),
    ]


class _MessageInfo(ctypes.Structure):
    """`rmw_message_info_t`, with padding for the fields whose size varies between releases."""

    _fields_ = [
        ("source_timestamp", ctypes.c_int64),
        ("received_timestamp", ctypes.c_int64),
        ("publication_sequence_number", ctypes.c_uint64),
        ("reception_sequence_number", ctypes.c_uint64),
        ("implementation_identifier", ctypes.c_void_p),
        ("gid", ctypes.c_uint8 * _GID_BYTES),
        ("padding", ctypes.c_uint8 * 128),
    ]


# rclpy's extension module resolves the symbols of the rcl that it is linked against.
_rcl = ctypes.CDLL(rclpy_implementation.__file__)
_rcl.rcutils_get_default_allocator.restype = _Allocator


class Sample(NamedTuple):
    """A serialized message with its middleware metadata."""

    publisher_gid: bytes
    sequence_number: int
    """Constant if the middleware does not support it."""
    source_time_ns: int
    cdr: memoryview
    """The serialized message, valid until the next sample is taken."""


def get_endpoint_gid(endpoint: Any) -> bytes:
    """Return the GID of a `TopicEndpointInfo` in the form of `Sample.publisher_gid`."""
    return bytes(endpoint.endpoint_gid[:_GID_BYTES])


class SerializedSubscription:
    """A polled subscription. It is not thread-safe, and must be destroyed before its node."""

    def __init__(self, node: Node, message_type: Any, topic: str, qos: QoSProfile) -> None:
        message_type.__import_type_support__()
        self.handle = rclpy_implementation.Subscription(
            node.handle, message_type, topic, qos.get_c_qos_profile()
        )
        self.topic_name: str = self.handle.get_topic_name()
        self._pointer = ctypes.c_void_p(self.handle.pointer)
        self._message = _SerializedMessage(allocator=_rcl.rcutils_get_default_allocator())
        self._info = _MessageInfo()

    def take_samples(self) -> Iterator[Sample]:
        """Yield the queued samples. The GIL is released while each is copied."""
        message, info = self._message, self._info
        arguments = self._pointer, ctypes.byref(message), ctypes.byref(info), None
        while not (code := _rcl.rcl_take_serialized_message(*arguments)):
            cdr = memoryview((ctypes.c_uint8 * message.length).from_address(message.buffer))
            gid, sequence_number = bytes(info.gid), info.publication_sequence_number
            yield Sample(gid, sequence_number, info.source_timestamp, cdr.cast("B"))
        if code != _RCL_RET_SUBSCRIPTION_TAKE_FAILED:
            raise RunError(f"{self.topic_name}: rcl_take failed with code {code}")

    def destroy(self) -> None:
        """Destroy the subscription and free its message buffer."""
        self.handle.destroy_when_not_in_use()
        if self._message.buffer:
            _rcl.rcutils_uint8_array_fini(ctypes.byref(self._message))


class SubscriptionWaiter:
    """Blocks a thread, without the GIL, until one of the subscriptions has a sample."""

    def __init__(self, node: Node, subscriptions: Sequence[SerializedSubscription]) -> None:
        self._subscriptions = subscriptions
        self._condition = GuardCondition(None, None, node.context)
        self._wait_set = rclpy_implementation.WaitSet(
            len(subscriptions), 1, 0, 0, 0, 0, node.context.handle
        )

    def wait_for_sample(self) -> None:
        """Block until a sample is queued or `interrupt_wait` is called."""
        self._wait_set.clear_entities()
        self._wait_set.add_guard_condition(self._condition.handle)
        for subscription in self._subscriptions:
            self._wait_set.add_subscription(subscription.handle)
        self._wait_set.wait(-1)

    def interrupt_wait(self) -> None:
        """Unblock `wait_for_sample` from another thread."""
        self._condition.trigger()

    def destroy(self) -> None:
        """Destroy the wait set and its guard condition."""
        self._wait_set.destroy_when_not_in_use()
        self._condition.destroy()
