"""The plots from which a threshold is picked: the scan and the ROC, each with a readout."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool

from rtpredict.analysis.scoring.evaluation import Evaluation
from rtpredict.analysis.scoring.metrics import Scorecard, failures
from rtpredict.analysis.scoring.rule import Rule
from rtpredict.report.canvas import OUTCOME_STYLES, Key, Panel, Slider, canvas, percentages
from rtpredict.report.view import COLOURS, GREY
from rtpredict.spec.shot import Floats

MAX_CHOICES = 300


class Choices(NamedTuple):
    """Thresholds that each give another result on these shots, from the lowest to the highest."""

    thresholds: Floats  # In the unit of `--threshold`. Without the model, they are scores.
    edges: Floats  # Where each result begins, and where the last one ends.
    names: list[str]  # Each as it is typed, with its unit.
    failures: dict[str, Floats]  # Shares of all shots, by outcome.
    best: int  # The index of the one with the fewest failures.
    in_force: int  # The index of the threshold in force.


class Card(NamedTuple):
    """One curve of a plot that compares detectors, or the rows of a study."""

    key: Key
    scores: Scorecard
    rule: Rule
    choices: Choices | None = None


def _short_number(low: float, high: float) -> float:
    """A number with few digits, near the middle, so that typing it gives the same result."""
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 17))
    return next((value for value in rounded if abs(value - middle) < (high - low) / 4), middle)


def choices(evaluation: Evaluation, name: str) -> Choices:
    """The result changes only where the threshold passes a shot's peak. Each choice is a gap."""
    tally, detector = evaluation.detectors[name].tally, evaluation.placed.get(name)
    peaks = np.concatenate([tally["peak_in_time"], tally["peak_early"], [1.0]])
    peaks = np.unique(peaks[(peaks > 0) & np.isfinite(peaks)])
    edges = np.concatenate([peaks[:1] * 0.98, peaks, peaks[-1:] * 1.02])
    bounds = detector.model.threshold_at(detector, edges) if detector else edges
    low, high = np.minimum(bounds[:-1], bounds[1:]).clip(0), np.maximum(bounds[:-1], bounds[1:])
    gaps = np.flatnonzero(high > low)
    gaps = gaps[np.argsort(low[gaps])]
    shares = failures(tally, (edges[gaps] + edges[gaps + 1]) / 2)
    total = np.sum(list(shares.values()), axis=0)
    fewest = np.flatnonzero(total <= total.min() + 1e-12)
    best = fewest[len(fewest) // 2]
    in_force = np.abs(edges[gaps] - 1).argmin()
    kept = np.union1d(np.linspace(0, len(gaps) - 1, MAX_CHOICES).astype(int), [best, in_force])
    values = [_short_number(low[gap], high[gap]) for gap in gaps[kept]]
    values[kept.searchsorted(in_force)] = detector.threshold if detector else 1.0
    return Choices(
        np.array(values),
        np.append(low[gaps[kept]], high[gaps[-1]]),
        [
            f"--threshold {name}={value:.15g} ({detector.model.threshold_unit})"
            if detector
            else f"An alarm at a score of {value:.15g}"
            for value in values
        ],
        {outcome: share[kept] for outcome, share in shares.items()},
        int(kept.searchsorted(best)),
        int(kept.searchsorted(in_force)),
    )


def _readout_tool(renderers: list[Any], mode: Literal["mouse", "vline"] = "mouse") -> HoverTool:
    """Bokeh shows a column's text as text."""
    style = "max-width: 22em; overflow-wrap: anywhere"
    tooltips = f'<div class="readout" style="{style}">@readout</div>'
    return HoverTool(renderers=renderers, tooltips=tooltips, mode=mode, visible=False, limit=1)


def threshold_scan(evaluation: Evaluation, name: str, found: Choices) -> Panel:
    detector = evaluation.placed.get(name)
    label = f"Threshold, {detector.model.threshold_unit}" if detector else "Score at which to alarm"
    scale = "linear" if detector and detector.model.predicts_time else "log"
    plot = canvas(label, "Of all shots", x_axis_type=scale, y_range=(0, 1.02))
    percentages(plot.yaxis)
    total = np.sum(list(found.failures.values()), axis=0)
    readouts = [
        f"{typed}: {total[index]:.1%} of the shots fail ("
        + ", ".join(
            f"{share[index]:.1%} {OUTCOME_STYLES[outcome].text.lower()}"
            for outcome, share in found.failures.items()
        )
        + ")"
        for index, typed in enumerate(found.names)
    ]
    source = ColumnDataSource(
        {"x": found.thresholds, "total": total, "readout": readouts}, name="choices"
    )
    keys = [Key("All failures", COLOURS[0])]
    plot.add_tools(_readout_tool([plot.line("x", "total", source=source, alpha=0)], "vline"))

    def steps(shares: Floats, **style: Any) -> None:
        plot.step(found.edges, np.append(shares, shares[-1]), mode="after", **style)

    steps(total, color=COLOURS[0], line_width=3, name="steps")
    for outcome, share in found.failures.items():
        style = OUTCOME_STYLES[outcome]
        steps(share, color=style.colour, line_width=1.5)
        keys.append(Key(style.text, style.colour))
    in_force = detector.threshold if detector else 1.0
    plot.vspan(x=[in_force], line_color=GREY, line_dash="dashed", line_width=2)
    plot.vspan(x="x", source=ColumnDataSource({"x": []}, name="cursor"), line_color="black")
    return Panel(
        f"Threshold scan: {name}",
        plot,
        [*keys, Key("In force", GREY, "┇")],
        f"Windsor's failures, if this detector alone raised the alarm. The fewest, "
        f"{total[found.best]:.1%}, come with: {found.names[found.best]}. A threshold that is "
        "picked from this plot will do worse on other shots.",
        Slider(len(readouts) - 1, found.in_force),
    )


def _roc_points(card: Card) -> dict[str, object]:
    (quiet, caught), names = card.scores.roc, [card.key.text] * len(card.scores.roc.x)
    if card.choices:
        disruptive = np.isfinite(card.scores.tally["event_time"]).mean()
        quiet = card.choices.failures["false_alarm"] / (1 - disruptive)
        caught = 1 - card.choices.failures["late"] / disruptive
        names = card.choices.names
    readouts = [
        f"{name}: {y:.1%} caught in time, and alarms in {x:.1%} of the quiet shots"
        for name, x, y in zip(names, quiet, caught, strict=True)
    ]
    step = len(readouts) // (2 * MAX_CHOICES) + 1
    return {"x": quiet[::step], "y": caught[::step], "readout": readouts[::step]}


def roc(cards: Sequence[Card]) -> Panel:
    unit = (-0.02, 1.02)
    plot = canvas("Quiet shots with an alarm", "Caught in time", x_range=unit, y_range=unit)
    percentages(plot.xaxis, plot.yaxis)
    plot.line([0, 1], [0, 1], color=GREY, line_dash="dashed")
    targets = []
    for card in cards:
        shade, figures = card.key.colour, card.scores.figures
        plot.line(*card.scores.roc, color=shade, line_width=2)
        point = [figures[name].value for name in ("false_alarm_rate", "true_positive_rate")]
        plot.scatter(*point, size=9, color=shade)
        hover = {"hover_alpha": 0.6, "hover_color": shade}
        targets.append(plot.scatter(source=_roc_points(card), size=14, alpha=0, **hover))
    plot.add_tools(_readout_tool(targets))
    caption = (
        "By shot, under the two-step rule. Each dot is the threshold in force. Point at a curve to "
        "read it."
    )
    return Panel("ROC", plot, [card.key for card in cards], caption)
