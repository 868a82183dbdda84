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

    def note(self, shots: int, plasma_time: float, answered_at: float) -> None:
        """`shots` is the number started so far."""
        waited, step = answered_at - self._answered_at, plasma_time - self._plasma_time
        if shots != self._shots:
            self._lateness = 0.0
        else:
            # Lateness carries over only through a backlog, so that two clocks may drift apart.
            carried = self._lateness if waited < step / 2 else 0.0
            self._lateness = max(carried + waited - step, 0.0)
        self.missed += self._lateness > self.period
        self._shots, self._plasma_time, self._answered_at = shots, plasma_time, answered_at
