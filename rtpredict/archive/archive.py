"""An archive: files of measured, simulated or recorded shots, seen as frames."""

import logging
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from rtpredict.archive import files
from rtpredict.archive import labels as labelling
from rtpredict.archive.binning import Frames, bin_shots
from rtpredict.archive.catalogue import Catalogue
from rtpredict.archive.columns import ColumnMap
from rtpredict.archive.names import HEATING
from rtpredict.archive.rows import Block
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.shot import UNSAID, Label, Shot

log = logging.getLogger(__name__)

MAX_SHOT_TIME = 4000  # s
MAX_SHOT_ROWS = 50_000_000
BATCH_CELLS = 4_000_000

Arming = Literal["archive", "profile"]


class Archive:
    """The chosen shots of some files. `open_archive` makes one."""

    def __init__(
        self,
        name: str,
        paths: list[Path],
        catalogue: Catalogue,
        numbers: list[int],
        labels: dict[int, Label],
        period: float,
        arming: Arming = "archive",
    ) -> None:
        self._name = name
        self.paths = paths  # Every file that was read.
        self.catalogue = catalogue
        self.numbers = numbers  # In order. A shot that was recorded twice is there twice.
        self.labels = labels  # Of those that have one.
        self.period = period
        self.arming = arming
        self.signals = list(catalogue.signals)

    def __str__(self) -> str:
        return self._name

    def fault(self, signal: str) -> str | None:
        """Why a signal that the archive has must not be used: its unit is in doubt."""
        faults = self.catalogue.faults
        summed = signal == "p_input" and not any(s.role == signal for s in self.catalogue.sources)
        return next(
            (faults[name] for name in (HEATING if summed else [signal]) if name in faults), None
        )

    def shots(
        self, period: float | None = None, signals: Collection[str] | None = None
    ) -> Iterator[Shot]:
        """The shots as frames, a batch at a time, with all the signals or those that are named."""
        names = [name for name in self.signals if signals is None or name in signals]
        if faults := dict.fromkeys(filter(None, map(self.fault, names))):
            raise InputError("\n".join(faults))
        return self._shots(period or self.period, names)

    def _shots(self, period: float, names: list[str]) -> Iterator[Shot]:
        for frames in self.batches(period, names):
            columns = [(name, frames.columns[name]) for name in names]
            armed = np.nan_to_num(frames.columns["armed"], nan=UNSAID).astype(np.int8)
            if self.arming == "profile":
                armed[:] = UNSAID
            bounds = frames.bounds.tolist()
            for number, start, stop in zip(frames.shots.tolist(), bounds, bounds[1:], strict=False):
                own = slice(start, stop)
                yield Shot(
                    number,
                    frames.time[own],
                    armed[own],
                    {name: values[own] for name, values in columns},
                    self.labels.get(number),
                    number in self.catalogue.simulated,
                )

    def batches(self, period: float, names: list[str]) -> Iterator[Frames]:
        """The frames of several shots at a time, with no check of units."""
        catalogue, names = self.catalogue, [*names, "armed"]
        for recorded, run in groupby(
            dict.fromkeys(self.numbers), catalogue.recordings.__contains__
        ):
            if recorded:
                for number in run:
                    yield from (_recorded(each, names) for each in catalogue.recordings[number])
                continue
            shots = np.array(list(run))
            spans = np.array([catalogue.spans[number] for number in shots.tolist()])
            rows = [catalogue.row_counts[number] for number in shots.tolist()]
            cells = np.maximum(rows, np.ptp(spans, axis=1) / period) * (len(names) + 4)
            cuts = np.flatnonzero(np.diff(np.cumsum(cells) // BATCH_CELLS)) + 1
            for batch in np.split(shots, cuts):
                blocks = {id(b): b for number in batch.tolist() for b in catalogue.blocks[number]}
                yield bin_shots(blocks.values(), batch, period, names)


def _recorded(block: Block, names: list[str]) -> Frames:
    """A recording's frames, just as the service accepted them."""
    rows = block.rows(block.shots, ["time", *names])
    columns = {name: rows.get(name, np.full(len(rows["time"]), np.nan)) for name in names}
    return Frames(block.shots, block.bounds, rows["time"], columns)


def _check_shots(catalogue: Catalogue, wanted: Collection[int | range], name: str) -> None:
    for choice in wanted:
        if isinstance(choice, range):
            if not any(number in choice for number in catalogue.spans):
                raise InputError(f"{name} has no shot from {choice.start} to {choice.stop - 1}")
        elif choice not in catalogue.spans:
            raise InputError(f"{name} has no shot {choice}; `rtpredict inspect` lists its shots")
    if not catalogue.spans:
        raise InputError(f"{name}: there are no rows with a time")
    for number, rows in catalogue.row_counts.items():
        start, end = catalogue.spans[number]
        if max(-start, end, end - start) > MAX_SHOT_TIME:
            raise InputError(
                f"{catalogue.blocks[number][0].source}: shot {number} runs from {start:g} to "
                f"{end:g} s, and the limit is {MAX_SHOT_TIME} s; give plasma time, state its unit "
                "as in --column 'time=[ms]', or remove a stray row"
            )
        if rows > MAX_SHOT_ROWS:
            raise InputError(
                f"{catalogue.blocks[number][0].source}: shot {number} has {rows:,} rows, and the "
                f"limit is {MAX_SHOT_ROWS:,}; keep fewer samples"
            )


def _labels(
    catalogue: Catalogue, shot_list: Path | None, listed: list[pl.DataFrame], name: str
) -> dict[int, Label]:
    times = np.array(list(catalogue.spans.values()))
    spans = pl.DataFrame({"shot": list(catalogue.spans), "start": times[:, 0], "end": times[:, 1]})
    said = labelling.combine(catalogue.statements, listed) if shot_list else catalogue.statements
    labels, untimed = labelling.settle(
        said, spans, lambda number: shot_list or catalogue.blocks[number][0].source
    )
    if untimed:
        log.warning(
            "%s: %d shots disrupt at a time that is not given, so they have no label",
            shot_list or name,
            untimed,
        )
    elif shot_list and not labels:
        log.warning("%s labels none of the chosen shots of %s", shot_list, name)
    return labels


def open_archive(
    paths: str | Path | Sequence[str | Path],
    machine: Machine | None = None,
    *,
    shots: Collection[int | range] = (),
    causes: Collection[str] = (),
    labels: str | Path | None = None,
    columns: Sequence[str] = (),
    arming: Arming = "archive",
) -> Archive:
    """Read files or folders of shots.

    `machine` gives the period and a column map, and `columns` adds to that, as in `ip=Ipl[MA]`.
    `labels` is a shot list. `causes` keeps the shots with those causes, and those with no event.
    With `arming="profile"` a column that gives the arming is ignored.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    if not given:
        raise InputError("no archive: give at least one file or folder")
    name = ", ".join(map(str, given)) if len(given) < 4 else f"{given[0]} and {len(given) - 1} more"
    column_map = ColumnMap(machine, columns)
    sizes = files.find_files(given)
    shot_list = None if labels is None else Path(labels)
    listed = labelling.read_list(shot_list, column_map) if shot_list else []
    if shot_list:  # It may lie in a folder among the shots.
        sizes = {p: size for p, size in sizes.items() if p in given or not p.samefile(shot_list)}

    ranges = [choice for choice in shots if isinstance(choice, range)]
    single = {choice for choice in shots if not isinstance(choice, range)}
    catalogue = Catalogue(
        column_map, machine, lambda n: not shots or n in single or any(n in r for r in ranges)
    )
    catalogue.read(sizes)
    _check_shots(catalogue, shots, name)
    column_map.check_used(name)
    found = _labels(catalogue, shot_list, listed, name)
    numbers = labelling.with_cause(found, list(causes), name) if causes else catalogue.spans
    return Archive(
        name,
        [*sizes, *([shot_list] if shot_list else [])],
        catalogue,
        [n for n in sorted(numbers) for _ in catalogue.recordings.get(n, [n])],
        {number: found[number] for number in numbers if number in found},
        machine.period if machine else Machine.model_fields["period"].default,
        arming,
    )
