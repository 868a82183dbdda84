"""Choosing a threshold from how shots scored. A level is a threshold on the score itself."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import inf

import numpy as np

from rtpredict.analysis.scoring.metrics import ROUNDING, Figure, Ranking, Weights, figure
from rtpredict.analysis.scoring.rule import Outcome
from rtpredict.analysis.scoring.timeline import Flags, Tally
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.setup import Detector
from rtpredict.spec.shot import Floats

PRINTED_DIGITS = 4
JUST_ABOVE = 1 + 1e-9  # So that rounding cannot let the shot that sets a level raise an alarm.


def _once(tally: Tally) -> Weights:
    return np.ones((len(tally), 1), np.uint8)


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


def _all_levels(tally: Tally) -> Floats:
    return _between(np.concatenate([tally["peak_early"], tally["peak_in_time"]]))


def _costs(tally: Tally, levels: Floats, weights: Weights, miss_cost: float) -> Floats:
    """A row a level and a column a resample. A false or an early alarm costs 1."""
    unwanted = Ranking(tally["peak_early"], np.ones(len(tally), bool), weights)
    in_time = Ranking(tally["peak_in_time"], np.isfinite(tally["event_time"]), weights)
    costs: Floats = unwanted.total - unwanted.below(levels) + miss_cost * in_time.below(levels)
    return costs


def fewest_failures(tally: Tally, miss_cost: float = 1.0, above: float = 0.0) -> float:
    """Windsor's choice, among the levels over `above`.

    The very best level is noisy, so this is the middle one of all whose cost is within one standard
    error of the lowest.
    """
    levels = _all_levels(tally)
    levels = levels[levels > above]
    costs = _costs(tally, levels, _once(tally), miss_cost)[:, 0]
    best = costs.argmin()
    squares = _costs(tally, levels[[best]], _once(tally), miss_cost**2).item()
    error = max(squares - costs[best] ** 2 / len(tally), 0) ** 0.5
    near_best = levels[costs <= costs[best] + error]
    return float(near_best[len(near_best) // 2])


def catching_95(tally: Tally) -> float:
    """Maris's choice: 95% of the events, over 30 ms ahead.

    Where that leaves room above every quiet shot, the level is midway, to catch more for nothing.
    """
    disrupts = np.isfinite(tally["event_time"])
    peaks = np.sort(tally["peak_30ms"][disrupts])
    peaks = peaks[peaks > 0]  # No threshold catches the rest.
    levels = _between(peaks)
    level = float(levels[levels.searchsorted(peaks[int(0.05 * len(peaks) + ROUNDING)]) - 1])
    highest = float(tally["peak_30ms"][~disrupts].max(initial=0))
    return float(np.sqrt(level * highest)) if 0 < highest < level else level


@dataclass(frozen=True)
class Aim:
    """What a threshold is chosen for. It keeps within each budget that is given.

    With `miss_cost` it has the lowest cost that the budgets allow, and without it the most warning.
    """

    false_alarm_rate: float | None = None  # The largest share of the quiet shots with an alarm.
    early_alarm_rate: float | None = None  # The largest share of disruptions with an early alarm.
    miss_cost: float | None = None  # Of a late or missed alarm, where a false or early one costs 1.

    def __post_init__(self) -> None:
        for name in ("false_alarm_rate", "early_alarm_rate"):
            if (rate := getattr(self, name)) is not None and not 0 <= rate < 1:
                raise InputError(f"{option(name, rate)}: give a share from 0 to 1, such as 0.05")
        if self.miss_cost is not None and not 0 < self.miss_cost < inf:
            raise InputError(f"{option('miss_cost', self.miss_cost)}: give a number above 0")

    def __bool__(self) -> bool:
        return self != NO_AIM

    def __str__(self) -> str:
        budgets = {"false": self.false_alarm_rate, "early": self.early_alarm_rate}
        parts = [f"{x * 100:g}% {kind} alarms" for kind, x in budgets.items() if x is not None]
        if self.miss_cost:
            parts.append(f"a miss that costs {self.miss_cost:g} false alarms")
        return " and ".join(parts)

    def _floors(self, tally: Tally, weights: Weights) -> Floats:
        """For each resample, the highest peak that must raise no alarm. NaN if it has no shots."""
        disrupts = np.isfinite(tally["event_time"])
        floors = np.zeros(weights.shape[1])
        for rate, shots in [(self.false_alarm_rate, ~disrupts), (self.early_alarm_rate, disrupts)]:
            if rate is not None:
                peaks = Ranking(tally["peak_early"], shots, weights)
                floors = np.maximum(floors, peaks.quantile(1 - rate))
        return floors

    def level(self, tally: Tally, usual: Callable[[Tally], float] = fewest_failures) -> float:
        """The level for a model that is being trained. `usual` chooses if there is no aim."""
        if not self:
            return usual(tally)
        floor = float(self._floors(tally, _once(tally))[0])
        if np.isnan(floor):
            raise InputError(
                f"{option('false_alarm_rate')} needs training shots that do not disrupt; add some"
            )
        if self.miss_cost:
            return fewest_failures(tally, self.miss_cost, floor)
        levels = _between(np.append(tally["peak_in_time"], floor))
        return float(levels[levels > floor][0])

    def threshold(self, detector: Detector, tally: Tally, weights: Weights) -> Figure | None:
        """The detector's threshold that meets the aim on these very shots, in a few digits."""
        if not tally["peak_in_time"].any():
            return None
        levels = self._floors(tally, weights) * JUST_ABOVE
        if self.miss_cost:
            choices = _all_levels(tally)
            costs = _costs(tally, choices, weights, self.miss_cost)
            cheapest = choices[np.where(choices[:, None] >= levels, costs, inf).argmin(axis=0)]
            levels = np.maximum(levels, cheapest)
        # A detector whose quiet shots all score 0 meets a budget at any level above that.
        lowest = tally["peak_in_time"][tally["peak_in_time"] > 0].min() / 2
        levels = np.where(levels == 0, lowest, levels)
        at = detector.model.threshold_at
        found = figure(at(detector, levels))
        if found is None or found.value <= 0:
            return None
        # It is rounded to the side with fewer alarms, so that it can be typed back.
        stricter = at(detector, 2 * levels[:1])[0]
        rounding = ROUND_CEILING if stricter > found.value else ROUND_FLOOR
        digits = Context(PRINTED_DIGITS, rounding).create_decimal_from_float(found.value)
        value = float(digits)
        return Figure(value, min(found.low, value), max(found.high, value))


NO_AIM = Aim()


def outcomes_at(detector: Detector, tally: Tally, threshold: float) -> dict[Outcome, int]:
    """How these shots would have gone with this detector alone, at another threshold."""
    at = detector.model.threshold_at
    is_rising = np.diff(at(detector, np.array([0.5, 1.0])))[0] > 0

    def alarms(peaks: Floats) -> Flags:
        passed = at(detector, np.where(peaks > 0, peaks, np.nan))
        return passed > threshold if is_rising else passed < threshold

    disrupts = np.isfinite(tally["event_time"])
    unwanted = alarms(tally["peak_early"])
    early, false = int(np.sum(unwanted & disrupts)), int(np.sum(unwanted & ~disrupts))
    late = int(np.sum(disrupts & ~alarms(tally["peak_in_time"])))
    good = len(tally) - early - late - false
    return {"good": good, "early": early, "late": late, "false_alarm": false}
