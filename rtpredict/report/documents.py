"""Fills web/report.html."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rtpredict.analysis.scoring.evaluation import ARMING_TITLES, Evaluation
from rtpredict.analysis.scoring.metrics import TITLES
from rtpredict.analysis.scoring.rule import REMARKS
from rtpredict.analysis.studies.result import Study
from rtpredict.report import score_plots, view
from rtpredict.report.canvas import BOKEH_SCRIPT, WEB, Key, Panel, embedded
from rtpredict.report.shot_list import TAGS, shot_list
from rtpredict.report.shot_plots import shot_plots
from rtpredict.report.threshold_plots import Card

_TEMPLATES = Environment(loader=FileSystemLoader(WEB), autoescape=True, undefined=StrictUndefined)
# Bokeh defines each model where it first names it, so the keys must keep their order.
_TEMPLATES.policies["json.dumps_kwargs"] = {"sort_keys": False, "separators": (",", ":")}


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
        data |= shot_list(evaluation)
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
        tags=TAGS,
        armings=ARMING_TITLES,
        bokeh=BOKEH_SCRIPT.read_text(encoding="utf-8"),
    )


def evaluation_page(evaluation: Evaluation) -> str:
    """One self-contained HTML page. It has traces for the shots in `evaluation.runs`."""
    title = f"{', '.join(evaluation.detectors)} on {evaluation.outline['machine']}"
    return _page(title, evaluation.simulated, score_plots.evaluation_panels(evaluation), evaluation)


def study_page(study: Study) -> str:
    """A study of one row is shown in full, and one of several as a comparison."""
    if study.scan:
        study = replace(study, rows=sorted(study.rows, key=lambda row: row.key))
    first = study.rows[0].evaluation
    if len(study.rows) == 1:
        return _page(
            study.title, study.simulated, score_plots.evaluation_panels(first), first, study
        )
    drawn = study.rows[:: ceil(len(study.rows) / len(view.COLOURS))]
    cards = [
        Card(
            Key(f"{row.key:g}" if study.scan else str(row.key), shade),
            row.evaluation.overall,
            row.evaluation.rule,
        )
        for row, shade in zip(drawn, view.COLOURS, strict=False)
    ]
    panels = [score_plots.study_panel(study, name) for name in study.figures]
    panels += score_plots.curves(cards)
    return _page(study.title, study.simulated, [panel for panel in panels if panel], None, study)
