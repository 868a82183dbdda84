"""Two predictors on the same shots: how their scores differ, and in which shots.

Both are scored on each resample of the shots. So the luck of which shots were drawn cancels, and
the interval of a difference is usually much narrower than the two scores' own intervals suggest.
"""

from typing import NamedTuple

from rtpredict.analysis.scoring.evaluation import Evaluation, ShotResult
from rtpredict.analysis.scoring.metrics import figure


class Difference(NamedTuple):
    """One predictor's score minus another's, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def _scored(evaluation: Evaluation) -> list[ShotResult]:
    return [result for result in evaluation.shots if result.is_scored]


def can_pair(first: Evaluation, second: Evaluation) -> bool:
    """Whether both scored the same shots, in the same order, against the same events."""
    ours, theirs = (
        [(result.shot, result.event, result.disruption_time) for result in _scored(each)]
        for each in (first, second)
    )
    return ours == theirs and first.rule == second.rule


def paired(first: Evaluation, second: Evaluation) -> dict[str, Difference]:
    """The first's figures minus the second's. A figure that either of them lacks is absent."""
    if not can_pair(first, second):
        raise ValueError("a paired difference needs two scores of the same shots")
    # The resamples have a fixed seed, so two scores of the same shots have the same ones.
    ours, theirs = first.overall.resamples, second.overall.resamples
    return {
        name: Difference(*found[:3])
        for name in ours
        if name in theirs and (found := figure(ours[name] - theirs[name]))
    }
