"""The mitigation system's end, and the monitor's."""

from pathlib import Path
from time import monotonic, sleep
from typing import Any

from rtpredict.spec.errors import RunError
from rtpredict.spec.messages import SILENCE_TIME, Alarm, MonitorMessage, Verdict
from rtpredict.wire.client import Client
from rtpredict.wire.endpoints import is_udp
from rtpredict.wire.ends import POLL_INTERVAL, ReceivingEnd
from rtpredict.wire.unread import Unread
from rtpredict.wire.zmq.ends import MessageReader
from rtpredict.wire.zmq.subscribers import BLOCKS

LONG_BACKLOG = 100  # Messages. After this many, more may still be on their way through ZeroMQ.
REFILL_TIME = 0.002  # s in which those arrive.
MAX_BACKLOG = 100_000  # Messages that one call reads, so that even a flood cannot hold it for ever.


class _Subscriber(Client[ReceivingEnd]):
    _emptied_at = 0.0  # When no message was last found waiting. Each later one came after that.

    def _next(self, timeout: float) -> Any:
        deadline = monotonic() + timeout
        while (message := self._end.take()) is None:
            now = self._emptied_at = monotonic()
            if now >= deadline:
                break
            self._end.wait(min(deadline - now, 5 * POLL_INTERVAL))
        return message


class VerdictReceiver(_Subscriber):
    """Receives the service's verdicts.

    `receive` gives the newest state, however seldom it is called. With `every_verdict` it gives
    each message in turn instead, and the caller must keep up. The service counts this receiver as
    listening for as long as `receive` keeps being called.

    Over UDP beyond loopback, it takes verdicts only from the host `service_address`.
    """

    _role = "alarms"
    _queue = 10_000
    _own_settings = ("service_address",)

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        key: str | Path | None = None,
        service_key: str | Path | None = None,
        plain: bool = False,
        service_address: str | None = None,
        every_verdict: bool = False,
    ) -> None:
        settings = self._settings(
            endpoint, plain, key=key, service_key=service_key, service_address=service_address
        )
        if is_udp(endpoint):
            from rtpredict.wire.udp.ends import DatagramReceiver  # Only this one needs NumPy.

            self._end = DatagramReceiver(settings)
        else:
            self._end = MessageReader(settings, self._role, self._queue)
        self.alarm: Alarm | None = None  # In the last verdict that was given. Silence keeps it.
        self._every_verdict = every_verdict
        from rtpredict.wire.latch import KeptLatch  # It needs NumPy, which `check` has no time for.

        self._kept = KeptLatch()
        self._unread = Unread()
        self._acknowledged_at = self._heard_at = 0.0
        self._arrived_after = 0.0  # The earliest time at which the newest message can have come.

    def receive(self, timeout: float = SILENCE_TIME) -> Verdict | None:
        """The newest verdict or heartbeat, or None after `timeout` seconds of silence.

        An alarm or a request that came and went since the last call is given first. At the default
        timeout, None means that the service is gone: there is no protection.
        """
        if self._heard_at > self._acknowledged_at + POLL_INTERVAL:
            self._acknowledged_at = self._heard_at
            self._end.acknowledge()
        verdict = self._read(timeout) if self._every_verdict else self._newest(timeout)
        if verdict is not None:
            self.alarm = verdict["alarm"]
        return verdict

    def _read(self, timeout: float) -> Verdict | None:
        verdict: Verdict | None = self._next(timeout)
        if verdict is not None:
            self._arrived_after, self._heard_at = self._emptied_at, monotonic()
            self._kept.apply(verdict, self._heard_at)
        return verdict

    def _newest(self, timeout: float) -> Verdict | None:
        self._read_backlog()
        if not self._unread:
            if (verdict := self._read(timeout)) is None:
                return None
            self._unread.add(verdict)
        if not self._unread.is_urgent and monotonic() - self._arrived_after > SILENCE_TIME:
            # After a pause, the newest message may be the last of a service that has since died.
            # Only one that arrives from now on shows that the state still holds.
            self._read_backlog()
            if verdict := self._read(max(timeout, SILENCE_TIME)):
                self._unread.add(verdict)
            elif not self._unread.is_urgent:
                self._unread.clear()
                return None
        return self._unread.give()

    def _read_backlog(self) -> None:
        in_a_row = 0
        for _ in range(MAX_BACKLOG):
            if verdict := self._read(0):
                self._unread.add(verdict)
                in_a_row += 1
            elif in_a_row < LONG_BACKLOG:
                break
            else:
                in_a_row = 0
                sleep(REFILL_TIME)


class MonitorReceiver(_Subscriber):
    """Subscribes to the monitor endpoint, and gives each message in turn.

    With `blocks`, it asks a service on UDP to put the frames that change nothing in `following`.
    """

    _role = "monitor"
    _queue = 50_000  # A replay at full speed waits here, and not in the service.

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        key: str | Path | None = None,
        service_key: str | Path | None = None,
        plain: bool = False,
        blocks: bool = False,
    ) -> None:
        settings = self._settings(endpoint, plain, key=key, service_key=service_key)
        self._end = reader = MessageReader(settings, self._role, self._queue)
        if blocks:
            reader.link.socket.subscribe(BLOCKS)

    def receive(self, timeout: float = SILENCE_TIME) -> MonitorMessage | None:
        """The next message, or None after `timeout` seconds of silence."""
        message: MonitorMessage | None = self._next(timeout)
        if message is not None and "counters" not in message:
            raise RunError(f"{self.endpoint} is not a monitor endpoint; check --monitor")
        return message
