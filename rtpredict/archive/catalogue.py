"""One pass over an archive's files: their rows, their shots, and what was taken as what."""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from rtpredict.archive import cells, formats, labels, plausibility, units
from rtpredict.archive.cells import Array
from rtpredict.archive.columns import ColumnMap, Reading
from rtpredict.archive.formats.table import Piece, Source, Table, named_shot
from rtpredict.archive.names import LABELS, MEASURED, PLACES
from rtpredict.archive.recording import read_recording
from rtpredict.archive.rows import Block, Rows, Spilled, Store, in_order, run_starts, take
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.shot import Shot

log = logging.getLogger(__name__)

_NOT_BINNED = {"shot", "simulated", *LABELS}
_NOT_SIGNALS = {"time", "rho", "armed"}


class Taken(NamedTuple):
    """What was taken as a role."""

    role: str
    column: str
    unit: str  # As stated, or empty.
    factor: float | None


class Playing(NamedTuple):
    """One recording of a shot."""

    path: Path
    shot: Shot  # Without its signals, which may be waiting on disk.
    signals: Mapping[str, Array | Spilled]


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
        self, column_map: ColumnMap, machine: Machine | None, chosen: Callable[[int], bool]
    ) -> None:
        self.blocks: dict[int, list[Block]] = {}  # By shot.
        self.recordings: dict[int, list[Playing]] = {}  # By shot, one for each playing.
        self.spans: dict[int, tuple[float, float]] = {}  # s, of each shot's first and last row.
        self.row_counts: Counter[int] = Counter()
        self.simulated: set[int] = set()
        self.statements: list[pl.DataFrame] = []
        self.signals: dict[str, None] = {}  # Those with at least one sample, in order.
        self.sources: dict[Taken, None] = {}
        self.steps: list[float] = []  # s, the usual ones of each block.
        self.notes: dict[str, None] = {}
        self.faults: dict[str, str] = {}  # Why a signal must not be used.
        self._column_map, self._machine, self._chosen = column_map, machine, chosen
        self._store = Store()
        self._kinds: dict[object, int] = {}
        self._texts: set[str] = set()
        self._verdicts: dict[Taken, dict[str, str | None]] = {}  # On the unit, by table.

    def read(self, sources: Sequence[Source]) -> None:
        with progress("Reading", sum(source.size for source in sources), "B") as advance:
            for source in sources:
                left = source.size
                with formats.naming_failures(source):
                    if source.format == "recording":
                        self._add_recording(source.data, read_recording(source.data))
                    else:
                        for table in formats.read_tables(source, self._column_map):
                            for size in self._add_table(table):
                                advance(min(size, left))
                                left -= min(size, left)
                advance(left)
        self._judge_units()
        self._settle_rivals()
        for name in self._texts:
            self.signals.pop(name, None)
            self.notes[f"{name} is not read: it holds text"] = None
        if "p_ohm" in self.signals:
            self.signals["p_input"] = None

    def _add_recording(self, path: Path, shot: Shot) -> None:
        if not self._chosen(shot.number):
            return
        kept = {name: self._store.keep(values) for name, values in shot.signals.items()}
        playing = Playing(path, replace(shot, signals={}), kept)
        self.recordings.setdefault(shot.number, []).append(playing)
        self._extend(shot.number, float(shot.time[0]), float(shot.time[-1]))
        self.simulated |= {shot.number} if shot.simulated else set()
        for name, values in shot.signals.items():
            if not np.isnan(values).all():
                self.signals[name] = None
                self.sources[Taken(name, name, "", 1)] = None

    def _add_table(self, table: Table) -> Iterator[int]:
        """Yields the size of each piece that it has read."""
        plan = self._column_map.plan(table)
        if "time" not in plan.bases[0]:
            raise InputError(
                f"{table}: no time column among {', '.join(n for n, _ in table.headings[:30])}; "
                "add one, or name it with --column time=COLUMN"
            )
        number, origin = table.shot, None
        if "shot" not in plan.bases[0]:
            named, origin = named_shot(table.source)
            number = named if number is None else number
            if not self._chosen(number):
                return
        self.notes |= dict.fromkeys(plan.notes)
        lost = 0
        for piece in table.pieces:
            for base in plan.bases:
                kind = (
                    origin,
                    table.group,
                    *sorted((r, c.column.lower()) for r, c in base.items()),
                )
                lost += self._add_piece(
                    table, piece, base, number, self._kinds.setdefault(kind, len(self._kinds))
                )
            yield piece.size
        if lost:
            log.warning("%s: %d rows have samples but no time, and are left out", table, lost)

    def _add_piece(
        self, table: Table, piece: Piece, base: Mapping[str, Reading], number: int | None, kind: int
    ) -> int:
        """Returns how many rows with samples had no time."""
        rows, texts = take(table, piece, base)
        self._texts.update(texts)
        if "shot" not in rows:
            rows["shot"] = np.full(len(rows["time"]), number)
        if "cause" in base:
            words = cells.words(piece, base["cause"].position)
            self.statements.append(labels.causes(rows["shot"], words))
        lost = 0
        if (untimed := np.isnan(rows["time"])).any():
            samples = [~np.isnan(rows[role][untimed]) for role in rows if role in MEASURED]
            lost = int(np.any(samples, axis=0).sum())
            rows = {role: values[~untimed] for role, values in rows.items()}
        if len(rows["time"]):
            rows["shot"] = rows["shot"].astype(np.int64)
            rows = in_order(rows)
            self._survey(table, base, rows)
            self._keep(str(table), rows, kind)
        return lost

    def _survey(self, table: Table, base: Mapping[str, Reading], rows: Rows) -> None:
        if steps := plausibility.usual_steps(rows["shot"], rows["time"]):
            plausibility.check_time(table, base["time"], steps[1], rows["time"].max())
            self.steps += steps
        for role, reading in base.items():
            source = Taken(role, *reading[1:])
            self.sources[source] = None
            if reading.factor is None:
                refusal = units.refusal(role, reading.column, reading.unit, MEASURED[role].unit)
                self.faults.setdefault(role, f"{table}: {refusal}")
            elif role in MEASURED and (size := plausibility.level(role, rows[role])):
                verdicts = self._verdicts.setdefault(source, {})
                if verdicts.get(str(table), "unjudged"):  # One sound piece clears a table.
                    verdicts[str(table)] = plausibility.unit_fault(role, size, base, self._machine)
        for name in rows:
            if name not in self.signals and name not in _NOT_BINNED | _NOT_SIGNALS:
                self.signals |= {} if np.isnan(rows[name]).all() else {name: None}

    def _keep(self, source: str, rows: Rows, kind: int) -> None:
        starts = run_starts(rows["shot"])
        bounds = np.append(starts, len(rows["shot"]))
        shots: Array = rows["shot"][starts]
        if not any(map(self._chosen, shots.tolist())):
            return
        if (said := labels.statements(rows, starts)) is not None:
            self.statements.append(said)
        if "simulated" in rows:
            self.simulated.update(shots[np.fmax.reduceat(rows["simulated"], starts) == 1].tolist())
        columns = {name: self._store.keep(rows[name]) for name in rows if name not in _NOT_BINNED}
        block = Block(kind, source, shots, bounds, columns)
        facts = shots, np.diff(bounds), rows["time"][starts], rows["time"][bounds[1:] - 1]
        for shot, count, start, end in zip(*(each.tolist() for each in facts), strict=True):
            if self._chosen(shot):
                self.blocks.setdefault(shot, []).append(block)
                self.row_counts[shot] += count
                self._extend(shot, start, end)

    def _extend(self, shot: int, start: float, end: float) -> None:
        earliest, latest = self.spans.get(shot, (start, end))
        self.spans[shot] = min(start, earliest), max(end, latest)

    def _judge_units(self) -> None:
        """A few odd files among sound ones are more likely failed shots than another unit."""
        for source, verdicts in self._verdicts.items():
            odd = [f"{table}: {fault}" for table, fault in verdicts.items() if fault]
            if 2 * len(odd) >= len(verdicts):
                self.faults[source.role] = odd[0]
            elif odd:
                log.warning("%s (%d of %d files)", odd[0], len(odd), len(verdicts))

    def _settle_rivals(self) -> None:
        """Two tables must not both give one signal of one shot."""
        for shot in self.recordings.keys() & self.blocks.keys():
            raise InputError(
                f"shot {shot} is in both {self.recordings[shot][0].path} and "
                f"{self.blocks[shot][0].source}; give one of them"
            )
        seen: set[Collection[int]] = set()
        for shot, blocks in self.blocks.items():
            if len(blocks) == 1 or (kinds := frozenset(block.kind for block in blocks)) in seen:
                continue
            seen.add(kinds)
            givers: dict[str, Block] = {}
            for block in blocks:
                for name in block.columns.keys() - PLACES.keys() - {"rho"}:
                    rival = givers.setdefault(name, block)
                    if rival.kind == block.kind:
                        continue
                    if name in MEASURED or name == "armed":
                        raise InputError(
                            f"{rival.source} and {block.source} both give {name} for shot {shot}. "
                            f"Choose with --column {name}=FILE/COLUMN or GROUP/COLUMN; or, if they "
                            "are different shots, put each one's number in its file's name"
                        )
                    self.signals.pop(name, None)
                    self.notes[f"{name} is not read: two tables give it for one shot"] = None
