"""The ways in which a sensor fails, each as a change to one signal of one shot."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from rtpredict.spec.shot import Floats
from rtpredict.spec.signals import signal

REPEATS = 5  # Frames for which a slow signal repeats each sample.


class Stretch(NamedTuple):
    """The samples of a signal from the start of a fault. There is at least one."""

    name: str
    values: Floats
    progress: Floats  # The time of each since the start, in prediction times.


class Fault(NamedTuple):
    kind: str
    detail: str
    spoil: Callable[[Stretch], Floats | float]
    # A lasting fault begins a little before the warning window, or in the middle of a quiet shot.
    # A glitch comes at the moment of the clean alarm, where it can do most harm.
    # A precursor begins as a lasting fault does, but not before the arming, and in no quiet shot.
    start: Literal["lasting", "shot", "alarm", "precursor"] = "lasting"

    @property
    def is_precursor(self) -> bool:
        return self.start == "precursor"

    def __str__(self) -> str:
        return f"{self.kind}, {self.detail}" if self.detail else self.kind


def _too_small(stretch: Stretch) -> Floats:
    """As kA for A, or for `beta_n` and `beta_t`, a fraction for a percentage."""
    return stretch.values * (0.01 if stretch.name in ("beta_n", "beta_t") else 0.001)


def _too_large(stretch: Stretch) -> Floats:
    return 1000 * stretch.values


def _violent(factor: float) -> Callable[[Stretch], Floats]:
    """The signal moves this many times further. One that cannot change its sign nears zero."""

    def spoil(stretch: Stretch) -> Floats:
        first, change = stretch.values[0], stretch.values - stretch.values[0]
        falls = (change * first < 0) & (signal(stretch.name).low >= 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            fallen = first / (1 + factor * np.abs(change / stretch.values))
        spoiled: Floats = np.where(falls, fallen, first + factor * change)
        return spoiled

    return spoil


def _repeated(stretch: Stretch) -> Floats:
    return stretch.values[np.arange(len(stretch.values)) // REPEATS * REPEATS]


def _glitch(samples: int, factor: float) -> Callable[[Stretch], Floats]:
    return lambda stretch: np.where(
        np.arange(len(stretch.values)) < samples, factor * stretch.values, stretch.values
    )


FAULTS = [
    Fault("frozen", "", lambda stretch: stretch.values[0]),
    Fault("stuck from the start", "", lambda stretch: float(np.median(stretch.values)), "shot"),
    Fault("zero from the start", "", lambda _: 0.0, "shot"),
    Fault("filled", "with 0", lambda _: 0.0),
    Fault("filled", "with -999", lambda _: -999.0),
    Fault("filled", "with 1e30", lambda _: 1e30),
    Fault("dropped", "", lambda _: np.nan),
    Fault("repeated", f"each sample {REPEATS} times", _repeated),
    Fault("wrong unit from the start", "too small", _too_small, "shot"),
    Fault("wrong unit from the start", "too large", _too_large, "shot"),
    Fault("wrong unit in mid-shot", "too small", _too_small),
    Fault("wrong unit in mid-shot", "too large", _too_large),
    Fault("wrong sign", "", lambda stretch: -stretch.values),
    Fault("step", "up by half", lambda stretch: stretch.values + stretch.values[0] / 2),
    Fault("step", "down by half", lambda stretch: stretch.values - stretch.values[0] / 2),
    Fault("saturation", "", lambda stretch: np.minimum(stretch.values, stretch.values[0])),
    Fault("drift", "up", lambda stretch: stretch.values * (1 + 0.1 * stretch.progress)),
    Fault("drift", "down", lambda stretch: stretch.values / (1 + 0.1 * stretch.progress)),
    Fault("glitch of one sample", "3 times", _glitch(1, 3), "alarm"),
    Fault("glitch of one sample", "a third", _glitch(1, 1 / 3), "alarm"),
    Fault("glitch of two samples", "3 times", _glitch(2, 3), "alarm"),
    Fault("glitch of two samples", "a third", _glitch(2, 1 / 3), "alarm"),
    Fault("violent precursor", "10 times", _violent(10), "precursor"),
    Fault("violent precursor", "1,000 times", _violent(1000), "precursor"),
]

# Signals that one diagnostic gives, and that fail together.
GROUPS = {
    "equilibrium": (
        *("q95", "q_axis", "li", "beta_n", "beta_p", "beta_t", "wmhd"),
        *("a_minor", "r_major", "kappa", "tribot", "tritop"),
    ),
    "Thomson scattering": ("n_edge", "t_edge"),
}
