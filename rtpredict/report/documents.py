"""Fills web/report.html."""

from collections.abc import Sequence
from itertools import islice
from math import ceil
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rtpredict.analysis.running import Run
from rtpredict.analysis.scoring.evaluation import Evaluation, ShotResult
from rtpredict.analysis.scoring.metrics import TITLES
from rtpredict.analysis.scoring.rule import OUTCOMES, REMARKS
from rtpredict.analysis.studies.result import Study
from rtpredict.engine import Engine
from rtpredict.report import score_plots, view
from rtpredict.report.canvas import BOKEH_SCRIPT, WEB, embedded
from rtpredict.report.score_plots import Key, Panel
from rtpredict.report.shot_plots import shot_plots

TRACK_POINTS = 1500
MAX_EXPLAINED_FRAME = 20_000  # An explanation steps the engine there, a frame at a time.

_TEMPLATES = Environment(loader=FileSystemLoader(WEB), autoescape=True, undefined=StrictUndefined)
# Bokeh defines each model where it first names it, so the keys must keep their order.
_TEMPLATES.policies["json.dumps_kwargs"] = {"sort_keys": False, "separators": (",", ":")}


def _explanation(engine: Engine, run: Run, row: int) -> list[dict[str, Any]] | None:
    """None unless this engine gives the trace's own scores, which a held-out model's are not."""
    shot, trace = run
    verdict = None
    for frame in islice(shot.frames(), row + 1 if row <= MAX_EXPLAINED_FRAME else 0):
        frame["last"] = frame["seq"] == row  # So that the next shot starts from clean state.
        verdict = engine.step(frame)
    if verdict is None or any(
        own["score"] != view.number(trace.scores[name][row])
        for name, own in verdict["detectors"].items()
    ):
        return None
    return view.explanation(engine.setup, verdict["detectors"], engine.detail())


def _shot_view(evaluation: Evaluation, run: Run, engine: Engine | None) -> dict[str, Any]:
    shot, trace = run
    missing = np.full(len(trace.time), np.nan)
    names = list(evaluation.outline["detectors"])
    scores = [trace.scores[name] for name in names]
    track = np.column_stack(
        [
            *(trace.time, trace.state, trace.armed),
            *(trace.features.get(name, missing) for name in view.TRACK_FEATURES),
            *scores,
            *(trace.time_to_disruption.get(name, missing) for name in names),
        ]
    )
    truth = evaluation.rule.truth(shot, trace.armed)
    event = view.number(truth.event_time)
    if trace.alarm_time is not None:
        title, row = "At the alarm", int(trace.time.searchsorted(trace.alarm_time))
    else:
        watched = trace.armed & (trace.time <= truth.event_time)
        peaks = np.where(watched, np.nan_to_num(np.fmax.reduce(scores)), -1.0)
        title, row = "At the highest score", int(peaks.argmax())
    explained = engine and _explanation(engine, run, row)
    moment = {"title": title, "time": trace.time[row], "detectors": explained}
    shown = np.union1d(view.thinned(track, TRACK_POINTS), [row])
    return {
        "track": view.track_columns(track[shown]),
        "alarm_time": trace.alarm_time,
        "event_time": shot.label.disruption_time if event is None and shot.label else event,
        "moment": moment,
    }


def _shots(evaluation: Evaluation) -> dict[str, Any]:
    """Every shot as a row, with failures first, and the views of those that were kept."""
    engine = Engine(evaluation.setup) if evaluation.setup and evaluation.runs else None
    views: dict[tuple[int, float | None], Any] = {
        (run[0].number, run[1].alarm_time): _shot_view(evaluation, run, engine)
        for run in evaluation.runs
    }
    places = {key: index for index, key in enumerate(views)}

    def order(result: ShotResult) -> tuple[bool, bool]:
        return result.outcome not in OUTCOMES[1:], (result.shot, result.alarm_time) not in views

    return {
        "legend": view.legend(evaluation.outline, evaluation.setup),
        "views": list(views.values()),
        "rows": [
            # As text, since JavaScript would round a large shot number.
            result._asdict()
            | {"shot": str(result.shot), "view": places.get((result.shot, result.alarm_time))}
            for result in sorted(evaluation.shots, key=order)
        ],
    }


def _page(
    title: str,
    simulated: bool,
    panels: Sequence[Panel],
    evaluation: Evaluation | None,
    study: Study | None = None,
) -> str:
    plots = {f"plot{index}": panel.plot for index, panel in enumerate(panels)}
    data: dict[str, Any] = {"plots": embedded(plots)}
    if evaluation:
        data |= _shots(evaluation)
        data["shot_plots"] = embedded(shot_plots(evaluation.outline, evaluation.setup))
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        simulated=simulated,
        panels=panels,
        evaluation=evaluation,
        study=study,
        data=data,
        titles=TITLES,
        remarks=REMARKS,
        bokeh=BOKEH_SCRIPT.read_text(encoding="utf-8"),
    )


def evaluation_page(evaluation: Evaluation) -> str:
    title = f"{', '.join(evaluation.detectors)} on {evaluation.outline['machine']}"
    return _page(title, evaluation.simulated, score_plots.evaluation_panels(evaluation), evaluation)


def study_page(study: Study) -> str:
    """A study of one row is shown in full, and one of several as a comparison."""
    first = study.rows[0].evaluation
    if len(study.rows) == 1:
        return _page(
            study.title, study.simulated, score_plots.evaluation_panels(first), first, study
        )
    drawn = study.rows[:: ceil(len(study.rows) / len(view.COLOURS))]
    cards = [
        (Key(f"{row.key:g}" if study.scan else str(row.key), shade), row.evaluation.overall)
        for row, shade in zip(drawn, view.COLOURS, strict=False)
    ]
    panels = [score_plots.study_panel(study, name) for name in study.figures]
    panels += score_plots.curves(cards, first)
    return _page(study.title, study.simulated, [panel for panel in panels if panel], None, study)
