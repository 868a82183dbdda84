"""The work between frames: reporting, keys, reloading and the watchdog."""

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from rtpredict.engine.records import Record
from rtpredict.service.contention import Contention
from rtpredict.service.loop import in_shot
from rtpredict.service.reloading import Reloader
from rtpredict.service.reporter import Reporter
from rtpredict.service.systemd import Notifier
from rtpredict.wire.zmq.authenticator import KeyAuthenticator

STALL_TIME = 0.2  # s without a verdict or a heartbeat, after which the watchdog is not fed.


class Hangups:
    """Notes each SIGHUP. Make it before the settings are read, so that none is missed."""

    def __init__(self) -> None:
        self.pending = False
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "pending", True))


@dataclass
class Upkeep:
    control: Record
    poll_transport: Callable[[float, Reporter], None]
    authenticator: KeyAuthenticator
    reporter: Reporter
    reloader: Reloader
    notifier: Notifier
    hangups: Hangups
    parent: int | None  # A process with which the service ends.

    def __post_init__(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self.control, "stop", True))

    def poll(self, contention: Contention) -> bool:
        """Returns True if more verdicts are waiting to be reported."""
        control, now = self.control, monotonic()
        self.poll_transport(now, self.reporter)
        self.authenticator.poll()
        is_behind = self.reporter.poll(now)
        if now - control.published_at < STALL_TIME:
            self.notifier.feed_watchdog(now)
        if self.hangups.pending and not self.reloader.is_building:
            self.hangups.pending = False
            self.reloader.begin()
        control.switch = self.reloader.is_waiting
        control.way = contention.way_of_waiting(now, in_shot(control, now))
        if self.parent and os.getppid() != self.parent:
            control.stop = True
        return is_behind

    def finish(self) -> None:
        """Report the last verdicts."""
        deadline = monotonic() + STALL_TIME
        while self.reporter.poll(now := monotonic()) and now < deadline:
            pass
