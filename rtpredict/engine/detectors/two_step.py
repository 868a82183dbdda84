"""The two-step rule: a detector asserts on the second of two crossings."""

from collections.abc import Callable
from functools import cache
from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.jit import SOURCE_DIGEST, entry_point, kernel
from rtpredict.engine.program import TIME_SLACK
from rtpredict.engine.records import Record, Records
from rtpredict.engine.state import DETECTOR_STATE
from rtpredict.spec.shot import Floats

MAX_SEPARATION = 5  # Periods between the two crossings.


@kernel
def sustain(detector: Record, score: float, armed: bool, time: float, period: float) -> float:
    """The level that this evaluation and the one before both reach, or NaN if they are no pair.

    The detector asserts when that is above 1.
    """
    if not armed and score < 1:
        detector.previous_score = nan
    if not armed or isnan(score):
        return nan
    recent = time - detector.previous_time <= (MAX_SEPARATION + TIME_SLACK) * period
    previous: float = detector.previous_score if recent else nan
    if score != 1:  # Exactly 1 is neither a crossing nor a fall between two.
        detector.previous_score, detector.previous_time = score, time
    return nan if isnan(previous) else min(previous, score)


@cache
def _compiled(digest: str = SOURCE_DIGEST) -> Callable[..., Any]:
    def sustain_all(detector: Records, columns: Floats, period: float) -> None:
        _ = digest
        time, armed, scores = columns[0], columns[1], columns[2]
        for row in range(len(time)):
            scores[row] = sustain(detector[0], scores[row], armed[row] != 0, time[row], period)

    return entry_point(sustain_all, np.zeros(1, DETECTOR_STATE), np.zeros((3, 2)), 0.0)


def sustained_scores(
    time: Floats, armed: NDArray[np.bool_], scores: Floats, period: float
) -> Floats:
    """For each frame of one shot, the level below which a threshold would assert there.

    It is NaN where no threshold would: the frame is not armed, is blind, or has no partner.
    """
    detector = np.zeros(1, DETECTOR_STATE)
    detector["previous_score"] = np.nan
    columns = np.array([time, armed, scores], np.float64)
    _compiled()(detector, columns, float(period))
    sustained: Floats = columns[2]
    return sustained
