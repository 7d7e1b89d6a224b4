"""Receives weights and builds policies from them, off the control thread."""

import struct
import threading
from collections import deque
from collections.abc import Callable

from rclpy.node import Node
from std_msgs.msg import UInt8MultiArray

from ddpg_ros.background import mark_background_thread, pause_in_background
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError
from ddpg_ros.nodes.common import topics
from ddpg_ros.nodes.common.serialized_subscription import SerializedSubscription, SubscriptionWaiter
from ddpg_ros.policy.policy import Policy
from ddpg_ros.storage.policy_file import decode_weights
from ddpg_ros.task.schema.task import Task

_CDR_HEADER_BYTES = 4


class WeightsReceiver:
    """Decodes on a worker thread, which releases the GIL for all work that scales with size."""

    def __init__(
        self, node: Node, task: Task, device: str, on_result: Callable[[], object]
    ) -> None:
        """`on_result` is called on the worker thread when a new result is available."""
        self._spec = TaskSpec.from_task(task)
        self._settings = task.learner
        self._device = device
        self._is_real_time = not task.lockstep
        self._on_result = on_result
        self._subscriptions = {
            name: SerializedSubscription(
                node, UInt8MultiArray, topics.get_learner_topic(task, name), topics.LATCHED_QOS
            )
            for name in (topics.WEIGHTS, topics.CANDIDATE)
        }
        self._results: dict[str, Policy | InputError] = {}
        self._error: Exception | None = None
        self._recent_policies: deque[Policy] = deque(maxlen=2)
        """Keeps a replaced policy alive, so that its memory is freed on this thread."""
        self._waiter = SubscriptionWaiter(node, list(self._subscriptions.values()))
        self._is_closed = False
        self._thread = threading.Thread(target=self._run_thread, name="weights", daemon=True)
        self._thread.start()

    def pop_result(self, topic: str) -> Policy | None:
        """Remove and return the newest policy of `topic`. Raise InputError if it was invalid."""
        result = self._results.pop(topic, None)
        if isinstance(result, InputError):
            raise result
        return result

    def raise_worker_error(self) -> None:
        """Re-raise the exception that ended the worker thread, if any."""
        if self._error:
            raise self._error

    def close(self) -> None:
        """Join the worker thread and destroy the subscriptions."""
        self._is_closed = True
        self._waiter.interrupt_wait()
        self._thread.join()
        self._waiter.destroy()
        for subscription in self._subscriptions.values():
            subscription.destroy()

    def _run_thread(self) -> None:
        if self._is_real_time:
            mark_background_thread()
        try:
            while not self._is_closed:
                self._waiter.wait_for_sample()
                for topic, subscription in self._subscriptions.items():
                    for sample in subscription.take_samples():
                        self._results[topic] = self._build_policy(sample.cdr)
                        self._on_result()
        except Exception as error:
            self._error = error

    def _build_policy(self, cdr: memoryview) -> Policy | InputError:
        try:
            pause_in_background()
            weights = decode_weights(_get_array_data(cdr))
            pause_in_background()
            weights.check_compatibility(self._spec)
            weights.architecture.check_user_networks(self._settings)
            policy = Policy(weights, self._device, self._settings)
        except InputError as error:
            # Without the traceback, whose frames hold views of the subscription's buffer.
            return InputError(str(error))
        self._recent_policies.append(policy)
        return policy


def _get_array_data(cdr: memoryview) -> memoryview:
    """Return `data` of a serialized UInt8MultiArray with an empty layout, without copying."""
    try:
        byte_order = "<" if cdr[1] & 1 else ">"
        dimension_count, _, size = struct.unpack_from(f"{byte_order}3I", cdr, _CDR_HEADER_BYTES)
    except (struct.error, IndexError):
        raise InputError(f"the message is truncated ({len(cdr)} bytes)") from None
    if dimension_count:
        raise InputError(f"layout.dim should be empty, but has {dimension_count} entries")
    return cdr[_CDR_HEADER_BYTES + 12 :][:size]
