"""Keeps an alarm and the requests in force at a receiver when the service restarts.

A new service has forgotten them. So the receiver reads the shot's events from the new service's
verdicts, and the engine's own table of transitions says when the latch ends. A new service has
forgotten the earlier frames too, so the receiver must tell their copies from a new shot.
"""

from collections import deque
from math import inf

from rtpredict.engine import transitions as table
from rtpredict.engine.frames.order import TAKEOVER
from rtpredict.spec.messages import LATCH_TIME, Alarm, Request, Verdict

EARLIER_SHOTS = 8  # Whose copies are known.


class KeptLatch:
    def __init__(self) -> None:
        self._alarm: Alarm | None = None
        self._requests: dict[str, Request] = {}
        self._instance = ""  # Of the service that latched them.
        self._shot: int | None = None
        self._phase = table.WAITING  # A request is kept for as long as an alarm would be.
        self._armed_time = -inf  # s of plasma time, of the last armed frame.
        self._time = -inf  # s of plasma time, of the shot's latest frame.
        self._frame_at = -inf  # s on this host's clock, of the last accepted frame.
        self._guarded_by = ""  # The instance that is armed in this shot, and so ignores strays.
        self._strays = 0  # Successive frames of another shot.
        self._test = False  # Whether the latch is of a test shot.
        self._real_shots: deque[int] = deque(maxlen=EARLIER_SHOTS)

    def apply(self, verdict: Verdict, now: float) -> None:
        """Add to a verdict what an earlier service had latched, if that still holds."""
        if verdict["instance"] != self._instance and table.has_alarm(self._phase):
            self._follow(verdict, now)
            if table.has_alarm(self._phase):
                self._restore(verdict)
                return
        self._phase, shot = table.WAITING, verdict["shot"]
        if shot is not None and not verdict["test"] and shot not in self._real_shots:
            self._real_shots.append(shot)
        if verdict["alarm"] or verdict["requests"]:
            if (verdict["instance"], verdict["shot"]) != (self._instance, self._shot):
                self._armed_time = self._time = -inf
            self._instance, self._shot, self._test = verdict["instance"], shot, verdict["test"]
            self._remember(verdict)
            self._phase, self._strays = table.ALARMED, 0
            self._follow(verdict, now)
        else:
            self._armed_time = -inf

    def _remember(self, verdict: Verdict) -> None:
        """It takes copies, since the caller may change the verdict."""
        self._alarm = verdict["alarm"] and verdict["alarm"].copy()
        self._requests = {name: request.copy() for name, request in verdict["requests"].items()}

    def _restore(self, verdict: Verdict) -> None:
        verdict["alarm"] = self._alarm or verdict["alarm"]
        verdict["requests"] |= self._requests
        if verdict["alarm"]:
            verdict["state"] = "alarm"
        elif verdict["state"] == "ok":
            verdict["state"] = "warning"
        self._remember(verdict)

    def _fire(self, event: int) -> None:
        self._phase = int(table.NEXT_PHASE[self._phase, event])

    def _follow(self, verdict: Verdict, now: float) -> None:
        time = verdict["time"]
        if time is not None and not self._changes_nothing(verdict):
            self._frame_at = now - (verdict["frame_age"] or 0)
            if self._starts_shot(verdict):
                self._fire(table.NEW_SHOT)
            elif verdict["shot"] == self._shot:
                self._follow_shot(verdict, time)
        if now - self._frame_at >= LATCH_TIME:
            self._fire(table.SILENCE)

    def _changes_nothing(self, verdict: Verdict) -> bool:
        """Whether its frame is a test frame beside a real latch, or is of an earlier shot."""
        if verdict["test"]:
            return not self._test
        return verdict["shot"] != self._shot and verdict["shot"] in self._real_shots

    def _starts_shot(self, verdict: Verdict) -> bool:
        """A new service takes any first frame, even a copy or a stray that the old one ignored."""
        if self._test and not verdict["test"]:
            return True
        has_ended = not table.is_live(self._phase)
        if verdict["shot"] == self._shot:
            self._strays = 0
            return has_ended and verdict["seq"] == 0
        self._strays += not verdict["heartbeat"]
        return has_ended or self._guarded_by == verdict["instance"] or self._strays >= TAKEOVER

    def _follow_shot(self, verdict: Verdict, time: float) -> None:
        if not verdict["heartbeat"] and verdict["instance"] != self._instance and time > self._time:
            self._fire(table.RESUME)
        self._time = max(self._time, time)
        if verdict["armed"]:
            self._fire(table.ARM)
            self._armed_time, self._guarded_by = max(self._armed_time, time), verdict["instance"]
        else:
            self._fire(table.DISARM)
            self._guarded_by = ""
            if self._armed_time == -inf:  # This receiver joined after the last armed frame.
                self._armed_time = time
            if time - self._armed_time >= LATCH_TIME and verdict["instance"] != self._instance:
                self._fire(table.EXPIRE)
        if verdict.get("live") is False:
            self._fire(table.LAST)
