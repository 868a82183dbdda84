"""What a model's alarms were worth, on shots that its weights did not see."""

from math import floor
from typing import Annotated, TypedDict

from pydantic import Field

from rtpredict.spec.documents import Positive, Spec

TAIL = 0.1  # The share of the warnings that lie beyond each end of the interval.
MIN_WARNINGS = (
    9  # With fewer, not even the shortest and the longest hold four in five between them.
)


class WarningTime(TypedDict):
    """Each is None if there is no evidence."""

    warning_low: float | None  # s
    warning_high: float | None
    chance_in_time: float | None


NO_EVIDENCE: WarningTime = {"warning_low": None, "warning_high": None, "chance_in_time": None}


class Evidence(Spec):
    """It holds only on this machine, at this threshold, and for this way to compute the score."""

    machine: str
    threshold: Positive
    basis: str  # As `BaseModel.basis` gives it.
    warnings: list[
        Annotated[float, Field(strict=True, ge=0)]
    ]  # s, from an alarm to its disruption.
    other_alarms: Annotated[
        int, Field(strict=True, ge=0)
    ]  # False ones, and those that came after it.

    def warning(self, mitigation_time: float) -> WarningTime:
        """Conformal quantiles: another alarm is as likely to take any rank among the known ones."""
        warnings, places = sorted(self.warnings), len(self.warnings) + 1
        if len(warnings) < MIN_WARNINGS:
            return NO_EVIDENCE
        beyond = floor(round(TAIL * places, 9))
        in_time = sum(each >= mitigation_time - 1e-5 for each in warnings)  # Times may be float32.
        return {
            "warning_low": warnings[beyond - 1],
            "warning_high": warnings[-beyond],
            "chance_in_time": in_time / (len(warnings) + self.other_alarms),
        }
