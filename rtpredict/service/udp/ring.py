"""Follows the compiled loop from another thread, through its ring of events.

The ring holds only frames and times. A second engine takes the same events in the same order, so
it passes through the same states, and the log and the monitor's messages are made from that one.
"""

import os
from collections.abc import Iterator
from typing import Any

import msgpack
import numpy as np

from rtpredict.engine import Engine
from rtpredict.engine.records import Records
from rtpredict.service.reporter import Reporter
from rtpredict.service.udp.memory import ACCEPTED, HEARTBEAT, MALFORMED, Shared
from rtpredict.spec.messages import MAX_TIME
from rtpredict.wire.udp.datagrams import as_frame
from rtpredict.wire.udp.layout import frame_dtype

BATCH = 256  # Events, after which the rest of the upkeep gets a turn.
COPY_ATTEMPTS = 100


def copy_state(source: Engine, target: Engine) -> None:
    target.instance = source.instance
    for theirs, ours in zip(source.state, target.state, strict=True):
        ours.view(np.uint8)[:] = theirs.view(np.uint8)


class RingReader:
    def __init__(self, shared: Shared, live: Engine, signals: list[str]) -> None:
        self.mirror = Engine(live.setup, signals=signals).compile()
        copy_state(live, self.mirror)
        self._shared, self._live, self._signals = shared, live, signals
        self._progress = shared.progress[0]
        self._dtype = frame_dtype(signals)
        self._frame = self.mirror.state.frame.view(np.uint8)[: self._dtype.itemsize]
        self._pack = msgpack.Packer().pack
        self._position = 0

    @property
    def is_behind(self) -> bool:
        return bool(self._progress.finished > self._position)

    def report(self, reporter: Reporter, *, gives_way: bool) -> None:
        """Report up to a batch of the waiting events. It may offer its core before each one."""
        for (kind, size, clock, answered_at), frame in self._batch(reporter):
            if gives_way:
                os.sched_yield()
            if kind == HEARTBEAT:
                reporter.report(self.mirror.heartbeat(clock), answered_at)
                continue
            self._frame[:] = frame
            self.mirror.step_record(clock)
            if kind == ACCEPTED:
                reporter.answered(self._as_message, clock, answered_at)
                reporter.flush()
            elif kind == MALFORMED:
                reporter.log_dropped(self._fault(size))

    def _batch(self, reporter: Reporter) -> Iterator[tuple[Any, Records]]:
        shared, start = self._shared, self._position
        end = min(int(self._progress.finished), start + BATCH)
        rows = np.arange(start, end) % len(shared.events)
        events, frames = shared.events[rows], shared.frames[rows]
        if self._progress.begun - start > len(shared.events):  # Some were overwritten.
            reporter.overran(self._catch_up())
            return iter(())
        self._position = end
        return zip(events.tolist(), frames, strict=True)

    def _catch_up(self) -> int:
        """Copy the live engine's state between two events. Returns how many were skipped."""
        for _ in range(COPY_ATTEMPTS):
            finished = int(self._progress.finished)
            copy_state(self._live, self.mirror)
            if self._progress.begun == finished:
                skipped, self._position = finished - self._position, finished
                return skipped
        return 0

    def _as_message(self) -> bytes:
        message: bytes = self._pack(as_frame(self._frame.view(self._dtype).item(), self._signals))
        return message

    def _fault(self, size: int) -> str:
        expected, names = self._dtype.itemsize, ",".join(self._signals)
        if size != expected:
            return f"it has {size} bytes, and a frame of {names} has {expected}"
        layout, right = self.mirror.state.frame[0].layout, self.mirror.state.verdict[0].layout
        if layout != right:
            return f"its `layout` is {layout}, and that of {names} is {right}"
        return f"its `time` is not within ±{MAX_TIME:g} s, or a flag has no allowed value"
