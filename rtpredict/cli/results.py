"""Scores as `evaluate` and `replay` print them."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtpredict.analysis.running import Run
    from rtpredict.analysis.scoring.evaluation import Evaluation, ShotResult
    from rtpredict.analysis.scoring.metrics import Figure
    from rtpredict.spec.setup import Outline, Setup
    from rtpredict.spec.shot import Trace

MAX_LISTED = 20  # Shots in a table or a list. `--json` has them all.
REPORTED_RUNS = 60


def table(rows: Sequence[Sequence[object]]) -> str:
    """Columns as wide as their text, with users' control characters left out."""
    cells = [["".join(filter(str.isprintable, str(cell))) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def with_interval(figure: "Figure | None", form: str = ".3f") -> str:
    return f"{figure.value:{form}} [{figure.low:{form}}, {figure.high:{form}}]" if figure else "-"


def _seconds(time: float | None) -> str:
    return "-" if time is None else f"{time:.3f}"


def baseline(figure: "Figure | None") -> str:
    return _seconds(figure and figure.never_alarm)


def _shots(results: "Sequence[ShotResult]") -> str:
    rows = [
        [
            result.shot,
            result.outcome,
            *map(_seconds, (result.alarm_time, result.disruption_time, result.warning_time)),
            result.detector or "-",
            result.cause or "-",
        ]
        for result in results
    ]
    heads = ["Shot", "Outcome", "Alarm, s", "Disruption, s", "Warning, s", "Detector", "Cause"]
    return table([heads, *rows])


def _figures(evaluation: "Evaluation") -> str:
    from rtpredict.analysis.scoring.metrics import TITLES

    cards = evaluation.detectors
    if len(cards) > 1:
        cards = {"The alarm": evaluation.overall, **cards}
    rows: list[list[object]] = [["Score [95% interval]", *cards, "Never alarm"]]
    for name, title in TITLES.items():
        figures = [card.figures.get(name) for card in cards.values()]
        if any(figures):
            rows.append(
                [title, *map(with_interval, figures), baseline(next(filter(None, figures)))]
            )
    if thresholds := evaluation.thresholds:
        title = f"Threshold for {evaluation.false_alarm_target * 100:g}% false alarms"
        rows.append([title, *(with_interval(thresholds.get(name), ".4g") for name in cards), "-"])
    rows.append(
        ["Shots on which it was blind", *(c.tally["blind"].sum() for c in cards.values()), "-"]
    )
    return table(rows)


def _causes(evaluation: "Evaluation") -> str:
    rows = [
        [cause, *result.counts.values(), with_interval(rate), baseline(rate)]
        for cause, result in evaluation.causes.items()
        for rate in [result.failure_rate]
    ]
    heads = ["Cause", "Good", "Early", "Late", "False alarm", "Failure rate", "Never alarm"]
    return table([heads, *rows])


def remarks(evaluation: "Evaluation") -> str:
    from rtpredict.analysis.scoring.rule import REMARKS

    lines = []
    for name, numbers in evaluation.remarks.items():
        if numbers:
            listed = ", ".join(map(str, numbers[:MAX_LISTED]))
            more = f" and {len(numbers) - MAX_LISTED} more" if len(numbers) > MAX_LISTED else ""
            lines.append(f"{len(numbers)} {REMARKS[name]}: {listed}{more}")
    return "\n".join(lines)


def describe(evaluation: "Evaluation") -> str:
    from rtpredict.analysis.scoring.rule import EXCLUSIONS

    summary = evaluation.summary()
    heading = (
        "{shots} {kind}shots on {machine}, {frames} frames. Scored {scored}: {disruptive} "
        "disruptive and {quiet} quiet. Left out {left_out}, of which {unlabelled} have no label. "
        "Blind on {blind}.\nMeasured against {event}. An alarm is good {soonest:g} to {earliest:g} "
        "ms ahead.\n{good} good, {early} early, {late} late ({missed} with no alarm), "
        "{false_alarm} false alarms."
    ).format(
        **summary,
        kind="simulated " if evaluation.simulated else "",
        soonest=evaluation.rule.mitigation_time * 1e3,
        earliest=evaluation.rule.prediction_time * 1e3,
    )
    if unscored := sum(
        r.alarm_time is not None and r.outcome in EXCLUSIONS for r in evaluation.shots
    ):
        heading += f" {unscored} of the shots that are left out had an alarm."
    if seen := summary["in_training"]:
        heading += f"\nThis is no fair test: a model was trained on {seen} of these shots."
    parts = [heading]
    if len(evaluation.shots) <= MAX_LISTED:
        parts.append(_shots(evaluation.shots))
    else:
        parts[0] += "\n--json lists each shot's alarm."
    if summary["scored"]:
        parts.append(_figures(evaluation))
    if evaluation.causes:
        parts.append(_causes(evaluation))
    return "\n\n".join(filter(None, [*parts, remarks(evaluation)]))


def _written(runs: "Iterable[Run]", write: "Callable[[Trace], None]") -> "Iterator[Run]":
    for run in runs:
        write(run[1])
        yield run


def present(
    runs: "Iterable[Run]",
    outline: "Outline",
    setup: "Setup | None",
    *,
    as_json: bool,
    trace_file: Path | None,
    report_file: Path | None,
    **scoring: Any,
) -> "Evaluation":
    """Score the runs, write the files and print. `scoring` goes to `score_shots`."""
    from rtpredict.analysis.scoring import score_shots
    from rtpredict.archive import trace_writer
    from rtpredict.report import replacing_report, write_evaluation_report

    with ExitStack() as files:  # Opened first, so that a bad path fails before the long work.
        if trace_file:
            runs = _written(runs, files.enter_context(trace_writer(trace_file)))
        draft = report_file and files.enter_context(replacing_report(report_file))
        keep = REPORTED_RUNS if draft else 0
        evaluation = score_shots(runs, outline, setup, keep_runs=keep, **scoring)
        if draft:
            write_evaluation_report(draft, evaluation)
    print(json.dumps(evaluation.as_json(), allow_nan=False) if as_json else describe(evaluation))
    return evaluation
