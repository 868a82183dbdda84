"""The clients' ends of a UDP link."""

import logging
import select
import socket
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

from rtpredict.engine.records import VERDICT
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import Frame, Verdict
from rtpredict.spec.settings import Settings
from rtpredict.wire import endpoints
from rtpredict.wire.udp import sockets
from rtpredict.wire.udp.datagrams import (
    ACKNOWLEDGEMENT,
    QUESTION,
    DatagramReader,
    frame_packer,
    unpack_description,
)

log = logging.getLogger(__name__)

ANSWER_TIMEOUT = 0.1  # s for which a publisher waits for the service's description.
MAX_DROPPED = 1000  # Datagrams that one call drops, so that a flood cannot hold it for ever.
MAX_INSTANCES = 64  # Of the service, whose latest message numbers are remembered.


class _End:
    def __init__(self, address: str, opened: socket.socket) -> None:
        self.address, self.socket = address, opened
        self.refusal: str | None = None
        self._poller = select.poll()
        self._poller.register(opened, select.POLLIN)

    def wait(self, timeout: float) -> None:
        self._poller.poll(timeout * 1000)

    def close(self) -> None:
        self.socket.close()


class DatagramSender(_End):
    """Without `settings.signals`, it learns them from the service in `has_service`."""

    def __init__(self, settings: Settings) -> None:
        self._signals = settings.signals
        self._pack = frame_packer(self._signals) if self._signals else None
        super().__init__(
            endpoints.address(settings, "frames"), sockets.connected(settings, "frames")
        )

    def send(self, frame: Frame) -> bool:
        if self._pack is None:
            raise InputError("signals: over UDP, give `signals`, or call `wait_for_service` first")
        datagram = self._pack(frame)
        try:
            self.socket.send(datagram)
        except OSError:  # That reports an earlier datagram which found nobody, and sends nothing.
            with suppress(OSError):
                self.socket.send(datagram)
            return False
        return True

    def _answer(self) -> bytes:
        """The newest datagram that is waiting. Reading also clears any old error."""
        newest = b""
        for _ in range(MAX_DROPPED):
            try:
                newest = self.socket.recv(sockets.MAX_DATAGRAM)
            except OSError:
                break
        return newest

    def has_service(self) -> bool:
        self._answer()  # One that came late says nothing of the present.
        with suppress(OSError):
            self.socket.send(QUESTION)
            self.wait(ANSWER_TIMEOUT)
        if (description := unpack_description(self._answer())) is None:
            return False
        if not self._signals:
            self._pack = frame_packer(description["signals"])
        elif self._signals != description["signals"]:
            self.refusal = f"it expects other signals: {','.join(description['signals'])}"
            return False
        self.refusal = None
        return True


class DatagramReceiver(_End):
    """Drops datagrams that are doubled, late, no verdicts, or from another host."""

    def __init__(self, settings: Settings) -> None:
        named = settings.service_address
        allowed = [ip_address(named.packed)] if named else []  # Without its interface.
        opened = sockets.bound(settings, "alarms", allowed, "--service-address")
        super().__init__(endpoints.address(settings, "alarms"), opened)
        self._allowed, self._has_warned = allowed, False
        self._reader = DatagramReader()
        self._service: Any = None  # The address and port of the last verdict.
        self._latest: dict[str, int] = {}  # The highest message number of each instance.

    def take(self) -> Verdict | None:
        for _ in range(MAX_DROPPED):
            try:
                datagram, source = self.socket.recvfrom(sockets.MAX_DATAGRAM)
            except BlockingIOError:
                break
            if source != self._service and not self._is_allowed(source[0]):
                self._refuse(f"datagrams come from {source[0]}, which is not --service-address")
            elif description := unpack_description(datagram):
                self._reader.describe(description)
            elif verdict := self._read(datagram):
                self._service, self.refusal = source, None
                return verdict
        return None

    def _is_allowed(self, host: str) -> bool:
        return not self._allowed or ip_address(host.partition("%")[0]) in self._allowed

    def _refuse(self, reason: str) -> None:
        self.refusal = reason
        if not self._has_warned:
            self._has_warned = True
            log.warning("alarms: %s", reason)

    def _read(self, datagram: bytes) -> Verdict | None:
        try:
            verdict = self._reader.read(datagram)
        except (ValueError, LookupError):
            self._refuse(
                f"a datagram of {len(datagram)} bytes is no verdict, which has {VERDICT.itemsize}; "
                "check --alarms at both ends"
            )
            return None
        instance, latest = verdict["instance"], self._latest
        if self._reader.message <= latest.get(instance, -1):
            return None
        latest[instance] = self._reader.message
        if len(latest) > MAX_INSTANCES:
            del latest[next(iter(latest))]
        return verdict

    def acknowledge(self) -> None:
        with suppress(OSError):
            reply = ACKNOWLEDGEMENT if self._reader.is_described else QUESTION
            self.socket.sendto(reply, self._service)
