"""Follows the compiled loop from another thread, through its ring of events.

The ring holds only frames and times. A second engine takes the same events in the same order, so
it passes through the same states, and the log and the monitor's messages are made from that one.
"""

from functools import partial

import msgpack
import numpy as np

from rtpredict.engine import Engine
from rtpredict.engine.records import Records
from rtpredict.service.reporter import Reporter
from rtpredict.service.udp.gathering import Gatherer
from rtpredict.service.udp.memory import ACCEPTED, HEARTBEAT, MALFORMED, Bytes, Shared
from rtpredict.spec.messages import MAX_TIME
from rtpredict.wire.udp.datagrams import as_frame
from rtpredict.wire.udp.layout import frame_dtype

BATCH = 512  # Events, after which the rest of the upkeep gets a turn.
MAX_WAITING = 2000  # Events, beyond which even a subscriber that did not ask for blocks gets them.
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
        self._frame = self.mirror.state.frame.view(np.uint8)[: self._dtype.itemsize].data
        self._shots = self.mirror.state.totals["shots"].data
        self._gatherer = Gatherer(self.mirror, signals)
        self._pack = msgpack.Packer().pack
        self._position, self._length = 0, len(shared.events)

    @property
    def is_behind(self) -> bool:
        return bool(self._progress.finished > self._position)

    def report(self, reporter: Reporter) -> None:
        """Report up to a batch of the waiting events."""
        waiting = self._progress.finished - self._position
        gathers = reporter.may_send_blocks or waiting > min(MAX_WAITING, self._length // 2)
        events, frames = self._batch(reporter)
        mirror, gatherer, frame_bytes = self.mirror, self._gatherer, frames.tobytes()
        following = partial(gatherer.following, events, frames.view(self._dtype)[:, 0])
        times, length = frames.view(self._dtype)["time"][:, 0].tolist(), self._dtype.itemsize

        def release() -> None:
            reporter.release(following if gatherer.indices else None)
            gatherer.clear()

        gatherer.forget()
        for index, (kind, size, clock, answered_at) in enumerate(events.tolist()):
            if kind == HEARTBEAT:
                release()
                gatherer.forget()
                reporter.report_heartbeat(mirror.heartbeat(clock), answered_at)
                continue
            self._frame[:] = frame_bytes[index * length : (index + 1) * length]
            mirror.step_record(clock)
            if kind == MALFORMED:
                reporter.log_dropped(self._fault(size))
            if kind != ACCEPTED:
                continue
            if gathers and gatherer.takes(index, shots := self._shots[0]):
                reporter.deadlines.note(shots, times[index], answered_at)
            else:
                release()
                reporter.answered(self._as_message, clock, answered_at)
        release()

    def _batch(self, reporter: Reporter) -> tuple[Records, Bytes]:
        shared, start = self._shared, self._position
        end = min(int(self._progress.finished), start + BATCH)
        rows = np.arange(start, end) % self._length
        events, frames = shared.events[rows], shared.frames[rows]
        if self._progress.begun - start > self._length:  # Some were overwritten.
            reporter.overran(self._catch_up())
            return events[:0], frames[:0]
        self._position = end
        return events, frames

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
        fields = np.frombuffer(self._frame, self._dtype).item()
        message: bytes = self._pack(as_frame(fields, self._signals))
        return message

    def _fault(self, size: int) -> str:
        expected, names = self._dtype.itemsize, ",".join(self._signals)
        if size != expected:
            return f"it has {size} bytes, and a frame of {names} has {expected}"
        layout, right = self.mirror.state.frame[0].layout, self.mirror.state.verdict[0].layout
        if layout != right:
            return f"its `layout` is {layout}, and that of {names} is {right}"
        return f"its `time` is not within ±{MAX_TIME:g} s, or a flag has no allowed value"
