"""The derived features, one formula a function.

To add a feature, write its function here under `@feature`. Each argument is named for a signal, a
trend of a signal, a machine parameter or a feature above it. The engine compiles the formulas in
this order, and models, traces and the monitor then know the new one by its function's name.

Units are SI, with temperatures in eV. A missing argument is NaN, and must give NaN: so write
`max(x, floor)` with the measurement first. Signs have been removed from `ip`, `bt` and `q95`.
"""

from collections.abc import Callable
from math import log, pi, sqrt
from typing import NamedTuple, TypeVar

# CODATA 2018.
ELEMENTARY_CHARGE = 1.602176634e-19  # C
EPSILON_0 = 8.8541878128e-12  # F/m
MU_0 = 1.25663706212e-6  # H/m
DEUTERON_MASS = 3.3435837724e-27  # kg

Formula = TypeVar("Formula", bound=Callable[..., float])


class Feature(NamedTuple):
    formula: Callable[..., float]
    arguments: tuple[str, ...]


FEATURES: dict[str, Feature] = {}


def feature(formula: Formula) -> Formula:
    """Register a formula as a feature that models may name."""
    code = formula.__code__
    FEATURES[formula.__name__] = Feature(formula, code.co_varnames[: code.co_argcount])
    return formula


@feature
def greenwald_fraction(n_e: float, ip: float, a_minor: float) -> float:
    """Line-averaged density over the Greenwald density. Maris, equation 1."""
    return (n_e / 1e20) / (ip / 1e6 / (pi * a_minor**2))


@feature
def density_norm(greenwald_fraction: float, kappa: float) -> float:
    """Density over a Greenwald density that includes the elongation. Windsor, input 4."""
    return greenwald_fraction * kappa


@feature
def radiated_fraction(p_rad: float, p_input: float) -> float:
    """Radiated over heating power. Windsor, input 5."""
    return p_rad / p_input


@feature
def tau_e(wmhd: float, p_input: float, wmhd_trend_20ms: float) -> float:
    """Energy confinement time, s.

    The loss power passes through zero in measured data, so it counts as at least a tenth of the
    heating power.
    """
    return wmhd / max(p_input - wmhd_trend_20ms, 0.1 * p_input)


@feature
def tau_norm(tau_e: float, typical_tau_e: float) -> float:
    """Confinement time over the machine's typical one. Windsor, input 6."""
    return tau_e / typical_tau_e


@feature
def locked_mode_norm(locked_mode: float, locked_mode_full_scale: float) -> float:
    """Locked-mode amplitude over its full scale. Windsor, input 7."""
    return locked_mode / locked_mode_full_scale


@feature
def p_sol(p_input: float, p_rad: float) -> float:
    """Power into the scrape-off layer, W.

    It is at least 1 W, so that in a radiative collapse a limit that grows with it falls to almost
    nothing, and reads as danger.
    """
    return max(p_input - p_rad, 1.0)


@feature
def shaping(kappa: float) -> float:
    """1 + κ²."""
    return 1.0 + kappa**2


@feature
def q_cyl(bt: float, a_minor: float, ip: float, r_major: float, shaping: float) -> float:
    """Cylindrical safety factor. Maris, below equation 4."""
    return 2 * pi / MU_0 * bt * a_minor**2 / (ip * r_major) * shaping / 2


@feature
def ln_lambda(n_edge: float, t_edge: float) -> float:
    """The Coulomb logarithm at the edge."""
    return 24.0 - log(sqrt(n_edge / 1e6) / t_edge)


@feature
def nu_star(
    n_edge: float, t_edge: float, ln_lambda: float, q_cyl: float, r_major: float, a_minor: float
) -> float:
    """Edge collisionality. Maris, equation 2."""
    aspect_ratio = r_major / a_minor
    # Two of the four powers of e turn the temperature from eV into joules.
    rate = ELEMENTARY_CHARGE**2 / (2 * pi * EPSILON_0**2) * ln_lambda * n_edge / t_edge**2
    return rate * q_cyl * r_major * aspect_ratio * sqrt(aspect_ratio)


@feature
def beta_edge(n_edge: float, t_edge: float, bt: float) -> float:
    """Edge toroidal beta, as a fraction and not a percentage. Maris, equation 4."""
    return 2 * n_edge * t_edge * ELEMENTARY_CHARGE / (bt**2 / (2 * MU_0))


@feature
def rho_star(t_edge: float, bt: float, a_minor: float) -> float:
    """Edge gyroradius of a deuteron over the minor radius. Maris, equation 3."""
    return sqrt(DEUTERON_MASS * t_edge * ELEMENTARY_CHARGE) / (ELEMENTARY_CHARGE * bt * a_minor)


@feature
def p_input_per_ip(p_input: float, ip: float) -> float:
    """Heating power over the current, V. Its plausible range shows a power in kW."""
    return p_input / ip


@feature
def p_rad_per_ip(p_rad: float, ip: float) -> float:
    """Radiated power over the current, V. Its plausible range shows a power in kW."""
    return p_rad / ip


@feature
def wmhd_per_ip2(wmhd: float, ip: float) -> float:
    """Stored energy over the square of the current, H. Its plausible range shows kJ."""
    return wmhd / ip**2
