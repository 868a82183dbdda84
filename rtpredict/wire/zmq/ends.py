"""The clients' ends of a ZeroMQ link."""

import secrets
from math import ceil
from time import monotonic
from typing import Any

import msgpack
import zmq

from rtpredict.spec.errors import RunError
from rtpredict.spec.messages import PROTOCOL_VERSION, Frame
from rtpredict.spec.settings import Role, Settings
from rtpredict.wire.ends import POLL_INTERVAL
from rtpredict.wire.zmq.link import POLLIN, Link
from rtpredict.wire.zmq.subscribers import PRESENCE, Subscribers

_NOBLOCK = int(zmq.NOBLOCK)


def _plain_value(value: Any) -> Any:
    if hasattr(value, "item"):  # A NumPy scalar.
        return value.item()
    raise TypeError(f"a frame cannot hold a {type(value).__name__}")


class _End:
    """`queue` is the number of messages that may wait at this end."""

    def __init__(self, settings: Settings, role: Role, queue: int) -> None:
        self._context = zmq.Context()
        try:
            self.link = Link(self._context, settings, role, serving=False, queue=queue)
        except BaseException:
            self._context.term()
            raise
        self.address = self.link.address
        self._next_poll = 0.0

    @property
    def refusal(self) -> str | None:
        return self.link.refusal

    def wait(self, timeout: float) -> None:
        zmq.zmq_poll([(self.link.socket, POLLIN)], ceil(timeout * 1000))

    def close(self) -> None:
        self.link.close()
        self._context.term()


class FrameSender(_End):
    def __init__(self, settings: Settings, queue: int) -> None:
        super().__init__(settings, "frames", queue)
        self.subscribers = Subscribers(self.link)
        self._pack = msgpack.Packer(default=_plain_value).pack

    def send(self, frame: Frame) -> bool:
        self.link.socket.send(self._pack(frame))
        if (now := monotonic()) >= self._next_poll:
            self._next_poll = now + POLL_INTERVAL
            self.subscribers.poll(now)
        return self.subscribers.count > 0

    def has_service(self) -> bool:
        self.subscribers.poll(monotonic())
        return self.subscribers.count > 0


class MessageReader(_End):
    def __init__(self, settings: Settings, role: Role, queue: int) -> None:
        super().__init__(settings, role, queue)
        self._presence = PRESENCE + secrets.token_hex(4).encode()

    def take(self) -> Any:
        try:
            message = self.link.socket.recv(_NOBLOCK)
        except zmq.Again:
            if (now := monotonic()) >= self._next_poll:
                self._next_poll = now + POLL_INTERVAL
                self.link.poll(now)
            return None
        try:
            verdict = msgpack.unpackb(message)
            if verdict["v"] == PROTOCOL_VERSION:
                return verdict
        except (ValueError, TypeError, KeyError):
            pass
        raise RunError(
            f"{self.address} sends no verdicts of version {PROTOCOL_VERSION}; "
            f"check --{self.link.role}"
        )

    def acknowledge(self) -> None:
        self.link.socket.subscribe(self._presence)
