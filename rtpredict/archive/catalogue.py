"""One pass over an archive's sources: their rows, their shots, and what was taken as what."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from rtpredict.archive import formats, labels, plausibility, units
from rtpredict.archive.cells import Array
from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.columns import Planner, Reading
from rtpredict.archive.formats.table import (
    Piece,
    Source,
    Table,
    Unread,
    named_shot,
    naming_failures,
)
from rtpredict.archive.names import HEATING, LABELS, MEASURED
from rtpredict.archive.recording import RecordedRows, read_recording
from rtpredict.archive.rows import MEMORY_BYTES, Block, Dropped, Rows, in_order, run_starts
from rtpredict.archive.samples import check_one_shot, fill_from_spares, take, unpacked
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine
from rtpredict.spec.shot import Shot

# Bytes. Such a file is quick to read again, as is a part of a Parquet file.
SMALL_FILE = 64 * 2**20

_NOT_BINNED = {"shot", "simulated", *LABELS}
_NOT_SIGNALS = {"time", "rho", "armed"}


class Taken(NamedTuple):
    """A column that was taken as a role."""

    role: str
    column: str
    unit: str = ""  # As stated, or empty.
    factor: float | None = 1


class Playing(NamedTuple):
    """One recording of a shot."""

    path: Path
    shot: Shot


class Kind(NamedTuple):
    """A table, which several files may share between them."""

    number: int
    source: Source
    base: Mapping[str, Reading]


@contextmanager
def progress(what: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar, which shows on a terminal after a second."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=what, total=total, unit=unit, unit_scale=True, delay=1, leave=False) as bar:
        yield bar.update


class Catalogue:
    def __init__(
        self,
        column_map: ColumnMap,
        machine: Machine | None,
        chosen: Callable[[int], bool],
        only: Mapping[str, str] = {},
        room: float | None = None,
    ) -> None:
        self.period: float = machine.period if machine else Machine.model_fields["period"].default
        self.blocks: dict[int, list[Block]] = {}  # By shot.
        self.recordings: dict[int, list[Playing]] = {}  # By shot.
        self.spans: dict[int, tuple[float, float]] = {}  # s, of each shot's first and last row.
        self.row_counts: Counter[int] = Counter()
        self.simulated: set[int] = set()
        self.statements: list[pl.DataFrame] = []
        self.signals: dict[str, None] = {}  # Those with at least one sample, in order.
        self.powers: dict[str, set[int]] = {name: set() for name in ("p_input", *HEATING)}
        self.taken: dict[Taken, str] = {}  # With the first table that had it.
        self.kinds: dict[object, Kind] = {}
        self.steps: list[float] = []  # s, the usual ones of each block.
        self.notes: dict[str, None] = {}  # For `inspect`.
        self.warnings: dict[str, None] = {}  # For every command.
        self.unread: dict[Unread, str] = {}  # With the first source that had it.
        self.faults: dict[str, str] = {}  # Why a signal must not be used.
        self.unit_check = plausibility.UnitCheck(machine)
        self._column_map, self._chosen = column_map, chosen
        self._planner = Planner(column_map, only)
        self._room = MEMORY_BYTES if room is None else room  # Bytes that rows may still take.
        self._held: dict[object, list[Mapping[str, Array]]] = {}  # By source and part.

        @lru_cache(4)
        def read_again(source: Source, part: int | None) -> list[Mapping[str, Array]]:
            if source.format == "recording":
                return [RecordedRows(source.data).frames().signals]
            if not source.data.exists() or source.data.stat().st_size != source.size:
                raise InputError(f"{source} has changed while it was being read; try again")
            again = Catalogue(column_map, machine, chosen, only, room=inf)
            again.read([replace(source, part=part)])
            return [columns for held in again._held.values() for columns in held]

        self._read_again = read_again
        self._refused: set[str] = set()  # Signals that turned out to be none.

    def read(self, sources: Sequence[Source]) -> None:
        failures = []
        with progress("Reading", sum(source.size for source in sources), "B") as advance:
            for source in sources:
                left = source.size
                try:
                    for size in self._add_source(source):
                        advance(min(size, left))
                        left -= min(size, left)
                except InputError as error:
                    # A recorder may have been stopped while it wrote the file.
                    if source.format != "recording" or not source.folder:
                        raise
                    failures.append(error)
                    self.warnings[f"{error}. The folder is read without it"] = None
                advance(left)
        if len(failures) == len(sources) > 0:
            raise failures[0]
        for name in self._refused:
            self.signals.pop(name, None)
        if "p_ohm" in self.signals:
            self.signals["p_input"] = None

    def _add_source(self, source: Source) -> Iterator[int]:
        """Yields the size of each piece that it has read."""
        with naming_failures(source):
            if source.format == "recording":
                self._add_recording(source, read_recording(source.data))
                return
            for table in formats.read_tables(source, self._column_map):
                yield from self._add_table(table)

    def _hold(
        self, source: Source, part: int | None, columns: Mapping[str, Array]
    ) -> Mapping[str, Array]:
        """These columns while they fit in memory, and then a stand-in, if their file allows one."""
        held = self._held.setdefault((source, part), [])
        self._room -= sum(values.nbytes for values in columns.values())
        if self._room < 0 and source.path and (part or source.size <= SMALL_FILE):
            index = len(held)
            columns = Dropped(columns, lambda: self._read_again(source, part)[index])
        held.append(columns)
        return columns

    def _add_recording(self, source: Source, shot: Shot) -> None:
        if not self._chosen(shot.number):
            return
        playing = Playing(
            source.data, replace(shot, signals=self._hold(source, None, shot.signals))
        )
        self.recordings.setdefault(shot.number, []).append(playing)
        self._extend(shot.number, float(shot.time[0]), float(shot.time[-1]))
        self.simulated |= {shot.number} if shot.simulated else set()
        for name, values in shot.signals.items():
            if not np.isnan(values).all():
                self.signals[name] = None
                self.taken.setdefault(Taken(name, name), "")

    def _shot_of(self, table: Table) -> tuple[int, object]:
        """The number of a table with no shot column, and what tells it from that shot's others."""
        if table.shot is not None:
            self.taken.setdefault(Taken("shot", "the name or number of its group"), str(table))
            return table.shot, table.source
        if named := named_shot(table.source):
            self.taken.setdefault(Taken("shot", "the name of its file or folder"), str(table))
            return named
        rename = ", or put the number in the file's name" if table.source.path else ""
        self.warnings[
            f"{table.source} has no shot number, and is read as shot 0. Add a column `shot`, or "
            f"name one with {option('column', 'shot=COLUMN')}{rename}"
        ] = None
        return 0, table.source

    def _add_table(self, table: Table) -> Iterator[int]:
        plan = self._planner.plan(table)
        if "time" not in plan.bases[0]:
            listed = ", ".join(each.name for each in table.headings[:30]) or "no columns"
            raise InputError(
                f"{table}: no time column among {listed}; "
                f"add one, or name it with {option('column', 'time=COLUMN')}"
            )
        number, origin = (0, None) if "shot" in plan.bases[0] else self._shot_of(table)
        if origin and not self._chosen(number):
            return
        self.notes |= dict.fromkeys(plan.notes)
        for unread in (*table.unread, *plan.unread):
            self.unread.setdefault(unread, str(table.source))
        kinds = []
        for base in plan.bases:
            columns = sorted((role, reading.column.lower()) for role, reading in base.items())
            new = Kind(len(self.kinds), table.source, base)
            kinds.append(self.kinds.setdefault((origin, table.group, *columns), new).number)
        lost = 0
        for piece in table.pieces:
            for base, kind in zip(plan.bases, kinds, strict=True):
                lost += self._add_piece(table, unpacked(table, piece, base), base, number, kind)
            yield piece.size
        if lost:
            self.warnings[f"{table}: {lost} rows have samples but no time, and are left out"] = None

    def _add_piece(
        self, table: Table, piece: Piece, base: Mapping[str, Reading], number: int, kind: int
    ) -> int:
        """Returns how many rows with samples had no time."""
        rows, refused = take(table, piece, base)
        for name, reason in refused.items():
            self._refuse(table, name, reason)
        if "shot" not in rows:
            if "rho" not in rows and (doubt := check_one_shot(table, piece, base, rows)):
                self.warnings[doubt] = None
            rows["shot"] = np.full(len(rows["time"]), number)
        if "cause" in base:
            words = piece.cells[:, base["cause"].position]
            self.statements.append(labels.causes(rows["shot"], words))
        lost = 0
        if (untimed := np.isnan(rows["time"])).any():
            samples = [~np.isnan(rows[role][untimed]) for role in rows if role in MEASURED]
            lost = int(np.any(samples, axis=0).sum())
            rows = {role: values[~untimed] for role, values in rows.items()}
        if len(rows["time"]):
            rows["shot"] = rows["shot"].astype(np.int64)
            rows = in_order(rows)
            bounds = np.append(run_starts(rows["shot"]), len(rows["shot"]))
            shots: Array = rows["shot"][bounds[:-1]]
            chosen = np.array([self._chosen(shot) for shot in shots.tolist()])
            if chosen.any():
                wanted = np.where(chosen, shots, np.nan)
                plausibility.check_time(
                    table, base["time"], rows["time"], bounds, wanted, self.period
                )
                self._survey(table, base, rows, bounds)
                binned = {name: rows[name] for name in rows if name not in _NOT_BINNED}
                columns = self._hold(table.source, piece.part, binned)
                self._keep(Block(kind, str(table), shots, bounds, columns), rows, chosen)
        return lost

    def _refuse(self, table: Table, name: str, reason: str) -> None:
        self._refused.add(name)
        self.unread.setdefault(Unread(name, reason), str(table.source))

    def _survey(self, table: Table, base: Mapping[str, Reading], rows: Rows, bounds: Array) -> None:
        """Note what the columns are, and gather the evidence on their units."""
        shots = rows["shot"][bounds[:-1]]
        self.steps += plausibility.usual_steps(rows["shot"], rows["time"])
        is_small = plausibility.has_small_shots(rows["time"], bounds)
        if "rho" in rows:
            same_slice = (np.diff(rows["time"]) == 0) & (np.diff(rows["shot"]) == 0)
            for role in (rows.keys() & MEASURED.keys()) - {"n_edge", "t_edge"}:
                if (np.abs(np.diff(rows[role])[same_slice]) > 0).any():
                    reason = "it has several values at each time"
                    self.unread.setdefault(Unread(base[role].column, reason, role), str(table))
                    del rows[role]
        for role, first in base.items():
            for reading, used in fill_from_spares(role, first, rows, bounds):
                self.taken.setdefault(Taken(role, *reading[1:4]), str(table))
                target = MEASURED[role].unit if role in MEASURED and role in rows else ""
                if reading.factor is None:
                    refusal = units.refusal(role, reading.column, reading.unit, target)
                    self.faults.setdefault(role, f"{table}: {refusal}")
                elif target:
                    levels = plausibility.levels(rows[role], bounds, target == "W")[used]
                    readings = {**base, role: reading}
                    self.unit_check.add(table, role, readings, shots[used], levels, is_small)
        for name, values in rows.items():
            if name in self.powers:
                has = np.logical_or.reduceat(~np.isnan(values), bounds[:-1])
                self.powers[name].update(shots[has].tolist())
            if name not in self.signals and name not in _NOT_BINNED | _NOT_SIGNALS:
                self.signals |= {} if np.isnan(values).all() else {name: None}

    def _keep(self, block: Block, rows: Rows, chosen: Array) -> None:
        shots, starts, ends = block.shots, block.bounds[:-1], block.bounds[1:]
        if (said := labels.statements(rows, starts)) is not None:
            self.statements.append(said)
        if "simulated" in rows:
            self.simulated.update(shots[np.fmax.reduceat(rows["simulated"], starts) == 1].tolist())
        facts = shots, ends - starts, rows["time"][starts], rows["time"][ends - 1]
        for shot, count, start, end in zip(*(each[chosen].tolist() for each in facts), strict=True):
            self.blocks.setdefault(shot, []).append(block)
            self.row_counts[shot] += count
            self._extend(shot, start, end)

    def _extend(self, shot: int, start: float, end: float) -> None:
        earliest, latest = self.spans.get(shot, (start, end))
        self.spans[shot] = min(start, earliest), max(end, latest)
