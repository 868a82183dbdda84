"""From the verdicts of shots to their score, a batch at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rtpredict.analysis.running import Run, batches
from rtpredict.analysis.scoring import breakdown, drift, metrics
from rtpredict.analysis.scoring.evaluation import Evaluation, ShotResult
from rtpredict.analysis.scoring.rule import Event, Outcome, Rule, ShotTruth
from rtpredict.analysis.scoring.soundness import InvalidShots
from rtpredict.analysis.scoring.thresholds import NO_AIM, Aim
from rtpredict.analysis.scoring.timeline import TALLY, Tally, Timeline
from rtpredict.engine import Engine
from rtpredict.physics.currents import Phase, phases_at
from rtpredict.spec.evidence import NO_EVIDENCE
from rtpredict.spec.setup import Outline, Setup
from rtpredict.spec.shot import UNSAID, Floats, Trace

USUAL_AIM = Aim(false_alarm_rate=0.05)
# The kinds of shot that take turns for the traces of a report.
_SHOWN = ("missed", "late", "false_alarm", "early", "good", "left out")


def _tallies(
    traces: Sequence[Trace], line: Timeline, outline: Outline, time_constants: Mapping[str, float]
) -> tuple[Tally, dict[str, Tally]]:
    """Of the alarm as a whole, and of each detector."""
    tallies, tripping = {}, {}
    for name, detector in outline["detectors"].items():
        scores = np.concatenate([trace.scores[name] for trace in traces])
        levels = line.levels(scores)
        tallies[name] = line.tally(levels)
        line.add_blindness(tallies[name], scores)
        if name in traces[0].time_to_disruption:
            predicted = np.concatenate([trace.time_to_disruption[name] for trace in traces])
            line.add_errors(tallies[name], predicted, time_constants.get(name))
        if not detector["advisory"]:
            tripping[name] = levels
    if len(tripping) == 1:
        overall = tallies[next(iter(tripping))].copy()
    else:
        overall = line.tally(np.max([np.zeros(len(line.time)), *tripping.values()], axis=0))
        for field in ("blind", "partly_blind"):
            overall[field] = np.any([tallies[name][field] for name in tripping], axis=0)
    overall["alarm_time"] = np.array([trace.alarm_time for trace in traces], float)
    return overall, tallies


def _phases(
    batch: Sequence[Run], overall: Tally, known: Sequence[ShotResult] = ()
) -> list[Phase | None]:
    """The phase of each shot at its event, or in a quiet shot at its alarm.

    `known` has the same shots under another arming, whose phase at the same event still holds.
    """
    events = overall["event_time"]
    wanted = np.array(["ip" in shot.signals for shot, _ in batch])
    same = np.array([r.event and r.event_time for r in known] or np.nan, float) == events
    moments = np.where(np.isfinite(events), events, overall["alarm_time"])
    found = phases_at(
        [shot.time for shot, _ in batch],
        [shot.signals.get("ip", shot.time) for shot, _ in batch],
        np.where(wanted & ~same, moments, np.nan),
    )
    return [known[row].phase if same[row] else phase for row, phase in enumerate(found)]


def _trained_on(setup: Setup | None) -> set[tuple[int, bool]]:
    """The numbers of the models' training shots, each with whether the shot was simulated."""
    return {
        (number, detector.model.origin.simulated)
        for detector in (setup.detectors if setup else [])
        if setup and detector.model.home in (None, setup.machine.name)
        for number in detector.model.origin.shots
    }


