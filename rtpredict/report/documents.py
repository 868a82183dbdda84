"""Fills web/report.html."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rtpredict.analysis.scoring.comparison import Difference
from rtpredict.analysis.scoring.evaluation import Evaluation
from rtpredict.analysis.studies.faults import FaultStudy
from rtpredict.analysis.studies.result import Study
from rtpredict.report import Block, score_plots, tables, view
from rtpredict.report.canvas import BOKEH_SCRIPT, WEB, Key, Panel, embedded
from rtpredict.report.shot_list import TAGS, shot_list
from rtpredict.report.shot_plots import shot_plots
from rtpredict.report.threshold_plots import Card, choices
from rtpredict.spec.setup import Setup

# What a sensor fault can cost, by its field of `Cost`.
FAULT_COSTS = {
    "silent_misses": "Disruptions missed in silence",
    "false_alarms": "False alarms",
    "invalid_misses": "Disruptions missed, with a verdict that said so in time",
    "hidden_alarms": "Alarms that the learnt limits hide",
}

_TEMPLATES = Environment(loader=FileSystemLoader(WEB), autoescape=True, undefined=StrictUndefined)
# Bokeh defines each model where it first names it, so the keys must keep their order.
_TEMPLATES.policies["json.dumps_kwargs"] = {"sort_keys": False, "separators": (",", ":")}


def _page(
    title: str,
    simulated: bool,
    blocks: Mapping[str, Block],
    panels: Sequence[Panel | None],
    *,
    setup: Setup | None = None,
    evaluation: Evaluation | None = None,
    faults: Mapping[str, Any] | None = None,
    disagreements: Mapping[str, Any] | None = None,
) -> str:
    """`blocks` are what the terminal prints."""
    drawn = [panel for panel in panels if panel]
    data: dict[str, Any] = {
        "plots": embedded({f"plot{index}": panel.plot for index, panel in enumerate(drawn)})
    }
    outline = evaluation.outline if evaluation else setup and setup.outline()
    if outline and (shots := shot_list(evaluation) if evaluation else disagreements):
        data |= shots
        data["legend"] = view.legend(outline, setup)
        data["shot_plots"] = embedded(shot_plots(outline, setup))
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        simulated=simulated,
        blocks=blocks,
        panels=drawn,
        setup=setup,
        evaluation=evaluation,
        faults=faults,
        data=data,
        tags=TAGS,
        bokeh=BOKEH_SCRIPT.read_text(encoding="utf-8"),
    )


def evaluation_page(evaluation: Evaluation) -> str:
    """One self-contained HTML page. It has traces for the shots in `evaluation.runs`."""
    return _page(
        f"{', '.join(evaluation.detectors)} on {evaluation.outline['machine']}",
        evaluation.simulated,
        tables.describe(evaluation, all_figures=True),
        score_plots.evaluation_panels(evaluation),
        setup=evaluation.setup,
        evaluation=evaluation,
    )


def comparison_page(
    setup: Setup,
    evaluations: Mapping[str, Evaluation],
    blocks: Mapping[str, Block],
    differences: Mapping[str, Mapping[str, Difference]],
    disagreements: Mapping[str, Any] | None,
) -> str:
    """`differences` are the first model's scores minus each other's, by the figure's title."""
    name, first = next(iter(evaluations.items()))
    panels = [
        score_plots.differences_panel(f"{name} minus {other}", found, "Difference", "No difference")
        for other, found in differences.items()
    ]
    cards = [
        Card(Key(model, view.colour(index)), each.overall, each.rule, choices(each, model))
        for index, (model, each) in enumerate(evaluations.items())
    ]
    return _page(
        f"{' against '.join(evaluations)} on {setup.machine.name}",
        first.simulated,
        blocks,
        [*panels, *score_plots.curves(cards)],
        setup=setup,
        disagreements=disagreements,
    )


def _study_curves(study: Study) -> list[Panel]:
    """Of as many rows as there are colours, always with the first and the last."""
    count = len(study.rows)
    picks = np.linspace(0, count - 1, min(count, len(view.COLOURS))).round().astype(int)
    cards = [
        Card(Key(f"{key:g}" if study.scan else str(key), shade), scored.overall, scored.rule)
        for (key, scored, _), shade in zip(
            map(study.rows.__getitem__, picks), view.COLOURS, strict=False
        )
    ]
    rest = f" It shows {len(picks)} of the {count} rows, and the table has them all."
    return [
        panel._replace(caption=panel.caption + rest * (len(picks) < count))
        for panel in score_plots.curves(cards)
    ]


def study_page(study: Study) -> str:
    """A study of one row is shown in full, and one of several as a comparison."""
    if study.scan:
        study = replace(study, rows=sorted(study.rows, key=lambda row: row.key))
    blocks, first = tables.describe_study(study), study.rows[0].evaluation
    if len(study.rows) > 1:
        panels = [score_plots.study_panel(study, name) for name in study.figures]
        return _page(study.title, study.simulated, blocks, [*panels, *_study_curves(study)])
    blocks = tables.describe(first, all_figures=True) | blocks
    panels = score_plots.evaluation_panels(first)
    return _page(study.title, study.simulated, blocks, panels, evaluation=first)


def fault_page(study: FaultStudy, kinds: Mapping[str, Any], blocks: Sequence[Block]) -> str:
    """`kinds` has the shares by kind of fault, as the study's summary does."""
    costs = {(cost.kind, cost.detail, cost.target): cost for cost in study.costs}
    return _page(
        f"Sensor faults on {study.setup.machine.name}",
        study.simulated,
        dict(zip(("heading", "study", "note"), blocks, strict=True)),
        [score_plots.fault_panel(kinds, name, title) for name, title in FAULT_COSTS.items()],
        setup=study.setup,
        faults={"study": study, "costs": costs, "titles": FAULT_COSTS},
    )
