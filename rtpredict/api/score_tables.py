"""A score in words and tables."""

from collections.abc import Sequence

from rtpredict.analysis.scoring.comparison import Difference
from rtpredict.analysis.scoring.evaluation import Evaluation, ShotResult
from rtpredict.analysis.scoring.metrics import TITLES, Figure
from rtpredict.analysis.scoring.rule import EXCLUSIONS, REMARKS
from rtpredict.api.display import Block, Rows

MAX_LISTED = 20  # Shots in a table or a list. The JSON has them all.


def with_interval(figure: Figure | Difference | None, form: str = ".3f") -> str:
    return f"{figure.value:{form}} [{figure.low:{form}}, {figure.high:{form}}]" if figure else "-"


def _seconds(time: float | None) -> str:
    return "-" if time is None else f"{time:.3f}"


def baseline(figure: Figure | None) -> str:
    return _seconds(figure and figure.never_alarm)


def _shots(results: Sequence[ShotResult]) -> Rows:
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
    return [heads, *rows]


def _figures(evaluation: Evaluation) -> Rows:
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
    return rows


def _causes(evaluation: Evaluation) -> Rows:
    rows = [
        [cause, *result.counts.values(), with_interval(rate), baseline(rate)]
        for cause, result in evaluation.causes.items()
        for rate in [result.failure_rate]
    ]
    heads = ["Cause", "Good", "Early", "Late", "False alarm", "Failure rate", "Never alarm"]
    return [heads, *rows]


def remarks(evaluation: Evaluation) -> str:
    lines = []
    for name, numbers in evaluation.remarks.items():
        if numbers:
            listed = ", ".join(map(str, numbers[:MAX_LISTED]))
            more = f" and {len(numbers) - MAX_LISTED} more" if len(numbers) > MAX_LISTED else ""
            lines.append(f"{len(numbers)} {REMARKS[name]}: {listed}{more}")
    return "\n".join(lines)


def describe(evaluation: Evaluation) -> list[Block]:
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
    parts: list[Block] = [heading]
    if len(evaluation.shots) <= MAX_LISTED:
        parts.append(_shots(evaluation.shots))
    if summary["scored"]:
        parts.append(_figures(evaluation))
    if evaluation.causes:
        parts.append(_causes(evaluation))
    return [*parts, remarks(evaluation)]
