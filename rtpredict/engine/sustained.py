"""The engine's two-step rule over scores that are already known, for scans of the threshold."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.alarm import sustain
from rtpredict.engine.jit import SOURCE_DIGEST, entry_point
from rtpredict.engine.layout import DETECTOR, Records
from rtpredict.spec.shot import Floats


@cache
def _compiled(digest: str = SOURCE_DIGEST) -> Callable[..., Any]:
    def sustain_all(detector: Records, columns: Floats, period: float) -> None:
        _ = digest
        time, armed, scores = columns[0], columns[1], columns[2]
        for row in range(len(time)):
            scores[row] = sustain(detector[0], scores[row], armed[row] != 0, time[row], period)

    return entry_point(sustain_all, np.zeros(1, DETECTOR), np.zeros((3, 2)), 0.0)


def sustained_scores(
    time: Floats, armed: NDArray[np.bool_], scores: Floats, period: float
) -> Floats:
    """For each frame of one shot, the level below which a threshold would assert there.

    It is NaN where no threshold would: the frame is not armed, is blind, or has no partner.
    """
    detector = np.zeros(1, DETECTOR)
    detector["previous_score"] = np.nan
    columns = np.array([time, armed, scores], np.float64)
    _compiled()(detector, columns, float(period))
    sustained: Floats = columns[2]
    return sustained
