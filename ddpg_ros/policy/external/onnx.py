"""Inference with an external ONNX policy, optionally recurrent, at batch size 1."""

from pathlib import Path

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.errors import InputError


class OnnxRuntime:
    """Runs an ONNX model on one CPU thread.

    The first input is the observation and the first output is the action. Each further input is a
    recurrent state, whose next value is the output at the same index.
    """

    def __init__(self, path: Path) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise InputError("onnxruntime is not installed; install the extra `onnx`") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise InputError(f"not a readable ONNX model: {error!s:.200}") from None
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if not 0 < len(inputs) <= len(outputs):
            names = ", ".join(model_input.name for model_input in inputs)
            raise InputError(
                f"the model has the inputs [{names}] and {len(outputs)} outputs; each input "
                "after the first must be a recurrent state with a matching output"
            )
        self._input_names = [model_input.name for model_input in inputs]
        shapes = [
            [size if isinstance(size, int) else 1 for size in model_input.shape]
            for model_input in inputs
        ]
        self._input_shape = shapes[0]
        self.input_size = int(np.prod(shapes[0]))
        self.initial_state = [np.zeros(shape, np.float32) for shape in shapes[1:]]

    def __call__(self, inputs: Array, state: list[Array]) -> tuple[Array, list[Array]]:
        """Return the flat output and the next state, for float32 `inputs` shaped (input_size,)."""
        feed = dict(
            zip(self._input_names, [inputs.reshape(self._input_shape), *state], strict=True)
        )
        output, *next_state = self._session.run(None, feed)
        return output.ravel(), next_state[: len(state)]
