"""Keeps the monitor out of the service's way."""

import os
import sys
from contextlib import suppress

NICENESS = 10


def give_way() -> None:
    """Call this before anything starts a thread: on Linux, only later threads inherit it."""
    os.nice(max(NICENESS - os.nice(0), 0))
    if sys.platform == "linux" and os.sched_getscheduler(0) != os.SCHED_IDLE:
        with suppress(OSError):  # A batch process never displaces another when it wakes.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
