"""How the loop waits for a frame."""

import os
from math import ceil
from time import monotonic

import zmq
from zmq import zmq_poll

from rtpredict.service.zmq.warmup import WarmUp
from rtpredict.wire.zmq.link import POLLIN

WARMUP_INTERVAL = 0.0007  # s. It divides no usual period, so the two never stay in step.


class Waiter:
    """Each way of waiting returns whether a frame has come by `until`, on the monotonic clock."""

    def __init__(self, frames: zmq.Socket[bytes], warmup: WarmUp, *, may_spin: bool) -> None:
        self._frames = [(frames, POLLIN)]
        self._warmup_frames = [(warmup.frames, POLLIN)]
        self._warmup = warmup
        self._nap = 0 if may_spin else 1  # ms, which a frame cuts short.
        self._next_warmup = 0.0

    def asleep(self, until: float) -> bool:
        return bool(zmq_poll(self._frames, max(ceil((until - monotonic()) * 1000), 0)))

    def warm(self, until: float) -> bool:
        while not zmq_poll(self._frames, self._nap):
            now = monotonic()
            if now >= until:
                return False
            if zmq_poll(self._warmup_frames, 0):
                self._warmup.answer()
            if now >= self._next_warmup:
                self._next_warmup = now + WARMUP_INTERVAL
                self._warmup.send()
            os.sched_yield()  # On a busy host, the I/O thread may be waiting for this core.
        return True
