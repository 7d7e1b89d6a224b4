"""Captures a function as a CUDA graph: one launch instead of one for each operation."""

from collections.abc import Callable
from functools import cache
from typing import Generic, TypeVar

import torch

T = TypeVar("T")

EAGER_CALL_COUNT = 3
"""cuBLAS and the allocator must be warmed up before a capture."""

# All graphs share one stream, since cuBLAS keeps a workspace of many megabytes for each stream.
_get_capture_stream = cache(torch.cuda.Stream)


class CudaGraph(Generic[T]):
    """Runs a function eagerly at first, then captures it, and from then on replays it."""

    def __init__(self, generator: torch.Generator | None = None) -> None:
        """`generator` is the CUDA generator that the function samples from, if any."""
        self._generator = generator
        self._call_count = 0
        self._graph = torch.cuda.CUDAGraph()

    def run_function(self, function: Callable[[], T]) -> T:
        """Execute the operations of `function` once. The next call overwrites the result.

        Every call must pass a function with the same operations on the same tensors. It is not
        stored: a graph in a reference cycle could be collected during another graph's capture,
        which would invalidate that capture.
        """
        self._call_count += 1
        if self._call_count <= EAGER_CALL_COUNT:
            # On the capture stream, since the default stream cannot be captured.
            torch.cuda.synchronize()
            with torch.cuda.stream(_get_capture_stream()):
                result = function()
            torch.cuda.synchronize()
            return result
        if self._call_count == EAGER_CALL_COUNT + 1:
            if self._generator:
                self._graph.register_generator_state(self._generator)
            # The actor's control thread may use CUDA while its weights thread captures.
            stream = _get_capture_stream()
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._result = function()
        self._graph.replay()
        return self._result
