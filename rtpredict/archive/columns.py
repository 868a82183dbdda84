"""Which column of a table is taken as what, in which unit, and against which time."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from rtpredict.archive import names, units
from rtpredict.archive.column_map import GIVEN, ColumnMap, Entry
from rtpredict.archive.formats.table import Heading, Table, Unread
from rtpredict.archive.names import EDGE, LABELS, MEASURED, PLACES, ROLES, Claim, key
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.quantities import checked_name, is_signal

_SUPERSEDED = {"time_until_disrupt": "disruption_time", "time_domain": "armed", "psi_norm": "rho"}
_NEED_A_TIME = {*MEASURED, "armed", "time_domain", "time_until_disrupt", "density_limit_phase"}
_BOOKKEEPING = re.compile(r"|unnamed\d*|index(level\d*)?|idx|label|checksum")  # Matches a key.
# The Open Density Limit Database states its units only in its README.
_DENSITY_LIMIT_COLUMNS = {"dischargeid", "densitylimitphase"}
_DENSITY_LIMIT_UNITS = {"density": "1e20 m^-3", "plasmacurrent": "MA"}


class Reading(NamedTuple):
    position: int
    column: str  # With its groups.
    unit: str  # As the file or the column map states it.
    factor: float | None  # None if the unit cannot be converted.
    rank: float = 0  # Below 0 if the column map chose it.
    spares: tuple["Reading", ...] = ()  # Other names for it, for a shot in which it is empty.


class Plan(NamedTuple):
    bases: list[dict[str, Reading]]  # For each time base, its columns by their roles.
    notes: list[str]
    unread: list[Unread]


class Planner:
    """Makes each table's plan, and keeps it for the many tables that have the same columns."""

    def __init__(self, column_map: ColumnMap, only: Mapping[str, str] = {}) -> None:
        """`only` gives the one column from which a role may come."""
        self._column_map, self._only = column_map, only
        self._plans: dict[object, Plan] = {}

    def plan(self, table: Table) -> Plan:
        entries = self._column_map.entries(table.source)
        if any(column.name == "format_version" for column in table.headings):  # Ours, so in SI.
            entries = [entry for entry in entries if entry.rank == GIVEN]
        layout = (table.headings, table.source if any(e.within for e in entries) else None)
        if layout not in self._plans:
            self._plans[layout] = _Draft(table, self._column_map, entries, self._only).plan()
        return self._plans[layout]


