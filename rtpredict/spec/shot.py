"""A whole shot as arrays: its frames, its label, and what the engine made of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rtpredict.spec.messages import UNSAID as UNSAID
from rtpredict.spec.messages import Frame

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Label:
    """How a shot ended, in plasma time. `Label()` is a shot that is known not to disrupt."""

    disruption_time: float | None = None
    cause: str | None = None
    precursor_start: float | None = None  # Of a density limit: the radiator forms.
    precursor_end: float | None = None  # The radiator becomes unstable: Maris's event.


@dataclass(frozen=True, slots=True)
class Shot:
    """One row a frame."""

    number: int
    time: Floats  # s
    armed: NDArray[np.int8]  # 1, 0 or UNSAID
    signals: Mapping[str, Floats]  # NaN where a frame has no new sample.
    label: Label | None = None  # None: nobody knows how it ended.
    simulated: bool = False
    label_disagrees: bool = False  # True if the shot's current contradicts its label.
    withheld: tuple[str, ...] = ()  # Signals left out, since in this shot their unit is in doubt.

    def frames(self) -> Iterator[Frame]:
        """The frames that a control system would have sent, marked `test`, and with `last`."""
        names = list(self.signals)
        rows = np.column_stack([self.time, self.armed, *self.signals.values()])
        for seq, row in enumerate(rows):
            time, armed, *samples = row.tolist()
            signals = {name: x for name, x in zip(names, samples, strict=True) if x == x}
            frame: Frame = {"shot": self.number, "seq": seq, "time": time, "signals": signals}
            frame["test"] = True
            if armed != UNSAID:
                frame["armed"] = armed == 1
            if seq == len(rows) - 1:
                frame["last"] = True
            yield frame


@dataclass(frozen=True, slots=True)
class Trace:
    """The verdicts of one shot, a row a frame, from `Engine.run` or from a live service."""

    shot: int
    time: Floats  # s
    state: NDArray[np.int8]  # An index into `STATES`.
    armed: NDArray[np.bool_]
    scores: Mapping[str, Floats]  # By detector. NaN while it cannot evaluate.
    time_to_disruption: Mapping[str, Floats]  # s, by perceptron.
    features: Mapping[str, Floats]  # Empty unless they were asked for.
    alarm_time: float | None  # Of the shot's first alarm.
    alarm_detector: str | None
    under_profile: "Trace | None" = None  # For a score: the same shot, armed by the profile alone.
    # These are empty in a trace that was made from scores alone.
    reason: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))  # 0 if ready.
    # As a verdict's `reason`. It comes only with the features.
    reason_words: NDArray[np.object_] = field(default_factory=lambda: np.zeros(0, object))
    statuses: Mapping[str, NDArray[np.uint8]] = field(default_factory=dict)  # Indices, by signal.
    request_times: Mapping[str, float | None] = field(default_factory=dict)  # s, by requester.
