"""Counts verdicts that went out more than a period behind the cadence of the frames."""

from math import inf


class Deadlines:
    """A frame carries no time of sending, so lateness is judged from its plasma time.

    It shows a stall of the publisher or the network as well as one of the service.
    """

    def __init__(self, period: float = inf) -> None:
        self.missed = 0
        self.period = period  # s
        self._shots = 0
        self._plasma_time = self._answered_at = -inf
        self._lateness = 0.0
        self._was_on_pace = True

    def note(self, shots: int, plasma_time: float, answered_at: float) -> None:
        """`shots` is the number started so far."""
        waited, step = answered_at - self._answered_at, plasma_time - self._plasma_time
        on_pace = waited >= step / 2
        if shots != self._shots:
            self._lateness = 0.0
        else:
            # Lateness carries over only through a backlog, so that two clocks may drift apart.
            # One pause does not end a backlog: other work may have taken the core.
            carried = 0.0 if on_pace and self._was_on_pace else self._lateness
            self._lateness = max(carried + waited - step, 0.0)
        self.missed += self._lateness > self.period
        self._was_on_pace = on_pace
        self._shots, self._plasma_time, self._answered_at = shots, plasma_time, answered_at
