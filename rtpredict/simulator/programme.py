"""What each shot is meant to do, and the steady flat-top from which it starts.

Times are in units of `Reference.time_unit`, which is about one confinement time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from rtpredict.simulator.plasma import (
    BETA_LIMIT,
    Q95_OVER_Q_CYL,
    Plasma,
    Value,
    boundary_score,
    l_mode_confinement,
    normalised_beta,
    ohmic_power,
    temperature,
)
from rtpredict.simulator.reference import EDGE_DENSITY, Reference

CAUSES = ("density-limit", "radiative-collapse", "locked-mode", "beta-limit")
DENSITY, RADIATION, LOCKING, BETA = range(len(CAUSES))
_SHARES = dict(zip(("stable", "near-miss", *CAUSES), (0.35, 0.2, 0.15, 0.1, 0.1, 0.1), strict=True))
KINDS = tuple(_SHARES)

# Each shot draws a value from each of these ranges, evenly in its logarithm.
_SPREADS = {
    # These multiply the machine's typical values.
    "a_minor": (0.94, 1.06),
    "r_major": (0.98, 1.02),
    "kappa": (0.88, 1.12),
    "bt": (0.75, 1.3),
    "q95": (0.78, 1.3),
    "n_e": (0.65, 1.5),
    "p_input": (0.55, 1.8),
    "confinement": (0.85, 1.18),
    "edge_density": (0.8, 1.25),
    "edge_temperature": (0.65, 1.5),
    # These hold on the flat-top.
    "li": (0.85, 1.1),
    "radiated_fraction": (0.15, 0.35),
    "density_margin": (0.35, 0.6),  # A margin is 1 at its limit.
    "locking_margin": (0.3, 0.55),
    "beta_margin": (0.55, 0.7),
    # These shape the drive and the end of the shot.
    "onset": (11.0, 14.0),
    "rise_time": (3.0, 4.5),  # The time in which the drive about doubles the margin.
    "retreat": (0.72, 0.9),  # The margin at which a near miss turns back.
    "precursor": (1.3, 2.0),  # From crossing a limit to the disruption.
    "ramp_down": (18.5, 21.5),
    # Confinement and fuelling wander a little.
    "wander_period": (3.0, 9.0),
    "wander_phase": (10.0, 100.0),
}
_LOW, _HIGH = np.log(list(_SPREADS.values())).T


@dataclass(frozen=True)
class Programme:
    """A batch of shots. Each array has one value for each shot."""

    kinds: list[str]
    nearest_limit: Value  # The index in `CAUSES` of the limit that the shot lies near.
    draws: SimpleNamespace  # By the names of `_SPREADS`.
    flat_top: Plasma
    confinement_factor: Value  # It multiplies ITER89-P, for the losses other than radiation.


def _settle(
    reference: Reference, nearest_limit: Value, draws: SimpleNamespace
) -> tuple[Plasma, Value]:
    """Find the density and the heating at which each shot is steady and inside every limit."""
    typical = reference.typical
    fixed = {
        name: typical[name] * getattr(draws, name) ** (name not in reference.machine.constants)
        for name in ("a_minor", "r_major", "kappa", "bt")
    }
    q_cyl = Plasma(typical)["q_cyl"] * draws.q95
    fixed["ip"] = Plasma(fixed, ip=1.0)["q_cyl"] / q_cyl
    factor = typical["tau_e"] / l_mode_confinement(typical) * draws.confinement
    factor = factor * np.where(nearest_limit == BETA, 1.5, 1.0)  # High beta needs good confinement.
    edge_temperature = typical["t_edge"] / temperature(typical) * draws.edge_temperature
    # Radiation cools the edge too, so those shots start further from the density limit.
    density_margin = draws.density_margin * np.where(nearest_limit == RADIATION, 0.5, 1.0)
    density = typical["n_e"] * draws.n_e * fixed["ip"] / typical["ip"]
    power = typical["p_input"] * draws.p_input
    for _ in range(40):
        plasma = Plasma(fixed, n_e=density, p_input=power, q95=q_cyl * Q95_OVER_Q_CYL)
        plasma["wmhd"] = power * factor * l_mode_confinement(plasma)
        plasma["beta_n"] = normalised_beta(plasma)
        plasma["p_rad"] = power * draws.radiated_fraction
        plasma["n_edge"] = density * EDGE_DENSITY * draws.edge_density
        plasma["t_edge"] = temperature(plasma) * edge_temperature
        headroom = density_margin / boundary_score(reference.boundary, plasma)
        density = density * np.clip(headroom, 0.2, np.where(nearest_limit == DENSITY, 5, 1)) ** 0.25
        headroom = draws.beta_margin * BETA_LIMIT / plasma["beta_n"]
        power = power * np.clip(headroom, 0.5, np.where(nearest_limit == BETA, 2, 1))
        power = np.maximum(power, np.minimum(1.1 * ohmic_power(plasma), 1.5 * power))
    return plasma, factor / (1 - draws.radiated_fraction)


def plan(
    reference: Reference, generators: Sequence[np.random.Generator], kind: str | None
) -> Programme:
    """One shot for each generator, of the given kind or else of a random one."""
    uniform = np.array([generator.random(len(_SPREADS) + 2) for generator in generators])
    values = np.exp(_LOW + uniform[:, 2:] * (_HIGH - _LOW))
    draws = SimpleNamespace(**dict(zip(_SPREADS, values.T.copy(), strict=True)))
    chosen = np.searchsorted(np.cumsum(list(_SHARES.values()))[:-1], uniform[:, 0])
    kinds = [kind or KINDS[index] for index in chosen]
    # A quiet shot lies near a limit too, so that the flat-top alone does not reveal how it ends.
    nearest_limit = np.array(
        [
            CAUSES.index(each) if each in CAUSES else int(chance * len(CAUSES))
            for each, chance in zip(kinds, uniform[:, 1], strict=True)
        ]
    )
    return Programme(kinds, nearest_limit, draws, *_settle(reference, nearest_limit, draws))
