"""Choosing a threshold, as a level of the score, from training shots."""

import numpy as np

from rtpredict.analysis.scoring.metrics import ROUNDING, failures
from rtpredict.analysis.scoring.timeline import Tally
from rtpredict.spec.errors import InputError
from rtpredict.spec.shot import Floats


def _between(peaks: Floats) -> Floats:
    """A level in each gap between the peaks, and one beyond each end."""
    logs = np.log(np.unique(peaks[peaks > 0]))
    if not len(logs):
        raise InputError(
            "no training shot has all the inputs on two armed frames; leave out the inputs that "
            "`rtpredict inspect` shows to be missing"
        )
    padded = np.concatenate([logs[:1] - 2e-3, logs, logs[-1:] + 2e-3])
    levels: Floats = np.exp((padded[1:] + padded[:-1]) / 2)
    return levels


def fewest_failures(tally: Tally) -> float:
    """Windsor's choice. The very best level is noisy, so this is the middle of all that come within
    one standard error of it.
    """
    levels = _between(np.concatenate([tally["peak_early"], tally["peak_in_time"]]))
    total = sum(failures(tally, levels).values(), np.zeros(len(levels)))
    best = total.min()
    good = levels[total <= best + np.sqrt(best * max(1 - best, 0) / len(tally))]
    return float(good[len(good) // 2])


def catching_95(tally: Tally) -> float:
    """Maris's choice: 95% of the events, over 30 ms ahead.

    Where that leaves room above every quiet shot, the level is midway, to catch more for nothing.
    """
    disrupts = np.isfinite(tally["event_time"])
    peaks = np.sort(tally["peak_30ms"][disrupts])
    peaks = peaks[peaks > 0]  # No threshold catches the rest.
    levels = _between(peaks)
    level = float(levels[levels.searchsorted(peaks[int(0.05 * len(peaks) + ROUNDING)]) - 1])
    loudest = float(tally["peak_30ms"][~disrupts].max(initial=0))
    return float(np.sqrt(level * loudest)) if 0 < loudest < level else level


def for_false_alarms(tally: Tally, rate: float) -> float:
    """The lowest level at which at most that share of the quiet shots has an alarm."""
    peaks = np.sort(tally["peak_in_time"][np.isinf(tally["event_time"])])[::-1]
    if not 0 <= rate < 1:
        raise InputError(f"false-alarm rate: give a share from 0 to 1, not {rate:g}")
    if not len(peaks):
        raise InputError("a false-alarm rate needs training shots that do not disrupt; add some")
    levels = _between(tally["peak_in_time"])
    return float(levels[levels.searchsorted(peaks[int(rate * len(peaks) + ROUNDING)])])
