"""What the scripts in web/ need to show one shot, as values that JSON can hold."""

from collections.abc import Mapping
from math import inf, isfinite
from typing import Any, TypedDict

import polars as pl

from rtpredict.report.track import Stretch, Track, alarm_row, highest_row
from rtpredict.report.why_not import why_no_alarm
from rtpredict.spec.machine import Machine
from rtpredict.spec.messages import STATES, Detail
from rtpredict.spec.model import load_model
from rtpredict.spec.setup import Outline, Setup, needed_signals

LATEST_FRAME = "Latest frame"
MAX_STRETCHES = 50  # A page lists this many invalid stretches, and counts the rest.

# After Okabe and Ito, whose colours stay apart for colour-blind readers.
COLOURS = ("#3d9be0", "#e69f00", "#00a878", "#cc79a7", "#d55e00", "#8f7ee6", "#a8a030", "#a0785a")
DANGER, GREY = "#e5484d", "#8a94a3"
SCORE_RANGE = (0.01, 30.0)  # A score beyond it is drawn at the edge.


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def number(value: float | None) -> float | None:
    return value if value is not None and isfinite(value) else None


def plane_limits(setup: Setup | None) -> list[tuple[str, str, float, float]]:
    """The name, colour, prefactor and exponent of each limit that lies in the ν*–β plane."""
    laws = [
        (detector.name, colour(index), detector.model.power_law(detector.threshold))
        for index, detector in enumerate(setup.detectors if setup else [])
    ]
    published = ("Maris's limit, for reference", GREY, load_model("collisionality").power_law(1.0))
    limits = [
        (name, shade, law.prefactor, law.exponents["beta_edge"])
        for name, shade, law in [*laws, published]
        if law and law.quantity == "nu_star" and list(law.exponents) == ["beta_edge"]
    ]
    return limits[:-1] or limits


def legend(outline: Outline, setup: Setup | None) -> dict[str, Any]:
    """What is the same for every shot."""
    placed = {detector.name: detector for detector in setup.detectors} if setup else {}
    return {
        "states": STATES,
        "score_range": SCORE_RANGE,
        "limits": [(name, shade) for name, shade, *_ in plane_limits(setup)],
        "detectors": [
            {
                "name": name,
                "colour": colour(index),
                "kind": detector["kind"],
                "predicts_time": detector["predicts_time"],
                "role": detector["role"],
                "threshold": placed[name].threshold if setup else None,
            }
            for index, (name, detector) in enumerate(outline["detectors"].items())
        ],
    }


class Moment(TypedDict):
    """One row of a track, which the page explains."""

    title: str
    frame: int
    time: float
    scores: list[float | None]  # These two are by detector.
    remaining: list[float | None]  # s to the disruption, as predicted.
    why_not: list[tuple[str | None, str]]  # Empty if there was an alarm in time.


def moment_at(row: Mapping[str, Any], title: str, outline: Outline) -> Moment:
    detectors = range(len(outline["detectors"]))
    return {
        "title": title,
        "frame": row["frame"],
        "time": row["time"],
        "scores": [number(row[f"score{index}"]) for index in detectors],
        "remaining": [number(row[f"remaining{index}"]) for index in detectors],
        "why_not": [],
    }


def telling_moment(
    track: Track, outline: Outline, window: tuple[float, float] = (-inf, inf)
) -> Moment:
    """The alarm, or else the row that came nearest to one.

    `window` is the time in which an alarm would have been good, where that is known.
    """
    deadline = window[1]
    if alarm := alarm_row(track):
        moment = moment_at(alarm, "At the alarm", outline)
        if alarm["time"] <= deadline:
            return moment
    elif highest := highest_row(track, outline, deadline):
        title = "At the highest score" + " that was still in time" * (deadline < inf)
        moment = moment_at(highest, title, outline)
    else:
        in_time = track.filter(pl.col("time") <= deadline).unique(
            "frame", keep="first", maintain_order=True
        )
        last = (in_time if len(in_time) else track).row(-1, named=True)
        moment = moment_at(last, "At the last frame" + " in time" * (deadline < inf), outline)
    moment["why_not"] = why_no_alarm(track, outline, window)
    return moment


def stretch_list(stretches: list[Stretch]) -> dict[str, Any]:
    shown = stretches[:MAX_STRETCHES]
    return {
        "invalid": [each._asdict() for each in shown],
        "more_invalid": len(stretches) - len(shown),
    }


def signal_rows(machine: Machine, outline: Outline, detail: Detail) -> list[dict[str, Any]]:
    """Each signal in one frame. Faults in needed signals come first, and other faults last."""
    needed = needed_signals(outline)
    rows = [
        {
            "name": name,
            "unit": machine.signal(name).unit,
            "value": number(detail["features"].get(name)),
            "age": number(detail["ages"].get(name)),
            "status": status,
            "fault": detail["faults"].get(name),
            "needed": name in needed,
        }
        for name, status in detail["statuses"].items()
    ]
    return sorted(
        rows, key=lambda row: 0 if row["status"] == "good" else -1 if row["needed"] else 1
    )
