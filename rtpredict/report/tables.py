"""Scores and studies in words and tables, which the terminal and a report both show."""

from collections.abc import Sequence
from statistics import median

from rtpredict.analysis.scoring.comparison import Difference
from rtpredict.analysis.scoring.evaluation import ARMING_TITLES, Evaluation, ShotResult
from rtpredict.analysis.scoring.metrics import TITLES, Figure
from rtpredict.analysis.scoring.rule import EXCLUSIONS, REMARKS
from rtpredict.analysis.studies.result import Study
from rtpredict.report import Block, Rows
from rtpredict.spec.evidence import MIN_WARNINGS, Evidence

MAX_LISTED = 20  # Shots in a table or a remark. The JSON has them all.
MAX_EXPLAINED = 3
MAIN_FIGURES = (
    "failure_rate",
    "true_positive_rate",
    "false_alarm_rate",
    "auc",
    "auc_30ms",
    "median_warning_time",
)
SECOND_FIGURES = ("failure_rate", "auc", "auc_30ms")  # Under the profile's arming.
SAID_ELSEWHERE = ("ramp_down", "in_training")  # In the table of phases, and in the heading.


def with_interval(figure: Figure | Difference | None, form: str = ".3f") -> str:
    return f"{figure.value:{form}} [{figure.low:{form}}, {figure.high:{form}}]" if figure else "-"


def counted(shots: int, simulated: bool = False) -> str:
    return f"{shots} {'simulated ' * simulated}shot{'s' * (shots != 1)}"


def listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    return ", ".join(map(str, names[:MAX_LISTED])) + more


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


def _at_aim(evaluation: Evaluation) -> Rows:
    rows = [
        [name, f"{found.value:.12g}", *evaluation.outcomes_at_aim(name).values()]
        for name, found in evaluation.thresholds.items()
    ]
    heads = [f"Alone, for {evaluation.aim}", "Threshold", "Good", "Early", "Late", "False alarms"]
    return [heads, *rows] if rows and evaluation.is_aim_stated else []


def evidence_in_words(evidence: Evidence | None, mitigation_time: float) -> str:
    if evidence is None:
        return "With no held-out score, its alarms give no warning interval."
    count, found = len(evidence.warnings), evidence.warning(mitigation_time)
    if found["warning_low"] is None or found["warning_high"] is None:
        return (
            f"Its alarms give no warning interval: that needs {MIN_WARNINGS - count} more alarms "
            f"before a disruption, in shots that it was not fitted to, and it has {count}."
        )
    return (
        f"Four in five disruptions come {found['warning_low'] * 1e3:.4g} to "
        f"{found['warning_high'] * 1e3:.4g} ms after its alarm, by {count} such alarms. "
        f"Of all its alarms, {found['chance_in_time']:.0%} are in time before a disruption."
    )


def _interval(evaluation: Evaluation) -> str:
    if (check := evaluation.interval_check) is None:
        return ""
    return (
        f"The warning interval held in {with_interval(check.held, '.0%')} of the alarms that a "
        f"disruption followed, which were {check.alarms}. It is {check.width * 1e3:.4g} ms wide."
    )


def _drift(evaluation: Evaluation) -> str:
    lines = [
        f"Drift: {each.signal} is {abs(each.shift):.2g} interquartile ranges "
        f"{'higher' if each.shift > 0 else 'lower'} than in the training of {each.model}: "
        f"{each.level:.4g} against {each.training:.4g}."
        for each in evaluation.shifts
    ]
    lines += [
        f"{name} alarms {f'{share.change} often than' if share.change else 'about as often as'} "
        f"in training: in {share.value:.0%} of the shots, against {share.training:.0%}."
        for name, share in evaluation.alarm_shares.items()
        if share.change or any(each.model == name for each in evaluation.shifts)
    ]
    return "\n".join(lines)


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
        f"{start}, {counted(disruptive)} {'is' if disruptive == 1 else 'are'} disruptive and "
        f"{len(second.overall.tally) - disruptive} quiet."
        f"\nThe failure rate is then {with_interval(failure)}, against {baseline(failure)} "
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
            names = [f"{r.shot} ({r.note})" if r.note and explained else r.shot for r in found]
            lines.append(f"{counted(len(found))} {title}: {listed(names)}")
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


def describe(evaluation: Evaluation, all_figures: bool = False) -> dict[str, Block]:
    """Each block by its name. Some are empty."""
    is_scored, is_short = len(evaluation.overall.tally) > 0, len(evaluation.shots) <= MAX_LISTED
    return {
        "heading": _heading(evaluation),
        "shots": _shots(evaluation.shots, _time_form(evaluation)) if is_short else "",
        "scores": _figures(evaluation, all_figures) if is_scored else "",
        "aim": _at_aim(evaluation),
        "profile-arming": profile_arming(evaluation),
        "interval": _interval(evaluation),
        "invalid": str(evaluation.invalid_shots) if evaluation.invalid_shots.shots else "",
        "drift": _drift(evaluation),
        "requests": _requests(evaluation),
        "phases": _phases(evaluation),
        "causes": _causes(evaluation),
        "remarks": remarks(evaluation),
    }


def _study_rows(study: Study) -> Rows:
    shown = study.figures
    changed = [name for name in SECOND_FIGURES if name in shown and study.against_first]
    windows = [row.evaluation.rule for row in study.rows]
    has_windows = len(set(windows)) > 1
    heads = [study.key, *map(TITLES.get, shown), *(f"{TITLES[name]}: change" for name in changed)]
    rows: list[list[object]] = [[*heads, "Blind", *["Good window"] * has_windows, ""]]
    for row, rule in zip(study.rows, windows, strict=True):
        window = f"{rule.mitigation_time * 1e3:g} to {rule.prediction_time * 1e3:g} ms"
        rows.append(
            [
                f"{row.key:g}" if study.scan else row.key,
                *(with_interval(row.evaluation.overall.figures.get(name)) for name in shown),
                *(with_interval(study.change(row, name), "+.3f") for name in changed),
                *(len(row.evaluation.remarks["blind"]), *[window] * has_windows, row.detail),
            ]
        )
    if len(study.rows) == 2 and (differences := study.first_minus(study.rows[1])):
        rows.append(
            ["Paired difference", *(with_interval(differences.get(n), "+.3f") for n in shown)]
        )
    last = study.rows[-1].evaluation.overall.figures
    rows.append(["Never alarm", *(baseline(last.get(name)) for name in shown)])
    return [row + [""] * (len(rows[0]) - len(row)) for row in rows]


def describe_study(study: Study) -> dict[str, Block]:
    second = [
        [row.key, *(with_interval(found.overall.figures.get(name)) for name in SECOND_FIGURES)]
        for row in study.rows
        if (found := row.evaluation.profile_arming) and len(found.overall.tally)
    ]
    heads = ["Armed by the profile's own rule", *map(TITLES.get, SECOND_FIGURES)]
    return {
        "heading": f"{study.title}.\n{study.description} Brackets hold 95% intervals.",
        "study": _study_rows(study),
        "profile-arming": [heads, *second] if second else [],
        "remarks": remarks(study.rows[-1].evaluation),
    }