class _Draft:
    def __init__(
        self, table: Table, column_map: ColumnMap, entries: list[Entry], only: Mapping[str, str]
    ) -> None:
        self._table, self._column_map, self._entries = table, column_map, entries
        self._columns, self._only = table.headings, only
        self._keys = {key(column.name) for column in table.headings}
        self._notes: list[str] = []
        self._unread: list[Unread] = []
        claims = [column_map.claim(table.source, column, entries) for column in table.headings]
        self._is_profile = any(claim and claim.role in names.RADII for claim in claims)
        self._claims = list(map(self._amended, table.headings, claims))
        self._clocks = self._own_clocks()

    def _amended(self, column: Heading, claim: Claim | None) -> Claim | None:
        """A claim in the light of the table's other columns, and of the whole column map."""
        if self._is_profile:  # Its density is then no line average, in whatever group.
            claim = claim or names.claim(column.name)
            claim = claim and claim._replace(role=EDGE.get(claim.role, claim.role))
        if not claim:
            if (role := names.role_of(column.name)) in MEASURED and not column.known_as:
                reason = "its group says that it is another quantity"
                self._unread.append(Unread(f"{column.path} as {role}", reason, role))
            return None
        if key(column.name) != self._only.get(claim.role, key(column.name)):
            return None
        if claim.rank < 0 or claim.role in PLACES:
            return claim
        if column.name == "wmhd" and "plasmaenergy" in self._keys:  # As FAIR-MAST has them.
            return Claim(names.DIAMAGNETIC, 0)
        roles = {e.role for e in self._entries if e.within and e.name}
        return None if claim.role in roles else claim  # The map takes it from another place.

    def _own_clocks(self) -> dict[int, int]:
        """For each column that has a time base of its own, where that is."""
        columns, claims, source = self._columns, self._claims, self._table.source
        clocks = {}
        repeats = [
            at
            for at, column in enumerate(columns)
            if re.fullmatch(r"(?i)time(\.\d+)?", column.name) and not column.group
        ]
        if len(repeats) > 1:  # Each serves the columns on its right. pandas numbers them.
            for at in range(repeats[1], len(columns)):
                clocks[at] = max(clock for clock in repeats if clock <= at)
        if source.is_shot_list or any(column.known_as == "time" for column in columns):
            return {}  # Its reader has chosen one.
        has_time = any(claim and claim.role == "time" for claim in claims)
        links = []
        for clock, column in enumerate(columns):
            is_stated = self._column_map.states_clock(source, column)
            if is_stated or (not claims[clock] and names.timed_by(column.name)):
                served = [
                    (rank, at, clock)
                    for at, other in enumerate(columns)
                    if at != clock
                    and (rank := self._column_map.serves(source, column, other)) is not None
                ]
                # A name such as `ramp_time`, beside `ramp_rate`, is more often a duration.
                is_duration = has_time and column.name.lower().endswith("_time")
                if not is_duration or any(rank < 2 or claims[at] for rank, at, _ in served):
                    links += served
        return clocks | {at: clock for _, at, clock in sorted(links, reverse=True)}

    def _rivals(self) -> dict[str, list[int]]:
        """The columns that claim each role, with the one that wins it first."""
        found: dict[str, list[int]] = {}
        ranks: dict[str, float] = {}
        clocks = set(self._clocks.values())
        for rank, at, role in sorted(
            (claim.rank, at, claim.role)
            for at, claim in enumerate(self._claims)
            if claim and (at not in clocks or (claim.role == "time" and at not in self._clocks))
        ):
            found.setdefault(role, []).append(at)
            winner, loser = self._columns[found[role][0]], self._columns[at]
            if ranks.setdefault(role, rank) == rank and len(found[role]) > 1:
                choice = winner.path if winner.group or not loser.group else f"/{winner.name}"
                choose = f", or choose as in {option('column', f'{role}={choice}')}"
                raise InputError(
                    f"{self._table}: columns {found[role][0] + 1} and {at + 1}, {winner.path} and "
                    f"{loser.path}, are both {role}; rename one"
                    + (choose if winner.path != loser.path else "")
                )
            if len(found[role]) > 1:
                self._notes.append(f"{role} is taken from {winner.path}, ahead of {loser.path}")
        for lesser, greater in _SUPERSEDED.items():
            if lesser in found and greater in found:
                winner = self._columns[found[greater][0]]
                loser = self._columns[found.pop(lesser)[0]]
                self._notes.append(f"{winner.path} is taken ahead of {loser.path}")
        return found

    def _further(self, rivals: Mapping[str, list[int]]) -> dict[str, int]:
        """Columns with no role, and those that lost one, are further signals."""
        losers = {at for role, columns in rivals.items() if role in MEASURED for at in columns[1:]}
        namesakes = Counter(column.name for column in self._columns)
        twins = Counter(column.path for column in self._columns)
        found: dict[str, int] = {}
        for at, column in enumerate(self._columns):
            if (self._claims[at] and at not in losers) or at in self._clocks.values():
                continue
            # Where only their brackets tell columns apart, those hold no units.
            bracket = column.unit * (twins[column.path] > 1)
            name, path = (
                re.sub(r"[^A-Za-z0-9_]+", "_", f"{text} {bracket}").strip("_")
                for text in (column.known_as or column.name, column.path)
            )
            if _BOOKKEEPING.fullmatch(key(name)):
                continue
            if column.group and (names.claim(name) or namesakes[column.name] > 1):
                name = path
            try:
                if self._is_profile:
                    reason = "it is in a table of profile points"
                elif not is_signal(checked_name(name).lower()) or name in self._column_map.derived:
                    reason = "the engine computes it"
                elif name in ROLES or name in rivals or name in found:
                    reason = "another column has that name"
                else:
                    found[name] = at
                    continue
            except ValueError:
                reason = "no signal can have that name"
            self._unread.append(Unread(column.path, reason))
        usual = {names.FURTHER[key(n)]: at for n, at in found.items() if key(n) in names.FURTHER}
        return found | {n: at for n, at in usual.items() if n not in found and n not in rivals}

    def _reading(self, role: str, position: int) -> Reading:
        column, claim = self._columns[position], self._claims[position]
        unit = column.unit
        if unit.casefold() in units.UNSTATED:
            known = names.claim(column.name)
            unit = known.unit if known else ""
        if not unit and self._keys >= _DENSITY_LIMIT_COLUMNS:
            unit = _DENSITY_LIMIT_UNITS.get(key(column.name), "")
        for entry in self._entries:
            meant = EDGE.get(entry.role, entry.role) if self._is_profile else entry.role
            if entry.unit and meant == role and entry.matches(self._table.source, column):
                unit = entry.unit if entry.rank == GIVEN else unit or entry.unit
                break
        target = ROLES[role].unit if role in ROLES else ""
        factor = units.factor(unit, target) if unit and target else 1.0
        if factor is None and role not in MEASURED:
            raise InputError(f"{self._table}: {units.refusal(role, column.path, unit, target)}")
        return Reading(position, column.path, unit, factor, claim.rank if claim else 0)

    def _readings(self) -> dict[str, Reading]:
        rivals = self._rivals()
        readings = {}
        for role, (winner, *losers) in rivals.items():
            reading = self._reading(role, winner)
            # Two names for a locked mode are two quantities, and the map's choice is final.
            if role in MEASURED and role != "locked_mode" and reading.rank >= 0:
                alike = [at for at in losers if self._clocks.get(at) == self._clocks.get(winner)]
                spares = (self._reading(role, at) for at in alike)
                reading = reading._replace(spares=tuple(each for each in spares if each.factor))
            readings[role] = reading
        further = self._further(rivals)
        return readings | {name: self._reading(name, at) for name, at in further.items()}

    def plan(self) -> Plan:
        readings = self._readings()
        roles = {*readings}
        if self._is_profile:
            roles |= {role for role, edge in EDGE.items() if edge in readings}
        if self._clocks:
            roles.add("time")
        self._column_map.note_use(self._table.source, self._columns, roles)
        shared = {role: readings.pop(role) for role in PLACES if role in readings}

        def in_time_unit(reading: Reading) -> Reading:
            if reading.unit or "time" not in shared or self._table.source.is_shot_list:
                return reading
            return reading._replace(unit=shared["time"].unit, factor=shared["time"].factor)

        bases: dict[int | None, dict[str, Reading]] = {}
        for role, reading in readings.items():
            clock = self._clocks.get(reading.position)
            if clock is None and self._clocks and "time" not in shared:
                first = min(self._clocks.values())
                if role in _NEED_A_TIME:
                    choice = option("column", f"time_{role}={self._columns[first].path}")
                    raise InputError(
                        f"{self._table}: {reading.column} has no time base; give {choice}"
                    )
                if role not in ROLES:
                    self._unread.append(Unread(reading.column, "it has no time base"))
                    continue
                clock = first
            base = bases.setdefault(clock, dict(shared))
            if clock is not None:
                base["time"] = in_time_unit(self._reading("time", clock))
            base[role] = in_time_unit(reading) if role in LABELS and ROLES[role].unit else reading
        return Plan(list(bases.values()) or [shared], self._notes, self._unread)
