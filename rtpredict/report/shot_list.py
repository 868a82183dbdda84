"""A report's list of shots, and the views of those that have traces."""

from math import inf
from typing import Any

import numpy as np

from rtpredict.analysis.running import Run
from rtpredict.analysis.scoring.evaluation import Evaluation, ShotResult
from rtpredict.analysis.scoring.rule import EXCLUSIONS, OUTCOMES
from rtpredict.engine import Engine
from rtpredict.report import track as tracks
from rtpredict.report import view
from rtpredict.report.account import account_of
from rtpredict.report.why import explain, frames_up_to

TRACK_POINTS = 1000
# What the list can be filtered by. A shot that was missed is late too.
TAGS = ("failure", *OUTCOMES, "missed", "left_out", "request")
EVENT_WORDS = {"disruption": "disruption", "precursor": "end of precursor"}


def _request(name: str, time: float, run: Run, engine: Engine | None) -> dict[str, Any]:
    """It is explained at its own moment."""
    shot, trace = run
    request: dict[str, Any] = {"detector": name, "time": time, "sentence": None}
    if engine:
        frame, names = int(np.argmax(trace.time >= time)), [d.name for d in engine.setup.detectors]
        scores = [view.number(float(trace.scores[each][frame])) for each in names]
        found = explain(engine, frames_up_to(shot, frame), scores)["detectors"]
        request["sentence"] = found[names.index(name)].get("sentence")
    return request


def _shot_view(evaluation: Evaluation, run: Run, engine: Engine | None) -> dict[str, Any]:
    shot, trace = run
    track, event, moment, explanation = account_of(run, evaluation.rule, evaluation.outline, engine)
    drawn = track
    if "ip" in shot.signals:  # The engine holds a current that it rejects, which hides a quench.
        drawn = track.with_columns(measured=np.abs(shot.signals["ip"]))
    return {
        "track": tracks.page_columns(tracks.thinned(drawn, TRACK_POINTS, frame=moment["frame"])),
        "alarm_time": trace.alarm_time,
        "requests": [
            _request(name, time, run, engine)
            for name, time in trace.request_times.items()
            if time is not None
        ],
        "event_time": event if event < inf else shot.label and shot.label.disruption_time,
        **view.stretch_list(tracks.invalid_stretches(track)),
        "moment": {**moment, "explanation": explanation},
    }


def _row(result: ShotResult, view_index: int | None) -> dict[str, Any]:
    tags = {
        result.outcome: True,
        "failure": result.outcome in OUTCOMES[1:],
        "missed": result.is_missed,
        "request": bool(result.requests),
        "left_out": result.outcome in EXCLUSIONS,
    }
    event_time = result.disruption_time if result.event_time is None else result.event_time
    return result._asdict() | {
        "shot": str(result.shot),  # JavaScript would round a large number.
        "outcome": "missed" if result.is_missed else result.outcome.replace("_", " "),
        "tags": [tag for tag, holds in tags.items() if holds],
        "event_time": event_time,
        "event": None if event_time is None else EVENT_WORDS[result.event or "disruption"],
        "remarks": ", ".join(
            [*(name.replace("_", " ") for name in result.remarks), *filter(None, [result.note])]
        ),
        "view": view_index,
    }


def shot_list(evaluation: Evaluation) -> dict[str, Any]:
    """Every shot as a row, with failures first, and the views of the runs that were kept."""
    engine = Engine(evaluation.setup) if evaluation.setup and evaluation.runs else None
    # A shot that was recorded twice is listed twice, perhaps with two results.
    runs = {(run[0].number, run[1].alarm_time): run for run in evaluation.runs}
    places = {key: index for index, key in enumerate(runs)}
    rows = [_row(each, places.get((each.shot, each.alarm_time))) for each in evaluation.shots]
    return {
        "legend": view.legend(evaluation.outline, evaluation.setup),
        "views": [_shot_view(evaluation, run, engine) for run in runs.values()],
        "rows": sorted(rows, key=lambda row: ("failure" not in row["tags"], row["view"] is None)),
    }
