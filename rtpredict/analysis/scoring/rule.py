"""Which shots are scored, against which moment, and what an alarm in one is worth."""

import re
from dataclasses import dataclass
from math import inf
from typing import Final, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rtpredict.physics.quench import RAMPED_DOWN
from rtpredict.spec.errors import InputError
from rtpredict.spec.setup import Outline
from rtpredict.spec.shot import Floats, Label, Shot

Event = Literal["disruption", "precursor"]
Exclusion = Literal["unarmed", "truncated", "mistimed", "unlabelled"]
Outcome = Literal["good", "early", "late", "false_alarm", Exclusion]
OUTCOMES: Final[tuple[Outcome, ...]] = ("good", "early", "late", "false_alarm")
FAILURES: Final = OUTCOMES[1:]
EXCLUSIONS: Final[tuple[Exclusion, ...]] = ("unarmed", "truncated", "mistimed", "unlabelled")

MARIS_MARGIN = 0.03  # s. An alarm is true if it comes more than this before the event.
SLACK = 1e-5  # s. Times that were stored as float32 must not fall on the wrong side of a limit.
_INTENDED = re.compile(r"(?i)(^|\()intentional\b")  # Matches a cause.

# What must be said of a shot, since it changes what its outcome is worth.
REMARKS: Final = {
    "unarmed": "left out: not armed at the disruption, or never armed",
    "truncated": "left out: the record ends before an alarm was due",
    "mistimed": "left out: the labelled time is before the record starts",
    "unlabelled": "left out: no label",
    "blind": "with a detector that was blind for most of the shot or of its warning window",
    "partly_blind": "with a detector that lost its inputs for a while",
    "ends_armed": "scored as quiet, but the record ends while armed and at a high current",
    "disrupts_later": "scored as quiet, but disrupts well after it was disarmed",
    "ramp_down": "scored as disruptive, but the current was already being ramped down",
    "intentional": "scored as disruptive, but disrupted on purpose, and so may have no precursor",
    "label_disagrees": "whose label and current disagree (`rtpredict inspect` says how)",
    "in_training": "in a model's training set, so its score flatters that model",
}


class ShotTruth(NamedTuple):
    """What a shot is to the score, whatever any detector made of it."""

    event_time: float = inf  # s. Infinite in a quiet shot.
    event: Event | None = None
    left_out: Exclusion | None = None
    remark: str | None = None
    note: str | None = None  # The particulars of why it is left out.


def _ends_high(shot: Shot) -> bool:
    """Whether the record ends at a current that could still do harm, or has no current."""
    current = np.abs(shot.signals.get("ip", ()))
    current = current[current > 0]
    return not len(current) or bool(current[-1] > RAMPED_DOWN * np.quantile(current, 0.9))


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
        if len(shot.time) and due.event_time < shot.time[0] - SLACK:
            note = (
                f"its {due.event} time, {due.event_time:g} s, is before its record, which runs "
                f"from {shot.time[0]:g} to {shot.time[-1]:g} s"
            )
            return ShotTruth(left_out="mistimed", note=note)
        before = np.flatnonzero(armed[: shot.time.searchsorted(due.event_time + SLACK)])
        if not len(before):
            note = "it disrupts before it is armed" if armed.any() else "it is never armed"
            if "ip" in shot.withheld and (shot.armed < 0).all():
                note = "its ip looks like another unit than that of the other shots"
            return ShotTruth(left_out="unarmed", note=note)
        ends_armed = before[-1] == len(armed) - 1
        if due.event is None:
            return ShotTruth(remark="ends_armed" if ends_armed and _ends_high(shot) else None)
        unwatched = due.event_time - shot.time[before[-1]] - SLACK
        if ends_armed:
            if unwatched > self.mitigation_time + self.period:
                return ShotTruth(left_out="truncated")
        elif unwatched > self.prediction_time:
            return ShotTruth(remark="disrupts_later")
        elif shot.time[before[-1] + 1] < due.event_time - SLACK:
            note = f"it disrupts {(unwatched + SLACK) * 1e3:.3g} ms after its last armed frame"
            return ShotTruth(left_out="unarmed", note=note)
        cause = shot.label.cause
        return due._replace(remark="intentional") if cause and _INTENDED.search(cause) else due

    def outcomes(self, event_times: Floats, alarm_times: Floats) -> NDArray[np.str_]:
        """Of scored shots. An event time is infinite, and an alarm time NaN, if there is none.

        A quiet shot without an alarm is good, and a disruption without one is late.
        """
        quiet, warning = np.isinf(event_times), event_times - alarm_times
        cases = {
            "false_alarm": quiet & ~np.isnan(alarm_times),
            "early": warning > self.prediction_time + SLACK,
            "good": quiet | (warning >= self.mitigation_time - SLACK),
        }
        return np.select(list(cases.values()), list(cases), "late")
