"""Bytes of a frame in, bytes of its verdict out."""

import msgpack

from rtpredict.engine import Engine
from rtpredict.wire.codec import decode_frame


class Responder:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.pack = msgpack.Packer().pack

    def answer(self, message: bytes) -> bytes | None:
        """None for a frame that is out of place. Raises `MalformedFrame`."""
        verdict = self.engine.step(decode_frame(message))
        return None if verdict is None else self.pack(verdict)
