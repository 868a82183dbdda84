"""Why a score is what it is, by one method for every kind of model.

The engine runs the shot again with one signal held at its calm value. The features and trends that
are made from that signal follow it, so they count as part of it. The change in the score is the
signal's effect. None of this runs in the service.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import isclose, log
from typing import TYPE_CHECKING, Any

import numpy as np

from rtpredict.report.track import Track, row_at
from rtpredict.report.view import SCORE_RANGE, number, signal_rows
from rtpredict.spec.machine import Machine
from rtpredict.spec.messages import STATUSES, WARNING_SCORE, Detail
from rtpredict.spec.quantities import is_signal
from rtpredict.spec.setup import Detector
from rtpredict.spec.shot import Shot, Trace
from rtpredict.spec.signals import signal

if TYPE_CHECKING:
    from rtpredict.engine import Engine

HISTORY_FRAMES = 10_000  # The engine runs again from at most this many frames before the moment.
RIPPLE = 1e-9  # Relative. The engine would drop a signal that is exactly constant, as frozen.
SMALL_EFFECT = 0.05  # Relative. A signal that changes the score by less has no effect.
SAME_SCORE = 0.05  # Relative. A larger difference means that frames are missing, or models differ.


def frames_up_to(shot: Shot, frame: int, count: int = HISTORY_FRAMES) -> Shot:
    rows = slice(max(frame + 1 - count, 0), frame + 1)
    signals = {name: samples[rows] for name, samples in shot.signals.items()}
    return replace(shot, time=shot.time[rows], armed=shot.armed[rows], signals=signals)


def _fitted_calm(detector: Detector, machine: Machine) -> dict[str, float]:
    """The calm values of the training shots, which hold only on the model's own machine."""
    conditions = detector.model.conditions
    if conditions is None or detector.model.home != machine.name:
        return {}
    return {name: fitted.calm for name, fitted in conditions.signals.items()}


def _shots_own_calm(detector: Detector, trace: Trace, signals: list[str]) -> dict[str, float]:
    """Each signal's median over the shot's calm frames: the lower half of its quiet scores."""
    scores = trace.scores[detector.name]
    quiet = scores < WARNING_SCORE
    if (quiet & trace.armed).any():
        quiet &= trace.armed
    if not quiet.any():
        return {}
    calm = quiet & (scores <= np.median(scores[quiet]))
    return {name: float(np.median(trace.features[name][calm])) for name in signals}


def _effect(score: float, calm_score: float | None) -> float | None:
    """The logarithm of the ratio. Scores below the plot's range are all equally far from 1."""
    floor = SCORE_RANGE[0]
    return None if calm_score is None else log(max(score, floor) / max(calm_score, floor))


def ranked(effects: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The signal that raises the score most comes first."""
    return sorted(effects, key=lambda each: -(each["effect"] or 0))


def _sentence(score: float, effects: list[dict[str, Any]]) -> str | None:
    """It names the signal that raises the score most, if the score is worth explaining."""
    if not effects or score < WARNING_SCORE:
        return None
    first = ranked(effects)[0]
    if (first["effect"] or 0) < SMALL_EFFECT:
        return "No single signal raises the score."
    unit = "" if first["unit"] in ("", "1") else f" {first['unit']}"
    value, calm = (f"{first[part] or 0:.3g}{unit}" for part in ("value", "calm"))
    return (
        f"{first['name']} raises the score most: it is {value}, and at its calm {calm} the score "
        f"would be {first['calm_score']:.2g}, not {score:.3g}."
    )


def _outside_training(detector: Detector, features: Mapping[str, float]) -> list[dict[str, Any]]:
    return [
        {"name": name, "value": number(features[name]), "range": (low, high)}
        for name, (low, high) in detector.ranges.items()
        if features[name] < low or features[name] > high
    ]


def _limit(
    detector: Detector, score: float, features: Mapping[str, float]
) -> dict[str, Any] | None:
    """Of a model that bounds one quantity, that quantity and its limit."""
    if not (law := detector.model.power_law(detector.threshold)) or not score:
        return None
    name, value = law.quantity, features[law.quantity]
    unit = signal(name).unit if is_signal(name) else ""
    return {"quantity": name, "unit": unit, "value": number(value), "limit": number(value / score)}


def _last_detail(shot: Shot, trace: Trace, features: dict[str, float]) -> Detail:
    sampled = {name: shot.time[~np.isnan(samples)] for name, samples in shot.signals.items()}
    return {
        "features": features,
        "ages": {name: float(shot.time[-1] - at[-1]) for name, at in sampled.items() if len(at)},
        "statuses": {name: STATUSES[codes[-1]] for name, codes in trace.statuses.items()},
        "faults": {},
    }


def explain(engine: "Engine", shot: Shot, scores: list[float | None]) -> dict[str, Any]:
    """Explain the last frame of `shot`, in which the detectors gave `scores`."""
    setup, outline, trace = engine.setup, engine.setup.outline(), engine.run(shot, features=True)
    features = {name: float(values[-1]) for name, values in trace.features.items()}

    needs = [outline["detectors"][detector.name]["signals"] for detector in setup.detectors]
    calms = [
        _shots_own_calm(detector, trace, signals) | _fitted_calm(detector, setup.machine)
        for detector, signals in zip(setup.detectors, needs, strict=True)
    ]
    trials = [
        *{
            (name, calm[name]): 0
            for calm, names in zip(calms, needs, strict=True)
            for name in names
            if name in calm
        }
    ]
    ripple = 1 + RIPPLE * np.cos(np.arange(len(shot.time)))
    held = [replace(shot, signals={**shot.signals, name: x * ripple}) for name, x in trials]
    reruns = dict(zip(trials, engine.run_many(held) if held else [], strict=True))

    def of_detector(
        detector: Detector, signals: list[str], calms: dict[str, float], score: float | None
    ) -> dict[str, Any]:
        if score is None:
            return {}
        if not isclose(trace.scores[detector.name][-1], score, rel_tol=SAME_SCORE, abs_tol=1e-3):
            return {"problem": "Frames are missing, so the score cannot be worked out again."}
        effects = []
        for name, calm in ((name, calms[name]) for name in signals if name in calms):
            calm_score = number(float(reruns[name, calm].scores[detector.name][-1]))
            effects.append(
                {
                    "name": name,
                    "unit": setup.machine.signal(name).unit,
                    "value": number(features[name]),
                    "calm": number(calm),
                    "calm_score": calm_score,
                    "effect": _effect(score, calm_score),
                }
            )
        return {
            "problem": None if effects else "The shot has no calm frames to compare with.",
            "effects": effects,
            "sentence": _sentence(score, effects),
            "outside": _outside_training(detector, features),
            "limit": _limit(detector, score, features),
        }

    return {
        "detectors": list(map(of_detector, setup.detectors, needs, calms, scores)),
        "signals": signal_rows(setup.machine, outline, _last_detail(shot, trace, features)),
    }


def explained_request(
    engine: "Engine", track: Track, frames_of: Callable[[int], Shot], detector: str, time: float
) -> dict[str, Any]:
    """A request, with a sentence on its own moment. `frames_of` gives the frames up to one."""
    request: dict[str, Any] = {"detector": detector, "time": time, "sentence": None}
    if (row := row_at(track, time)) and len((frames := frames_of(row["frame"])).time):
        names = [each.name for each in engine.setup.detectors]
        scores = [number(row[f"score{index}"]) for index in range(len(names))]
        found = explain(engine, frames, scores)["detectors"][names.index(detector)]
        request["sentence"] = found.get("sentence")
    return request
