"""The result of scoring shots, which the terminal, the JSON and the report all show."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from rtpredict.analysis.scoring.metrics import Figure, Scorecard
from rtpredict.analysis.scoring.rule import EXCLUSIONS, REMARKS, Event, Outcome, Rule
from rtpredict.spec.setup import Outline, Setup
from rtpredict.spec.shot import Shot, Trace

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
    predicted_warning_time: float | None  # By that detector, if it is a perceptron.
    remarks: tuple[str, ...]  # Keys of `rule.REMARKS`.


class CauseResult(NamedTuple):
    counts: dict[Outcome, int]
    failure_rate: Figure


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
    causes: dict[str, CauseResult]
    false_alarm_target: float
    thresholds: dict[str, Figure]  # That meet that target on these quiet shots, by detector.
    runs: list[tuple[Shot, Trace]]  # Only as many as were asked for, failures first.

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

    def summary(self) -> dict[str, Any]:
        remarks = self.remarks
        disruptive = [result for result in self.shots if result.event]
        return {
            "machine": self.outline["machine"],
            "simulated": self.simulated,
            "event": self.event,
            "mitigation_time": self.rule.mitigation_time,
            "prediction_time": self.rule.prediction_time,
            "frames": self.frames,
            "shots": len(self.shots),
            "scored": len(self.overall.tally),
            "disruptive": len(disruptive),
            "quiet": len(self.overall.tally) - len(disruptive),
            "left_out": sum(len(remarks[name]) for name in EXCLUSIONS),
            **{name: len(numbers) for name, numbers in remarks.items()},
            "missed": sum(result.alarm_time is None for result in disruptive),
            **_plain(self.overall),
            "detectors": {
                name: {"blind": int(card.tally["blind"].sum()), **_plain(card)}
                for name, card in self.detectors.items()
            },
            "causes": {
                name: {**result.counts, "failure_rate": result.failure_rate._asdict()}
                for name, result in self.causes.items()
            },
            "false_alarm_target": self.false_alarm_target,
            "thresholds": {name: found._asdict() for name, found in self.thresholds.items()},
        }

    def as_json(self) -> dict[str, Any]:
        return {"summary": self.summary(), "shots": [result._asdict() for result in self.shots]}


def _plain(card: Scorecard) -> dict[Any, Any]:
    times, shares = card.warning_curve
    return {
        **card.counts,
        **{name: figure._asdict() for name, figure in card.figures.items()},
        "warning_curve": {"warning_time": times.tolist(), "share": shares.tolist()},
    }
