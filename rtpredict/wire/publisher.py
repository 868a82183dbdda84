"""The control system's end."""

import logging
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

from rtpredict.spec.errors import RunError
from rtpredict.spec.messages import Frame
from rtpredict.wire.client import Client
from rtpredict.wire.endpoints import is_udp
from rtpredict.wire.ends import POLL_INTERVAL, SendingEnd
from rtpredict.wire.zmq.ends import FrameSender

log = logging.getLogger(__name__)


class FramePublisher(Client[SendingEnd]):
    """Sends frames to the service. Sending never blocks.

    Over UDP, `signals` are those of the service's --signals. `wait_for_service` checks them, or
    learns them if they are not given.
    """

    _role = "frames"
    _queue = 20_000  # libzmq may count half as taken, and the rest holds a stalled service's.
    _own_settings = ("signals",)

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        key: str | Path | None = None,
        service_key: str | Path | None = None,
        plain: bool = False,
        signals: str | Sequence[str] = (),
    ) -> None:
        settings = self._settings(
            endpoint, plain, key=key, service_key=service_key, signals=signals
        )
        if is_udp(endpoint):
            from rtpredict.wire.udp.ends import DatagramSender  # Only this one needs NumPy.

            self._end = DatagramSender(settings)
        else:
            self._end = FrameSender(settings, self._queue)
        self._had_service = True

    @property
    def subscribed(self) -> bool:
        """Whether a service is connected. Frames that are sent while none is are lost."""
        return self._end.has_service()

    def wait_for_service(self, timeout: float = 10.0) -> None:
        """Return once a service is connected, or raise `RunError` after `timeout` seconds."""
        deadline = monotonic() + timeout
        while not self.subscribed:
            if monotonic() > deadline:
                cause = self.refusal or "is `rtpredict serve` running, with the same --frames?"
                raise RunError(f"no service took frames from {self.endpoint}: {cause}")
            self._end.wait(POLL_INTERVAL)

    def send(self, frame: Frame) -> None:
        has_service = self._end.send(frame)
        if self._had_service and not has_service:
            log.warning("frames: no service is connected to %s", self.endpoint)
        self._had_service = has_service
