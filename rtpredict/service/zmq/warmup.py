"""Keeps the path of a frame in the processors' caches while the loop waits.

Ten milliseconds of idleness cost far more than the arithmetic does. So the loop answers made-up
frames on a second engine, whose verdicts go nowhere. They come over a private socket, since
libzmq's I/O thread and the kernel's socket code cool too, and account for most of the delay.
"""

import os
import sys
from itertools import cycle
from math import sqrt

import msgpack
import zmq

from rtpredict.engine import Engine
from rtpredict.service.zmq.responder import Responder
from rtpredict.wire.zmq.link import Context

SHOT_LENGTH = 6  # Frames: enough for the trend of a feature to start, and to cross twice.


def _made_up_shot(engine: Engine) -> list[bytes]:
    machine = engine.setup.machine
    known = {name: machine.signal(name) for name in engine.signals}
    signals = {name: sqrt(max(each.low, 1.0) * abs(each.high)) for name, each in known.items()}
    frames = [
        {
            "shot": 1,
            "seq": seq,
            "time": seq * machine.period,
            "armed": True,
            "last": seq == SHOT_LENGTH - 1,
            "signals": signals,
        }
        for seq in range(SHOT_LENGTH)
    ]
    return list(map(msgpack.packb, frames))


class WarmUp:
    def __init__(self, live: Engine, context: Context) -> None:
        self._live = live
        self._messages = cycle(_made_up_shot(live))
        kinds = zmq.PUB, zmq.SUB, zmq.XPUB
        self._sender, self.frames, nowhere = self._sockets = [context.socket(k) for k in kinds]
        address = "inproc://warmup"
        if sys.platform == "linux":  # It needs no file, and no other process may connect.
            address = f"ipc://@rtpredict-warmup-{live.instance}"
            self._sender.set(zmq.IPC_FILTER_PID, os.getpid())
        self._sender.bind(address)
        self.frames.subscribe(b"")
        self.frames.connect(address)
        self._responder = Responder(live.warmup_engine(), self.frames, nowhere)

    def send(self) -> None:
        self._sender.send(next(self._messages))

    def answer(self) -> None:
        """Call this when `frames` is readable."""
        self._responder.answer()
        self._live.touch()

    def close(self) -> None:
        for socket in self._sockets:
            socket.close(linger=0)
