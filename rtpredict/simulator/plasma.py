"""The simulator's physics. Every argument is an array with one value for each shot, or a number."""

from collections.abc import Mapping
from math import pi
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from rtpredict.physics import formulas
from rtpredict.physics.formulas import ELEMENTARY_CHARGE, FEATURES, MU_0
from rtpredict.spec.model import Boundary

Value: TypeAlias = Any  # A float or an array of them.

Q95_OVER_Q_CYL = 1.2
BETA_LIMIT = 3.0  # In normalised beta: about Troyon's.
RESISTIVITY = 6e-8  # Ω m at 1 keV: Spitzer's, with an effective charge near 2.

# The engine's formulas take numbers. These copies of them take arrays.
_ON_ARRAYS = vars(formulas) | {"log": np.log, "sqrt": np.sqrt, "max": np.maximum}
_FORMULAS = {
    name: FunctionType(feature.formula.__code__, _ON_ARRAYS) for name, feature in FEATURES.items()
}


class Plasma(dict[str, Value]):
    """True signals by name. Any feature of the engine is worked out when it is asked for."""

    def __missing__(self, name: str) -> Value:
        self[name] = _FORMULAS[name](*(self[part] for part in FEATURES[name].arguments))
        return self[name]


def boundary_score(boundary: Boundary, plasma: Plasma) -> Value:
    limit = (boundary.prefactor or 1.0) * boundary.threshold
    for name, exponent in boundary.exponents.items():
        limit = limit * plasma[name] ** exponent
    return plasma[boundary.quantity] / limit


def volume(plasma: Mapping[str, Value]) -> Value:
    """The plasma's volume, in m³."""
    return 2 * pi**2 * plasma["r_major"] * plasma["a_minor"] ** 2 * plasma["kappa"]


def temperature(plasma: Mapping[str, Value]) -> Value:
    """The mean over the volume, in eV, with ions as hot as electrons."""
    return plasma["wmhd"] / (3 * plasma["n_e"] * ELEMENTARY_CHARGE * volume(plasma))


def normalised_beta(plasma: Mapping[str, Value]) -> Value:
    pressure = 2 / 3 * plasma["wmhd"] / volume(plasma)
    percent = 100 * 2 * MU_0 * pressure / plasma["bt"] ** 2
    return percent * plasma["a_minor"] * plasma["bt"] / (plasma["ip"] / 1e6)


def ohmic_power(plasma: Mapping[str, Value]) -> Value:
    """The ohmic heating power, in W."""
    resistivity = RESISTIVITY * (1e3 / np.maximum(temperature(plasma), 30.0)) ** 1.5
    length_over_area = 2 * plasma["r_major"] / (plasma["a_minor"] ** 2 * plasma["kappa"])
    return resistivity * length_over_area * plasma["ip"] ** 2


def l_mode_confinement(plasma: Mapping[str, Value]) -> Value:
    """The ITER89-P confinement time of a deuterium plasma, in s."""
    return (
        0.048
        * (plasma["ip"] / 1e6) ** 0.85
        * plasma["r_major"] ** 1.2
        * plasma["a_minor"] ** 0.3
        * (plasma["n_e"] / 1e20) ** 0.1
        * plasma["bt"] ** 0.2
        * np.sqrt(2 * plasma["kappa"] / (plasma["p_input"] / 1e6))
    )


def cooling_rate(relative_temperature: Value) -> Value:
    """Line radiation against temperature, both relative to the flat-top's.

    It rises as the plasma cools, which is what makes a collapse run away, until the plasma is too
    cold to excite the lines.
    """
    cube = relative_temperature * relative_temperature * relative_temperature
    return cube / (cube + 0.001) / np.sqrt(relative_temperature)
