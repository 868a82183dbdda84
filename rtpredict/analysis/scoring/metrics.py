"""Scores over shots, each with its 95% interval and the never-alarm baseline.

A share of shots has Wilson's interval, and any other figure a bootstrap's.

Each statistic takes `weights`, with a row a shot and a column a resample, and gives a value a
column. The first column is all ones, which gives the score itself.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.analysis.scoring.rule import FAILURES, OUTCOMES, SLACK, Outcome, Rule
from rtpredict.analysis.scoring.timeline import Flags, Tally
from rtpredict.spec.shot import Floats

Weights = NDArray[np.uint8]

MIN_RESAMPLES, MAX_RESAMPLES = 200, 1000
DRAWS = 10_000_000  # Shots times resamples, which sets the memory. Many shots get fewer resamples.
WARNINGS = (10, 30, 100, 300, 1000)  # ms: the points of the warning-time curve that get intervals.
PEAKS = ("peak_in_time", "peak_30ms")  # The fields of a tally behind the two AUCs.
Z_95 = 1.959964  # Standard deviations on each side of a 95% interval.
ROUNDING = 1e-6  # So that 5% of 20 shots is one shot.

TITLES = {
    "failure_rate": "Failure rate (Windsor)",
    "best_failure_rate": "Failure rate, best threshold in hindsight",
    "early_rate": "Early, of all shots",
    "late_rate": "Late or missed, of all shots",
    "false_alarm_share": "False alarms, of all shots",
    "true_positive_rate": "Disruptions caught in time",
    "false_alarm_rate": "Quiet shots with an alarm",
    "early_alarm_rate": "Disruptions with an early alarm",
    "auc": "AUC, alarms in time",
    "tpr_at_5_fpr": "Caught in time at 5% false alarms",
    "auc_30ms": "AUC, over 30 ms ahead (Maris)",
    "tnr_at_95_tpr": "True negatives at 95% caught (Maris)",
    "median_warning_time": "Median warning time, s",
    **{f"warned_{ms}ms": f"Disruptions with {ms} ms of warning" for ms in WARNINGS},
    "output_residual": "Output residual (Windsor)",
    "time_residual": "Time residual (Windsor)",
    "time_error": "Mean error of the predicted time, s",
}


class Figure(NamedTuple):
    """A score and its 95% interval."""

    value: float
    low: float
    high: float
    never_alarm: float | None = None  # The score of a predictor that never alarms.


class Curve(NamedTuple):
    x: Floats
    y: Floats


@dataclass(frozen=True)
class Scorecard:
    """How one detector did, or the alarm as a whole. A figure that has no shots is absent."""

    counts: dict[Outcome, int]
    figures: dict[str, Figure]  # Keys of `TITLES`.
    roc: Curve  # Share of quiet shots with an alarm; share of disruptions caught in time.
    roc_levels: Floats  # At each point, the score above which it alarms. The last is below 0.
    warning_curve: Curve  # A warning time, s; share of disruptions with at least that much.
    tally: Tally  # A row a scored shot.
    resamples: dict[str, Floats]  # Each figure under each resample, for paired differences.


@lru_cache(1)  # A second arming, another model or another row of a study has as many shots.
def resampled(shots: int) -> Weights:
    """How often each shot is drawn. The seed is fixed, so the same shots give the same interval."""
    random = np.random.default_rng(0)
    resamples = min(max(DRAWS // max(shots, 1), MIN_RESAMPLES), MAX_RESAMPLES)
    weights = np.ones((resamples + 1, shots), np.uint8)
    for row in weights[1:] if shots else ():
        row[:] = np.bincount(random.integers(shots, size=shots), minlength=shots)
    weights = np.ascontiguousarray(weights.T)
    weights.flags.writeable = False
    return weights


def figure(values: NDArray[Any], never_alarm: float | None = None) -> Figure | None:
    if not np.isfinite(values[0]):
        return None
    ordered = np.sort(values[np.isfinite(values)])
    tail = round(0.025 * (len(ordered) - 1))
    return Figure(float(values[0]), float(ordered[tail]), float(ordered[-1 - tail]), never_alarm)


def proportion(chosen: Flags, among: Flags, never_alarm: float | None = None) -> Figure | None:
    """The share of the shots `among` that are `chosen`, with Wilson's score interval."""
    hits, shots = int(np.count_nonzero(chosen & among)), int(np.count_nonzero(among))
    if not shots:
        return None
    middle = (hits + Z_95**2 / 2) / (shots + Z_95**2)
    half = Z_95 * sqrt(hits * (shots - hits) / shots + Z_95**2 / 4) / (shots + Z_95**2)
    low, high = middle - half if hits else 0.0, middle + half if hits < shots else 1.0
    return Figure(hits / shots, low, high, never_alarm)


