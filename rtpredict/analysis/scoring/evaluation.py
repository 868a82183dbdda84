"""The result of scoring shots, which the terminal, the JSON and the report all show."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import isnan, sqrt
from typing import Any, Literal, NamedTuple

import numpy as np

from rtpredict.analysis.scoring import drift
from rtpredict.analysis.scoring.metrics import Z_95, Figure, Scorecard, proportion
from rtpredict.analysis.scoring.rule import EXCLUSIONS, OUTCOMES, REMARKS, Event, Outcome, Rule
from rtpredict.analysis.scoring.soundness import InvalidShots
from rtpredict.analysis.scoring.thresholds import Aim, outcomes_at
from rtpredict.analysis.scoring.timeline import Tally
from rtpredict.physics.currents import Phase
from rtpredict.spec.evidence import Evidence
from rtpredict.spec.setup import Detector, Outline, Setup
from rtpredict.spec.shot import Floats, Shot, Trace

REPORTED_RUNS = 60  # Shots whose traces a report holds.
MAX_WARNINGS = 999  # That a model stores as evidence.

ArmedBy = Literal["archive", "profile", "mixed"]

ARMING_TITLES: dict[ArmedBy, str] = {
    "archive": "the archive's column",
    "profile": "the profile's own rule",
    "mixed": "the archive's column, or without one by the profile's own rule",
}
EVENT_TITLES: dict[Event, str] = {
    "disruption": "the labelled disruption",
    "precursor": "the end of the density-limit precursor",
}


class ShotResult(NamedTuple):
    """Times are in seconds, and None where there is none."""

    shot: int
    alarm_time: float | None
    disruption_time: float | None
    warning_time: float | None  # From the alarm to the event. Negative if the alarm came after.
    outcome: Outcome
    event: Event | None  # What it was measured against. None if it is quiet or left out.
    cause: str | None
    detector: str | None  # That raised the alarm.
    predicted_warning_time: float | None  # By that detector, if it predicts a time.
    remarks: tuple[str, ...]  # Keys of `rule.REMARKS`.
    event_time: float | None = None  # The moment that `warning_time` is measured to.
    phase: Phase | None = None  # At the event, or in a quiet shot at its alarm.
    note: str | None = None  # Why it was left out, where the outcome does not say it all.
    requests: Mapping[str, float] = {}  # The time of each model's request, if it made one.
    # As in the alarm, if its model has evidence.
    warning_low: float | None = None
    warning_high: float | None = None
    chance_in_time: float | None = None

    @property
    def is_scored(self) -> bool:
        return self.outcome in OUTCOMES

    @property
    def is_missed(self) -> bool:
        return self.outcome == "late" and self.alarm_time is None

    @property
    def lead(self) -> float | None:
        """From the alarm to the disruption, to 0.1 ms, if a scored shot has both in that order."""
        if not self.event or self.alarm_time is None or self.disruption_time is None:
            return None
        lead = round(self.disruption_time - self.alarm_time, 4)
        return abs(lead) if lead >= 0 else None


class IntervalCheck(NamedTuple):
    """Of the alarms that carried a warning interval, and that a disruption followed."""

    alarms: int
    held: Figure  # The share whose warning lay in it.
    width: float  # s, the median.


class AlarmShare(NamedTuple):
    """The share of all the shots in which a model alarms."""

    value: float
    training: float  # The same in its training shots, when they were held out.
    change: Literal["more", "less"] | None  # None if the difference may be luck.


class CauseResult(NamedTuple):
    counts: dict[Outcome, int]
    failure_rate: Figure


class PhaseResult(NamedTuple):
    disruptive: int
    counts: dict[Outcome, int]  # Of those disruptions, and of the false alarms in this phase.
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Evaluation:
    outline: Outline
    setup: Setup | None
    rule: Rule
    simulated: bool  # Whether any of the shots was.
    frames: int
    shots: list[ShotResult]
    overall: Scorecard  # Of the alarm that went out.
    detectors: dict[str, Scorecard]  # Each as if it alone could raise the alarm.
    tallies: dict[str, Tally]  # By detector, with a row for each of `shots`.
    causes: dict[str, CauseResult]
    phases: dict[Phase, PhaseResult]  # Empty if the shots have no current.
    aim: Aim
    thresholds: dict[str, Figure]  # That meet the aim on these shots, by detector.
    is_aim_stated: bool
    invalid_shots: InvalidShots
    levels: dict[str, Floats]  # By signal, with one for each of `shots`. See `drift`.
    arming: ArmedBy = "profile"
    # The same shots under the profile's rule, if a column armed these. It has no `detectors`.
    profile_arming: "Evaluation | None" = None
    runs: list[tuple[Shot, Trace]] = field(default_factory=list)  # As many as were asked for.

    @property
    def placed(self) -> dict[str, Detector]:
        """The detectors by name, if the set-up is known."""
        return {found.name: found for found in (self.setup.detectors if self.setup else [])}

    @cached_property
    def shifts(self) -> list[drift.Shift]:
        at_home = drift.at_home(self.setup)
        return [shift for each in at_home for shift in drift.shifts(each, self.levels)]

    @cached_property
    def alarm_shares(self) -> dict[str, AlarmShare]:
        """Of each model that is on its own machine, and at the threshold of its training."""
        found = {}
        for detector in drift.at_home(self.setup):
            origin, alarmed = detector.model.origin, self.tallies[detector.name]["alarm_time"]
            if origin.alarms and origin.alarms[0] == detector.threshold and len(alarmed):
                now, before = float(np.isfinite(alarmed).mean()), origin.alarms[1]
                sizes = len(alarmed), max(len(origin.shots), 1)
                both = float(np.average([now, before], weights=sizes))
                error = sqrt(both * (1 - both) * (1 / sizes[0] + 1 / sizes[1]))
                change: Any = "more" if now > before else "less"
                is_clear = abs(now - before) > Z_95 * error
                found[detector.name] = AlarmShare(now, before, change if is_clear else None)
        return found

    def evidence(self, threshold: float, basis: str) -> Evidence:
        """What the alarms were worth, in the scored shots that no model was trained on."""
        alarmed = [
            result
            for result in self.shots
            if result.is_scored and result.alarm_time is not None
            if "in_training" not in result.remarks
        ]
        leads = sorted(result.lead for result in alarmed if result.lead is not None)
        kept = min(len(leads), MAX_WARNINGS)
        return Evidence(
            machine=self.outline["machine"],
            threshold=threshold,
            basis=basis,
            warnings=[leads[(2 * at + 1) * len(leads) // (2 * kept)] for at in range(kept)],
            other_alarms=round((len(alarmed) - len(leads)) * (kept / len(leads) if leads else 1)),
        )

    @cached_property
    def interval_check(self) -> IntervalCheck | None:
        rows = np.array([(r.lead, r.warning_low, r.warning_high) for r in self.shots], float)
        lead, low, high = rows.reshape(-1, 3).T
        known = ~np.isnan(lead + low)
        if (held := proportion((low <= lead) & (lead <= high), known)) is None:
            return None
        return IntervalCheck(int(known.sum()), held, float(np.median((high - low)[known])))

    def outcomes_at_aim(self, name: str) -> dict[Outcome, int]:
        """With this detector alone, at the threshold that meets the aim."""
        tally, threshold = self.detectors[name].tally, self.thresholds[name].value
        return outcomes_at(self.placed[name], tally, threshold)

    def printed_threshold(self, name: str) -> str:
        """With its unit. The number meets the aim just as it is printed."""
        if (found := self.thresholds.get(name)) is None:
            return "-"
        unit = self.placed[name].model.threshold_unit
        return f"{found.value:.12g} {unit} [{found.low:.4g}, {found.high:.4g}]".replace("  ", " ")

    @property
    def event(self) -> str:
        """What the alarms were measured against, in words."""
        used = {result.event for result in self.shots if result.event} or {self.rule.event}
        if len(used) == 1:
            return EVENT_TITLES[used.pop()]
        other = (used - {self.rule.event}).pop()
        return f"{EVENT_TITLES[self.rule.event]}, or without one {EVENT_TITLES[other]}"

    @property
    def remarks(self) -> dict[str, list[int]]:
        """The shots of which each of `rule.REMARKS` is true."""
        found: dict[str, list[int]] = {name: [] for name in REMARKS}
        for result in self.shots:
            for name in result.remarks:
                found[name].append(result.shot)
        return found

    def counts(self) -> dict[str, Any]:
        remarks = self.remarks
        disruptive = [result for result in self.shots if result.event]
        alarmed = [result for result in self.shots if result.alarm_time is not None]
        return {
            "shots": len(self.shots),
            "scored": len(self.overall.tally),
            "disruptive": len(disruptive),
            "quiet": len(self.overall.tally) - len(disruptive),
            "left_out": sum(len(remarks[name]) for name in EXCLUSIONS),
            **{name: len(numbers) for name, numbers in remarks.items()},
            "missed": sum(result.is_missed for result in disruptive),
            "alarms": len(alarmed),
            "requests": sum(bool(result.requests) for result in self.shots),
            "left_out_alarms": sum(not result.is_scored for result in alarmed),
        }

    def _phases(self) -> dict[str, Any]:
        return {
            phase: {"disruptive": part.disruptive, **_plain(part.counts, part.figures)}
            for phase, part in self.phases.items()
        }

    def _detector(self, name: str) -> dict[str, Any]:
        tally, card = self.tallies[name], self.detectors[name]
        found = {
            "role": self.outline["detectors"][name].get("role"),
            "blind": int(tally["blind"].sum()),
            "alarms": int(np.isfinite(tally["alarm_time"]).sum()),
            "alarm_share": share._asdict() if (share := self.alarm_shares.get(name)) else None,
            **_with_curves(card),
        }
        if detector := self.placed.get(name):
            levels = np.where(card.roc_levels > 0, card.roc_levels, np.nan)
            found["roc"]["threshold"] = _listed(detector.model.threshold_at(detector, levels))
        return found

    def summary(self) -> dict[str, Any]:
        second, check = self.profile_arming, self.interval_check
        return {
            "machine": self.outline["machine"],
            "setup_id": self.outline.get("setup_id") or None,
            "simulated": self.simulated,
            "event": self.event,
            "mitigation_time": self.rule.mitigation_time,
            "prediction_time": self.rule.prediction_time,
            "arming": self.arming,
            "frames": self.frames,
            **self.counts(),
            **_with_curves(self.overall),
            "phases": self._phases(),
            "profile_arming": second
            and {**second.counts(), **_with_curves(second.overall), "phases": second._phases()},
            "detectors": {name: self._detector(name) for name in self.detectors},
            "causes": {
                name: _plain(result.counts, {"failure_rate": result.failure_rate})
                for name, result in self.causes.items()
            },
            "warning_interval": check and check._asdict() | {"held": check.held._asdict()},
            "invalid_shots": self.invalid_shots.as_json(),
            "drift": [shift._asdict() for shift in self.shifts],
            "false_alarm_target": self.aim.false_alarm_rate,
            "early_alarm_target": self.aim.early_alarm_rate,
            "miss_cost": self.aim.miss_cost,
            "thresholds": {
                name: found._asdict()
                | {"unit": self.placed[name].model.threshold_unit}
                | {"outcomes": self.outcomes_at_aim(name)}
                for name, found in self.thresholds.items()
            },
        }

    def detector_outcomes(self, name: str) -> dict[str, list[Any]]:
        """Columns with a row a shot: how it would have gone with this detector alone."""
        tally = self.tallies[name]
        event_times = np.array([result.event_time for result in self.shots], float)
        outcomes = self.rule.outcomes(tally["event_time"], tally["alarm_time"]).tolist()
        return {
            "alarm_time": _listed(tally["alarm_time"]),
            "warning_time": _listed(np.round(event_times - tally["alarm_time"], 9)),
            "outcome": [
                outcome if result.is_scored else result.outcome
                for result, outcome in zip(self.shots, outcomes, strict=True)
            ],
            "peak": _listed(tally["peak_in_time"]),
            "blind": tally["blind"].tolist(),
        }

    def as_json(self) -> dict[str, Any]:
        shots: list[Any] = [result._asdict() | {"detectors": {}} for result in self.shots]
        for name in self.detectors:
            columns = self.detector_outcomes(name)
            for shot, row in zip(shots, zip(*columns.values(), strict=True), strict=True):
                shot["detectors"][name] = dict(zip(columns, row, strict=True))
        return {"summary": self.summary(), "shots": shots}


def _listed(values: Floats) -> list[float | None]:
    """JSON has no NaN and no infinity."""
    finite = np.where(np.isinf(values), np.nan, values).tolist()
    return [None if isnan(value) else value for value in finite]


def _plain(counts: dict[Outcome, int], figures: dict[str, Figure]) -> dict[Any, Any]:
    return {**counts, **{name: figure._asdict() for name, figure in figures.items()}}


def _with_curves(card: Scorecard) -> dict[str, Any]:
    times, shares = card.warning_curve
    return {
        **_plain(card.counts, card.figures),
        "warning_curve": {"warning_time": times.tolist(), "share": shares.tolist()},
        "roc": {
            "false_alarm_rate": card.roc.x.tolist(),
            "true_positive_rate": card.roc.y.tolist(),
            "score": _listed(np.where(card.roc_levels >= 0, card.roc_levels, np.nan)),
        },
    }
