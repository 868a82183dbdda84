"""The roles that a column can have, and the names by which each is known."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

from rtpredict.archive.units import COMMON
from rtpredict.spec.signals import SIGNALS


class Role(NamedTuple):
    unit: str  # Empty if it is never converted.
    aliases: tuple[str, ...] = ()  # Of two in one file, the earlier wins.


PLACES = {
    "shot": Role(
        "", ("shot_id", "shot_number", "shot_num", "shot_no", "pulse", "discharge_id", "discharge")
    ),
    "time": Role("s", ("times", "t")),
}
HEATING = {
    "p_ohm": Role("W", ("p_oh", "p_ohmic", "power_ohm")),
    "p_aux": Role("W", ("power_additional",)),
    "p_nbi": Role("W", ("power_nbi",)),
    "p_icrf": Role("W", ("p_icrh", "power_ic")),
    "p_ech": Role("W", ("p_ecrh", "power_ec")),
    "p_lh": Role("W", ("power_lh",)),
}
PROFILES = {
    "rho": Role("", ("rho_pol", "rho_pol_norm", "rho_tor_norm", "rho_tor", "rho_norm")),
    "psi_norm": Role("", ("psi_n", "phi_norm")),
    "t_e": Role("eV"),
}
LABELS = {
    "disruption_time": Role("s", ("t_disrupt", "t_disruption", "time_of_disruption", "t_dis")),
    "time_until_disrupt": Role("s", ("time_to_disruption", "time_to_disrupt")),
    "disrupted": Role("", ("disruptive", "is_disruptive", "disruption")),
    "cause": Role("", ("disruption_cause",)),
    "precursor_start": Role("s"),
    "precursor_end": Role("s"),
    "density_limit_phase": Role(""),
}
MARKS = {
    "armed": Role("", ("flattop",)),
    "time_domain": Role(""),
    "simulated": Role(""),
    "format_version": Role(""),
}
MEASURED = {
    name: Role("" if known.unit == "1" else known.unit, known.aliases)
    for name, known in SIGNALS.items()
} | HEATING
ROLES = PLACES | MEASURED | PROFILES | LABELS | MARKS


def key(name: str) -> str:
    """A name without its letter case, spaces and punctuation: `I_p`, `IP` and `ip` are one."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold().replace("ρ", "rho"))


class Claim(NamedTuple):
    role: str
    rank: float  # The lowest wins.
    unit: str = ""  # From a name such as `ip_MA`.


_CLAIMS = {
    key(alias): Claim(name, rank)
    for name, role in ROLES.items()
    for rank, alias in enumerate([name, *role.aliases])
}


@cache
def claim(name: str) -> Claim | None:
    """The role that a column of this name has without a column map."""
    if key(name) in _CLAIMS:
        return _CLAIMS[key(name)]
    stem, _, ending = name.replace(" ", "_").rpartition("_")
    if known := _CLAIMS.get(key(stem)):
        for unit in COMMON.get(ROLES[known.role].unit, ()):
            if unit.casefold() == ending.casefold():
                return known._replace(unit=unit)
    return None


def role_of(name: str) -> str | None:
    known = claim(name)
    return known.role if known else None


def timed_by(name: str) -> str | None:
    """`ip` for `time_ip`, `t_ip` and `ip_time`: the column of which this may be the time base."""
    match = re.fullmatch(r"(?:time|t)[ _.](.+)|(.+)[ _.]time", name, re.IGNORECASE)
    return match[1] or match[2] if match and not claim(name) else None


def same(name: str, other: str) -> bool:
    return (role_of(name) or key(name)) == (role_of(other) or key(other))
