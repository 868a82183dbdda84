"""Why one scored shot alarmed or did not. A report shows it, and `evaluate --explain` says it."""

from math import inf
from typing import Any, NamedTuple

from rtpredict.analysis.running import Run
from rtpredict.analysis.scoring.rule import SLACK, Rule
from rtpredict.engine import Engine
from rtpredict.report import track as tracks
from rtpredict.report import view
from rtpredict.report.why import explain, frames_up_to, ranked
from rtpredict.spec.setup import Outline


class Account(NamedTuple):
    track: tracks.Track
    event_time: float  # s. Infinite in a quiet shot.
    moment: view.Moment
    explanation: dict[str, Any] | None  # Of that moment, if the models are known.


def account_of(run: Run, rule: Rule, outline: Outline, engine: Engine | None) -> Account:
    shot, trace = run
    track, event = tracks.from_trace(trace, outline), rule.truth(shot, trace.armed).event_time
    window = (-inf, inf)
    if event < inf:
        window = (event - rule.prediction_time - SLACK, event - rule.mitigation_time + SLACK)
    moment = view.telling_moment(track, outline, window)
    frames = frames_up_to(shot, moment["frame"])
    explanation = explain(engine, frames, moment["scores"]) if engine else None
    return Account(track, event, moment, explanation)


class Answer(NamedTuple):
    drivers: list[str]  # The signals, with first the one that raised the score most.
    explanation: str


def answer_for(run: Run, rule: Rule, outline: Outline, engine: Engine) -> Answer:
    """It is about the model that raised the alarm, or else the one that came nearest to it."""
    _, _, moment, explanation = account_of(run, rule, outline, engine)
    assert explanation is not None
    scores = dict(zip(outline["detectors"], moment["scores"], strict=True))
    rivals = tracks.tripping_scores(outline) or scores
    name = run[1].alarm_detector or max(rivals, key=lambda rival: scores[rival] or 0)
    found = explanation["detectors"][list(scores).index(name)]
    parts = [f"{about}: {words}" if about else words for about, words in moment["why_not"]]
    if said := found.get("problem") or found.get("sentence"):
        parts.append(f"{moment['title']}, {moment['time']:.4g} s, in {name}: {said}")
    return Answer([each["name"] for each in ranked(found.get("effects", []))], " ".join(parts))
