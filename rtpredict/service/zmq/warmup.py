"""Keeps the path of a frame in the processors' caches while the loop waits.

Ten milliseconds of idleness cost far more than the arithmetic does. So the loop answers made-up
frames on a second engine, whose verdicts go nowhere. They come over a private socket, since
libzmq's I/O thread and the kernel's socket code cool too, and account for most of the delay.
"""

import os
import sys
from itertools import cycle
from time import monotonic

import msgpack
import zmq

from rtpredict.service.reloading import Loaded
from rtpredict.service.zmq.responder import Responder
from rtpredict.wire.zmq.link import Context


class WarmUp:
    def __init__(self, loaded: Loaded, context: Context) -> None:
        kinds = zmq.PUB, zmq.SUB, zmq.XPUB
        self._sender, self.frames, nowhere = self._sockets = [context.socket(k) for k in kinds]
        address = "inproc://warmup"
        if sys.platform == "linux":  # It needs no file, and no other process may connect.
            address = f"ipc://@rtpredict-warmup-{loaded.engine.instance}"
            self._sender.set(zmq.IPC_FILTER_PID, os.getpid())
        self._sender.bind(address)
        self.frames.subscribe(b"")
        self.frames.connect(address)
        self._responder = Responder(loaded.warmup_engine, self.frames, nowhere)
        self.follow(loaded)

    def follow(self, loaded: Loaded) -> None:
        self._live, self._responder.engine = loaded.engine, loaded.warmup_engine
        self._messages = cycle(map(msgpack.packb, loaded.warmup_frames))

    def send(self) -> None:
        self._sender.send(next(self._messages))

    def answer(self) -> None:
        """Call this when `frames` is readable."""
        self._responder.answer(monotonic())
        self._live.touch()

    def close(self) -> None:
        for socket in self._sockets:
            socket.close(linger=0)
