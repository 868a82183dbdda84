"""Chooses how the loop waits during a shot, from how busy its cores are.

Spinning is fastest while the loop has a core to itself. When it must share one, the scheduler
makes it wait its turn for milliseconds, whereas a thread that sleeps is woken at once.
"""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from rtpredict.service import realtime

log = logging.getLogger(__name__)

# The ways of waiting. The last two also answer warm-up frames, which keeps the caches filled.
SLEEP, NAP, SPIN = range(3)

WINDOW = 0.1  # s over which the load is measured. Linux counts idle time in steps of 10 ms.
MAX_WINDOW = 1.0  # s. A longer one means that the service was stopped, and is not used.
ENOUGH = 0.6  # The share of one core that must be free for the loop.


def _cores() -> set[int]:
    return os.sched_getaffinity(0) if sys.platform == "linux" else set(range(os.cpu_count() or 1))


def idle_time(cores: set[int]) -> float | None:
    """The total idle time of these cores, in seconds, or None where it is not known."""
    names = {b"cpu%d" % core for core in cores}
    try:
        rows = [line.split(None, 6) for line in Path("/proc/stat").read_bytes().splitlines()]
    except OSError:
        return None
    ticks = [int(row[4]) + int(row[5]) for row in rows if row[0] in names]  # Idle, and I/O wait.
    return sum(ticks) / os.sysconf("SC_CLK_TCK") if ticks else None


class Contention:
    """Make it once the process has its cores and its priority.

    `loop_time` gives the processor time that the loop's thread has used, in seconds.
    """

    def __init__(
        self,
        loop_time: Callable[[], float],
        idle_time: Callable[[set[int]], float | None] = idle_time,
    ) -> None:
        self._loop_time, self._idle_time = loop_time, idle_time
        self._cores = _cores()
        self._realtime = sys.platform == "linux" and os.sched_getscheduler(0) in (
            os.SCHED_FIFO,
            os.SCHED_RR,
        )
        # Other threads need a second core. At real-time priority, spinning would also meet the
        # kernel's throttle, which stops such a thread for 50 ms in every second.
        self._best = SPIN if len(self._cores) > 1 and not self._realtime else NAP
        self.is_busy = self._was_busy_in_shot = False
        self._measured_at = self._used = 0.0
        self._idle: float | None = None

    def way_of_waiting(self, now: float, in_shot: bool) -> int:
        """Call this every few tens of ms, and between shots too, so that each starts well."""
        if now - self._measured_at >= WINDOW and not self._realtime:
            self._measure(now)
        if in_shot and self.is_busy != self._was_busy_in_shot:
            self._was_busy_in_shot = self.is_busy
            realtime.ask_for_short_slices(self.is_busy)
            if self.is_busy:
                log.warning("the host is busy, so the loop sleeps between frames")
            else:
                log.info("a core is free again, so the loop keeps itself warm")
        return SLEEP if self.is_busy else self._best

    def _measure(self, now: float) -> None:
        used, window = self._loop_time(), now - self._measured_at
        share = (used - self._used) / window
        # A loop that gets most of a core has its answer, and is spared the reading of a file.
        idle = None if share >= ENOUGH else self._idle_time(self._cores)
        if idle is not None and self._idle is not None and window < MAX_WINDOW:
            self.is_busy = share + (idle - self._idle) / window < ENOUGH
        self._measured_at, self._used, self._idle = now, used, idle
