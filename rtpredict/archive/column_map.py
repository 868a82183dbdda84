"""The column map: the known names, as a machine profile and the user amend them."""

from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import NamedTuple

from rtpredict.archive import names
from rtpredict.archive.formats.table import Heading, Source, heading
from rtpredict.archive.names import LABELS, Claim, key
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine
from rtpredict.spec.quantities import checked_name, is_signal

GIVEN, PROFILE = -2, -1  # The ranks of the user's lines and the profile's, ahead of known names.


class Entry(NamedTuple):
    """One line of the column map."""

    role: str
    within: str  # The folder, file or groups before its name, each with its /.
    name: str
    unit: str
    rank: int
    clock_of: str = ""  # For `time_q95=NAME`, the one signal whose time base it is.

    def covers(self, source: Source, groups: list[str]) -> bool:
        """Whether `within` is where these groups of this source are."""
        wanted = [part for part in self.within.split("/") if part]
        if self.within.startswith("/"):
            return wanted == groups
        file = [source.path.absolute().parent.name if source.path else "", source.stem]
        wanted = [source.stem if source.path and p == source.path.name else p for p in wanted]
        return not wanted or any(
            len(place) >= len(wanted)
            and all(
                a == b or fnmatchcase(a, b) for a, b in zip(place[::-1], wanted[::-1], strict=False)
            )
            for place in (file + groups, file, file[:1])
        )

    def matches(self, source: Source, column: Heading) -> bool:
        """Whether it names this column or, with only a unit, applies where the column is."""
        groups = column.group.split("/") if column.group else []
        if key(self.name) in ("", key(column.name)) and self.covers(source, groups):
            return True
        if column.leaf and self.within and self.name in (column.leaf, column.name):
            return self.covers(source, [*groups, column.name])
        return self.within + self.name == column.name  # Its name has a / in it.


def _entry(role: str, place: str, unit: str, rank: int) -> Entry:
    within, slash, name = place.rpartition("/")
    if role.startswith("time_") and (served := names.timed_by(role)):
        return Entry("time", within + slash, name, unit, rank, served)
    try:
        role = names.role_of(role) or checked_name(role)
        if not is_signal(role):
            raise ValueError(f"{role} is computed from the signals; map those")
    except ValueError as error:
        raise InputError(f"{option('column') if rank == GIVEN else 'columns'}: {error}") from None
    return Entry(role, within + slash, name, unit, rank)


class ColumnMap:
    def __init__(self, machine: Machine | None, lines: Sequence[str]) -> None:
        self.derived = machine.derived if machine else {}  # These are computed, and not read.
        self._unused: dict[Entry, str] = {}
        self._seen: dict[str, None] = {}
        for line in lines:
            role, _, place = str(line).partition("=")
            named = heading(place)
            if not (named.name or named.unit):
                raise InputError(
                    f"{option('column', line)}: write SIGNAL=COLUMN[UNIT], as in 'ip=Ipl[MA]'"
                )
            self._unused[_entry(role.strip(), named.name, named.unit, GIVEN)] = line
        entries = list(self._unused) + [
            _entry(role, column.name or "", column.unit or "", PROFILE)
            for role, column in (machine.columns if machine else {}).items()
        ]
        # A line that says where it applies comes before one that applies everywhere.
        entries.sort(key=lambda entry: (entry.rank, not entry.within))
        self._for_lists = [entry for entry in entries if entry.role in ("shot", *LABELS)]
        # In a shot list, and only there, `time` may be the time of the disruption. A position may
        # also stand for one thing there, and for another in the archive.
        positions = {e.name for e in entries if e.name.isdigit() and e not in self._for_lists}
        self._for_archives = [
            entry
            for entry in entries
            if entry not in self._for_lists
            or not (entry.name in positions or names.role_of(entry.name) == "time")
        ]

    def entries(self, source: Source) -> list[Entry]:
        return self._for_lists if source.is_shot_list else self._for_archives

    def role_of(self, name: str) -> str | None:
        """The role that a column of this name may have, wherever it is."""
        entries = self._for_archives + self._for_lists
        mapped = (e.role for e in entries if e.name and key(e.name) == key(name))
        known = names.role_of(name)
        return known if known == "time" else next(mapped, known)

    def claim(
        self, source: Source, column: Heading, entries: Sequence[Entry] | None = None
    ) -> Claim | None:
        for entry in self.entries(source) if entries is None else entries:
            if entry.name and not entry.clock_of and entry.matches(source, column):
                return Claim(entry.role, entry.rank + (column.name != entry.name) / 2)
        if column.known_as:
            return names.claim(column.known_as)
        return names.claim_in(column.group, column.name)

    def role_at(self, source: Source, column: Heading) -> str | None:
        known = self.claim(source, column)
        return known.role if known else None

    def names_by_path(self, source: Source, column: Heading) -> bool:
        return any(e.within and e.name and e.matches(source, column) for e in self.entries(source))

    def states_clock(self, source: Source, column: Heading) -> bool:
        return any(e.clock_of and e.matches(source, column) for e in self.entries(source))

    def serves(self, source: Source, clock: Heading, column: Heading) -> int | None:
        """How surely `clock` is named as the time base of `column`: 0 is best, and None is not."""

        def is_named(name: str) -> bool:
            role = names.role_of(name) or name
            return names.same(name, column.name) or role == self.role_at(source, column)

        for entry in self.entries(source):
            if entry.clock_of and is_named(entry.clock_of) and entry.matches(source, clock):
                return 0
        if (served := names.timed_by(clock.name)) is None:
            return None
        if is_named(served):
            return 1
        # As `efit_time` is for `efit_q95` and for `q95_efit`.
        name, family = column.name.lower(), served.lower()
        related = name.startswith(f"{family}_") or name.endswith(f"_{family}")
        return 2 if related and "time" in clock.name.lower() else None

    def note_use(self, source: Source, columns: Sequence[Heading], roles: set[str]) -> None:
        """`roles` are those that these columns were given."""
        self._seen |= dict.fromkeys(column.path for column in columns)
        for entry in [entry for entry in self.entries(source) if entry in self._unused]:
            if (entry.name or entry.role in roles) and any(
                entry.matches(source, column) for column in columns
            ):
                del self._unused[entry]

    def check_used(self, archive: object) -> None:
        for entry, line in self._unused.items():
            nearest = get_close_matches(entry.name or entry.role, self._seen, 20, 0)
            raise InputError(
                f"{option('column', line)}: {archive} has no such column with a value for each "
                f"time; the nearest are {', '.join(nearest)}"
            )
