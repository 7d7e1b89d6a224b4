"""Spreads a worker thread's job over several control steps, to limit GIL and CPU contention."""

import os
import threading
import time
from contextlib import suppress

_PAUSE_S = 0.001
_thread_state = threading.local()


def mark_background_thread() -> None:
    """Enable `pause_in_background` on this thread, and disable its wake-up preemption."""
    _thread_state.is_background = True
    # Not a lower priority: a starved thread that holds the GIL would block the control thread.
    if os.sched_getscheduler(0) == os.SCHED_OTHER:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def pause_in_background() -> None:
    """Sleep between two stages of a job; a no-op unless this is a marked background thread."""
    if getattr(_thread_state, "is_background", False):
        time.sleep(_PAUSE_S)
