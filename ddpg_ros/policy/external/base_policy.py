"""A frozen external policy that maps the task's named observations to command units."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ddpg_ros.arrays import Array, is_all_finite
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError, RunError, describe_exception, prefix_errors
from ddpg_ros.policy.external.onnx import OnnxRuntime
from ddpg_ros.policy.external.sb3 import decode_sb3
from ddpg_ros.policy.policy import Policy
from ddpg_ros.task.schema.base import BASE_COMMAND, LAST_COMMAND, LAST_OUTPUT, BaseInput
from ddpg_ros.task.schema.task import Task


def get_base_input_sizes(task: Task) -> dict[str, int]:
    """Return the size of every input that `base.inputs` may name."""
    sizes = {spec.name: spec.size for spec in TaskSpec.from_task(task).observations}
    sizes.pop(BASE_COMMAND, None)
    return sizes | dict.fromkeys((LAST_OUTPUT, LAST_COMMAND), len(task.command.low))


class _Sb3Runtime:
    def __init__(self, path: Path) -> None:
        self._policy = Policy(decode_sb3(path.read_bytes()))
        self.input_size = self._policy.spec.input_size
        self.initial_state: list[Array] = []

    def __call__(self, inputs: Array, state: list[Array]) -> tuple[Array, list[Array]]:
        return self._policy.act(inputs), state


class BasePolicy:
    """Runs `task.base`. Its state is its last output and any recurrent state.

    `compute_command` may be called repeatedly: only `commit_state` advances the state.

    Raises:
        InputError: The file is unreadable, or its sizes do not match the task.
    """

    def __init__(self, task: Task) -> None:
        assert task.base is not None
        self._base = base = task.base
        self._action_size = len(task.command.low)
        sizes = {name: get_base_input_sizes(task)[name] for name in base.inputs}
        with prefix_errors(f"base.file: {base.file}"):
            self._runtime = (_Sb3Runtime if base.file.suffix == ".zip" else OnnxRuntime)(base.file)
            if self._runtime.input_size != sum(sizes.values()):
                inputs = ", ".join(f"{name}[{size}]" for name, size in sizes.items())
                raise InputError(
                    f"the model's input size is {self._runtime.input_size}, "
                    f"but base.inputs is {inputs}"
                )
            self.reset_state()
            try:
                output, _ = self._run_model(np.zeros(self._runtime.input_size, np.float32))
            except RunError as error:
                raise InputError(str(error)) from None
            if len(output) != self._action_size:
                raise InputError(
                    f"the model's output size is {len(output)}, "
                    f"but the action size is {self._action_size}"
                )

    def reset_state(self) -> None:
        """Zero the state, at the start of an episode."""
        self._state = self._next_state = np.zeros(self._action_size), self._runtime.initial_state

    def compute_command(self, observations: Mapping[str, Array], last_command: Array) -> Array:
        """Return the unclipped command, shaped (action_size,), in command units.

        Args:
            observations: Observations, features and history by name, each shaped (size,).
            last_command: The last executed command, shaped (action_size,).

        Raises:
            RunError: The model failed, or its output is not finite.
        """
        values = {**observations, LAST_OUTPUT: self._state[0], LAST_COMMAND: last_command}
        inputs = [
            _preprocess_input(values[name], settings)
            for name, settings in self._base.inputs.items()
        ]
        self._next_state = self._run_model(np.concatenate(inputs, dtype=np.float32))
        command: Array = self._base.offset + self._next_state[0] * np.array(self._base.scale)
        if not is_all_finite(command):
            raise RunError("the base policy's output is not finite")
        return command

    def commit_state(self) -> None:
        """Adopt the state that the last `compute_command` produced."""
        self._state = self._next_state

    def _run_model(self, inputs: Array) -> tuple[Array, list[Array]]:
        try:
            return self._runtime(inputs, self._state[1])
        except Exception as error:
            raise RunError(
                f"running the base policy raised {describe_exception(error):.300}"
            ) from error


def _preprocess_input(values: Array, settings: BaseInput) -> Array:
    scaled: Array = (values - settings.offset) * settings.scale
    return np.clip(scaled, -(settings.clip or np.inf), settings.clip)
