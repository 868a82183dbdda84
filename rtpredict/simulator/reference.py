"""A machine's typical plasma: its profile's values, filled out with the simulator's own."""

from dataclasses import dataclass
from typing import get_args

from rtpredict.simulator.plasma import (
    Q95_OVER_Q_CYL,
    Plasma,
    boundary_score,
    l_mode_confinement,
    temperature,
)
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine, Typical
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
POWER_OVER_RADIUS = 6e6  # W/m, of minor radius
CONFINEMENT_FACTOR = 1.5  # Over ITER89-P.
EDGE_DENSITY = 0.5  # Of the line average.
TYPICAL_SCORE = 0.25  # Of the typical plasma against the density limit.
MIN_PACE = 0.05  # s. A faster programme would be over within a few frames.
_CONFINEMENT_TIME = Signal("s", "Confinement time", 1e-3, 10)


@dataclass(frozen=True)
class Reference:
    machine: Machine
    typical: Plasma
    boundary: Boundary  # The true density limit.
    pace: float  # s: the unit of time of a shot's programme.


def assumed(machine: Machine) -> list[str]:
    """What the profile leaves out, and the simulator fills with its own proportions."""
    known = {*machine.typical, *machine.constants}
    lacking = [name for name in get_args(Typical) if name not in known]
    return lacking + ([] if machine.locked_mode_full_scale else ["locked_mode_full_scale"])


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
    published = load_model("collisionality")
    assert isinstance(published, Boundary)
    edge = temperature(plasma) / 5
    for _ in range(20):
        edge *= (boundary_score(published, Plasma(plasma, t_edge=edge)) / TYPICAL_SCORE) ** 0.5
    plasma["t_edge"] = edge
    return plasma


def reference(machine: Machine, boundary: Boundary) -> Reference:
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
    usable = {*SIGNALS} - {"li", "locked_mode"}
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
    return Reference(machine, typical, boundary, max(float(typical["tau_e"]), MIN_PACE))
