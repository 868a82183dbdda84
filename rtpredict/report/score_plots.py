"""The papers' figures, over many shots."""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, FixedTicker, HoverTool, PlainText, PrintfTickFormatter

from rtpredict.analysis.scoring import drift
from rtpredict.analysis.scoring.comparison import Difference
from rtpredict.analysis.scoring.evaluation import Evaluation
from rtpredict.analysis.scoring.metrics import TITLES
from rtpredict.analysis.studies.result import Study
from rtpredict.report.canvas import OUTCOME_STYLES, Key, Panel, canvas, percentages
from rtpredict.report.shot_plots import fit_axes, plane
from rtpredict.report.threshold_plots import Card, choices, roc, threshold_scan
from rtpredict.report.view import COLOURS, DANGER, GREY, colour, plane_limits
from rtpredict.spec.setup import Detector

MAX_POINTS = 6000  # In a cloud of frames.
DRIFTING_SIGNALS = 4  # In one plot.
LABEL_WIDTH = 26  # Characters in one line of a label on an axis.
BLUE, ORANGE, GREEN = COLOURS[:3]


def _sample(*columns: Iterable[Any]) -> list[Any]:
    joined = [np.concatenate([[], *column]) for column in columns]
    return [column[:: len(column) // MAX_POINTS + 1].astype(np.float32) for column in joined]


def predicted_against_true(evaluation: Evaluation, name: str) -> Panel | None:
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
    if not alarms and not any(map(len, true)):
        return None
    plot.add_tools(HoverTool(renderers=alarms, tooltips=[("Shot", "@shot")], visible=False))
    frames = " Grey dots are the frames of the shots that have traces below." if true else ""
    return Panel(
        f"Predicted against true time: {name}",
        plot,
        keys,
        "Each mark is an alarm that this detector raised. An alarm is good within the shaded "
        f"window; quiet shots and longer times lie on the edge.{frames}",
    )


def warning_times(cards: Sequence[Card]) -> Panel:
    longest = max(
        card.scores.warning_curve.x.max(initial=card.rule.prediction_time) for card in cards
    )
    plot = canvas(
        "Warning of at least, ms",
        "Of disruptions",
        x_axis_type="log",
        x_range=(1, 1500 * longest),
        y_range=(0, 1.02),
    )
    percentages(plot.yaxis)
    windows = [(card.rule.mitigation_time * 1e3, card.rule.prediction_time * 1e3) for card in cards]
    shared = len(set(windows)) == 1  # The rows of a study may be on different machines.
    shades = [GREEN] if shared else [card.key.colour for card in cards]
    soonest, earliest = zip(*windows[: len(shades)], strict=True)
    source = ColumnDataSource({"x0": soonest, "x1": earliest, "shade": shades}, name="windows")
    plot.vstrip(source=source, color="shade", fill_alpha=0.08, line_alpha=0 if shared else 0.7)
    keys = []
    for card, window in zip(cards, windows, strict=True):
        times, shares = card.scores.warning_curve
        times = np.concatenate([[0.1], np.maximum(times * 1e3, 0.1), [2000 * longest]])
        shares = np.concatenate([[shares.max(initial=0)], shares, [0]])
        plot.step(times, shares, mode="before", color=card.key.colour, line_width=2)
        own = "" if shared else ": good {:g} to {:g} ms ahead".format(*window)
        keys.append(card.key._replace(text=card.key.text + own))
    caption = "At the threshold in force. An alarm is good within the shaded window"
    return Panel("Warning time", plot, keys, caption + ("." if shared else " of its own colour."))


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
        "Armed frames of the shots that have traces below.",
    )


def curves(cards: Sequence[Card]) -> list[Panel]:
    """The curves that the shots allow. An ROC needs both quiet and disruptive shots."""
    ranked = [card for card in cards if "auc" in card.scores.figures]
    warned = [card for card in cards if "true_positive_rate" in card.scores.figures]
    if not any(len(card.scores.warning_curve.x) for card in warned) and not ranked:
        warned = []
    return [*([roc(ranked)] if ranked else []), *([warning_times(warned)] if warned else [])]


def drift_panel(evaluation: Evaluation, detector: Detector) -> Panel | None:
    """The signals that have moved most since training, shot by shot."""
    moved = {}
    for name, stored in detector.model.origin.levels.items():
        middle, spread = drift.middle_and_range(stored)
        if np.isfinite(levels := (evaluation.levels[name] - middle) / spread).sum() > 1:
            moved[name] = levels
    named = [each.signal for each in evaluation.shifts if each.model == detector.name]
    order = sorted(moved, key=lambda name: (name not in named, -abs(np.nanmedian(moved[name]))))
    if not order:
        return None
    plot = canvas("Shot", "From training, interquartile ranges", y_range=(-5, 5))
    plot.xaxis.formatter = PrintfTickFormatter(format="%d")
    plot.hstrip(y0=[-0.5], y1=[0.5], fill_color=GREEN, fill_alpha=0.1, line_alpha=0)
    numbers = np.array([result.shot for result in evaluation.shots], float)
    shown = slice(None, None, len(numbers) * DRIFTING_SIGNALS // MAX_POINTS + 1)
    keys = [Key(name, colour(at), "●") for at, name in enumerate(order[:DRIFTING_SIGNALS])]
    for name, shade, _ in keys:
        plot.scatter(numbers[shown], moved[name][shown].clip(-4.9, 4.9), color=shade, alpha=0.6)
    caption = (
        "Each dot is a signal's median on one shot's flat-top. The band is as wide as the middle "
        "half of the training shots. These signals have moved most."
    )
    return Panel(f"Drift: {detector.name}", plot, keys, caption)


def evaluation_panels(evaluation: Evaluation) -> list[Panel | None]:
    drifts = [drift_panel(evaluation, each) for each in drift.at_home(evaluation.setup)]
    if not len(evaluation.overall.tally):
        return drifts
    found = {name: choices(evaluation, name) for name in evaluation.detectors}
    cards = [
        Card(Key(name, colour(index)), scores, evaluation.rule, found[name])
        for index, (name, scores) in enumerate(evaluation.detectors.items())
    ]
    return [
        *(
            predicted_against_true(evaluation, name)
            for name, detector in evaluation.outline["detectors"].items()
            if detector["predicts_time"]
        ),
        *(threshold_scan(evaluation, name, each) for name, each in found.items()),
        *curves(cards),
        population_plane(evaluation),
        *drifts,
    ]


def _labelled_rows(x_label: str, labels: Sequence[object]) -> Any:
    plot = canvas(x_label, "", y_range=(len(labels) - 0.5, -0.5))
    plot.xaxis.ticker.desired_num_ticks = 3  # The labels leave little room.
    plot.yaxis.ticker = FixedTicker(ticks=list(range(len(labels))))
    # Bokeh would take text between dollar signs for mathematics.
    plot.yaxis.major_label_overrides = {
        index: PlainText(text=fill(str(label), LABEL_WIDTH, break_long_words=False))
        for index, label in enumerate(labels)
    }
    return plot


def fault_panel(kinds: Mapping[str, Any], count: str, title: str) -> Panel | None:
    found = {kind: costs[count] for kind, costs in kinds.items() if count in costs}
    if not found:
        return None
    plot, places = _labelled_rows("Of the shots", list(found)), list(range(len(found)))
    percentages(plot.xaxis)
    plot.x_range.start = 0
    plot.hbar(places, 0.6, right=[each["share"] for each in found.values()], color=BLUE)
    plot.scatter([each["worst_share"] for each in found.values()], places, color=DANGER, size=8)
    plot.scatter([0.05], [0], alpha=0)  # So that an axis of zeros has a length.
    keys = [Key("Mean over the signals", BLUE, "█"), Key("Worst signal", DANGER, "●")]
    return Panel(title, plot, keys, "By kind of fault.", rows=len(found))


def differences_panel(
    title: str, found: Mapping[Any, Difference], x_label: str, zero: str
) -> Panel | None:
    """A labelled row for each. `zero` says what the line of no difference stands for."""
    if not found:
        return None
    value, low, high = zip(*found.values(), strict=True)
    plot, places = _labelled_rows(x_label, list(found)), list(range(len(found)))
    plot.vspan(x=[0], line_color=GREY, line_dash="dashed", line_width=2)
    plot.segment(low, places, high, places, color=BLUE, line_width=2)
    plot.scatter(value, places, color=BLUE, size=8)
    plot.scatter([0], [0], alpha=0)  # So that zero is always in view.
    keys = [Key(zero, GREY, "┇")]
    return Panel(title, plot, keys, "Paired, with its 95% interval.", rows=len(found))


def study_panel(study: Study, name: str) -> Panel | None:
    """One figure, with its interval, against whatever the study varied."""
    if study.against_first:
        changes = {row.key: change for row in study.rows if (change := study.change(row, name))}
        first = f"{study.key}: {study.rows[0].key}"
        panel = differences_panel(TITLES[name], changes, "Change", first)
        order = " The greatest loss of AUC is first."
        return panel and panel._replace(caption=panel.caption + order)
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
        plot.line(places, value, color=BLUE, line_width=2, name="scan")
        plot.scatter(places, value, color=BLUE, size=7)
    else:
        plot = _labelled_rows(TITLES[name], [row.key for row in study.rows])
        plot.segment(low, places, high, places, color=BLUE, line_width=2)
        plot.scatter(value, places, color=BLUE, size=8)
    if None not in baseline:
        points = (places, baseline) if study.scan else (baseline, places)
        plot.line(*points, color=GREY, line_dash="dashed", line_width=2)
        keys.append(Key("Never alarm", GREY, "┅"))
    return Panel(
        TITLES[name], plot, keys, "With its 95% interval.", rows=len(found) * (not study.scan)
    )
