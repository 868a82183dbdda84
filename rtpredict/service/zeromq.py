"""The service over ZeroMQ. The loop is in Python, so it shares one thread with the upkeep."""

import os
import sys
from contextlib import ExitStack, closing
from itertools import cycle
from math import ceil, inf
from time import monotonic, thread_time
from types import SimpleNamespace

import msgpack
import numpy as np
import zmq
from zmq import zmq_poll

from rtpredict.engine import Engine
from rtpredict.engine.frames.envelope import FrameWriter
from rtpredict.engine.records import Record
from rtpredict.service import realtime
from rtpredict.service.contention import NAP, SLEEP, SPIN, Contention
from rtpredict.service.loop import CONTROL, NOTHING, loop_over
from rtpredict.service.reporter import Reporter
from rtpredict.service.ring import BATCH
from rtpredict.service.stage import Stage
from rtpredict.service.transport import Transport
from rtpredict.service.upkeep import Upkeep
from rtpredict.spec.errors import MalformedFrame
from rtpredict.spec.messages import HEARTBEAT_INTERVAL, Verdict
from rtpredict.spec.settings import Settings
from rtpredict.spec.setup import Setup
from rtpredict.wire.zmq.codec import OversizedFrame, decode_frame
from rtpredict.wire.zmq.link import POLLIN, RCVMORE, Context, Link
from rtpredict.wire.zmq.subscribers import Subscribers

WARMUP_INTERVAL = 0.00013  # s
UPKEEP_DELAY = 0.0005  # s after a verdict, in which it has the processors to itself.
BUSY_UPKEEP_INTERVAL = 0.005  # s. On a busy host, the upkeep follows a verdict at once instead.
WATCHED_BATCH = 64  # Verdicts of a backlog, whose monitor messages then hold up the next.
NAP_TIME = 0.001  # s, which a frame cuts short.
# Messages that may wait for each peer. A receiver's queue has room for the verdicts of a backlog.
FRAMES_QUEUE, ALARMS_QUEUE = 1000, 4000

Socket = zmq.Socket[bytes]
_NOBLOCK = int(zmq.NOBLOCK)
_send = zmq.backend.Socket.send  # Without the wrapper, whose checks are for other kinds of socket.


class Side:
    def __init__(self, stage: Stage, engine: Engine, frames: Socket, alarms: Socket) -> None:
        self.engine, self.program, self.state = engine, engine.program, engine.state
        self.frames, self.alarms, self.polled = frames, alarms, [(frames, POLLIN)]
        self.had_message = False  # At the last look.
        self.write = FrameWriter(engine.state.frame, engine.signals).write
        self.ring, self.hot = stage.ring, [array.view(np.uint8).data for array in stage.hot]
        self.made_up = cycle([msgpack.packb(frame) for frame in stage.warmup_frames])


