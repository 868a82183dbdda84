"""What the service can know of a receiver of its datagrams.

Nobody subscribes over UDP. But a receiver may send any datagram back to show that it is reading,
and a host on which nothing is bound to the port usually says so.
"""

import socket
from contextlib import suppress
from ipaddress import ip_address
from math import inf

from rtpredict.spec.messages import SILENCE_TIME
from rtpredict.wire.udp.datagrams import QUESTION

MAX_AT_ONCE = 64
# s for which a refusal counts. Another host sends at most about one a second.
LOCAL_REFUSAL_TIME, REMOTE_REFUSAL_TIME = 0.1, 2.0


class Receiver:
    def __init__(self, alarms: socket.socket) -> None:
        self.socket = alarms
        local = ip_address(alarms.getpeername()[0].partition("%")[0]).is_loopback
        self._refusal_time = LOCAL_REFUSAL_TIME if local else REMOTE_REFUSAL_TIME
        self._heard_at = self._refused_at = -inf

    def is_reading(self, now: float, refused_at: float, description: bytes) -> bool | None:
        """None if that cannot be known.

        `refused_at` is when the loop last failed to send. A question gets the `description`.
        """
        self._refused_at = max(self._refused_at, refused_at)
        asked = False
        for _ in range(MAX_AT_ONCE):
            try:
                asked |= self.socket.recv(len(QUESTION) + 1) == QUESTION
                self._heard_at = now
            except BlockingIOError:
                break
            except OSError:
                self._refused_at = now
        if asked:
            with suppress(OSError):
                self.socket.send(description)
        if self._heard_at > self._refused_at:
            return now - self._heard_at <= SILENCE_TIME
        return False if now - self._refused_at <= self._refusal_time else None
