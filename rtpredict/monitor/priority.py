"""The service comes before the monitor, and the monitor's reading comes before its page."""

import os
import sys
from contextlib import suppress

NICENESS = 10
SWITCH_INTERVAL = 0.0002  # s


def give_way() -> None:
    """Call this before anything starts a thread: on Linux, only later threads inherit it."""
    os.nice(max(NICENESS - os.nice(0), 0))
    # A second thread of Polars would be woken on the core of the service's loop.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    if sys.platform == "linux" and os.sched_getscheduler(0) != os.SCHED_IDLE:
        with suppress(OSError):  # A batch process never displaces another when it wakes.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def favour_reading() -> None:
    """The reader gives up the interpreter for each message, and must get it back quickly.

    With Python's usual 5 ms, it could read only 200 messages a second while the page is busy.
    """
    sys.setswitchinterval(SWITCH_INTERVAL)
