"""Converting a stated unit, and guessing the one that was left out."""

import re
from contextlib import suppress
from functools import cache
from math import inf, log
from typing import Any

from rtpredict.spec.errors import RunError, option

# Those that a message suggests. They also spare most files the second that Pint takes to load.
COMMON: dict[str, dict[str, float]] = {
    "s": {"s": 1, "ms": 1e-3, "us": 1e-6},
    "A": {"A": 1, "kA": 1e3, "MA": 1e6},
    "T": {"T": 1, "mT": 1e-3},
    "m": {"m": 1, "cm": 1e-2, "mm": 1e-3},
    "m^-3": {"m^-3": 1, "cm^-3": 1e6, "1e19 m^-3": 1e19, "1e20 m^-3": 1e20},
    "W": {"W": 1, "kW": 1e3, "MW": 1e6},
    "J": {"J": 1, "kJ": 1e3, "MJ": 1e6},
    "eV": {"eV": 1, "keV": 1e3},
}
UNSTATED = {"", "-", "si", "none", "n/a", "unknown"}

# Only to choose between units that differ a thousandfold.
_MIDDLING = {"A": 1e6, "T": 2, "m": 0.7, "m^-3": 7e19, "W": 2e6, "J": 2e5, "eV": 300}


@cache
def _registry() -> Any:
    try:
        import pint

        return pint.UnitRegistry()
    except Exception as error:  # Some releases of it fail beside some of its own dependencies.
        raise RunError(
            f"Pint, which converts units, cannot be loaded ({error}); run: pip install -U pint"
        ) from error


@cache
def factor(unit: str, target: str) -> float | None:
    """What turns numbers in `unit` into `target`, or None if it is no unit of that quantity."""
    for known, size in COMMON[target].items():
        if unit in (known, known.lower(), known.upper()):
            return size
    return parsed_factor(unit, target)


def _spellings(unit: str) -> tuple[str, str]:
    """As Pint reads it, in its own letter case and in lower case."""
    text = re.sub(r"^[x×*]\s*|[${}]", "", unit).replace("−", "-")
    text = re.sub(r"(?<=m)(-?\d)\b", r"^\1", text)  # m-3, as netCDF writes it.
    text = re.sub(r"^/", "1/", text)
    text = re.sub(r"(?i)\bamps\b", "A", text)  # Pint reads it as attometres a second.
    return text, text.lower()


@cache
def is_unit(text: str) -> bool:
    if text.casefold() in UNSTATED or any(text in known for known in COMMON.values()):
        return True
    registry = _registry()
    for spelling in _spellings(text):
        with suppress(Exception):  # Pint's parser raises errors of many kinds.
            registry.Quantity(spelling)
            return True
    return False


def parsed_factor(unit: str, target: str) -> float | None:
    registry = _registry()
    for spelling in _spellings(unit):
        try:
            contexts = ["boltzmann"] if target == "eV" else []
            size = float(registry.Quantity(spelling).to(target, *contexts).magnitude)
        except Exception:  # Pint's parser raises errors of many kinds.
            continue
        if 0 < size < inf:
            return size
    return None


def refusal(role: str, column: str, unit: str, target: str) -> str:
    choice = option("column", f"{role}={column}[{target}]")
    return f"{column}: cannot convert {unit!r} to {target}; state its unit, as in {choice}"


def likely_units(level: float, target: str, low: float, high: float) -> list[str]:
    """The units in which numbers of this size would lie between `low` and `high`, best first."""
    misfit = {
        unit: abs(log(level * size / _MIDDLING[target]))
        for unit, size in COMMON[target].items()
        if low <= level * size <= high
    }
    ranked = sorted(misfit, key=misfit.__getitem__)
    return [unit for unit in ranked if misfit[unit] < misfit[ranked[0]] + log(11)]
