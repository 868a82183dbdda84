"""Core pinning, real-time priority and locked memory. What cannot be had stops the start."""

import ctypes
import os
import platform
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rtpredict.spec.errors import InputError

SHORT_SLICE = 100_000  # ns, which is the least that Linux allows.

_MCL_CURRENT_AND_FUTURE = 3
# Neither Python nor an older C library wraps sched_setattr(2).
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SCHED_ATTR, _KEEP_POLICY = struct.Struct("IIQiIQ16x"), 8


def pin(cpus: list[int]) -> None:
    """Threads that start later inherit this."""
    if not cpus:
        return
    _require_linux("cpus")
    before = os.sched_getaffinity(0)
    with suppress(OSError):
        os.sched_setaffinity(0, cpus)
    if missing := set(cpus) - os.sched_getaffinity(0):
        raise InputError(f"cpus: CPU {min(missing)} is not available; choose from {sorted(before)}")


def prioritise(priority: int) -> None:
    """Threads that start later inherit this. libzmq's own option would abort on a refusal."""
    _require_linux("realtime_priority")
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
    except OSError as error:
        raise InputError(
            f"realtime_priority: {error.strerror}; set LimitRTPRIO={priority} in the unit, or "
            f"`ulimit -r {priority}`, or leave the setting out. If that is set and the kernel has "
            "CONFIG_RT_GROUP_SCHED, remove CPUWeight and CPUQuota from every unit on this host"
        ) from None


def give_up_priority() -> None:
    """Make the calling thread an ordinary one, if it has a real-time priority."""
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


@contextmanager
def lending_priority(priority: int | None) -> Iterator[None]:
    """Threads that start within this block have the priority. The calling one does not keep it."""
    if priority:
        prioritise(priority)
    try:
        yield
    finally:
        if priority:
            give_up_priority()


def _threads() -> list[int]:
    return [int(task.name) for task in Path("/proc/self/task").iterdir()]


def ask_for_short_slices(wanted: bool) -> None:
    """From Linux 6.12, a thread with a short time slice displaces a busy one when it wakes.

    It gets no more processor time in all, and needs no privilege. Elsewhere this does nothing.
    """
    if sys.platform != "linux" or (call := _SCHED_SETATTR.get(platform.machine())) is None:
        return
    for thread in _threads():
        with suppress(OSError):  # The thread has ended.
            niceness, slice_ns = os.getpriority(os.PRIO_PROCESS, thread), SHORT_SLICE * wanted
            attributes = _SCHED_ATTR.pack(_SCHED_ATTR.size, 0, _KEEP_POLICY, niceness, 0, slice_ns)
            ctypes.CDLL(None).syscall(call, thread, attributes, 0)


class OtherThreads:
    """Keeps every thread of this process but the loop's out of the loop's way, on Linux."""

    NICENESS = 10  # A control system's thread that wakes on their core then displaces them at once.

    def __init__(self, loop_thread: int) -> None:
        self._loop_thread = loop_thread
        self._cores = self._given = os.sched_getaffinity(0)
        for thread in self._threads():
            niceness = max(os.getpriority(os.PRIO_PROCESS, thread), self.NICENESS)
            os.setpriority(os.PRIO_PROCESS, thread, niceness)

    def _threads(self) -> list[int]:
        return [thread for thread in _threads() if thread != self._loop_thread]

    def keep_off(self, core: int | None) -> None:
        """With None they may use every core again."""
        if (cores := self._cores - {core}) != self._given:
            self._given = cores
            for thread in self._threads():
                with suppress(OSError):  # The thread has ended.
                    os.sched_setaffinity(thread, cores)


def lock_memory() -> None:
    _require_linux("lock_memory")
    if ctypes.CDLL(None, use_errno=True).mlockall(_MCL_CURRENT_AND_FUTURE):
        raise InputError(
            f"lock_memory: {os.strerror(ctypes.get_errno())}; set LimitMEMLOCK=infinity in the "
            "unit, or `ulimit -l unlimited`, or leave the setting out"
        )


def _require_linux(setting: str) -> None:
    if sys.platform != "linux":
        raise InputError(f"{setting}: this needs Linux; leave the setting out")
