"""Which shots are scored, against which moment, and what an alarm in one is worth."""

from dataclasses import dataclass
from math import inf
from typing import Final, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rtpredict.spec.errors import InputError
from rtpredict.spec.setup import Outline
from rtpredict.spec.shot import Label, Shot

Event = Literal["disruption", "precursor"]
Exclusion = Literal["unarmed", "truncated", "unlabelled"]
Outcome = Literal["good", "early", "late", "false_alarm", Exclusion]
OUTCOMES: Final[tuple[Outcome, ...]] = ("good", "early", "late", "false_alarm")
EXCLUSIONS: Final[tuple[Exclusion, ...]] = ("unarmed", "truncated", "unlabelled")

MARIS_MARGIN = 0.03  # s. An alarm is true if it comes more than this before the event.
SLACK = 1e-5  # s. Times that were stored as float32 must not fall on the wrong side of a limit.
RAMP_DOWN = 0.9  # Of the flat-top current.
RAMP_DOWN_TIME = 0.05  # s before the event, over which the median current is taken.

# What must be said of a shot, since it changes what its outcome is worth.
REMARKS: Final = {
    "unarmed": "left out: never armed, or disarmed shortly before the disruption",
    "truncated": "left out: the record ends before an alarm was due",
    "unlabelled": "left out: no label",
    "blind": "scored, but a detector was blind for most of the shot or of its warning window",
    "partly_blind": "scored, but a detector lost its inputs for a while",
    "ends_armed": "scored as quiet, but the record ends while armed",
    "disrupts_later": "scored as quiet, but disrupts well after it was disarmed",
    "ramp_down": "scored as disruptive, but the current was already being ramped down",
    "label_disagrees": "whose label and current disagree (`rtpredict inspect` says how)",
    "in_training": "in a model's training set, so its score flatters that model",
}


class ShotTruth(NamedTuple):
    """What a shot is to the score, whatever any detector made of it."""

    event_time: float = inf  # s. Infinite in a quiet shot.
    event: Event | None = None
    left_out: Exclusion | None = None
    remark: str | None = None


@dataclass(frozen=True)
class Rule:
    """Windsor's window, section 3. Times are in seconds."""

    period: float
    mitigation_time: float
    prediction_time: float
    event: Event = "disruption"  # A shot whose label lacks it is measured against the other.

    @classmethod
    def of(cls, outline: Outline, event: Event = "disruption") -> Self:
        mitigation, prediction = outline["mitigation_time"], outline["prediction_time"]
        if mitigation > prediction:
            raise InputError(
                f"{outline['machine']}: no alarm can be good with a mitigation time of "
                f"{mitigation:g} s; raise prediction_time in the profile from {prediction:g} s"
            )
        return cls(outline["period"], mitigation, prediction, event)

    def _event_of(self, label: Label) -> ShotTruth:
        if label.precursor_end is not None and (
            self.event == "precursor" or label.disruption_time is None
        ):
            return ShotTruth(label.precursor_end, "precursor")
        if label.disruption_time is not None:
            return ShotTruth(label.disruption_time, "disruption")
        return ShotTruth()

    def truth(self, shot: Shot, armed: NDArray[np.bool_]) -> ShotTruth:
        if shot.label is None:
            return ShotTruth(left_out="unlabelled")
        due = self._event_of(shot.label)
        before = np.flatnonzero(armed[: shot.time.searchsorted(due.event_time + SLACK)])
        if not len(before):
            return ShotTruth(left_out="unarmed")
        ends_armed = before[-1] == len(armed) - 1
        if due.event is None:
            return ShotTruth(remark="ends_armed" if ends_armed else None)
        unwatched = due.event_time - shot.time[before[-1]] - SLACK
        if ends_armed:
            if unwatched > self.mitigation_time + self.period:
                return ShotTruth(left_out="truncated")
        elif unwatched > self.prediction_time:
            return ShotTruth(remark="disrupts_later")
        elif shot.time[before[-1] + 1] < due.event_time - SLACK:
            return ShotTruth(left_out="unarmed")
        return due._replace(remark="ramp_down" if self._ramping_down(shot, before) else None)

    def _ramping_down(self, shot: Shot, rows: NDArray[np.intp]) -> bool:
        """Whether the current had left its flat-top before the event."""
        if "ip" not in shot.signals:
            return False
        current = np.abs(shot.signals["ip"][rows])
        current = current[np.isfinite(current)]
        if len(current) < 3:
            return False
        recent = np.sort(current[-max(3, round(RAMP_DOWN_TIME / self.period)) :])
        flat_top = np.sort(current)[-3]  # So that a spike or two is not taken for it.
        return bool(recent[len(recent) // 2] < RAMP_DOWN * flat_top)

    def outcome(self, truth: ShotTruth, alarm_time: float | None) -> Outcome:
        """A quiet shot without an alarm is good, and a disruption without one is late."""
        if truth.left_out:
            return truth.left_out
        if truth.event is None:
            return "good" if alarm_time is None else "false_alarm"
        warning = -inf if alarm_time is None else truth.event_time - alarm_time
        if warning > self.prediction_time + SLACK:
            return "early"
        return "good" if warning >= self.mitigation_time - SLACK else "late"
