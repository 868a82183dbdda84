"""The papers' figures, over many shots."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from bokeh.models import (
    FixedTicker,
    HoverTool,
    NumeralTickFormatter,
    PlainText,
)

from rtpredict.analysis.scoring.evaluation import Evaluation
from rtpredict.analysis.scoring.metrics import TITLES, Scorecard, failures
from rtpredict.analysis.studies.result import Study
from rtpredict.report.canvas import canvas
from rtpredict.report.shot_plots import fit_axes, plane
from rtpredict.report.view import COLOURS, DANGER, GREY, colour, plane_limits

MAX_POINTS = 6000  # In a cloud of frames.
BLUE, ORANGE, GREEN, PINK = COLOURS[:4]
OUTCOME_STYLES = {
    "good": ("Good", BLUE, "circle", "●"),
    "early": ("Early", ORANGE, "triangle", "▲"),
    "late": ("Late", DANGER, "square", "■"),
    "false_alarm": ("False alarm", PINK, "diamond", "◆"),
}


class Key(NamedTuple):
    text: str
    colour: str
    mark: str = "━"


class Panel(NamedTuple):
    title: str
    plot: Any
    keys: Sequence[Key]
    caption: str


Cards = Sequence[tuple[Key, Scorecard]]


def _percentages(*axes: Any) -> None:
    for axis in axes:
        axis.formatter = NumeralTickFormatter(format="0%")


def _sample(*columns: Iterable[Any]) -> list[Any]:
    joined = [np.concatenate([[], *column]) for column in columns]
    return [column[:: len(column) // MAX_POINTS + 1].astype(np.float32) for column in joined]


def predicted_against_true(evaluation: Evaluation, name: str) -> Panel:
    rule = evaluation.rule
    soonest, earliest = rule.mitigation_time * 1e3, rule.prediction_time * 1e3
    edge = 2 * earliest
    results = {result.shot: result for result in evaluation.shots}
    true, predicted = [], []
    for shot, trace in evaluation.runs:
        if results[shot.number].event and name in trace.time_to_disruption:
            lead = (rule.truth(shot, trace.armed).event_time - trace.time) * 1e3
            near = trace.armed & (lead >= 0) & (lead <= edge)
            true.append(lead[near])
            predicted.append(np.minimum(trace.time_to_disruption[name][near] * 1e3, edge))
    plot = canvas(
        "True time to the event, ms",
        "Predicted time, ms",
        x_range=(-0.05 * edge, 1.05 * edge),
        y_range=(0, 1.03 * edge),
    )
    plot.vstrip(x0=[soonest], x1=[earliest], fill_color=GREEN, fill_alpha=0.08, line_alpha=0)
    plot.line([0, edge], [0, edge], color=GREY, line_dash="dashed")
    plot.scatter(*_sample(true, predicted), size=3, color=GREY, alpha=0.4)
    alarms, keys = [], []
    for outcome, (text, shade, marker, mark) in OUTCOME_STYLES.items():
        points = [
            (
                edge if result.event is None else (result.warning_time or 0.0) * 1e3,
                result.predicted_warning_time * 1e3,
                str(result.shot),
            )
            for result in evaluation.shots
            if result.detector == name
            and result.outcome == outcome
            and result.predicted_warning_time is not None
        ]
        if points:
            x, y, shots = zip(*points, strict=True)
            source = {"x": np.clip(x, -0.03 * edge, edge), "y": np.minimum(y, edge), "shot": shots}
            alarms.append(
                plot.scatter(source=source, marker=marker, size=7, color=shade, alpha=0.7)
            )
            keys.append(Key(text, shade, mark))
    plot.add_tools(HoverTool(renderers=alarms, tooltips=[("Shot", "@shot")], visible=False))
    frames = " Grey dots are the frames of the shots that have traces below." if true else ""
    return Panel(
        f"Predicted against true time: {name}",
        plot,
        keys,
        "Each mark is an alarm that this detector raised. An alarm is good within the shaded "
        f"window; quiet shots and longer times lie on the edge.{frames}",
    )


def threshold_scan(evaluation: Evaluation, name: str) -> Panel:
    tally = evaluation.detectors[name].tally
    peaks = np.concatenate([tally["peak_in_time"], tally["peak_early"], [0.5, 2]])
    low, high = np.percentile(peaks[peaks > 0], [1, 99])
    levels = np.geomspace(np.clip(low, 1e-6, 0.5), np.clip(high, 2, 1e6), 300)
    label, axis, now = "Score at which to alarm", levels, 1.0
    placed = {each.name: each for each in evaluation.setup.detectors} if evaluation.setup else {}
    if (detector := placed.get(name)) and detector.time_constant:
        label, now = "Threshold, ms", detector.threshold * 1e3
        axis = np.maximum(detector.model.threshold_at(detector, levels), 0) * 1e3
    elif detector:
        label, now = "Threshold, times the limit", detector.threshold
        axis = detector.model.threshold_at(detector, levels)
    linear = detector and detector.time_constant
    plot = canvas(label, "Of all shots", x_axis_type="linear" if linear else "log", y_range=(0, 1))
    _percentages(plot.yaxis)
    shares = failures(tally, levels)
    keys = [Key("All failures", BLUE)]
    plot.line(axis, sum(shares.values()), color=BLUE, line_width=3)
    for outcome, share in shares.items():
        text, shade, *_ = OUTCOME_STYLES[outcome]
        plot.line(axis, share, color=shade, line_width=1.5)
        keys.append(Key(text, shade))
    plot.vspan(x=[now], line_color=GREY, line_dash="dashed", line_width=2)
    return Panel(
        f"Threshold scan: {name}",
        plot,
        [*keys, Key("In force", GREY, "┇")],
        "Windsor's failures, if this detector alone raised the alarm. A threshold that is picked "
        "from this plot will do worse on other shots.",
    )


def roc(cards: Cards) -> Panel:
    unit = (-0.02, 1.02)
    plot = canvas("Quiet shots with an alarm", "Caught in time", x_range=unit, y_range=unit)
    _percentages(plot.xaxis, plot.yaxis)
    plot.line([0, 1], [0, 1], color=GREY, line_dash="dashed")
    for key, card in cards:
        plot.line(*card.roc, color=key.colour, line_width=2)
        point = [card.figures[name].value for name in ("false_alarm_rate", "true_positive_rate")]
        plot.scatter(*point, size=9, color=key.colour)
    caption = "By shot, under the two-step rule. Each dot is the threshold in force."
    return Panel("ROC", plot, [key for key, _ in cards], caption)


def warning_times(cards: Cards, evaluation: Evaluation) -> Panel:
    rule = evaluation.rule
    longest = max(card.warning_curve.x.max(initial=rule.prediction_time) for _, card in cards)
    plot = canvas(
        "Warning of at least, ms",
        "Of disruptions",
        x_axis_type="log",
        x_range=(1, 1500 * longest),
        y_range=(0, 1.02),
    )
    _percentages(plot.yaxis)
    window = [rule.mitigation_time * 1e3], [rule.prediction_time * 1e3]
    plot.vstrip(*window, fill_color=GREEN, fill_alpha=0.08, line_alpha=0)
    for key, card in cards:
        times, shares = card.warning_curve
        times = np.concatenate([[0.1], np.maximum(times * 1e3, 0.1), [2000 * longest]])
        shares = np.concatenate([[shares.max(initial=0)], shares, [0]])
        plot.step(times, shares, mode="before", color=key.colour, line_width=2)
    caption = "At the threshold in force. An alarm is good within the shaded window."
    return Panel("Warning time", plot, [key for key, _ in cards], caption)


def population_plane(evaluation: Evaluation) -> Panel | None:
    groups = {
        "quiet": Key("Quiet, or long before a disruption", GREY, "●"),
        "other": Key("Near a disruption", ORANGE, "●"),
        "precursor": Key("Density-limit precursor", DANGER, "●"),
    }
    points: dict[str, list[Any]] = {name: [] for name in groups}
    for shot, trace in evaluation.runs:
        if "nu_star" not in trace.features:
            continue
        both = np.array([trace.features["beta_edge"], trace.features["nu_star"]])
        event, label = evaluation.rule.truth(shot, trace.armed).event_time, shot.label
        known = trace.armed & (both > 0).all(axis=0) & (trace.time <= event)
        kind, start = "other", event - evaluation.rule.prediction_time
        if label and label.precursor_start is not None:
            kind, start = "precursor", label.precursor_start
        if label and known.any():
            points["quiet"].append(both[:, known & (trace.time < start)])
            points[kind].append(both[:, known & (trace.time >= start)])
    if not points["quiet"]:
        return None
    plot = plane(evaluation.setup)
    for name, parts in points.items():
        beta, nu_star = _sample(*([part[row] for part in parts] for row in (0, 1)))
        fit_axes(plot, plot.scatter(beta, nu_star, size=3, color=groups[name].colour, alpha=0.45))
    limits = [Key(name, shade) for name, shade, *_ in plane_limits(evaluation.setup)]
    return Panel(
        "The ν*–β plane",
        plot,
        [*(key for name, key in groups.items() if points[name]), *limits],
        "Armed frames of the shots that have traces below, which favour failures.",
    )


def curves(cards: Cards, evaluation: Evaluation) -> list[Panel]:
    """Those that the shots allow: an ROC needs both quiet and disruptive ones."""
    ranked = [each for each in cards if "auc" in each[1].figures]
    warned = [each for each in cards if "true_positive_rate" in each[1].figures]
    return [
        *([roc(ranked)] if ranked else []),
        *([warning_times(warned, evaluation)] if warned else []),
    ]


def evaluation_panels(evaluation: Evaluation) -> list[Panel]:
    if not len(evaluation.overall.tally):
        return []
    cards = [
        (Key(name, colour(index)), card)
        for index, (name, card) in enumerate(evaluation.detectors.items())
    ]
    panels = [
        *(
            predicted_against_true(evaluation, name)
            for name, detector in evaluation.outline["detectors"].items()
            if detector["kind"] == "perceptron"
        ),
        *(threshold_scan(evaluation, name) for name in evaluation.detectors),
        *curves(cards, evaluation),
        population_plane(evaluation),
    ]
    return [panel for panel in panels if panel]


def study_panel(study: Study, name: str) -> Panel | None:
    """One figure, with its interval, against whatever the study varied."""
    found = [
        (row.key if study.scan else index, figure)
        for index, row in enumerate(study.rows)
        if (figure := row.evaluation.overall.figures.get(name))
    ]
    if not found:
        return None
    places = [place for place, _ in found]
    value, low, high, baseline = zip(*(figure for _, figure in found), strict=True)
    keys = []
    if study.scan:
        plot = canvas(study.key, "")
        plot.varea(places, low, high, color=BLUE, alpha=0.18)
        plot.line(places, value, color=BLUE, line_width=2)
        plot.scatter(places, value, color=BLUE, size=7)
    else:
        plot = canvas(TITLES[name], "", y_range=(len(study.rows) - 0.5, -0.5))
        plot.yaxis.ticker = FixedTicker(ticks=list(range(len(study.rows))))
        # Bokeh would take text between dollar signs for mathematics.
        plot.yaxis.major_label_overrides = {
            index: PlainText(text=str(row.key)[:40]) for index, row in enumerate(study.rows)
        }
        plot.segment(low, places, high, places, color=BLUE, line_width=2)
        plot.scatter(value, places, color=BLUE, size=8)
    if None not in baseline:
        points = (places, baseline) if study.scan else (baseline, places)
        plot.line(*points, color=GREY, line_dash="dashed", line_width=2)
        keys.append(Key("Never alarm", GREY, "┅"))
    return Panel(TITLES[name], plot, keys, "With its 95% bootstrap interval.")
