"""Shots laid end to end, so that a few array operations reduce them all to a row a shot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtpredict.analysis.scoring.rule import MARIS_MARGIN, SLACK, Rule, ShotTruth
from rtpredict.engine import sustained_scores
from rtpredict.spec.shot import Floats

Flags = NDArray[np.bool_]
Tally = NDArray[np.void]

# A peak is the highest level that passes the two-step rule, or 0: so it says for every threshold
# at once whether there is an alarm. In a quiet shot all three are over the whole shot.
TALLY = np.dtype(
    [
        ("event_time", "f8"),  # s. Infinite in a quiet shot.
        ("alarm_time", "f8"),  # s. NaN for none.
        ("peak_early", "f8"),  # Before the prediction time.
        ("peak_in_time", "f8"),  # Up to the mitigation time.
        ("peak_30ms", "f8"),  # Before Maris's margin.
        ("blind", "?"),
        ("partly_blind", "?"),
        ("seen", "f8"),  # Armed frames before the event that have a score.
        ("output_error", "f8"),  # Sum of squares over those.
        ("seen_in_window", "f8"),
        ("time_error", "f8"),  # s. Sum of magnitudes over those in the window.
        ("relative_time_error", "f8"),
    ]
)


class Timeline:
    def __init__(
        self,
        times: Sequence[Floats],
        armed: Sequence[Flags],
        truths: Sequence[ShotTruth],
        rule: Rule,
    ) -> None:
        self.rule = rule
        self.lengths = np.array([len(time) for time in times])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.time, self.armed = np.concatenate(times), np.concatenate(armed)
        self.event_times = np.array([truth.event_time for truth in truths])
        self.lead = self.spread(self.event_times) - self.time  # s until the event.
        self.watched = self.armed & (self.lead > -SLACK)
        self.early = self.lead > rule.prediction_time + SLACK
        self.in_time = self.lead >= rule.mitigation_time - SLACK
        self.window = self.armed & self.in_time & ~self.early
        # A second between shots, so that no frame is paired with one of the shot before.
        steps = np.diff(self.time, prepend=0.0)
        steps[self.starts] = 1.0
        self._clock = np.cumsum(steps)

    def spread(self, by_shot: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(by_shot, self.lengths)

    def groups(self, count: int) -> NDArray[np.intp]:
        """A group for each frame. Runs of neighbouring shots stay together."""
        shots = len(self.starts)
        return self.spread(np.arange(shots) * min(4 * count, shots) // shots % count)

    def total(self, by_frame: NDArray[Any]) -> Floats:
        return np.add.reduceat(by_frame, self.starts, dtype=np.float64)

    def _first(self, flags: Flags) -> Floats:
        """The time of each shot's first flagged frame, or NaN."""
        return np.fmin.reduceat(np.where(flags, self.time, np.nan), self.starts)

    def levels(self, scores: Floats) -> Floats:
        """For each frame, the level below which a threshold would assert there, or 0."""
        return np.fmax(sustained_scores(self._clock, self.armed, scores, self.rule.period), 0.0)

    def tally(self, levels: Floats) -> Tally:
        rows = np.zeros(len(self.starts), TALLY)
        rows["event_time"], rows["alarm_time"] = self.event_times, self._first(levels > 1)
        for field, counts in [
            ("peak_early", self.early),
            ("peak_in_time", self.in_time),
            ("peak_30ms", self.lead > MARIS_MARGIN + SLACK),
        ]:
            rows[field] = np.maximum.reduceat(np.where(counts, levels, 0.0), self.starts)
        return rows

    def add_blindness(self, rows: Tally, scores: Floats) -> None:
        missing = np.isnan(scores)
        for frames in (self.watched, self.window):
            rows["blind"] |= 2 * self.total(missing & frames) > self.total(frames)
        # Every signal is missing until its third sample, which is no loss of inputs.
        started = self.time > self.spread(self._first(~missing))
        rows["partly_blind"] = self.total(missing & self.watched & started) > 0

    def add_errors(self, rows: Tally, predicted: Floats, time_constant: float | None) -> None:
        """Windsor's equations 4 and 5, from the predicted times to disruption."""
        seen = self.watched & ~np.isnan(predicted)
        if time_constant:
            target = np.exp(-np.maximum(self.lead, 0) / time_constant)
            error = np.exp(-predicted / time_constant) - target
            rows["seen"] = self.total(seen)
            rows["output_error"] = self.total(np.where(seen, error**2, 0.0))
        seen &= self.window
        error = np.where(seen, np.abs(predicted - self.lead), 0.0)
        rows["seen_in_window"], rows["time_error"] = self.total(seen), self.total(error)
        rows["relative_time_error"] = self.total(error / np.where(seen, self.lead, 1.0))
