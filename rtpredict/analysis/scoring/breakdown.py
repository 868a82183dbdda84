"""A score divided by the cause of each disruption, and by the phase of the shot."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rtpredict.analysis.scoring.evaluation import CauseResult, PhaseResult, ShotResult
from rtpredict.analysis.scoring.metrics import PEAKS, Ranking, Weights, proportion, ranked_figure
from rtpredict.analysis.scoring.rule import OUTCOMES, Outcome
from rtpredict.analysis.scoring.timeline import Flags, Tally
from rtpredict.physics.currents import PHASES, Phase


def _counts(scored: Sequence[ShotResult], chosen: Flags) -> dict[Outcome, int]:
    counts = Counter(scored[row].outcome for row in np.flatnonzero(chosen).tolist())
    return {name: counts[name] for name in OUTCOMES}


def by_cause(scored: Sequence[ShotResult]) -> dict[str, CauseResult]:
    causes = np.array([result.cause or "" for result in scored], object)
    failed = np.array([result.outcome != "good" for result in scored], bool)
    disrupts = np.array([result.event is not None for result in scored], bool)
    found = {}
    for cause in sorted({*causes} - {""}):
        chosen = causes == cause
        if rate := proportion(failed, chosen, float(disrupts[chosen].mean())):
            found[cause] = CauseResult(_counts(scored, chosen), rate)
    return found


def by_phase(
    scored: Sequence[ShotResult], tally: Tally, weights: Weights
) -> dict[Phase, PhaseResult]:
    """A disruption counts in the phase in which it came, and a false alarm in that of the alarm.

    Each phase's AUC sets its disruptions against all the quiet shots.
    """
    phases = np.array([result.phase or "" for result in scored], str)
    outcomes = np.array([result.outcome for result in scored], str)
    disrupts = np.isfinite(tally["event_time"])
    quiet = Ranking(tally["peak_in_time"], ~disrupts, weights)
    found = {}
    for phase in PHASES if (phases != "").any() else ():
        within = phases == phase
        events = within & disrupts
        in_time, ahead = (Ranking(tally[peak], events, weights) for peak in PEAKS)
        fewer = min(len(quiet.rows), len(in_time.rows))
        figures = {
            "failure_rate": proportion(outcomes != "good", events, 1.0),
            "true_positive_rate": proportion(outcomes != "late", events, 0.0),
            "false_alarm_rate": proportion(within, ~disrupts, 0.0),
            "auc": ranked_figure(quiet.chance_below(in_time, weights), fewer, 0.5),
            "auc_30ms": ranked_figure(quiet.chance_below(ahead, weights), fewer, 0.5),
        }
        known = {name: value for name, value in figures.items() if value}
        found[phase] = PhaseResult(int(events.sum()), _counts(scored, within), known)
    return found
