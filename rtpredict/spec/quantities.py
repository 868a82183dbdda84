"""The names that a model may take as inputs, and what each is made from.

A quantity is a signal, a feature of `physics.formulas`, or a trend of either. Any other name is
a further signal, which the frames must carry.
"""

import re
from collections.abc import Iterable
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from rtpredict.physics.formulas import FEATURES

WINDSOR_INPUTS = (
    "q95",
    "li",
    "beta_n",
    "density_norm",
    "radiated_fraction",
    "tau_norm",
    "locked_mode_norm",
)

# What formulas take from the machine profile, and the field that each comes from.
PARAMETERS = {"typical_tau_e": "typical.tau_e", "locked_mode_full_scale": "locked_mode_full_scale"}

# A model must not see the clock, the shot or its label.
_RESERVED = {"shot", "seq", "time", "armed", "last", "flattop", "state", "time_until_disrupt"}


class Trend(NamedTuple):
    """`ip_trend_30ms` is the causal slope of `ip`, per second, with a memory of 30 ms."""

    source: str
    memory: float  # s


def trend(name: str) -> Trend | None:
    match = re.fullmatch(r"(.+)_trend_([1-9]\d{0,4})ms", name)
    return Trend(match[1], int(match[2]) / 1000) if match else None


def ingredients(names: Iterable[str]) -> list[str]:
    """The quantities and all that they are made from, each once and after its own ingredients."""
    found: list[str] = []
    for name in names:
        if name in FEATURES:
            found += ingredients(FEATURES[name].arguments)
        elif of := trend(name):
            found += ingredients([of.source])
        found.append(name)
    return list(dict.fromkeys(found))


def is_signal(name: str) -> bool:
    return name not in FEATURES and name not in PARAMETERS and not trend(name)


def signals_behind(names: Iterable[str]) -> list[str]:
    """The signals without which these quantities are missing."""
    return [name for name in ingredients(names) if is_signal(name)]


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,79}", name):
        raise ValueError(f"{name!r} is no name: use a letter, then letters, digits and _")
    of = trend(name)
    source = of.source if of else name
    if trend(source):
        raise ValueError(f"{name} is a trend of a trend: take one of a signal or a feature")
    if source in _RESERVED or source in PARAMETERS:
        raise ValueError(f"{source} is not a measurement of the plasma: leave it out")
    return name


Quantity = Annotated[str, AfterValidator(checked_name)]
