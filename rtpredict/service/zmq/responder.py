"""One frame from a socket, and its verdict to another.

Compiled code answers the usual frame. Python takes each message that it leaves, from where it got.
"""

import os
import sys
from collections.abc import Callable
from math import ceil
from time import monotonic
from typing import Any, NamedTuple

import msgpack
import numpy as np
import zmq

from rtpredict.engine.engine import answer_address
from rtpredict.service.reloading import Loaded
from rtpredict.service.zmq import compiled
from rtpredict.service.zmq.decoding import key_table
from rtpredict.service.zmq.encoding import encoder_for
from rtpredict.spec.errors import MalformedFrame
from rtpredict.spec.messages import Verdict
from rtpredict.spec.setup import Setup
from rtpredict.wire.udp.layout import frame_bytes
from rtpredict.wire.zmq.codec import decode_frame
from rtpredict.wire.zmq.link import MAX_TRANSPORT_BYTES, POLLIN, RCVMORE, Context


class Stage(Loaded):
    """One set-up with all the memory that the compiled function needs to run it."""

    def __init__(self, control: Any, message: Any, setup: Setup) -> None:
        super().__init__(setup)
        engine = self.engine
        shared = compiled.Shared(
            control=control,
            message=message,
            keys=key_table(engine.signals),
            frame=engine.state.frame.copy(),
            frame_bytes=frame_bytes(engine.signals),
            warmup_messages=np.array(
                [list(msgpack.packb(f)) for f in self.warmup_frames], np.uint8
            ),
            hot=self.hot,
            scratch=np.zeros(2, np.int64),
        )
        sides = (compiled.Side(*each, each[1].verdict.view(np.int64)) for each in self.engines)
        self.arguments = shared, encoder_for(engine), *sides


class Answered(NamedTuple):
    message: bytes
    received_at: float  # s, on the monotonic clock.
    answered_at: float


class Responder:
    def __init__(self, setup: Setup) -> None:
        self._controls = np.zeros(1, compiled.CONTROL)
        self._results = self._controls[["size", "received_at", "answered_at"]].item
        self._message = np.empty(MAX_TRANSPORT_BYTES, np.uint8)
        self.stage = self.load(setup)
        self.before_step: Callable[[Any], None] | None = None  # It may change `stage`.
        self._pack = msgpack.Packer().pack
        self._private: list[zmq.Socket[bytes]] = []
        self._compiled = None
        if sys.platform == "linux" and answer_address() and compiled.can_call_libzmq():
            self._compiled = compiled.compile_answering(*self.stage.arguments)

    def load(self, setup: Setup) -> Stage:
        return Stage(self._controls, self._message, setup)

    def attach(
        self, context: Context, frames: zmq.Socket[bytes], alarms: zmq.Socket[bytes]
    ) -> None:
        self._frames, self._alarms = frames, alarms
        if not self._compiled:
            return
        sender, private, _ = self._private = list(map(context.socket, (zmq.PUB, zmq.SUB, zmq.XPUB)))
        # This needs no file, and no other process may connect.
        address = f"ipc://@rtpredict-warmup-{self.stage.engine.instance}"
        sender.set(zmq.IPC_FILTER_PID, os.getpid())
        sender.bind(address)
        private.subscribe(b"")
        private.connect(address)
        names = "frames", "alarms", "warmup_sender", "warmup_frames", "nowhere"
        for name, socket in zip(names, (frames, alarms, *self._private), strict=True):
            self._controls[name] = socket.underlying
        self._controls["answer"] = answer_address()

    def close(self) -> None:
        for socket in self._private:
            socket.close(linger=0)

    def answer(self, way: int, until: float, linger: float) -> Answered | None:
        """Wait for one message. None if there is none, or it is out of place.

        It raises `MalformedFrame`. After a verdict it may wait `linger` seconds for the next frame.
        """
        if not self._compiled:
            timeout = max(ceil((until - monotonic()) * 1000), 0)
            if not zmq.zmq_poll([(self._frames, POLLIN)], timeout):
                return None
            return self._answer_in_python(self._frames.recv(), monotonic())
        switching = self.before_step is not None
        reached = self._compiled(*self.stage.arguments, way, until, linger, switching)
        if reached == compiled.NOTHING:
            return None
        size, received_at, answered_at = self._results()
        message = self._message[:size].tobytes()
        if reached == compiled.RECEIVED:
            return self._answer_in_python(message, received_at)
        if reached == compiled.STEPPED:
            self.publish(self.stage.engine.verdict)
            answered_at = monotonic()
        return Answered(message, received_at, answered_at)

    def _answer_in_python(self, message: bytes, received_at: float) -> Answered | None:
        if self._frames.get(RCVMORE):
            while self._frames.get(RCVMORE):
                self._frames.recv()
            raise MalformedFrame("it has more than one part")
        frame = decode_frame(message)
        if self.before_step:
            self.before_step(frame)
        verdict = self.stage.engine.step(frame, received_at)
        if verdict is None:
            return None
        self.publish(verdict)
        return Answered(message, received_at, monotonic())

    def publish(self, verdict: Verdict) -> None:
        self._alarms.send(self._pack(verdict))