def ranked_figure(values: Floats, shots: int, never_alarm: float) -> Figure | None:
    """A figure from 0 to 1, such as an AUC, whose smaller class has that many shots.

    A resample cannot draw a kind of shot that the archive lacks, so a perfect score would seem
    certain. The interval also covers as large a share of such shots as Wilson's allows for none.
    """
    if (found := figure(values, never_alarm)) is None:
        return None
    unseen = Z_95**2 / (shots + Z_95**2)
    lowest = found.value * (1 - unseen)
    return found._replace(low=min(found.low, lowest), high=max(found.high, lowest + unseen))


def _summed(values: NDArray[Any], weights: Weights) -> Floats:
    rows = np.flatnonzero(values)
    # Not a matrix product: on a busy machine, its threads took thirty times as long.
    sums: Floats = np.einsum("s,sr->r", values[rows].astype(np.float32), weights[rows])
    return sums.astype(float)


def ratio(above: NDArray[Any], below: NDArray[Any], weights: Weights) -> Floats:
    """One sum over shots divided by another."""
    with np.errstate(invalid="ignore"):
        return _summed(above, weights) / _summed(below, weights)


class Ranking:
    """Some shots in rising order of a value, under each resample."""

    def __init__(self, values: Floats, chosen: Flags, weights: Weights) -> None:
        rows = np.flatnonzero(chosen)
        self.rows = rows[np.argsort(values[rows])]
        self.values = values[self.rows]
        counter = np.int16 if 2 * len(values) < 2**15 else np.int32
        self._running = np.zeros((len(rows) + 1, weights.shape[1]), counter)
        self._running[1:] = weights[self.rows]
        for before, row in pairwise(self._running):  # Several times faster than `cumsum`.
            row += before
        total = self._running[-1].astype(np.float64)
        self.total = np.where(total > 0, total, np.nan)

    def quantile(self, share: float) -> Floats:
        """The lowest value with at least that share of the shots at or below it."""
        needed = np.ceil((share - ROUNDING) * self._running[-1]).astype(self._running.dtype)
        short = np.count_nonzero(self._running[1:] < needed, axis=0)
        return np.where(self.total > 0, np.append(self.values, np.nan)[short], np.nan)

    def share_up_to(self, limits: Floats, *, inclusive: bool) -> Floats:
        """`limits` has a value a resample."""
        ends = self.values.searchsorted(limits, "right" if inclusive else "left")
        shares: Floats = self._running[ends, np.arange(len(ends))] / self.total
        return np.where(np.isnan(limits), np.nan, shares)

    def below(self, limits: Floats, *, inclusive: bool = False) -> NDArray[Any]:
        """How many shots rank below each limit: a row a limit, a column a resample."""
        return self._running[self.values.searchsorted(limits, "right" if inclusive else "left")]

    def chance_below(self, other: "Ranking", weights: Weights) -> Floats:
        """That one of these shots ranks below one of the other's, with a tie as a half: the AUC."""
        twice = self.below(other.values) + self.below(other.values, inclusive=True)
        pairs = np.einsum("sr,sr->r", twice, weights[other.rows], dtype=np.float64)
        chance: Floats = pairs / (2 * self.total * other.total)
        return chance


