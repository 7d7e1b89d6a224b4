"""Interpreter settings that commands and nodes apply before their slow imports."""

import atexit
import gc
import os


def prepare_process() -> None:
    """Limit the BLAS thread count and the garbage collection frequency."""
    # NumPy's idle BLAS threads would busy-wait on the cores that the other nodes need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # At the default threshold, garbage collection slows imports and delays control steps.
    gc.set_threshold(10_000)


def prepare_short_lived_process() -> None:
    """Minimise the start-up and exit time of a short-lived, read-only command."""
    gc.disable()
    # The interpreter still collects garbage at exit, but skips frozen objects.
    atexit.register(gc.freeze)
    # MuJoCo would start a subprocess to locate the GLFW library.
    os.environ.setdefault("MUJOCO_GL", "disable")
