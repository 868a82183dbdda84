"""A report's list of shots, and the views of those that have traces."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import inf
from typing import Any

import numpy as np

from rtpredict.analysis.running import Run, run_shots
from rtpredict.analysis.scoring.evaluation import Evaluation, ShotResult
from rtpredict.analysis.scoring.rule import EXCLUSIONS, OUTCOMES, Rule
from rtpredict.engine import Engine
from rtpredict.report import track as tracks
from rtpredict.report import view
from rtpredict.report.account import account_of
from rtpredict.report.why import explained_request, frames_up_to
from rtpredict.spec.setup import Outline, Setup
from rtpredict.spec.shot import Shot

TRACK_POINTS = 1000
# What the list can be filtered by. A shot that was missed is late too.
TAGS = ("failure", *OUTCOMES, "missed", "left_out", "request")
LISTED_AS_THEY_ARE = (
    "cause",
    "phase",
    "detector",
    "alarm_time",
    "warning_time",
    "predicted_warning_time",
)
EVENT_WORDS = {"disruption": "disruption", "precursor": "end of precursor"}


def _shot_view(run: Run, rule: Rule, outline: Outline, engine: Engine | None) -> dict[str, Any]:
    shot, trace = run
    track, event, moment, explanation = account_of(run, rule, outline, engine)
    drawn = track
    if "ip" in shot.signals:  # The engine holds a current that it rejects, which hides a quench.
        drawn = track.with_columns(measured=np.abs(shot.signals["ip"]))
    return {
        "track": tracks.page_columns(tracks.thinned(drawn, TRACK_POINTS, frame=moment["frame"])),
        "alarm_time": trace.alarm_time,
        "requests": [
            explained_request(engine, track, partial(frames_up_to, shot), name, time)
            if engine
            else {"detector": name, "time": time}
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
    return {name: getattr(result, name) for name in LISTED_AS_THEY_ARE} | {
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
        "views": [
            _shot_view(run, evaluation.rule, evaluation.outline, engine) for run in runs.values()
        ],
        "rows": sorted(rows, key=lambda row: ("failure" not in row["tags"], row["view"] is None)),
    }


def disagreement_list(
    setup: Setup, rule: Rule, results: Sequence[Sequence[ShotResult]], traced: Mapping[int, Shot]
) -> dict[str, Any]:
    """A row for each shot and model. `traced` has some of the shots, by their place in `results`.

    In a row's view its own model alone raises the alarm, as when it was scored. The others advise,
    so that their scores are drawn beside its own.
    """
    views: list[dict[str, Any]] = []
    places = {}
    for own in setup.detectors:
        detectors = [
            each if each is own else each.model_copy(update={"role": "advise"})
            for each in setup.detectors
        ]
        alone = setup.model_copy(update={"detectors": detectors})
        outline, engine = alone.outline(), Engine(alone)
        for place, run in zip(
            traced, run_shots(alone, traced.values(), features=True), strict=True
        ):
            places[place, own.name] = len(views)
            views.append(_shot_view(run, rule, outline, engine))
    rows = [
        _row(result, places.get((place, own.name))) | {"detector": own.name, "under": own.name}
        for place, by_model in enumerate(results)
        for own, result in zip(setup.detectors, by_model, strict=True)
    ]
    return {"views": views, "rows": sorted(rows, key=lambda row: row["view"] is None)}