class _Scorer:
    """Gathers a few numbers of each shot, and makes the score from them."""

    def __init__(
        self, outline: Outline, setup: Setup | None, rule: Rule, time_constants: Mapping[str, float]
    ) -> None:
        self.outline, self.setup, self.rule = outline, setup, rule
        self.time_constants, self.trained_on = time_constants, _trained_on(setup)
        self.results: list[ShotResult] = []
        self.overall: list[Tally] = [np.zeros(0, TALLY)]
        self.detectors = {name: [np.zeros(0, TALLY)] for name in outline["detectors"]}
        self.frames, self.simulated = 0, False
        self.invalid_shots = InvalidShots()
        stored = [name for each in drift.at_home(setup) for name in each.model.origin.levels]
        self.levels: dict[str, list[Floats]] = {name: [np.zeros(0)] for name in stored}

    def _result(
        self, run: Run, truth: ShotTruth, outcome: Outcome, sight: str, phase: Phase | None
    ) -> ShotResult:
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
        raiser = self.outline["detectors"].get(trace.alarm_detector or "")
        interval = raiser.get("warning", NO_EVIDENCE) if raiser else NO_EVIDENCE
        remarks = [
            *(truth.left_out, truth.remark, sight),
            "ramp_down" if truth.event and phase == "ramp-down" else None,
            "label_disagrees" if shot.label_disagrees else None,
            "in_training" if (shot.number, shot.simulated) in self.trained_on else None,
        ]
        return ShotResult(
            shot=shot.number,
            alarm_time=trace.alarm_time,
            disruption_time=disruption_time,
            warning_time=warning,
            outcome=truth.left_out or outcome,
            event=truth.event,
            cause=shot.label.cause if shot.label else None,
            detector=trace.alarm_detector,
            predicted_warning_time=predicted,
            remarks=tuple(filter(None, remarks)),
            event_time=event_time,
            phase=phase,
            note=truth.note,
            requests={name: at for name, at in trace.request_times.items() if at is not None},
            **interval,
        )

    def add(self, batch: Sequence[Run], known: Sequence[ShotResult] = ()) -> list[ShotResult]:
        traces = [trace for _, trace in batch]
        truths = [self.rule.truth(shot, trace.armed) for shot, trace in batch]
        line = Timeline([t.time for t in traces], [t.armed for t in traces], truths, self.rule)
        overall, tallies = _tallies(traces, line, self.outline, self.time_constants)
        self.overall.append(overall)
        for name, tally in tallies.items():
            self.detectors[name].append(tally)
        self.frames += len(line.time)
        self.simulated |= any(shot.simulated for shot, _ in batch)
        blind = [overall["blind"], overall["partly_blind"]]
        sights = np.select(blind, ["blind", "partly_blind"], "").tolist()
        outcomes = self.rule.outcomes(overall["event_time"], overall["alarm_time"]).tolist()
        phases = _phases(batch, overall, known)
        results = list(map(self._result, batch, truths, outcomes, sights, phases))
        self.results += results
        if self.setup and self.levels:
            shots = [shot for shot, _ in batch]
            found = drift.shot_levels(shots, line.armed, self.levels, self.setup.machine)
            for name, levels in found.items():
                self.levels[name].append(levels)
        for trace, truth in zip(traces, truths, strict=True) if not known else ():
            if not truth.left_out and len(trace.reason):
                self.invalid_shots.add(trace, truth.event_time, self.outline)
        return results

    def follow(self, other: "_Scorer", shots: int) -> None:
        """Take over the newest batch of `other`, which has that many shots."""
        self.results += other.results[-shots:]
        self.overall.append(other.overall[-1])
        for name, parts in self.detectors.items():
            parts.append(other.detectors[name][-1])

    def evaluation(self, aim: Aim, *, by_detector: bool = True) -> Evaluation:
        counted = np.array([result.is_scored for result in self.results], bool)
        scored = [result for result in self.results if result.is_scored]
        weights = metrics.resampled(len(scored))
        tallies = {name: np.concatenate(parts) for name, parts in self.detectors.items()}
        cards = {
            name: metrics.scorecard(tally[counted], self.rule, weights)
            for name, tally in tallies.items()
            if by_detector
        }
        if [self.outline["detectors"][name]["advisory"] for name in cards] == [False]:
            (overall,) = cards.values()
        else:
            overall = metrics.scorecard(np.concatenate(self.overall)[counted], self.rule, weights)
        thresholds = {
            detector.name: (aim or USUAL_AIM).threshold(
                detector, cards[detector.name].tally, weights
            )
            for detector in (self.setup.detectors if self.setup else [])
        }
        return Evaluation(
            outline=self.outline,
            setup=self.setup,
            rule=self.rule,
            simulated=self.simulated,
            frames=self.frames,
            shots=self.results,
            overall=overall,
            detectors=cards,
            tallies=tallies,
            causes=breakdown.by_cause(scored),
            phases=breakdown.by_phase(scored, overall.tally, weights),
            aim=aim or USUAL_AIM,
            is_aim_stated=bool(aim),
            invalid_shots=self.invalid_shots,
            levels={name: np.concatenate(parts) for name, parts in self.levels.items()},
            thresholds={name: found for name, found in thresholds.items() if found},
        )


