"""A machine's typical plasma: its profile's values, filled out with the simulator's own."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from rtpredict.simulator.diagnostics import NOISE
from rtpredict.simulator.plasma import (
    Q95_OVER_Q_CYL,
    Plasma,
    boundary_score,
    l_mode_confinement,
    temperature,
)
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine, Typical, load_machine
from rtpredict.spec.model import Boundary, load_model
from rtpredict.spec.quantities import ingredients, trend
from rtpredict.spec.signals import SIGNALS, Signal

# The proportions of `sim`. They describe no real machine.
MINOR_RADIUS = 0.5  # m
ASPECT_RATIO = 3.2
ELONGATION = 1.7
FIELD = 2.0  # T
Q95 = 4.0
GREENWALD_FRACTION = 0.45
POWER_OVER_RADIUS = 6e6  # W for each metre of minor radius
CONFINEMENT_FACTOR = 1.5  # It multiplies the ITER89-P time.
EDGE_DENSITY = 0.5  # As a share of the line average.
TYPICAL_SCORE = 0.25  # What the typical plasma scores against the density limit.
MIN_TIME_UNIT = 0.05  # s, or five periods if that is less. A faster shot would have too few frames.
_CONFINEMENT_TIME = Signal("s", "Confinement time", 1e-5, 10)


@dataclass(frozen=True)
class Reference:
    machine: Machine
    typical: Plasma
    boundary: Boundary  # The true density limit.
    time_unit: float  # s. A shot's programme counts time in this unit.


def assumed(machine: Machine) -> list[str]:
    """What the profile leaves out, and the simulator fills with its own proportions."""
    known = {*machine.typical, *machine.constants}
    lacking = [name for name in get_args(Typical) if name not in known]
    return lacking + ([] if machine.locked_mode_full_scale else ["locked_mode_full_scale"])


def density_limit(boundary: Boundary | str | Path) -> Boundary:
    limit = load_model(boundary) if isinstance(boundary, str | Path) else boundary
    if not isinstance(limit, Boundary) or limit.prefactor is None:
        raise InputError(f"{boundary}: the density limit must be a boundary with a prefactor")
    return limit


def _typical(machine: Machine) -> Plasma:
    plasma = Plasma([*machine.typical.items(), *machine.constants.items()])
    radius = plasma.get("a_minor", plasma.get("r_major", 0) / ASPECT_RATIO or MINOR_RADIUS)
    plasma["a_minor"] = radius
    plasma.setdefault("r_major", radius * ASPECT_RATIO)
    plasma.setdefault("kappa", ELONGATION)
    unit = Plasma(plasma, ip=1.0, bt=1.0, n_e=1.0)
    amperes_per_tesla = unit["q_cyl"] * Q95_OVER_Q_CYL / Q95
    plasma.setdefault("bt", plasma["ip"] / amperes_per_tesla if "ip" in plasma else FIELD)
    plasma.setdefault("ip", plasma["bt"] * amperes_per_tesla)
    plasma.setdefault("n_e", GREENWALD_FRACTION * plasma["ip"] / unit["greenwald_fraction"])
    plasma.setdefault("p_input", POWER_OVER_RADIUS * radius)
    plasma.setdefault("tau_e", CONFINEMENT_FACTOR * l_mode_confinement(plasma))
    plasma["wmhd"] = plasma["p_input"] * plasma["tau_e"]
    plasma["n_edge"] = EDGE_DENSITY * plasma["n_e"]
    # No profile gives an edge temperature, so take one that is safely inside the published limit.
    published = density_limit("collisionality")
    edge = temperature(plasma) / 5
    for _ in range(20):
        edge *= (boundary_score(published, Plasma(plasma, t_edge=edge)) / TYPICAL_SCORE) ** 0.5
    plasma["t_edge"] = edge
    return plasma


def reference(profile: Machine | str | Path, limit: Boundary | str | Path) -> Reference:
    """Each argument may be a shipped name, a path, or what was loaded from one."""
    machine = load_machine(profile) if isinstance(profile, str | Path) else profile
    boundary = density_limit(limit)
    for name, value in machine.typical.items():
        known = SIGNALS.get(name, _CONFINEMENT_TIME)
        if not known.low <= value <= known.high:
            raise InputError(
                f"{machine.name}: typical.{name}: the simulator takes {known.low:g} to "
                f"{known.high:g} {known.unit}, not {value:g}"
            )
    typical = _typical(machine)
    if typical["tau_e"] > _CONFINEMENT_TIME.high:
        raise InputError(f"{machine.name}: too large to simulate; give typical.tau_e")
    usable = {*NOISE} - {"li", "locked_mode"}
    for part in ingredients(boundary.input_names):
        try:
            if trend(part):
                raise KeyError(part)
            Plasma(dict.fromkeys(usable, 1.0))[part]
        except KeyError:
            raise InputError(
                f"the simulator cannot plant a boundary that needs {part}: write it in "
                f"{', '.join(sorted(usable))}, or in features of those"
            ) from None
    time_unit = max(float(typical["tau_e"]), min(MIN_TIME_UNIT, 5 * machine.period))
    return Reference(machine, typical, boundary, time_unit)
