"""`rtpredict inspect`."""

from textwrap import wrap
from typing import TYPE_CHECKING

from rtpredict.cli.app import Archives, Json, command
from rtpredict.spec.options import Many, setting
from rtpredict.spec.verbs import SourceOptions

if TYPE_CHECKING:
    from rtpredict.archive.inspection import Inspection

LISTED_SHOTS = 20


class InspectOptions(SourceOptions):
    model: Many[str] = setting([], "X", "A model's path, to try beside the shipped ones.")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def _overview(found: "Inspection") -> list[str]:
    frames = sum(shot.frames for shot in found.shots)
    simulated = sum(shot.simulated for shot in found.shots)
    count = f"{len(found.shots):,} shot{'s' * (len(found.shots) != 1)}"
    count += f" ({simulated:,} simulated)" if simulated else ""
    lines = [f"{found.archive}: {count}, {frames:,} frames of {found.period * 1e3:g} ms"]
    if found.steps:
        steps = dict.fromkeys(f"{step * 1e3:.3g}" for step in found.steps)
        lines.append(f"Rows are usually {' to '.join(steps)} ms apart")
    if not found.columns.keys() & {"armed", "time_domain"} and found.columns:
        lines.append("No column gives the arming, so the engine arms by the current")
    return lines


def _signals(found: "Inspection") -> list[list[str]]:
    frames = sum(shot.frames for shot in found.shots)
    heads = "Signal|Unit|Taken from|Lowest|Highest|Rejected|Expired|Longest gap|Shots without"
    return [heads.split("|")] + [
        [
            *(name, own.unit, ", ".join(own.taken_from), _number(own.low), _number(own.high)),
            *(f"{own.rejected:,}", f"{own.expired / frames:.1%}"),
            *(f"{round(own.longest_gap * 1e3, 1):g} ms", f"{len(own.shots_without):,}"),
        ]
        for name, own in found.signals.items()
    ]


def _shots(found: "Inspection") -> list[list[str]]:
    from rtpredict.archive.inspection import ending
    from rtpredict.spec.shot import Label

    rows = [["Shot", "From (s)", "To (s)", "Ending", "Disruption (s)", "Precursor (s)"]]
    for shot in found.shots[:LISTED_SHOTS]:
        label = shot.label or Label()
        precursor = f"{_number(label.precursor_start)} to {_number(label.precursor_end)}"
        rows.append(
            [
                *(str(shot.shot), _number(shot.start), _number(shot.end), ending(shot.label)),
                *(_number(label.disruption_time), precursor.replace("- to -", "-")),
            ]
        )
    return rows


def _disagreements(found: "Inspection") -> list[list[str]]:
    reasons = list(found.disagreements.items())
    rows = [[f"Label and current disagree in {len(reasons):,} of the shots:"]] if reasons else []
    rows += [[f"  shot {shot}: {reason}"] for shot, reason in reasons[:LISTED_SHOTS]]
    if others := [str(shot) for shot, _ in reasons[LISTED_SHOTS:]]:
        rows += [[f"  {line}"] for line in wrap(f"and shots {', '.join(others)}", 100)]
    return rows


def _text(found: "Inspection") -> str:
    from rtpredict.api.display import table

    hidden = len(found.shots) - LISTED_SHOTS
    endings = ", ".join(f"{count:,} {how}" for how, count in found.endings().most_common())
    models = [[name, obstacle or "can run"] for name, obstacle in found.models.items()]
    sections = [
        [[line] for line in _overview(found)],
        _signals(found),
        [[role, f"from {', '.join(taken)}"] for role, taken in found.columns.items()],
        [["Note:", note] for note in found.notes],
        [["Endings:", endings]],
        _shots(found),
        [[f"{hidden:,} more: choose some with --shot, or list all with --json"]] * (hidden > 0),
        _disagreements(found),
        [["Model", "On this archive"], *models],
        [["Fault:", fault] for fault in found.faults],
    ]
    return "\n\n".join(table(rows) for rows in sections if rows)


@command(without="arming")
def inspect(archive: Archives, options: InspectOptions, as_json: Json = False) -> None:
    """Show what is read from an archive.

    It also shows which models can run on it.
    """
    import json
    from dataclasses import asdict

    from rtpredict.api.read import profile_if_any, read_source
    from rtpredict.archive import inspection

    profile = profile_if_any(options.machine)
    opened = read_source(archive, profile, options).archive
    found = inspection.inspect(opened, profile, options.model)
    print(json.dumps(asdict(found)) if as_json else _text(found))