def _ranked(
    tally: Tally, disrupts: Flags, weights: Weights
) -> dict[str, tuple[Floats, int, float]]:
    """The figures that hold for no one threshold, as the arguments of `ranked_figure`."""
    quiet = Ranking(tally["peak_in_time"], ~disrupts, weights)
    in_time = Ranking(tally["peak_in_time"], disrupts, weights)
    ahead = Ranking(tally["peak_30ms"], disrupts, weights)
    uncaught = in_time.share_up_to(quiet.quantile(0.95), inclusive=True)
    catches_95 = ahead.quantile(0.05 + 2 * ROUNDING)
    # The best threshold is just below the peak of a disruption, or above every shot's.
    limits = np.append(np.unique(in_time.values[in_time.values > 0]), np.inf)
    premature = Ranking(tally["peak_early"], np.ones(len(tally), bool), weights)
    spared = (premature.below(limits) - in_time.below(limits)).max(axis=0)
    fewer = min(len(quiet.rows), len(in_time.rows))
    disruptive_share = float(disrupts.sum() / max(len(tally), 1))
    return {
        "best_failure_rate": (1 - spared / premature.total, len(tally), disruptive_share),
        "auc": (quiet.chance_below(in_time, weights), fewer, 0.5),
        "tpr_at_5_fpr": (1 - uncaught, fewer, 0.0),
        "auc_30ms": (quiet.chance_below(ahead, weights), fewer, 0.5),
        "tnr_at_95_tpr": (quiet.share_up_to(catches_95, inclusive=False), fewer, 0.0),
    }


def _share_above(values: Floats, limits: Floats) -> Floats:
    above = len(values) - np.sort(values).searchsorted(limits, "right")
    return above / max(len(values), 1)


def scorecard(tally: Tally, rule: Rule, weights: Weights) -> Scorecard:
    disrupts, every = np.isfinite(tally["event_time"]), np.ones(len(tally), bool)
    outcome = rule.outcomes(tally["event_time"], tally["alarm_time"])
    early, late, false = (outcome == name for name in FAILURES)
    warning = tally["event_time"] - tally["alarm_time"]
    warned = disrupts & (warning >= -SLACK)
    disruptive_share = float(disrupts.sum() / max(len(tally), 1))
    shares: dict[str, tuple[Flags, Flags, float]] = {  # The arguments of `proportion`.
        "failure_rate": (outcome != "good", every, disruptive_share),
        "early_rate": (early, every, 0.0),
        "late_rate": (late, every, disruptive_share),
        "false_alarm_share": (false, every, 0.0),
        "true_positive_rate": (disrupts & ~late, disrupts, 0.0),
        "false_alarm_rate": (false, ~disrupts, 0.0),
        "early_alarm_rate": (early, disrupts, 0.0),
        **{
            f"warned_{ms}ms": (warned & (warning >= ms / 1e3 - SLACK), disrupts, 0.0)
            for ms in WARNINGS
        },
    }
    ranked = _ranked(tally, disrupts, weights)
    in_window = tally["seen_in_window"]
    resamples = {
        "median_warning_time": Ranking(warning, warned, weights).quantile(0.5),
        "output_residual": np.sqrt(ratio(tally["output_error"], tally["seen"], weights)),
        "time_residual": ratio(tally["relative_time_error"], in_window, weights),
        "time_error": ratio(tally["time_error"], in_window, weights),
    }
    found = {name: figure(values) for name, values in resamples.items()}
    for name, (chosen, among, never_alarm) in shares.items():
        resamples[name] = ratio(chosen, among, weights)
        found[name] = proportion(chosen, among, never_alarm)
    for name, (values, shots, never_alarm) in ranked.items():
        resamples[name], found[name] = values, ranked_figure(values, shots, never_alarm)
    peaks = tally["peak_in_time"]
    limits = np.append(np.unique(peaks)[::-1], -1.0)
    times = np.unique(np.round(warning[warned], 6))
    return Scorecard(
        counts={name: int(np.sum(outcome == name)) for name in OUTCOMES},
        figures={name: known for name in TITLES if (known := found[name])},
        roc=Curve(_share_above(peaks[~disrupts], limits), _share_above(peaks[disrupts], limits)),
        roc_levels=limits,
        warning_curve=Curve(
            times, _share_above(np.where(warned, warning, -1.0)[disrupts], times - SLACK)
        ),
        tally=tally,
        resamples={name: resamples[name] for name in TITLES},
    )


def failures(tally: Tally, levels: Floats) -> dict[str, Floats]:
    """Windsor's three failures, as shares of all shots, with the threshold at each level."""
    disrupts = np.isfinite(tally["event_time"])
    share = disrupts.mean()
    return {
        "early": share * _share_above(tally["peak_early"][disrupts], levels),
        "late": share * (1 - _share_above(tally["peak_in_time"][disrupts], levels)),
        "false_alarm": (1 - share) * _share_above(tally["peak_in_time"][~disrupts], levels),
    }
