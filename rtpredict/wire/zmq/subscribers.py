"""Who is subscribed to a publishing link, and whether they are still reading."""

from rtpredict.spec.messages import SILENCE_TIME
from rtpredict.wire.zmq.link import MAX_AT_ONCE, Link, readable

# A receiver shows that it is reading by subscribing again and again to this, plus a name of its
# own. No message starts so. Unlike a short ZMTP timeout, it finds a stall without cutting the link.
PRESENCE = b"alive:"
BLOCKS = b"blocks"  # A monitor that also subscribes to this needs no message for each frame.


class Subscribers:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.count = 0  # Subscribers that are not known to have stalled.
        self.has_new_subscriber = False  # The owner clears this.
        self._subscriptions = self._block_takers = 0
        self._last_heard: dict[bytes, float] = {}

    @property
    def all_take_blocks(self) -> bool:
        return self._block_takers >= min(self._subscriptions, self.link.peers)

    def poll(self, now: float) -> None:
        socket = self.link.socket
        for _ in range(MAX_AT_ONCE):
            if not readable(socket):
                break
            notice = socket.recv()
            if notice == b"\x01":
                self._subscriptions += 1
                self.has_new_subscriber = True
            elif notice == b"\x00":
                self._subscriptions = max(self._subscriptions - 1, 0)
            elif notice[1:] == BLOCKS:
                self._block_takers = max(self._block_takers + (1 if notice[0] else -1), 0)
            elif notice.startswith(b"\x01" + PRESENCE):
                self._last_heard[notice[1:]] = now
            elif notice.startswith(b"\x00" + PRESENCE):
                self._last_heard.pop(notice[1:], None)
        self.link.poll(now)
        stalled = sum(now - heard > SILENCE_TIME for heard in self._last_heard.values())
        # A peer that subscribed twice leaves with one notice, so connections cap the count.
        self.count = max(min(self._subscriptions, self.link.peers) - stalled, 0)