class Port:
    """Its methods are the loop's `Steps`. `feeder` sends the made-up frames."""

    WARMUP_INTERVAL = WARMUP_INTERVAL

    def __init__(self, control: Record, frames: Socket, feeder: Socket | None) -> None:
        self.malformed = self.oversized = 0
        self.fault: MalformedFrame | None = None  # Of the latest of those. The upkeep clears it.
        self.upkeep_at, self.batch = 0.0, BATCH
        self.pack = msgpack.Packer().pack
        self._control, self._polled, self._feeder = control, [(frames, POLLIN)], feeder
        self._message: bytes | None = None  # The latest, unless a heartbeat has followed it.
        self._has_more_parts = False
        self._on_their_way = 0  # Made-up frames.

    def clock(self) -> float:
        return monotonic()

    def receive(self, side: Side) -> int:
        # Asking first is quicker if nothing waits, and far slower if something does.
        if not (side.had_message or zmq_poll(side.polled, 0)):
            return NOTHING
        frames = side.frames
        try:
            message = self._message = frames.recv(_NOBLOCK)
        except zmq.Again:
            side.had_message = False
            return NOTHING
        side.had_message = True
        self._has_more_parts = False
        while frames.get(RCVMORE):
            self._has_more_parts = True
            frames.recv()
        return len(message)

    def receive_made_up(self, side: Side, send_one: bool) -> int:
        if send_one and self._feeder is not None:
            _send(self._feeder, next(side.made_up))
            self._on_their_way += 1
            b"".join(side.hot)  # Reading it keeps it in the cache.
        elif self._on_their_way and (size := self.receive(side)) != NOTHING:
            self._on_their_way, side.had_message = self._on_their_way - 1, False
            return size
        return NOTHING

    def load(self, side: Side, size: int) -> bool:
        try:
            if self._has_more_parts:
                raise MalformedFrame("it has more than one part")
            side.write(decode_frame(self._message or b""))
        except OversizedFrame as error:
            self.fault, self.oversized = error, self.oversized + 1
        except MalformedFrame as error:
            self.fault, self.malformed = error, self.malformed + 1
        else:
            return True
        return False

    def starts_next_shot(self, side: Side) -> bool:
        return side.engine.starts_next_shot()

    def waited(self, at_most: float) -> float:
        return at_most  # ZeroMQ does not say when a message came.

    def answer(self, side: Side, now: float, waited: float) -> bool:
        if not side.engine.step_record(now, waited):
            return False
        _send(side.alarms, self.pack(side.engine.verdict))
        return True

    def beat(self, side: Side, silence: float) -> None:
        _send(side.alarms, self.pack(side.engine.heartbeat(silence)))
        self._message = None

    def keep(self, side: Side, received_at: float, sent_at: float) -> None:
        """This also says when the upkeep is due. A flood must not postpone that for ever."""
        side.ring.write(self._message, received_at, sent_at)
        if self._message is None or side.ring.waiting >= self.batch:
            due = 0.0
        elif self._control.way == SLEEP:  # A second waking could be left waiting for a core.
            due = 0.0 if sent_at >= self.upkeep_at + BUSY_UPKEEP_INTERVAL else inf
        else:
            due = min(sent_at + UPKEEP_DELAY, self.upkeep_at + HEARTBEAT_INTERVAL + UPKEEP_DELAY)
        self._control.until = due

    def pause(self, control: Record, way: int, now: float, until: float) -> None:
        if way == SPIN:
            os.sched_yield()  # libzmq's thread may be waiting for this core.
        else:
            seconds = min(until - now, NAP_TIME) if way == NAP else until - now
            zmq_poll(self._polled, max(ceil(1000 * seconds), 0))


class ZmqTransport(Transport):
    def __init__(
        self, settings: Settings, setup: Setup, context: Context, stack: ExitStack
    ) -> None:
        stage = Stage(setup)  # This may compile, so no peer is let in before it.
        alarms = Link(context, settings, "alarms", serving=True, queue=ALARMS_QUEUE)
        self._listeners = Subscribers(stack.enter_context(closing(alarms)))
        frames = Link(context, settings, "frames", serving=True, queue=FRAMES_QUEUE)
        self._frames, self._alarms = stack.enter_context(closing(frames)), alarms.socket
        feeder, self._private, self._nowhere = (
            stack.enter_context(context.socket(kind)) for kind in (zmq.PUB, zmq.SUB, zmq.XPUB)
        )
        feeder.set(zmq.LINGER, 0)
        if is_linux := sys.platform == "linux":  # This needs no file, and lets in no other process.
            address = f"ipc://@rtpredict-warmup-{stage.engine.instance}"
            feeder.set(zmq.IPC_FILTER_PID, os.getpid())
            feeder.bind(address)
            self._private.subscribe(b"")
            self._private.connect(address)
        self.control = SimpleNamespace(**dict.fromkeys(CONTROL.names or (), 0))
        self._port = Port(self.control, frames.socket, feeder if is_linux else None)
        self._loop = loop_over(Port)
        self.stage, self._priority = self._attached(stage), settings.realtime_priority

    def _attached(self, stage: Stage) -> Stage:
        live = Side(stage, stage.engine, self._frames.socket, self._alarms)
        warmup = Side(stage, stage.warmup_engine, self._private, self._nowhere)
        stage.arguments = self._port, live, warmup
        return stage

    def load(self, setup: Setup) -> Stage:
        return self._attached(Stage(setup))

    def start(self, upkeep: Upkeep) -> None:
        if self._priority:
            realtime.prioritise(self._priority)
        self._contention = Contention(thread_time)
        super().start(upkeep)

    def _serve(self) -> None:
        while not self.control.stop:
            self._turn()
            while self._upkeep.poll(self._contention):
                pass
            self._port.upkeep_at, self.control.until = monotonic(), inf

    def poll(self, now: float, reporter: Reporter) -> None:
        port = self._port
        self._frames.poll(now)
        self._listeners.poll(now)
        reporter.note_peers(self._listeners.count, self._frames.peers)
        reporter.counts["malformed"] = port.malformed
        reporter.counts["oversized"] = port.oversized + self._frames.cut_off
        port.batch = WATCHED_BATCH if reporter.is_watched else BATCH
        if port.fault:
            reporter.log_dropped(port.fault)
            port.fault = None

    def _publish(self, verdict: Verdict) -> None:
        self._alarms.send(self._port.pack(verdict))
