"""The names that a model may take as inputs, and what each is made from.

A quantity is a signal, a feature of `physics.formulas`, an input that a profile derives, or a
trend of one of those. Any other name is a further signal, which the frames must carry.
"""

import re
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.formulas import names_in, parsed
from rtpredict.spec.signals import FURTHER_SIGNAL, signal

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

MAX_DERIVED = 64

# A model must not see the clock, the shot or its label.
_RESERVED = {"shot", "seq", "time", "armed", "last", "flattop", "state", "time_until_disrupt"}


class Trend(NamedTuple):
    """`ip_trend_30ms` is the causal slope of `ip`, per second, with a memory of 30 ms."""

    source: str
    memory: float  # s


def trend(name: str) -> Trend | None:
    match = re.fullmatch(r"(.+)_trend_([1-9]\d{0,4})ms", name)
    return Trend(match[1], int(match[2]) / 1000) if match else None


def _parts(name: str, derived: Mapping[str, str]) -> Iterable[str]:
    if name in FEATURES:
        return FEATURES[name].arguments
    if name in derived:
        return names_in(parsed(derived[name]))
    return [of.source] if (of := trend(name)) else []


def ingredients(names: Iterable[str], derived: Mapping[str, str] = {}) -> list[str]:
    """The quantities and all that they are made from, each once and after its own ingredients.

    `derived` has the formula of each derived input.
    """
    found: dict[str, None] = {}

    def add(name: str) -> None:
        if name not in found:
            for part in _parts(name, derived):
                add(part)
            found[name] = None

    for name in names:
        add(name)
    return list(found)


def is_signal(name: str, derived: Mapping[str, str] = {}) -> bool:
    return not (name in FEATURES or name in PARAMETERS or name in derived or trend(name))


def signals_behind(names: Iterable[str], derived: Mapping[str, str] = {}) -> list[str]:
    """The signals without which these quantities are missing."""
    return [name for name in ingredients(names, derived) if is_signal(name, derived)]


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


def _checked_formula(formula: str) -> str:
    if not [checked_name(name) for name in names_in(parsed(formula))]:
        raise ValueError("it is a constant; give a formula that has a signal in it")
    return formula


def checked_formulas(derived: dict[str, str]) -> dict[str, str]:
    for name in derived:
        if not is_signal(name) or signal(name) is not FURTHER_SIGNAL:
            raise ValueError(
                f"{name} is a standard signal, a feature or a trend; choose another name"
            )
    sources = {
        name: [of.source if (of := trend(part)) else part for part in _parts(name, derived)]
        for name in derived
    }
    try:
        TopologicalSorter(sources).prepare()
    except CycleError as error:
        raise ValueError(f"{' needs '.join(error.args[1][::-1])}; break that circle") from None
    return derived


Quantity = Annotated[str, AfterValidator(checked_name)]
Derived = Annotated[
    dict[Quantity, Annotated[str, AfterValidator(_checked_formula)]],
    Field(max_length=MAX_DERIVED),
    AfterValidator(checked_formulas),
]
