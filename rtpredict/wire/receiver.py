"""The mitigation system's end, and the monitor's."""

import secrets
from math import ceil
from time import monotonic
from typing import Any

import msgpack
import zmq

from rtpredict.spec.errors import RunError
from rtpredict.spec.messages import (
    LATCH_TIME,
    PROTOCOL_VERSION,
    SILENCE_TIME,
    Alarm,
    MonitorMessage,
    Verdict,
)
from rtpredict.wire.client import POLL_INTERVAL, Client
from rtpredict.wire.zmq.subscribers import PRESENCE

_NOBLOCK = int(zmq.NOBLOCK)


class _Subscriber(Client):
    def _start(self) -> None:
        self._poller = zmq.Poller()
        self._poller.register(self._link.socket, zmq.POLLIN)

    def _next(self, timeout: float) -> Any:
        deadline = monotonic() + timeout
        while True:
            try:
                return self._decoded(self._link.socket.recv(_NOBLOCK))
            except zmq.Again:
                now = monotonic()
            self._link.poll(now)
            if now >= deadline:
                return None
            self._poller.poll(ceil(min(deadline - now, 5 * POLL_INTERVAL) * 1000))

    def _decoded(self, message: bytes) -> Any:
        try:
            verdict = msgpack.unpackb(message)
            if verdict["v"] == PROTOCOL_VERSION:
                return verdict
        except (ValueError, TypeError, KeyError):
            pass
        raise RunError(
            f"{self.endpoint} sends no verdicts of version {PROTOCOL_VERSION}; check --{self._role}"
        )


class VerdictReceiver(_Subscriber):
    """Subscribes to the alarms endpoint.

    The service counts it as listening for as long as `receive` keeps being called.
    """

    _role = "alarms"
    _queue = 10_000

    def _start(self) -> None:
        super()._start()
        self._presence = PRESENCE + secrets.token_hex(4).encode()
        self._shown_at = self._heard_at = self._active_at = 0.0
        self._alarmed: Verdict | None = None  # The last that the service itself sent as an alarm.

    def receive(self, timeout: float = SILENCE_TIME) -> Verdict | None:
        """The next verdict or heartbeat, or None after `timeout` seconds of silence.

        At the default timeout, None means that the service is gone: there is no protection.
        """
        if self._heard_at > self._shown_at + POLL_INTERVAL:
            self._shown_at = self._heard_at
            self._link.socket.subscribe(self._presence)
        verdict: Verdict | None = self._next(timeout)
        if verdict is not None:
            self._heard_at = monotonic()
            if verdict["alarm"] or self._alarmed:
                self._keep_alarm(verdict)
        return verdict

    @property
    def alarm(self) -> Alarm | None:
        """The alarm in force. Silence does not clear it."""
        return self._alarmed["alarm"] if self._alarmed else None

    def _keep_alarm(self, verdict: Verdict) -> None:
        """A restarted service has forgotten its alarm, so the latch's rules are kept here."""
        held = self._alarmed
        restarted = held is not None and held["instance"] != verdict["instance"]
        if held is None or not restarted or self._outlived(held, verdict):
            self._alarmed = verdict if verdict["alarm"] else None
        else:
            verdict["state"], verdict["alarm"] = "alarm", held["alarm"]
        if held is None or (verdict["armed"] and not verdict["heartbeat"]):
            self._active_at = self._heard_at

    def _outlived(self, held: Verdict, verdict: Verdict) -> bool:
        """Whether a new shot has begun, or the old one has not been armed for a long time."""
        before, now = held["time"], verdict["time"]
        if before is not None and now is not None:
            if verdict["shot"] != held["shot"] or now < before:
                return True
            if verdict["armed"] and not verdict["heartbeat"]:
                return False
        return self._heard_at - self._active_at >= LATCH_TIME


class MonitorReceiver(_Subscriber):
    """Subscribes to the monitor endpoint."""

    _role = "monitor"
    _queue = 50_000  # A replay at full speed waits here, and not in the service.

    def receive(self, timeout: float = SILENCE_TIME) -> MonitorMessage | None:
        """The next message, or None after `timeout` seconds of silence."""
        message: MonitorMessage | None = self._next(timeout)
        if message is not None and "counters" not in message:
            raise RunError(f"{self.endpoint} is not a monitor endpoint; check --monitor")
        return message
