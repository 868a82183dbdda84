"""Follows the compiled loop from another thread, through its ring of events.

The ring holds only frames and times. A second engine takes the same events in the same order, so
it passes through the same states, and the log and the monitor's messages are made from that one.
"""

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
        self._frame = self.mirror.state.frame.view(np.uint8)[: self._dtype.itemsize]
        self._gatherer = Gatherer(self.mirror, self._dtype, BATCH)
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
        index, is_taken = 0, False  # Whether the mirror has had that event already.
        while index < len(events):
            kind, size, clock, answered_at = events[index].item()
            if kind == HEARTBEAT:
                reporter.report_heartbeat(self.mirror.heartbeat(clock), answered_at)
            elif not (is_taken and kind == ACCEPTED):
                self._frame[:] = frames[index]
                self.mirror.step_record(clock)
            index, is_taken = index + 1, gathers and kind == ACCEPTED
            if kind == MALFORMED:
                reporter.log_dropped(self._fault(size))
            elif kind == ACCEPTED:
                reporter.answered(self._as_message, clock, answered_at)
                if gathers:
                    index += self._send_block(reporter, events[index:], frames[index:])
                reporter.release()

    def _send_block(self, reporter: Reporter, events: Records, frames: Bytes) -> int:
        """Returns how many of these events could follow the frame that was just reported."""
        if len(rows := self._gatherer.follow(events, frames)):
            reporter.followed(rows["time"].tolist(), events["answered_at"][: len(rows)].tolist())
            reporter.release({"signals": self._signals, "rows": rows.tobytes()})
        return len(rows)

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
