"""What web/shot.js needs to show one shot, as values that JSON can hold."""

from collections.abc import Mapping
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtpredict.spec.messages import STATES, Detail, DetectorVerdict
from rtpredict.spec.model import Boundary, load_model
from rtpredict.spec.quantities import is_signal
from rtpredict.spec.setup import Outline, Setup
from rtpredict.spec.shot import Floats
from rtpredict.spec.signals import signal

# A track has a row a frame: these, then each detector's score, then each one's predicted time.
TRACK_FEATURES = ("ip", "nu_star", "beta_edge")
TRACK_START = ("time", "state", "armed", *TRACK_FEATURES)
TIME, STATE = 0, 1

# After Okabe and Ito, whose colours stay apart for colour-blind readers.
COLOURS = ("#3d9be0", "#e69f00", "#00a878", "#cc79a7", "#d55e00", "#8f7ee6", "#a8a030", "#a0785a")
DANGER, GREY = "#e5484d", "#8a94a3"
SCORE_RANGE = (0.01, 30.0)  # A score beyond it is drawn at the edge.


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def number(value: float | None) -> float | None:
    return value if value is not None and isfinite(value) else None


def plane_limits(setup: Setup | None) -> list[tuple[str, str, Boundary, float]]:
    """The name, colour, model and threshold of each boundary that lies in the ν*–β plane."""
    limits = [
        (detector.name, colour(index), detector.model, detector.threshold)
        for index, detector in enumerate(setup.detectors if setup else [])
        if isinstance(detector.model, Boundary)
        and detector.model.input_names == ["nu_star", "beta_edge"]
    ]
    published = load_model("collisionality")
    assert isinstance(published, Boundary)
    return limits or [("Maris's limit, for reference", GREY, published, 1.0)]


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
                "advisory": detector["advisory"],
                "threshold": placed[name].threshold if setup else None,
            }
            for index, (name, detector) in enumerate(outline["detectors"].items())
        ],
    }


def thinned(track: Floats, points: int) -> NDArray[np.intp]:
    """About that many rows, spread evenly in time. Each is the most alarming of its stretch."""
    time = track[:, TIME]
    if len(time) <= points:
        return np.arange(len(time))
    stretch = ((time - time[0]) / (time[-1] - time[0]) * (points - 1)).astype(int)
    scores = np.split(track[:, len(TRACK_START) :], 2, axis=1)[0]
    order = np.lexsort((np.nan_to_num(np.fmax.reduce(scores, axis=1)), track[:, STATE], stretch))
    return order.compress(np.append(np.diff(stretch[order]) > 0, True))


def track_columns(track: Floats) -> dict[str, list[float | None]]:
    detectors = range((track.shape[1] - len(TRACK_START)) // 2)
    names = [f"{part}{index}" for part in ("score", "remaining") for index in detectors]
    columns: dict[str, list[float | None]] = {
        name: [float(f"{value:.5g}") if isfinite(value) else None for value in column]
        for name, column in zip([*TRACK_START[1:], *names], track.T[1:].tolist(), strict=True)
    }
    return columns | {"time": track[:, TIME].tolist()}


def explanation(
    setup: Setup, verdicts: Mapping[str, DetectorVerdict], detail: Detail
) -> list[dict[str, Any]]:
    """Each detector's score in one frame, and the inputs behind it."""
    found = []
    for detector in setup.detectors:
        inputs = []
        for name, share in detail["contributions"][detector.name].items():
            value, span = detail["features"][name], detector.ranges.get(name)
            inputs.append(
                {
                    "name": name,
                    "unit": signal(name).unit if is_signal(name) else "",
                    "value": number(value),
                    "range": span,
                    "outside": span
                    and ("below" if value < span[0] else "above" if value > span[1] else None),
                    "share": number(share),
                }
            )
        own, limit = verdicts[detector.name], None
        if isinstance(detector.model, Boundary) and own["score"]:
            limit = number(detail["features"][detector.model.quantity] / own["score"])
        found.append({**own, "inputs": inputs, "limit": limit})
    return found
