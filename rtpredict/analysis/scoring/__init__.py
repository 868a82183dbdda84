"""From the verdicts of shots to their score, a batch at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import isnan

import numpy as np

from rtpredict.analysis.running import Run, batches
from rtpredict.analysis.scoring import metrics
from rtpredict.analysis.scoring.evaluation import CauseResult, Evaluation, ShotResult
from rtpredict.analysis.scoring.metrics import Figure, Ranking, Scorecard, Weights
from rtpredict.analysis.scoring.rule import OUTCOMES, Event, Rule, ShotTruth
from rtpredict.analysis.scoring.timeline import TALLY, Tally, Timeline
from rtpredict.spec.errors import InputError
from rtpredict.spec.model import Perceptron
from rtpredict.spec.setup import Detector, Outline, Setup
from rtpredict.spec.shot import Floats, Trace

FALSE_ALARM_TARGET = 0.05


def threshold_at(detector: Detector, level: Floats) -> Floats:
    """The threshold that gives a score of 1 where the detector now gives `level`."""
    if detector.time_constant is None:
        return detector.threshold * level
    with np.errstate(divide="ignore"):
        return detector.threshold - detector.time_constant * np.log(level)


def _tallies(
    traces: Sequence[Trace], line: Timeline, outline: Outline, time_constants: Mapping[str, float]
) -> tuple[Tally, dict[str, Tally]]:
    """Of the alarm as a whole, and of each detector."""
    own, tripping = {}, {}
    for name, detector in outline["detectors"].items():
        scores = np.concatenate([trace.scores[name] for trace in traces])
        levels = line.levels(scores)
        own[name] = line.tally(levels)
        line.add_blindness(own[name], scores)
        if name in traces[0].time_to_disruption:
            predicted = np.concatenate([trace.time_to_disruption[name] for trace in traces])
            line.add_errors(own[name], predicted, time_constants.get(name))
        if not detector["advisory"]:
            tripping[name] = levels
    if len(tripping) == 1:
        overall = own[next(iter(tripping))].copy()
    else:
        overall = line.tally(np.max(list(tripping.values()), axis=0))
        for field in ("blind", "partly_blind"):
            overall[field] = np.any([own[name][field] for name in tripping], axis=0)
    overall["alarm_time"] = np.array([trace.alarm_time for trace in traces], float)
    return overall, own


def _result(run: Run, truth: ShotTruth, rule: Rule, remarks: Iterable[str | None]) -> ShotResult:
    shot, trace = run
    disruption_time = shot.label.disruption_time if shot.label else None
    event_time = truth.event_time if truth.event else disruption_time
    warning = predicted = None
    if trace.alarm_time is not None:
        if event_time is not None:
            warning = round(event_time - trace.alarm_time, 9)
        if trace.alarm_detector and trace.alarm_detector in trace.time_to_disruption:
            row = trace.time.searchsorted(trace.alarm_time)
            predicted = float(trace.time_to_disruption[trace.alarm_detector][row])
    return ShotResult(
        shot=shot.number,
        alarm_time=trace.alarm_time,
        disruption_time=disruption_time,
        warning_time=warning,
        outcome=rule.outcome(truth, trace.alarm_time),
        event=truth.event,
        cause=shot.label.cause if shot.label else None,
        detector=trace.alarm_detector,
        predicted_warning_time=predicted,
        remarks=tuple(filter(None, [truth.left_out, truth.remark, *remarks])),
    )


def _trained_on(setup: Setup | None) -> set[tuple[int, bool]]:
    """Shot numbers, each with whether the shot was simulated."""
    return {
        (number, model.origin.simulated)
        for model in ([detector.model for detector in setup.detectors] if setup else [])
        if not isinstance(model, Perceptron) or (setup and model.machine == setup.machine.name)
        for number in model.origin.shots
    }


def _causes(scored: Sequence[ShotResult], weights: Weights) -> dict[str, CauseResult]:
    causes = np.array([result.cause or "" for result in scored], object)
    failed = np.array([result.outcome != "good" for result in scored], bool)
    disrupts = np.array([result.event is not None for result in scored], bool)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in scored:
        if result.cause:
            counts[result.cause][result.outcome] += 1
    found = {}
    for cause in sorted(counts):
        own = causes == cause
        rates = metrics.ratio(failed[own], np.ones(own.sum()), weights[own])
        if rate := metrics.figure(rates, float(disrupts[own].mean())):
            found[cause] = CauseResult({name: counts[cause][name] for name in OUTCOMES}, rate)
    return found


def _threshold(detector: Detector, tally: Tally, target: float, weights: Weights) -> Figure | None:
    quiet = Ranking(tally["peak_in_time"], np.isinf(tally["event_time"]), weights)
    level = quiet.quantile(1 - target) * (1 + 1e-9)  # Just above the last shot that must be quiet.
    return metrics.figure(threshold_at(detector, np.where(level > 0, level, np.nan)))


def _scorecard(
    parts: list[Tally], truths: Sequence[ShotTruth], rule: Rule, weights: Weights
) -> Scorecard:
    tally = np.concatenate([np.zeros(0, TALLY), *parts])
    outcomes = [
        rule.outcome(truth, None if isnan(time) else time)
        for truth, time in zip(truths, tally["alarm_time"].tolist(), strict=True)
    ]
    return metrics.scorecard(tally, outcomes, weights)


def score_shots(
    runs: Iterable[Run],
    outline: Outline,
    setup: Setup | None = None,
    *,
    event: Event = "disruption",
    false_alarm_target: float = FALSE_ALARM_TARGET,
    keep_runs: int = 0,
    time_constants: Mapping[str, float] | None = None,
) -> Evaluation:
    """Score each shot by its trace, holding only a few numbers a shot.

    Without `setup` there are no thresholds, no check of the training set, and no output residual
    unless `time_constants` gives each perceptron's. Up to `keep_runs` runs are kept, for plots.
    """
    if not 0 <= false_alarm_target < 1:
        raise InputError(f"false-alarm rate: give a share from 0 to 1, not {false_alarm_target:g}")
    rule = Rule.of(outline, event)
    detectors = setup.detectors if setup else []
    time_constants = time_constants or {
        detector.name: detector.time_constant for detector in detectors if detector.time_constant
    }
    trained_on = _trained_on(setup)
    results: list[ShotResult] = []
    truths: list[ShotTruth] = []
    overall: list[Tally] = []
    own: dict[str, list[Tally]] = {name: [] for name in outline["detectors"]}
    failed: list[Run] = []
    others: list[Run] = []
    frames, simulated = 0, False

    for batch in batches(runs, lambda run: len(run[0].time)):
        traces = [trace for _, trace in batch]
        batch_truths = [rule.truth(shot, trace.armed) for shot, trace in batch]
        line = Timeline([t.time for t in traces], [t.armed for t in traces], batch_truths, rule)
        whole, parts = _tallies(traces, line, outline, time_constants)
        counted = np.array([not truth.left_out for truth in batch_truths])
        overall.append(whole[counted])
        for name, part in parts.items():
            own[name].append(part[counted])
        truths += [truth for truth in batch_truths if not truth.left_out]
        frames += len(line.time)
        sights = np.select([whole["blind"], whole["partly_blind"]], ["blind", "partly_blind"], "")
        for run, truth, sight in zip(batch, batch_truths, sights.tolist(), strict=True):
            shot = run[0]
            simulated |= shot.simulated
            seen = "in_training" if (shot.number, shot.simulated) in trained_on else None
            remarks = [None if truth.left_out else sight, seen]
            remarks += ["label_disagrees"] * shot.label_disagrees
            results.append(_result(run, truth, rule, remarks))
            kept = failed if results[-1].outcome in OUTCOMES[1:] else others
            if len(kept) < keep_runs:
                kept.append(run)

    weights = metrics.resampled(len(truths))
    cards = {name: _scorecard(parts, truths, rule, weights) for name, parts in own.items()}
    alone = len(cards) == 1
    # Failures come first, but leave a quarter of the room to show what went well.
    failed = failed[: keep_runs - min(len(others), keep_runs // 4)]
    return Evaluation(
        outline=outline,
        setup=setup,
        rule=rule,
        simulated=simulated,
        frames=frames,
        shots=results,
        overall=next(iter(cards.values())) if alone else _scorecard(overall, truths, rule, weights),
        detectors=cards,
        causes=_causes([result for result in results if result.outcome in OUTCOMES], weights),
        false_alarm_target=false_alarm_target,
        thresholds={
            detector.name: found
            for detector in detectors
            if (
                found := _threshold(
                    detector, cards[detector.name].tally, false_alarm_target, weights
                )
            )
        },
        runs=(failed + others)[:keep_runs],
    )
