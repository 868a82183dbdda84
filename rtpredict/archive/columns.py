"""Which column of a table is taken as what, in which unit, and against which time."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rtpredict.archive import names, units
from rtpredict.archive.formats.table import Heading, Table, heading
from rtpredict.archive.names import LABELS, MEASURED, PLACES, ROLES, Claim, key
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.quantities import checked_name, is_signal

_FLAG, _PROFILE = -2, -1  # Ranks, ahead of every known name.
_SUPERSEDED = {"time_until_disrupt": "disruption_time", "time_domain": "armed", "psi_norm": "rho"}
_EDGE = {"n_e": "n_edge", "t_e": "t_edge"}
_BOOKKEEPING = re.compile(r"|unnamed\d*|index(level\d*)?|idx|label")  # Matches a key.
# The Open Density Limit Database states its units only in its README.
_DENSITY_LIMIT_COLUMNS = {"dischargeid", "densitylimitphase"}
_DENSITY_LIMIT_UNITS = {"density": "1e20 m^-3", "plasmacurrent": "MA"}


class Entry(NamedTuple):
    """One line of the column map."""

    role: str
    within: str  # The group, or the file's stem, to which it is confined.
    name: str
    unit: str
    rank: int


class Reading(NamedTuple):
    position: int
    column: str
    unit: str  # As the file or the column map states it.
    factor: float | None  # None if the unit cannot be converted.


class Plan(NamedTuple):
    bases: list[dict[str, Reading]]  # For each time base, its columns by their roles.
    notes: list[str]


def _entry(role: str, name: str, unit: str, rank: int) -> Entry:
    try:
        role = names.role_of(role) or checked_name(role)
        if not is_signal(role):
            raise ValueError(f"{role} is computed from the signals; map those")
    except ValueError as error:
        raise InputError(f"{'--column' if rank == _FLAG else 'columns'}: {error}") from None
    within, _, name = name.rpartition("/")
    return Entry(role, within.strip("/"), name, unit, rank)


class ColumnMap:
    """The known names, as a machine profile and `--column` flags amend them."""

    def __init__(self, machine: Machine | None, flags: Sequence[str]) -> None:
        self._unused: dict[Entry, str] = {}
        for flag in flags:
            role, _, place = flag.partition("=")
            name, unit = heading(place)
            if not (name or unit):
                raise InputError(f"--column {flag}: write SIGNAL=COLUMN[UNIT], as in 'ip=Ipl[MA]'")
            self._unused[_entry(role.strip(), name, unit, _FLAG)] = flag
        self._for_lists = list(self._unused) + [
            _entry(role, column.name or "", column.unit or "", _PROFILE)
            for role, column in (machine.columns if machine else {}).items()
        ]
        # In a shot list, and only there, `time` may be the time of the disruption.
        self.entries = [
            entry
            for entry in self._for_lists
            if entry.role not in LABELS or names.role_of(entry.name) != "time"
        ]
        self._plans: dict[object, Plan] = {}

    def role_of(self, name: str) -> str | None:
        mapped = (
            entry.role for entry in self.entries if entry.name and key(entry.name) == key(name)
        )
        return next(mapped, None) or names.role_of(name)

    def check_used(self, source: object) -> None:
        for flag in self._unused.values():
            raise InputError(
                f"--column {flag}: {source} has no such column; `rtpredict inspect` lists them"
            )

    def plan(self, table: Table) -> Plan:
        stem = table.source.path.stem if table.source.path else ""
        places = {stem, table.group, f"{stem}/{table.group}"}
        entries = self._for_lists if table.source.is_shot_list else self.entries
        entries = [entry for entry in entries if not entry.within or entry.within in places]
        if any(name == "format_version" for name, _ in table.headings):  # Ours, so in SI units.
            entries = [entry for entry in entries if entry.rank == _FLAG]
        layout = (table.headings, *entries)
        if layout not in self._plans:
            self._plans[layout] = self._plan(table, entries)
        return self._plans[layout]

    def _plan(self, table: Table, entries: list[Entry]) -> Plan:
        headings = table.headings
        claims = [self._claim(name, entries) for name, _ in headings]
        clocks = _own_clocks(headings, claims)
        notes: list[str] = []
        taken = _settle(table, claims, set(clocks.values()), notes)
        for role in {e.role for e in self.entries if e.within} - {e.role for e in entries}:
            if role not in PLACES:  # The map takes it from another group or file.
                taken.pop(role, None)
        if "rho" in taken or "psi_norm" in taken:  # Its density is then no line average.
            taken |= {edge: taken[role] for role, edge in _EDGE.items() if role in taken}
            taken = {role: at for role, at in taken.items() if role in ROLES and role not in _EDGE}
        readings = {role: self._reading(table, role, at, entries) for role, at in taken.items()}
        for role in LABELS.keys() & readings.keys():
            if ROLES[role].unit and not readings[role].unit and "time" in readings:
                readings[role] = readings[role]._replace(
                    unit=readings["time"].unit, factor=readings["time"].factor
                )
        shared = {role: readings.pop(role) for role in PLACES if role in readings}
        bases: dict[int | None, dict[str, Reading]] = {}
        for role, reading in readings.items():
            clock = clocks.get(reading.position)
            if clock is None and clocks and "time" not in shared:
                if role in MEASURED:
                    raise InputError(
                        f"{table}: {reading.column} has no time base; add a column "
                        f"time_{reading.column}"
                    )
                clock = min(clocks.values())
            base = bases.setdefault(clock, dict(shared))
            if clock is not None:
                base["time"] = self._reading(table, "time", clock, entries)
            base[role] = reading
        return Plan(list(bases.values()) or [shared], notes)

    def _claim(self, name: str, entries: list[Entry]) -> Claim | None:
        for entry in entries:
            if entry.name and key(entry.name) == key(name):
                self._unused.pop(entry, None)
                return Claim(entry.role, entry.rank + (name != entry.name) / 2)
        return names.claim(name)

    def _reading(self, table: Table, role: str, position: int, entries: list[Entry]) -> Reading:
        name, unit = table.headings[position]
        if unit.casefold() in units.UNSTATED:
            known = names.claim(name)
            unit = known.unit if known else ""
        if not unit and {key(other) for other, _ in table.headings} >= _DENSITY_LIMIT_COLUMNS:
            unit = _DENSITY_LIMIT_UNITS.get(key(name), "")
        for entry in entries:
            if (
                entry.role in (role, names.role_of(name))
                and entry.unit
                and key(entry.name) in ("", key(name))
            ):
                self._unused.pop(entry, None)
                unit = entry.unit if entry.rank == _FLAG else unit or entry.unit
                break
        target = ROLES[role].unit if role in ROLES else ""
        factor = units.factor(unit, target) if unit and target else 1.0
        if factor is None and role not in MEASURED:
            raise InputError(f"{table}: {units.refusal(role, name, unit, target)}")
        return Reading(position, name, unit, factor)


def _own_clocks(headings: Sequence[Heading], claims: list[Claim | None]) -> dict[int, int]:
    """For each column that has a time base of its own, where that is."""
    clocks = {}
    repeats = [
        at
        for at, (name, _) in enumerate(headings)
        if re.fullmatch(r"(?i)time(\.\d+)?", name)  # pandas numbers a repeated name.
    ]
    if len(repeats) > 1:  # Each serves the columns on its right.
        for at in range(repeats[1], len(headings)):
            clocks[at] = max(clock for clock in repeats if clock <= at)
    for clock, (name, _) in enumerate(headings):
        if not claims[clock] and (served := names.timed_by(name)):
            clocks |= {at: clock for at, to in enumerate(headings) if names.same(to.name, served)}
    return clocks


def _settle(
    table: Table, claims: list[Claim | None], clocks: set[int], notes: list[str]
) -> dict[str, int]:
    """The column that wins each role. Other columns of numbers are further signals."""
    columns = [name for name, _ in table.headings]
    taken: dict[str, int] = {}
    further = [at for at, claim in enumerate(claims) if not claim and at not in clocks]
    ranked = sorted((c.rank, at, c.role) for at, c in enumerate(claims) if c and at not in clocks)
    ranks: dict[str, float] = {}
    for rank, at, role in ranked:
        winner = taken.setdefault(role, at)
        if winner == at:
            ranks[role] = rank
        elif ranks[role] == rank:
            raise InputError(
                f"{table}: columns {winner + 1} and {at + 1}, {columns[winner]} and {columns[at]}, "
                f"are both {role}; rename one, or choose with --column {role}=COLUMN"
            )
        else:
            notes.append(f"{role} is taken from {columns[winner]}, ahead of {columns[at]}")
            further += [at] if role in MEASURED else []
    for lesser, greater in _SUPERSEDED.items():
        if lesser in taken and greater in taken:
            notes.append(
                f"{columns[taken[greater]]} is taken ahead of {columns[taken.pop(lesser)]}"
            )
    for at in further:
        name = re.sub(r"[^A-Za-z0-9_]+", "_", columns[at]).strip("_")
        if _BOOKKEEPING.fullmatch(key(name)) or name in taken:
            continue
        try:
            if is_signal(checked_name(name).lower()):
                taken[name] = at
            else:
                notes.append(f"{columns[at]} is not read: the engine computes it")
        except ValueError:
            notes.append(f"{columns[at]} is not read: no signal can have that name")
    return taken
