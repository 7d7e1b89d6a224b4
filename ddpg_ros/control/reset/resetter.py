"""Resets the robot between episodes without blocking the control thread."""

import numpy as np

from ddpg_ros.control.reset.function import ResetThread
from ddpg_ros.control.reset.operations import ResetOperation, ResetOperations
from ddpg_ros.errors import RunError
from ddpg_ros.task.schema.episode import Reset
from ddpg_ros.task.user_functions import RESET_PARAMETERS, load_function


class Resetter:
    """Executes `episode.reset`: its function or service, then a wait of `settle_s`."""

    def __init__(
        self, reset: Reset, operations: ResetOperations, rng: np.random.Generator, blocking: bool
    ) -> None:
        self._reset = reset
        self._operations = operations
        self._rng = rng
        self._blocking = blocking
        self._operation: ResetOperation | None = None

    def poll(self) -> bool:
        """Start or advance the reset. Return True on completion; raise RunError on failure."""
        self._operation = self._operation or self._run_reset()
        try:
            next(self._operation)
        except StopIteration:
            self._operation = None
        except RunError as error:
            self._operation = None
            raise RunError(f"the reset failed: {error}") from error
        return self._operation is None

    def cancel_reset(self) -> None:
        """Cancel the reset in progress. The next `poll` starts a new one."""
        operation, self._operation = self._operation, None
        if operation:
            operation.close()

    def _run_reset(self) -> ResetOperation:
        reset, operations = self._reset, self._operations
        if reset.function:
            function = load_function(reset.function, RESET_PARAMETERS)
            yield from ResetThread(operations, self._blocking).run_function(function, self._rng)
        elif reset.service and reset.type:
            yield from operations.call_service(reset.service, reset.type, reset.request)
        yield from operations.wait_for_duration(reset.settle_s)
