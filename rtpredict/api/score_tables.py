"""A score in words and tables."""

from collections.abc import Sequence
from statistics import median

from rtpredict.analysis.scoring.comparison import Difference
from rtpredict.analysis.scoring.evaluation import ARMING_TITLES, Evaluation, ShotResult
from rtpredict.analysis.scoring.metrics import TITLES, Figure
from rtpredict.analysis.scoring.rule import EXCLUSIONS, REMARKS
from rtpredict.api.display import Block, Rows

MAX_LISTED = 20  # Shots in a table. The JSON has them all.
MAX_NAMED = 20  # Shots in a remark.
MAX_EXPLAINED = 3
MAIN_FIGURES = (
    "failure_rate",
    "true_positive_rate",
    "false_alarm_rate",
    "auc",
    "auc_30ms",
    "median_warning_time",
)
SAID_ELSEWHERE = ("ramp_down", "in_training")  # In the table of phases, and in the heading.


def with_interval(figure: Figure | Difference | None, form: str = ".3f") -> str:
    return f"{figure.value:{form}} [{figure.low:{form}}, {figure.high:{form}}]" if figure else "-"


def counted(shots: int, simulated: bool = False) -> str:
    return f"{shots} {'simulated ' * simulated}shot{'s' * (shots != 1)}"


def _seconds(time: float | None, form: str = ".3f") -> str:
    return "-" if time is None else f"{time:{form}}"


def _time_form(evaluation: Evaluation) -> str:
    """Enough decimals of a second to tell one frame from the next."""
    return ".3f" if evaluation.rule.period >= 0.001 else ".4f"


def baseline(figure: Figure | None) -> str:
    return _seconds(figure and figure.never_alarm)


def _shots(results: Sequence[ShotResult], form: str) -> Rows:
    rows = [
        [
            result.shot,
            result.outcome,
            *(
                _seconds(time, form)
                for time in (result.alarm_time, result.disruption_time, result.warning_time)
            ),
            result.detector or "-",
            result.cause or "-",
        ]
        for result in results
    ]
    heads = ["Shot", "Outcome", "Alarm, s", "Disruption, s", "Warning, s", "Detector", "Cause"]
    return [heads, *rows]


def _figures(evaluation: Evaluation, all_figures: bool) -> Rows:
    cards = evaluation.detectors
    if not any(card is evaluation.overall for card in cards.values()):
        cards = {"The alarm": evaluation.overall, **cards}
    rows: list[list[object]] = [["Score [95% interval]", *cards, "Never alarm"]]
    for name in TITLES if all_figures else MAIN_FIGURES:
        figures = [card.figures.get(name) for card in cards.values()]
        if known := next(filter(None, figures), None):
            form = _time_form(evaluation) if name.endswith(("_time", "time_error")) else ".3f"
            cells = [with_interval(figure, form) for figure in figures]
            rows.append([TITLES[name], *cells, baseline(known)])
    if evaluation.thresholds:
        thresholds = map(evaluation.printed_threshold, cards)
        rows.append([f"Threshold for {evaluation.aim}", *thresholds, "-"])
    blind = [
        evaluation.tallies[name]["blind"].sum() if name in evaluation.tallies else "-"
        for name in cards
    ]
    if all_figures or (len(cards) > 1 and any(blind[1:])):
        rows.append(["Shots on which it was blind", *blind, "-"])
    return rows


def _requests(evaluation: Evaluation) -> Rows:
    """A request is of use however early it comes, so it is not held to the window."""
    rows = []
    for name, detector in evaluation.outline["detectors"].items():
        if detector.get("role") == "request":
            made = [result for result in evaluation.shots if name in result.requests]
            leads = [(r.event_time or 0) - r.requests[name] for r in made if r.event]
            ahead = [lead for lead in leads if lead > 0]
            quiet = sum(result.is_scored and not result.event for result in made)
            first = sum(r.alarm_time is not None and r.requests[name] < r.alarm_time for r in made)
            middle = _seconds(median(ahead) if ahead else None)
            rows.append([name, len(made), len(ahead), middle, first, quiet])
    heads = ["Requests by", "Shots", "Before a disruption", "Median lead, s", "Before an alarm"]
    return [[*heads, "In quiet shots"], *rows] if rows else []


