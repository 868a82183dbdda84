"""How many shots ever read `invalid`, and for which signal. A site would have stopped each."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rtpredict.analysis.scoring.rule import SLACK
from rtpredict.spec.messages import ABSENT, GOOD, INVALID, STARTING
from rtpredict.spec.setup import Outline, needed_signals
from rtpredict.spec.shot import Trace

NO_SIGNAL = "no single signal"  # A feature, the arming or the rate of the frames.


def invalid_causes(trace: Trace, event_time: float, outline: Outline) -> list[str]:
    """The signals for which a shot read `invalid` before its event. It is empty if it never did.

    A record that begins armed is `invalid` until its signals have started, which does not count.
    """
    rows = np.flatnonzero((trace.state == INVALID) & (trace.time < event_time - SLACK))
    if not len(rows):
        return []
    names = [name for name in needed_signals(outline, for_alarm=True) if name in trace.statuses]
    statuses = np.array([trace.statuses[name][rows] for name in names]).reshape(-1, len(rows))
    starts = (rows < np.argmax(trace.reason == 0)) & ((statuses == STARTING) | (statuses == ABSENT))
    faulty = (statuses != GOOD) & ~starts
    if found := [name for name, each in zip(names, faulty, strict=True) if each.any()]:
        return found
    return [] if starts.any(axis=0).all() else [NO_SIGNAL]


@dataclass
class InvalidShots:
    shots: int = 0
    invalid: int = 0
    by_signal: Counter[str] = field(default_factory=Counter)

    def add(self, trace: Trace, event_time: float, outline: Outline) -> None:
        causes = invalid_causes(trace, event_time, outline)
        self.shots, self.invalid = self.shots + 1, self.invalid + bool(causes)
        self.by_signal.update(causes)

    def as_json(self) -> dict[str, Any]:
        """Shares of the shots."""
        shares = {name: count / self.shots for name, count in self.by_signal.most_common()}
        return {"share": self.invalid / max(self.shots, 1), "by_signal": shares}

    def __str__(self) -> str:
        found = self.as_json()
        signals = ", ".join(f"{name} {share:.1%}" for name, share in found["by_signal"].items())
        return (
            f"{self.invalid} of the scored shots ({found['share']:.1%}) read invalid at "
            f"some time before they ended{': ' * bool(signals)}{signals}."
        )
