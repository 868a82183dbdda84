"""How the loop waits for a frame."""

import os
from math import ceil
from time import monotonic

import zmq

from rtpredict.service.rehearsal import Rehearsal
from rtpredict.wire.link import readable


class Waiter:
    """Each way of waiting returns whether a frame has come by `until`, on the monotonic clock."""

    def __init__(self, frames: zmq.Socket[bytes], rehearsal: Rehearsal, *, may_spin: bool) -> None:
        self._frames = frames
        self._polled = [(frames, int(zmq.POLLIN))]
        self._rehearse = rehearsal.once
        self.warm = self._spin if may_spin else self._nap

    def asleep(self, until: float) -> bool:
        return bool(zmq.zmq_poll(self._polled, max(ceil((until - monotonic()) * 1000), 0)))

    def _spin(self, until: float) -> bool:
        while not readable(self._frames):
            if monotonic() >= until:
                return False
            self._rehearse()
            os.sched_yield()
        return True

    def _nap(self, until: float) -> bool:
        while not zmq.zmq_poll(self._polled, 1):
            if monotonic() >= until:
                return False
            self._rehearse()
        return True
