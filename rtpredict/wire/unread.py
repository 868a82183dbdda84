"""Chooses which of the verdicts that have arrived a slow caller must still be given."""

from collections import deque

from rtpredict.spec.messages import SILENCE_TIME, Verdict


def _latched(verdict: Verdict) -> set[object]:
    """What identifies the alarm and each request that a verdict holds."""
    found: set[object] = {verdict["alarm"]["id"]} if verdict["alarm"] else set()
    for name, request in verdict["requests"].items():
        found.add((name, verdict["shot"], request["time"]))
    return found


def _repeats(heartbeat: Verdict, verdict: Verdict) -> bool:
    """Whether a heartbeat only says again what the verdict of a recent frame said."""
    if not heartbeat["heartbeat"] or verdict["heartbeat"]:
        return False
    same = all(heartbeat[key] == verdict[key] for key in ("instance", "seq", "state", "reason"))
    return same and (heartbeat["frame_age"] or 0) < SILENCE_TIME


class Unread:
    """The newest verdict, after the last verdict of each alarm or request that has ended."""

    def __init__(self) -> None:
        self._verdicts: deque[Verdict] = deque()
        self._given: set[object] = set()  # What was latched in the verdict that was given last.

    def __bool__(self) -> bool:
        return bool(self._verdicts)

    def add(self, verdict: Verdict) -> None:
        if self._verdicts:
            previous = self._verdicts[-1]
            if _repeats(verdict, previous):
                return
            if _latched(previous) - self._given <= _latched(verdict):
                self._verdicts.pop()
        self._verdicts.append(verdict)

    @property
    def is_urgent(self) -> bool:
        """Whether the next verdict holds an alarm or a request that the caller has not had."""
        return bool(_latched(self._verdicts[0]) - self._given)

    def clear(self) -> None:
        self._verdicts.clear()

    def give(self) -> Verdict:
        verdict = self._verdicts.popleft()
        self._given = _latched(verdict)
        return verdict