def _phases(evaluation: Evaluation) -> Rows:
    rows = [
        [phase, part.disruptive, *part.counts.values(), with_interval(part.figures.get("auc"))]
        for phase, part in evaluation.phases.items()
    ]
    heads = ["Phase", "Disruptions", "Good", "Early", "Late", "False alarms", "AUC"]
    return [heads, *rows] if rows else []


def _causes(evaluation: Evaluation) -> Rows:
    rows = [
        [cause, *result.counts.values(), with_interval(rate), baseline(rate)]
        for cause, result in evaluation.causes.items()
        for rate in [result.failure_rate]
    ]
    heads = ["Cause", "Good", "Early", "Late", "False alarm", "Failure rate", "Never alarm"]
    return [heads, *rows] if rows else []


def profile_arming(evaluation: Evaluation) -> str:
    """The score under the profile's own arming, if a column armed the shots."""
    if (second := evaluation.profile_arming) is None:
        return ""
    start, figures = "Armed by the profile's own rule instead", second.overall.figures
    if not len(second.overall.tally):
        return f"{start}, no shot can be scored." if len(evaluation.overall.tally) else ""
    disruptive = sum(result.event is not None for result in second.shots)
    failure = figures["failure_rate"]
    text = (
        f"{start}, {disruptive} shots are disruptive and {len(second.overall.tally) - disruptive} "
        f"quiet.\nThe failure rate is then {with_interval(failure)}, against {baseline(failure)} "
        "for never alarming."
    )
    if "auc" in figures:
        text += (
            f"\nThe AUC is {with_interval(figures['auc'])}, and "
            f"{with_interval(figures['auc_30ms'])} over 30 ms ahead."
        )
    return text


def remarks(evaluation: Evaluation) -> str:
    """The shots whose outcome is worth less. A few get their particulars."""
    lines = []
    for name, title in REMARKS.items():
        found = [result for result in evaluation.shots if name in result.remarks]
        if found and name not in SAID_ELSEWHERE:
            explained = name == "mistimed" or (name in EXCLUSIONS and len(found) <= MAX_EXPLAINED)
            listed = [
                f"{result.shot} ({result.note})" if result.note and explained else str(result.shot)
                for result in found[:MAX_NAMED]
            ]
            more = f" and {len(found) - MAX_NAMED} more" if len(found) > MAX_NAMED else ""
            lines.append(f"{counted(len(found))} {title}: {', '.join(listed)}{more}")
    return "\n".join(lines)


def _heading(evaluation: Evaluation) -> str:
    counts, rule = evaluation.counts(), evaluation.rule
    lines = [
        "{title} on {machine}, {frames} frames, armed by {arming}.",
        "Scored {scored}: {disruptive} disruptive and {quiet} quiet. Left out {left_out}, of which "
        "{unlabelled} have no label. Blind on {blind}. An alarm in {alarms}.",
    ]
    if counts["scored"]:
        lines += [
            "Measured against {event}. An alarm is good {soonest:g} to {earliest:g} ms ahead.",
            "{good} good, {early} early, {late} late ({missed} with no alarm), {false_alarm} false "
            "alarms.",
        ]
    if counts["left_out_alarms"]:
        lines[-1] += " {left_out_alarms} of the shots that are left out had an alarm."
    if counts["in_training"]:
        lines.append("This is no fair test: a model was trained on {in_training} of these shots.")
    return "\n".join(lines).format(
        **counts,
        **{str(name): count for name, count in evaluation.overall.counts.items()},
        title=counted(counts["shots"], evaluation.simulated),
        machine=evaluation.outline["machine"],
        frames=evaluation.frames,
        arming=ARMING_TITLES[evaluation.arming],
        event=evaluation.event,
        soonest=rule.mitigation_time * 1e3,
        earliest=rule.prediction_time * 1e3,
    )


def describe(evaluation: Evaluation, all_figures: bool = False) -> list[Block]:
    is_scored = len(evaluation.overall.tally) > 0
    return [
        _heading(evaluation),
        _shots(evaluation.shots, _time_form(evaluation))
        if len(evaluation.shots) <= MAX_LISTED
        else "",
        _figures(evaluation, all_figures) if is_scored else "",
        profile_arming(evaluation),
        _requests(evaluation),
        _phases(evaluation),
        _causes(evaluation),
        remarks(evaluation),
    ]
