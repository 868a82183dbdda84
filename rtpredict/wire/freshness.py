"""How old a message can be, for a subscriber that reads its queue in batches."""

# s. After a stall this long, an empty queue proves nothing for as long again: the backlog may still
# be on its way through libzmq's I/O thread.
STALL = 0.3


class Freshness:
    """All that is known of a message's age is that it came after the queue was last empty.

    So a backlog, or the queue of a process that was frozen, never passes for fresh.
    """

    def __init__(self, now: float) -> None:
        self.emptied_at = now  # No message that is read from now on is older than this.
        self._looked_at = self._settled_at = now

    def note(self, now: float, *, empty: bool) -> bool:
        """Call it after each read. Returns whether the queue is known to have held nothing."""
        if now - self._looked_at > STALL:
            self._settled_at = now + STALL
        self._looked_at = now
        if known := empty and now >= self._settled_at:
            self.emptied_at = now
        return known
