"""What the diagnostics report of the true plasma: noise, and a slower Thomson system."""

import numpy as np

from rtpredict.spec.machine import Machine
from rtpredict.spec.shot import Floats

THOMSON_PERIOD = 0.02  # s. It is less in very short shots, but never less than two frames.

# Standard deviations, as shares of the value. The locked mode's is a share of its full scale.
NOISE = {
    "ip": 0.002,
    "bt": 0.001,
    "a_minor": 0.003,
    "r_major": 0.001,
    "kappa": 0.004,
    "q95": 0.01,
    "li": 0.01,
    "beta_n": 0.015,
    "n_e": 0.01,
    "p_input": 0.015,
    "p_rad": 0.04,
    "wmhd": 0.005,
    "locked_mode": 0.008,
    "n_edge": 0.03,
    "t_edge": 0.04,
    "ip_reference": 0.0,  # The programmed current is not measured.
}
_DEVIATIONS = np.array(list(NOISE.values()))[:, None]
_LOCKED_MODE = list(NOISE).index("locked_mode")


def measure(
    machine: Machine,
    time_unit: float,
    truth: Floats,
    generator: np.random.Generator,
    first_frame: int = 0,
) -> dict[str, Floats]:
    """`truth` has a row for each signal of `NOISE`, and a column for each frame."""
    noise = _DEVIATIONS * generator.standard_normal(truth.shape)
    signals = dict(zip(NOISE, truth * (1 + noise), strict=True))
    full_scale = machine.locked_mode_full_scale or 1.0
    signals["locked_mode"] = abs(truth[_LOCKED_MODE] + noise[_LOCKED_MODE]) * full_scale
    frames_apart = max(2, round(min(THOMSON_PERIOD, 0.4 * time_unit) / machine.period))
    between_pulses = (first_frame + np.arange(truth.shape[1])) % frames_apart > 0
    signals["n_edge"][between_pulses] = signals["t_edge"][between_pulses] = np.nan
    return signals
