"""The control system's end."""

import logging
from time import monotonic
from typing import Any

import msgpack

from rtpredict.spec.errors import RunError
from rtpredict.spec.messages import Frame
from rtpredict.wire.client import POLL_INTERVAL, Client
from rtpredict.wire.zmq.subscribers import Subscribers

log = logging.getLogger(__name__)


def _plain_value(value: Any) -> Any:
    if hasattr(value, "item"):  # A NumPy scalar.
        return value.item()
    raise TypeError(f"a frame cannot hold a {type(value).__name__}")


class FramePublisher(Client):
    """Binds the frames endpoint and sends frames. Sending never blocks."""

    _role = "frames"
    _queue = 10_000

    def _start(self) -> None:
        self._subscribers = Subscribers(self._link)
        self._pack = msgpack.Packer(default=_plain_value).pack
        self._next_poll = 0.0
        self._heard = True

    @property
    def subscribed(self) -> bool:
        """Whether a service is connected. Frames that are sent while none is are lost."""
        self._subscribers.poll(monotonic())
        return self._subscribers.count > 0

    def wait_for_service(self, timeout: float = 10.0) -> None:
        """Return once a service is connected, or raise `RunError` after `timeout` seconds."""
        deadline = monotonic() + timeout
        while not self.subscribed:
            if monotonic() > deadline:
                cause = self.refusal or "is `rtpredict serve` running, with the same --frames?"
                raise RunError(f"no service took frames from {self.endpoint}: {cause}")
            self._link.socket.poll(round(POLL_INTERVAL * 1000))

    def send(self, frame: Frame) -> None:
        self._link.socket.send(self._pack(frame))
        if (now := monotonic()) >= self._next_poll:
            self._next_poll = now + POLL_INTERVAL
            was_heard, self._heard = self._heard, self.subscribed
            if was_heard and not self._heard:
                log.warning("frames: no service is connected to %s", self.endpoint)
