"""The work between frames that both transports share."""

import os
import signal

from rtpredict.service.reloading import Reloader
from rtpredict.service.reporter import Reporter
from rtpredict.service.systemd import Notifier
from rtpredict.wire.zmq.authenticator import KeyAuthenticator


class Hangups:
    """Notes each SIGHUP. Make it first of all, since that signal would end the process."""

    def __init__(self) -> None:
        self.pending = False
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "pending", True))


class Upkeep:
    """`parent` is a process with which the service ends."""

    def __init__(
        self,
        authenticator: KeyAuthenticator,
        reporter: Reporter,
        reloader: Reloader,  # type: ignore[type-arg]
        notifier: Notifier,
        hangups: Hangups,
        parent: int | None,
    ) -> None:
        self.stopping = False
        self._authenticator, self._reporter, self._reloader = authenticator, reporter, reloader
        self._notifier, self._hangups, self._parent = notifier, hangups, parent
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "stopping", True))

    def poll(self, now: float, *, loop_is_alive: bool = True) -> None:
        self._authenticator.poll()
        self._reporter.poll(now)
        if loop_is_alive:
            self._notifier.feed_watchdog(now)
        if self._hangups.pending and not self._reloader.is_building:
            self._hangups.pending = False
            self._reloader.begin()
        if self._parent and os.getppid() != self._parent:
            self.stopping = True
