"""Keeps an alarm in force at a receiver when the service restarts and forgets it."""

from rtpredict.spec.messages import LATCH_TIME, Verdict


class KeptAlarm:
    def __init__(self) -> None:
        self._heard_at = self._active_at = 0.0
        self._alarmed: Verdict | None = None  # The last that the service itself sent as an alarm.

    def apply(self, verdict: Verdict, now: float) -> None:
        self._heard_at = now
        if verdict["alarm"] or self._alarmed:
            self._keep_alarm(verdict)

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
