"""Whether shots still look like those that a model was fitted to. It needs no labels.

A signal's *level* in a shot is its median on the flat-top. A model stores quantiles of the levels
of its training shots, and a shift is measured in their interquartile range.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from rtpredict.analysis.scoring.timeline import Flags
from rtpredict.spec.machine import Machine
from rtpredict.spec.setup import Detector, Setup
from rtpredict.spec.shot import Floats, Shot

SAMPLES = 15  # Of each shot, evenly spread, whose median is its level.
QUANTILES = 20
FLAT_TOP = (
    0.9  # Of the upper quartile of the current. The arming plays no part, since it may differ.
)
# Between a third of the range, which must not be named, and the whole of it, which must.
LEAST_SHIFT = 0.65
LEAST_SIGNIFICANCE = 3.0  # Standard errors of a rank test, so that a few odd shots name nothing.


def _medians(values: Floats, chosen: Flags, bounds: Floats) -> Floats:
    """Of each shot's chosen samples, or NaN if it has none."""
    rows = np.flatnonzero(chosen & ~np.isnan(values))
    if not len(rows):
        return np.full(len(bounds) - 1, np.nan)
    firsts = rows.searchsorted(bounds)
    counts = np.diff(firsts)
    picks = firsts[:-1, None] + counts[:, None] * np.arange(1, 2 * SAMPLES, 2) // (2 * SAMPLES)
    samples = np.sort(values[rows[np.minimum(picks, len(rows) - 1)]])
    return np.where(counts > 0, samples[:, SAMPLES // 2], np.nan)


def shot_levels(
    shots: Sequence[Shot], armed: Flags, names: Iterable[str], machine: Machine
) -> dict[str, Floats]:
    """By signal, a level for each shot. `armed` has the frames of all the shots, end to end.

    It stands for the flat-top only where the current is not known.
    """
    lengths = [len(shot.time) for shot in shots]
    bounds = np.cumsum([0, *lengths])

    def joined(name: str) -> Floats:
        values = np.concatenate(
            [s.signals[name] if name in s.signals else s.time * np.nan for s in shots]
        )
        return np.abs(values) if machine.signal(name).signless else values

    current = joined("ip")
    upper = current >= machine.arming.min_current
    upper &= current >= np.repeat(_medians(current, upper, bounds), lengths)
    top = np.repeat(_medians(current, upper, bounds), lengths)
    flat = np.where(np.isnan(top), armed, current >= FLAT_TOP * top)
    return {name: _medians(joined(name), flat, bounds) for name in names}


def quantiles(levels: Mapping[str, Floats]) -> dict[str, list[float]]:
    """What a model stores of them."""
    shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
    return {
        name: [float(f"{each:.6g}") for each in np.nanquantile(values, shares)]
        for name, values in levels.items()
        if not np.isnan(values).all()
    }


def at_home(setup: Setup | None) -> list[Detector]:
    """Those whose training shots are known, and were of this machine."""
    return [
        detector
        for detector in (setup.detectors if setup else [])
        if setup and detector.model.origin.levels and detector.model.home == setup.machine.name
    ]


def middle_and_range(stored: Sequence[float]) -> tuple[float, float]:
    """The median and the interquartile range. A level that never varied gets a small range."""
    low, middle, high = np.quantile(stored, [0.25, 0.5, 0.75], method="hazen").tolist()
    return middle, high - low or 0.01 * abs(middle) or max(stored) - min(stored) or 1.0


class Shift(NamedTuple):
    model: str
    signal: str
    shift: float  # In interquartile ranges of the training shots.
    training: float  # Their median level.
    level: float  # That of these shots.


def shifts(detector: Detector, levels: Mapping[str, Floats]) -> Iterator[Shift]:
    """The shift is Hodges and Lehmann's, and its significance is Mann and Whitney's."""
    origin = detector.model.origin
    for name, stored in origin.levels.items():
        known = levels[name][~np.isnan(levels[name])]
        if not len(known):
            continue
        differences, (middle, spread) = known[:, None] - np.array(stored), middle_and_range(stored)
        shift = float(np.median(differences)) / spread
        error = sqrt((1 / len(known) + 1 / max(len(origin.shots), QUANTILES)) / 12)
        significance = abs(np.sign(differences).mean() / 2) / error
        if abs(shift) >= LEAST_SHIFT and significance >= LEAST_SIGNIFICANCE:
            yield Shift(detector.name, name, shift, middle, float(np.median(known)))
