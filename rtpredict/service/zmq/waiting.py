"""How the ZeroMQ loop waits for a frame."""

import os
from math import ceil
from time import monotonic

import zmq
from zmq import zmq_poll

from rtpredict.service.contention import NAP, SLEEP
from rtpredict.service.zmq.warmup import WarmUp
from rtpredict.wire.zmq.link import POLLIN

WARMUP_INTERVAL = 0.0007  # s. It divides no usual period, so the two never stay in step.


class Waiter:
    def __init__(self, frames: zmq.Socket[bytes], warmup: WarmUp) -> None:
        self._frames = [(frames, POLLIN)]
        self._warmup = warmup
        self._warmup_frames = [(warmup.frames, POLLIN)]
        self._next_warmup = 0.0

    def wait(self, way: int, until: float) -> bool:
        """Whether a frame has come by `until`, on the monotonic clock."""
        if way == SLEEP:
            return bool(zmq_poll(self._frames, max(ceil((until - monotonic()) * 1000), 0)))
        nap = 1 if way == NAP else 0  # ms, which a frame cuts short.
        while not zmq_poll(self._frames, nap):
            now = monotonic()
            if now >= until:
                return False
            if zmq_poll(self._warmup_frames, 0):
                self._warmup.answer()
            if now >= self._next_warmup:
                self._next_warmup = now + WARMUP_INTERVAL
                self._warmup.send()
            os.sched_yield()  # The I/O thread may be waiting for this core.
        return True