class _Sample:
    """Some runs of each outcome, spread evenly over the campaign, in bounded memory."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._kept: dict[str, list[Run]] = {kind: [] for kind in _SHOWN}
        self._seen, self._strides = dict.fromkeys(_SHOWN, 0), dict.fromkeys(_SHOWN, 1)

    def add(self, run: Run, result: ShotResult) -> None:
        kind = "missed" if result.is_missed else result.outcome if result.is_scored else "left out"
        if self._seen[kind] % self._strides[kind] == 0:
            self._kept[kind].append(run)
            if len(self._kept[kind]) == 2 * self._room:
                del self._kept[kind][1::2]
                self._strides[kind] *= 2
        self._seen[kind] += 1

    def runs(self) -> list[Run]:
        turns = [k for turn in range(self._room) for k in _SHOWN if turn < len(self._kept[k])]
        return [
            runs[index * len(runs) // count]
            for kind, runs in self._kept.items()
            for count in [turns[: self._room].count(kind)]
            for index in range(count)
        ]


def _under_profile(batch: Sequence[Run], said: Sequence[bool], engine: Engine | None) -> list[Run]:
    """The same shots if no frame had said whether it is armed. Empty if that is not known."""
    found = [t.under_profile if is_said else t for (_, t), is_said in zip(batch, said, strict=True)]
    shots = [shot for shot, _ in batch]
    if all(found):
        return [(shot, trace) for shot, trace in zip(shots, found, strict=True) if trace]
    unsaid = [replace(shot, armed=np.full_like(shot.armed, UNSAID)) for shot in shots]
    return list(zip(shots, engine.run_many(unsaid), strict=True)) if engine else []


def score_shots(
    runs: Iterable[Run],
    outline: Outline,
    setup: Setup | None = None,
    *,
    event: Event = "disruption",
    aim: Aim = NO_AIM,
    keep_runs: int = 0,
    time_constants: Mapping[str, float] | None = None,
) -> Evaluation:
    """Score each shot by its trace, holding only a few numbers a shot.

    Thresholds are found for `aim`, or else for the usual one. Shots that a column armed are scored
    again under the profile's arming. Up to `keep_runs` runs are kept, for plots.

    Without `setup` there are no thresholds, no check of the training set, no second score unless
    the traces carry one, and no output residual unless `time_constants` gives each detector's.
    """
    rule = Rule.of(outline, event)
    time_constants = time_constants or {
        detector.name: detector.time_constant
        for detector in (setup.detectors if setup else [])
        if detector.time_constant
    }
    scorer = _Scorer(outline, setup, rule, time_constants)
    second_scorer = _Scorer(outline, None, rule, time_constants)
    engine, sample, by_column = Engine(setup) if setup else None, _Sample(keep_runs), 0

    for batch in batches(runs, lambda run: len(run[0].time)):
        results = scorer.add(batch)
        for run, result in zip(batch, results, strict=True) if keep_runs else ():
            sample.add(run, result)
        said = [bool(shot.armed.max(initial=UNSAID) != UNSAID) for shot, _ in batch]
        by_column += sum(said)
        if not any(said):
            second_scorer.follow(scorer, len(batch))
        elif second := _under_profile(batch, said, engine):
            second_scorer.add(second, results)

    shots = len(scorer.results)
    has_second = by_column and len(second_scorer.results) == shots
    return replace(
        scorer.evaluation(aim),
        arming="profile" if not by_column else "archive" if by_column == shots else "mixed",
        profile_arming=second_scorer.evaluation(aim, by_detector=False) if has_second else None,
        runs=sample.runs(),
    )
