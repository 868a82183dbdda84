"""What each fault of each sensor costs a set-up, against its clean run on the same shots."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, tee
from math import inf, isinf
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from rtpredict.analysis.running import run_shots
from rtpredict.analysis.scoring.rule import SLACK, Rule
from rtpredict.analysis.scoring.soundness import InvalidShots
from rtpredict.analysis.studies.sensor_faults import FAULTS, GROUPS, Fault, Stretch
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.messages import INVALID, UNSAID
from rtpredict.spec.setup import Setup, needed_signals
from rtpredict.spec.shot import Shot, Trace

LEAD = 1.2  # Prediction times before the disruption, at which a lasting fault begins.
MAX_FRAMES = 60_000  # Shots beyond this are thinned evenly, since each is run hundreds of times.


class _Case(NamedTuple):
    """A shot that the clean run gets right. Its times are in seconds."""

    shot: Shot
    event_time: float  # Infinite in a quiet shot.
    deadline: float  # For an alarm in time.
    starts: dict[str, float]  # By `Fault.start`.


class Cost(NamedTuple):
    """Of one fault in one signal or group. Each is a number of shots."""

    kind: str
    detail: str
    target: str
    silent_misses: int  # No alarm in time, and no lasting `invalid` in time to say so.
    invalid_misses: int
    false_alarms: int | None  # None for a precursor.
    hidden_alarms: int | None  # Of a precursor: misses that are none without the learnt limits.


@dataclass(frozen=True)
class FaultStudy:
    setup: Setup
    simulated: bool
    arming: str  # In words.
    shots: int
    armed_frames: int  # Of the clean run, up to each disruption.
    invalid_frames: int  # Of those.
    invalid_shots: InvalidShots
    hidden_alarms: int  # As in `Cost`, with no fault.
    caught: int  # The disruptions and the quiet shots into which the faults were put.
    quiet: int
    thinned: bool
    targets: dict[str, list[str]]  # The signals of each.
    costs: list[Cost]

    @property
    def description(self) -> str:
        models = ", ".join(each.name for each in self.setup.detectors if not each.advisory)
        kind, sample = "simulated " * self.simulated, "a sample of " * self.thinned
        return (
            f"{models} under sensor faults, on {self.shots} {kind}shots of "
            f"{self.setup.machine.name}, armed {self.arming}.\nWith no fault, "
            f"{self.invalid_frames / self.armed_frames:.1%} of the armed frames are invalid, and "
            f"{self.invalid_shots} The learnt limits hide {self.hidden_alarms} alarms.\nThe "
            f"faults were put into {sample}the shots that it then gets right: {self.caught} "
            f"disruptions that it catches in time, and {self.quiet} quiet shots."
        )


def _spoiled(case: _Case, fault: Fault, names: Sequence[str], prediction_time: float) -> Shot:
    shot, start = case.shot, case.starts[fault.start]
    signals, first = dict(shot.signals), int(shot.time.searchsorted(start - SLACK))
    for name in filter(signals.__contains__, names):
        rows = first + np.flatnonzero(np.isfinite(signals[name][first:]))
        if len(rows):
            values = signals[name] = signals[name].copy()
            progress = (shot.time[rows] - shot.time[first]) / prediction_time
            values[rows] = fault.spoil(Stretch(name, values[rows], progress))
    return replace(shot, signals=signals)


def without_learnt_limits(setup: Setup) -> Setup:
    off = dict.fromkeys(needed_signals(setup.outline()), False)
    limits = dict.fromkeys(("usual", "starting_size", "standstill"), off)
    return setup.model_copy(update={"machine": setup.machine.model_copy(update=limits)})


def _is_missed(trace: Trace, deadline: float) -> bool:
    return trace.alarm_time is None or trace.alarm_time > deadline


def _is_hidden(trace: Trace, bare: Trace, deadline: float) -> bool:
    return _is_missed(trace, deadline) and not _is_missed(bare, deadline)


def _is_announced(trace: Trace, case: _Case) -> bool:
    """Whether no verdict is ready from the last one in time until the disruption.

    An armed shot is then `invalid`. One that the fault has kept from arming is `idle`.
    """
    last_in_time, end = trace.time.searchsorted([case.deadline, case.event_time + SLACK]) - (1, 0)
    return bool(trace.reason[max(last_in_time, 0) : end].all())


def _misses(cases: Sequence[_Case], traces: Sequence[Trace]) -> tuple[int, int]:
    """Those in silence, and those that were announced."""
    missed = [
        _is_announced(t, c)
        for c, t in zip(cases, traces, strict=False)
        if _is_missed(t, c.deadline)
    ]
    return missed.count(False), missed.count(True)


def _costs(
    setup: Setup, caught: list[_Case], quiet: list[_Case], targets: Mapping[str, Sequence[str]]
) -> Iterable[Cost]:
    trials = [(fault, target) for fault in FAULTS for target in targets]

    def runs(setup: Setup, trials: list[tuple[Fault, str]]) -> Iterable[Trace]:
        spoiled = (
            _spoiled(case, fault, targets[target], setup.machine.prediction_time)
            for fault, target in trials
            for case in (caught if fault.is_precursor else caught + quiet)
        )
        return (trace for _, trace in run_shots(setup, spoiled))

    found = runs(setup, trials)
    bare = runs(without_learnt_limits(setup), [each for each in trials if each[0].is_precursor])
    for fault, target in tqdm(trials, "Faults", leave=False, delay=1, disable=None):
        traces, false_alarms, hidden = list(islice(found, len(caught))), None, None
        if fault.is_precursor:
            pairs = zip(caught, traces, bare, strict=False)
            hidden = sum(_is_hidden(trace, other, case.deadline) for case, trace, other in pairs)
        else:
            false_alarms = sum(trace.alarm_time is not None for trace in islice(found, len(quiet)))
        yield Cost(fault.kind, fault.detail, target, *_misses(caught, traces), false_alarms, hidden)


def _targets(
    setup: Setup, shots: Sequence[Shot], groups: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """Each signal that decides the alarm, each group of them, and all the signals at once."""
    outline = setup.outline()
    tripping = [each for each in outline["detectors"].values() if not each["advisory"]]
    needed = [name for detector in tripping for name in detector["signals"]]
    if any((shot.armed == UNSAID).any() for shot in shots):
        needed += outline["arming_signals"]
    sent = list(dict.fromkeys(name for shot in shots for name in shot.signals))
    targets = {name: [name] for name in needed if name in sent}
    for title, names in GROUPS.items():
        if len({*names} & {*needed}) > 1:
            targets[title] = [name for name in names if name in sent]
    for title, listed in groups.items():
        if unknown := [name for name in listed if name not in sent]:
            raise InputError(
                f"{option('group')}: {unknown[0]} plays no part here; choose from {', '.join(sent)}"
            )
        targets[title] = list(listed)
    return targets | {"all signals": sent}


def study_faults(
    setup: Setup, shots: Iterable[Shot], groups: Mapping[str, Sequence[str]] | None = None
) -> FaultStudy:
    """`groups` names further sets of signals that fail together."""
    rule, cases = Rule.of(setup.outline()), []
    count = armed_frames = invalid_frames = hidden_alarms = 0
    outline, bare, invalid_shots = setup.outline(), without_learnt_limits(setup), InvalidShots()
    shots, again = tee(shots)
    for (shot, trace), (_, bare_trace) in zip(
        run_shots(setup, shots), run_shots(bare, again), strict=True
    ):
        truth, alarm, count = rule.truth(shot, trace.armed), trace.alarm_time, count + 1
        watched = trace.armed & (trace.time < truth.event_time + SLACK)
        armed_frames += int(watched.sum())
        invalid_frames += int((watched & (trace.state == INVALID)).sum())
        if truth.left_out:
            continue
        invalid_shots.add(trace, truth.event_time, outline)
        deadline = truth.event_time - rule.mitigation_time + SLACK
        hidden_alarms += bool(truth.event) and _is_hidden(trace, bare_trace, deadline)
        if truth.event and alarm is not None and alarm <= deadline:
            lasting, glitch = truth.event_time - LEAD * rule.prediction_time, alarm - rule.period
        elif not truth.event and alarm is None:
            lasting = glitch = float(np.median(trace.time[watched]))
        else:
            continue
        starts = {"lasting": lasting, "alarm": glitch, "shot": -inf}
        starts["precursor"] = max(lasting, trace.time[watched][0])
        cases.append(_Case(shot, truth.event_time, deadline, starts))
    if not invalid_shots.shots:
        raise InputError(
            f"none of the {count} shots is both labelled and armed, so there is nothing to study; "
            f"`rtpredict label` makes a shot list for {option('labels')}"
        )
    if not cases:
        raise InputError(
            f"these models get none of the {count} shots right with no fault, so a fault has "
            f"nothing to spoil; see why with `rtpredict evaluate`"
        )
    stride = sum(len(case.shot.time) for case in cases) // MAX_FRAMES + 1
    caught, quiet = ([c for c in cases if isinf(c.deadline) == is_quiet] for is_quiet in (0, 1))
    cases = caught[::stride] + quiet[::stride]
    targets = _targets(setup, [case.shot for case in cases], groups or {})
    said = any((case.shot.armed != UNSAID).any() for case in cases)
    return FaultStudy(
        setup=setup,
        simulated=any(case.shot.simulated for case in cases),
        arming="by the archive's column" if said else str(setup.machine.arming),
        shots=count,
        armed_frames=armed_frames,
        invalid_frames=invalid_frames,
        invalid_shots=invalid_shots,
        hidden_alarms=hidden_alarms,
        caught=len(caught[::stride]),
        quiet=len(quiet[::stride]),
        thinned=stride > 1,
        targets=targets,
        costs=list(_costs(setup, caught[::stride], quiet[::stride], targets)),
    )
