"""Runs the user's reset function on a worker thread, and defines its `robot` API."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ddpg_ros.arrays import Array
from ddpg_ros.control.reset.operations import ResetOperation, ResetOperations
from ddpg_ros.errors import RunError, describe_exception


class ResetCancelled(BaseException):
    """Raised in a cancelled reset function. `except Exception` does not catch it."""


class Robot:
    """The argument of a reset function. Each method blocks until its operation completes."""

    def __init__(
        self,
        operations: ResetOperations,
        execute_operation: Callable[[ResetOperation], Any],
        rng: np.random.Generator,
    ) -> None:
        self.random = rng
        """A random generator, seeded from the task's `seed`."""
        self._operations = operations
        self._execute_operation = execute_operation

    def call(self, service: str, type: str, request: Mapping[str, Any] | None = None) -> Any:
        """Call `service` and return its response.

        Args:
            service: The service name.
            type: The service type, such as `std_srvs/srv/Trigger`.
            request: The request's values by field name.

        Raises:
            RunError: The response reports a failure, or `episode.reset.timeout_s` expires.
        """
        return self._execute_operation(self._operations.call_service(service, type, request or {}))

    def publish(self, topic: str, type: str, fields: Mapping[str, Any]) -> None:
        """Publish a latched message of `type` with `fields` on `topic` (not a command topic)."""
        self._execute_operation(self._operations.publish_message(topic, type, fields))

    def observe(self, name: str) -> Array:
        """Wait until the observation `name` is valid, and return it in sensor units."""
        values: Array = self._execute_operation(self._operations.read_observation(name))
        return values

    def move(self, command: ArrayLike, seconds: float) -> None:
        """Send `command` within the bounds and the rate limit, then the stop command.

        Args:
            command: Shape (action_size,), in the units of the command topic.
            seconds: The duration of the motion, on the robot's clock.
        """
        self._execute_operation(self._operations.move_robot(command, seconds))

    def sleep(self, seconds: float) -> None:
        """Wait for `seconds` on the robot's clock."""
        self._execute_operation(self._operations.wait_for_duration(seconds))


class ResetThread:
    """One call of the reset function. Its operations execute on the control thread."""

    def __init__(self, operations: ResetOperations, blocking: bool) -> None:
        """If `blocking`, simulated time does not advance while the function's code runs."""
        self._operations = operations
        self._blocking = blocking
        self._requests: SimpleQueue[ResetOperation | BaseException | None] = SimpleQueue()
        self._results: SimpleQueue[Any] = SimpleQueue()
        self._is_cancelled = False

    def run_function(
        self, function: Callable[[Robot], object], rng: np.random.Generator
    ) -> ResetOperation:
        """Start `function`. Closing this generator cancels it at its next `robot` call."""
        robot = Robot(self._operations, self._execute_operation, rng)
        threading.Thread(target=self._run_thread, args=(function, robot), daemon=True).start()
        try:
            while (request := (yield from self._wait_for_request())) is not None:
                if isinstance(request, BaseException):
                    raise RunError(
                        f"episode.reset.function raised {describe_exception(request)}"
                    ) from request
                try:
                    result = yield from request
                except Exception as error:
                    result = error
                self._results.put(result)
        finally:
            self._is_cancelled = True
            self._results.put(ResetCancelled())

    def _wait_for_request(self) -> ResetOperation:
        timeout_s = self._operations.timeout_s
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            with suppress(Empty):
                return self._requests.get(self._blocking, timeout_s)
            yield
        raise RunError(
            "episode.reset.function timed out: "
            f"no robot call within episode.reset.timeout_s={timeout_s:g}"
        )

    def _run_thread(self, function: Callable[[Robot], object], robot: Robot) -> None:
        try:
            function(robot)
            self._requests.put(None)
        except BaseException as error:
            self._requests.put(error)

    def _execute_operation(self, operation: ResetOperation) -> Any:
        if self._is_cancelled:
            raise ResetCancelled
        self._requests.put(operation)
        result = self._results.get()
        if isinstance(result, BaseException):
            raise result
        return result
