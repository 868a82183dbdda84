"""One frame from a socket, and its verdict to another."""

from collections.abc import Callable
from typing import Any

import msgpack
import zmq

from rtpredict.engine import Engine
from rtpredict.spec.errors import MalformedFrame
from rtpredict.spec.messages import Verdict
from rtpredict.wire.zmq.codec import decode_frame
from rtpredict.wire.zmq.link import RCVMORE


class Responder:
    def __init__(
        self, engine: Engine, frames: zmq.Socket[bytes], alarms: zmq.Socket[bytes]
    ) -> None:
        self.engine = engine
        self.before_step: Callable[[Any], None] | None = None  # It may change `engine`.
        self._receive, self._option, self._send = frames.recv, frames.get, alarms.send
        self._pack = msgpack.Packer().pack

    def answer(self, now: float) -> bytes | None:
        """Returns the frame, or None if it was out of place. Raises `MalformedFrame`."""
        message = self._receive()
        if self._option(RCVMORE):
            while self._option(RCVMORE):
                self._receive()
            raise MalformedFrame("it has more than one part")
        frame = decode_frame(message)
        if self.before_step:
            self.before_step(frame)
        verdict = self.engine.step(frame, now)
        if verdict is None:
            return None
        self.publish(verdict)
        return message

    def publish(self, verdict: Verdict) -> None:
        self._send(self._pack(verdict))
