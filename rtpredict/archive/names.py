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
        "",
        (
            *("shot_id", "shot_number", "shot_num", "shot_no", "shot_nr", "shotn", "pulse"),
            *("pulse_id", "pulse_number", "pulse_no", "discharge_id", "discharge"),
        ),
    ),
    "time": Role("s", ("times", "t", "time_base")),
}
HEATING = {
    "p_ohm": Role("W", ("p_oh", "p_ohmic", "power_ohm", "ohmic_power")),
    "p_aux": Role("W", ("power_additional", "p_aux_total")),
    "p_nbi": Role("W", ("power_nbi", "nbi_power", "p_nb", "p_beam", "p_inj", "power_launched_nbi")),
    "p_icrf": Role(
        "W", ("p_icrh", "power_ic", "icrf_power", "icrh_power", "p_ic", "power_launched_ic")
    ),
    "p_ech": Role(
        "W", ("p_ecrh", "power_ec", "ech_power", "ecrh_power", "p_ec", "power_launched_ec")
    ),
    "p_lh": Role("W", ("power_lh", "lh_power", "p_lhcd", "power_launched_lh")),
}
AUXILIARY = tuple(HEATING)[1:]
RADII = ("rho", "psi_norm")
EDGE = {"n_e": "n_edge", "t_e": "t_edge"}  # What each becomes in a table of profile points.
PROFILES = {
    "rho": Role("", ("rho_pol", "rho_pol_norm", "rho_tor_norm", "rho_tor", "rho_norm")),
    "psi_norm": Role("", ("psi_n", "phi_norm")),
    "t_e": Role("eV"),
}
LABELS = {
    "disruption_time": Role("s", ("t_disrupt", "t_disruption", "time_of_disruption", "t_dis")),
    "time_until_disrupt": Role("s", ("time_to_disruption", "time_to_disrupt")),
    "disrupted": Role("", ("disruptive", "is_disruptive", "is_disrupt", "disruption")),
    "cause": Role("", ("disruption_cause",)),
    "intentional": Role("", ("intentional_disruption", "intentional_disrupt")),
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
_PROGRAMMED = ("ip_prog", "ip_programmed", "ip_ref", "ip_target", "ip_request")
MEASURED = (
    {name: Role("" if s.unit == "1" else s.unit, s.aliases) for name, s in SIGNALS.items()}
    | {"ip_reference": Role("A", _PROGRAMMED)}
    | HEATING
)
ROLES = PLACES | MEASURED | PROFILES | LABELS | MARKS

# Further signals that are also offered under disruption-py's names, which the shipped models use.
FURTHER = {
    "betapol": "beta_p",
    "betator": "beta_t",
    "triangularitylower": "tribot",
    "triangularityupper": "tritop",
}
DIAMAGNETIC = "w_diamagnetic"  # The further signal that FAIR-MAST calls `wmhd`.

# Words in the name of a group that make a signal in it another quantity: a value at one place in
# the plasma, for the signals that have such values, or no measurement of the plasma at all.
_LOCAL_SIGNALS = ("n_e", "p_rad", "kappa", "r_major")
_LOCAL = re.compile(
    r"local|core|central|axis|pedestal|edge|separatrix|scrape|divertor|limiter|wall|midplane|volume"
    r"|thomson|langmuir|reflectomet|probe|neutral|impurit|pellet|\b(ts|sep|ped|sol|div|gas|ions?)\b"
)
# A group that says that its density is along a line, and a group that says nothing of its content.
_LINE = re.compile(r"line|chord|interferom|\b(bar|fir|tci)\b")
_NEUTRAL = re.compile(r"(data|signals?|values?|summary|shots?|pulse|discharge|[\W\d_])*")
_UNMEASURED = re.compile(
    r"reference|target|setpoint|request|programmed|schedule|error|uncertaint|\b(ref|std|sigma)\b"
)


@cache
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


def claim_in(group: str, name: str) -> Claim | None:
    """The role of an array by its whole path: `edge/n_e` is `n_edge`, and `core/n_e` has none."""
    known = claim(name)
    if group and not (known and known.role == "time"):
        outer, _, last = group.rpartition("/")
        if joined := _CLAIMS.get(key(last + name)) or _CLAIMS.get(key(name + last)):
            known, group = joined, outer
    if not group or not known or known.role not in MEASURED:
        return known
    words = re.sub(r"[\W_]", " ", group.casefold())
    is_local = known.role in _LOCAL_SIGNALS and _LOCAL.search(words)
    return (
        None if is_local or (_UNMEASURED.search(words) and known.role != "ip_reference") else known
    )


def may_be_local_density(path: str) -> bool:
    """Whether neither this array's name nor its group says that it is the line average."""
    group, _, name = path.casefold().rpartition("/")
    is_line = _LINE.search(re.sub(r"[\W_]", " ", group))
    return key(name) in ("ne", "density") and not is_line and not _NEUTRAL.fullmatch(group)


def role_of(name: str) -> str | None:
    known = claim(name)
    return known.role if known else None


def timed_by(name: str) -> str | None:
    """`ip` for `time_ip`, `t_ip` and `ip_time`: the column of which this may be the time base."""
    match = re.fullmatch(r"(?:times?|t)[ _.](.+)|(.+)[ _.]times?", name, re.IGNORECASE)
    return match[1] or match[2] if match and not claim(name) else None


def same(name: str, other: str) -> bool:
    return (role_of(name) or key(name)) == (role_of(other) or key(other))
