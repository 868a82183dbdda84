"""Made-up plasma currents, for machines of very different sizes."""

from typing import NamedTuple

import numpy as np


class Tokamak(NamedTuple):
    """Times are in seconds, and the current is in amperes."""

    current: float
    ramp_up: float
    flat_top: float
    ramp_down: float
    quench: float
    step: float


TOKAMAKS = {
    "2 ms quench at 10 ms": Tokamak(8e5, 0.3, 1.0, 0.4, 0.002, 0.01),
    "2 ms quench at 0.2 ms": Tokamak(8e5, 0.1, 0.3, 0.1, 0.002, 0.0002),
    "100 ms quench in 30 s": Tokamak(-2.5e6, 5.0, 20.0, 5.0, 0.1, 0.01),
    "100 ms quench in 5 s": Tokamak(2e6, 1.0, 3.0, 1.0, 0.1, 0.01),
    "100 ms quench at 1 ms": Tokamak(2e6, 2.0, 4.0, 0.8, 0.1, 0.001),
    "long pulse": Tokamak(4e5, 1.0, 100.0, 0.7, 0.01, 0.01),
    "10 ms shots": Tokamak(5e3, 0.002, 0.006, 0.002, 0.0003, 0.0001),
}
FALLS = {
    "linear": lambda x: np.clip(1 - x, 0, 1),
    "exponential": lambda x: np.exp(-2.3 * x),  # It takes as long from 80% to 20%.
    "rounded": lambda x: (1 + np.cos(np.pi * np.minimum(x, 1))) / 2,
}


def made_up(tokamak, quench_time=None, *, fall="linear", spike=0.0, noise=0.005, seed=0):
    """The times and the current of a shot, with some of the record before and after it."""
    knots = np.cumsum([0, tokamak.ramp_up, tokamak.flat_top, tokamak.ramp_down])
    time = np.arange(round(-0.05 * knots[-1] / tokamak.step), 1.15 * knots[-1] / tokamak.step)
    time = np.round(time * tokamak.step, 9)
    shape = np.interp(time, knots, [0, 1, 1, 0])
    if quench_time is not None:
        since = (time - quench_time) / tokamak.quench
        shape *= 1 + spike * np.clip(1 + since / 0.2, 0, 1)
        before = np.interp(quench_time, knots, [0, 1, 1, 0]) * (1 + spike)
        shape = np.where(since > 0, before * FALLS[fall](np.maximum(since, 0)), shape)
    # A measured current has an offset, so it is never exactly zero.
    shape += 0.001 + noise * np.random.default_rng(seed).standard_normal(len(time))
    return time, tokamak.current * shape
