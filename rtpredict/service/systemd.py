"""Readiness and the watchdog, by the protocol of sd_notify(3). Silent outside systemd."""

import os
import socket
from contextlib import suppress
from math import inf


class Notifier:
    def __init__(self) -> None:
        path = os.environ.get("NOTIFY_SOCKET", "")
        self._path = "\0" + path[1:] if path.startswith("@") else path
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._interval = float(os.environ.get("WATCHDOG_USEC", inf)) / 1e6 / 4
        self._next_feed = 0.0 if self._interval < inf else inf

    def say(self, message: bytes) -> None:
        if self._path:
            with suppress(OSError):
                self._socket.sendto(message, self._path)

    def feed_watchdog(self, now: float) -> None:
        if now >= self._next_feed:
            self._next_feed = now + self._interval
            self.say(b"WATCHDOG=1")

    def close(self) -> None:
        self.say(b"STOPPING=1")
        self._socket.close()
