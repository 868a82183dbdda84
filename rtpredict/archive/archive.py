"""An archive: files or tables of measured, simulated or recorded shots, seen as frames."""

import logging
from collections.abc import Collection, Iterator, Sequence, Set, ValuesView
from dataclasses import replace
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from rtpredict.archive import formats
from rtpredict.archive import labels as labelling
from rtpredict.archive.binning import Frames, bin_shots, raw_samples
from rtpredict.archive.catalogue import Catalogue, Playing
from rtpredict.archive.cells import Array
from rtpredict.archive.columns import ColumnMap
from rtpredict.archive.formats.table import Source
from rtpredict.archive.names import HEATING
from rtpredict.archive.quenches import disagreements
from rtpredict.archive.recording import recorded_setup
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import UNSAID, Floats, Label, Shot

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

    def samples(self, name: str) -> Iterator[tuple[int, Floats, Floats]]:
        """Each shot's number, with the times and values of one signal before they are binned."""
        if fault := self.fault(name):
            raise InputError(fault)
        for batch in self._batches(self.period, 1):
            if isinstance(batch, Playing):
                shot = self._recorded(batch, [name])
                present = ~np.isnan(shot.signals[name])
                yield shot.number, shot.time[present], shot.signals[name][present]
            else:
                yield from raw_samples(self.catalogue.blocks, batch, name)

    @cached_property
    def disagreements(self) -> dict[int, str]:
        """The shots whose label and current disagree, each with how."""
        if not self.labels or "ip" not in self.signals or self.fault("ip"):
            return {}
        return disagreements(self.samples("ip"), self.labels)

    def recorded_setups(self) -> list[Setup]:
        """The different set-ups under which the chosen recordings were made."""
        setups: list[Setup] = []
        for number in dict.fromkeys(self.numbers):
            for playing in self.catalogue.recordings.get(number, ()):
                if (setup := recorded_setup(playing.path)) not in setups:
                    setups.append(setup)
        return setups

    def frames(self, names: list[str]) -> Iterator[Frames]:
        """The frames of several shots at a time, with no check of units."""
        for batch in self._batches(self.period, len(names)):
            if isinstance(batch, Playing):
                shot = self._recorded(batch, names)
                bounds = np.array([0, len(shot.time)])
                yield Frames(np.array([shot.number]), bounds, shot.time, dict(shot.signals))
            else:
                yield bin_shots(self.catalogue.blocks, batch, self.period, names)

    def _shots(self, period: float, names: list[str]) -> Iterator[Shot]:
        for batch in self._batches(period, len(names)):
            if isinstance(batch, Playing):
                shot = self._recorded(batch, names)
                yield replace(shot, label_disagrees=shot.number in self.disagreements)
                continue
            frames = bin_shots(self.catalogue.blocks, batch, period, [*names, "armed"])
            columns = [(name, frames.columns[name]) for name in names]
            armed = np.nan_to_num(frames.columns["armed"], nan=UNSAID).astype(np.int8)
            if self.arming == "profile":
                armed[:] = UNSAID
            for number, (start, stop) in zip(
                frames.shots.tolist(), pairwise(frames.bounds.tolist()), strict=True
            ):
                rows = slice(start, stop)
                yield Shot(
                    number,
                    frames.time[rows],
                    armed[rows],
                    {name: values[rows] for name, values in columns},
                    self.labels.get(number),
                    number in self.catalogue.simulated,
                    number in self.disagreements,
                )

    def _recorded(self, playing: Playing, names: list[str]) -> Shot:
        """A recording's frames, just as the service accepted them."""
        shot, count = playing.shot, len(playing.shot.time)
        kept = playing.signals
        return replace(
            shot,
            armed=np.full_like(shot.armed, UNSAID) if self.arming == "profile" else shot.armed,
            signals={n: kept[n][0:count] if n in kept else np.full(count, np.nan) for n in names},
            label=self.labels.get(shot.number),
        )

    def _batches(self, period: float, width: int) -> Iterator[Playing | Array]:
        """In order, each recording, and the numbers of as many other shots as fit in memory."""
        catalogue = self.catalogue
        for recorded, run in groupby(
            dict.fromkeys(self.numbers), catalogue.recordings.__contains__
        ):
            numbers = list(run)
            if recorded:
                yield from (each for number in numbers for each in catalogue.recordings[number])
                continue
            spans = np.array([catalogue.spans[number] for number in numbers])
            rows = [catalogue.row_counts[number] for number in numbers]
            cells = np.maximum(rows, np.ptp(spans, axis=1) / period) * (width + 5)
            cuts = np.flatnonzero(np.diff(np.cumsum(cells) // BATCH_CELLS)) + 1
            yield from np.split(np.array(numbers), cuts)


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
    catalogue: Catalogue, shot_list: Source | None, listed: list[pl.DataFrame], name: str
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


def _several(given: Any) -> list[Any]:
    """One value stands for a list of one."""
    listed = isinstance(given, list | tuple | Set | Iterator | ValuesView | np.ndarray)
    return list(given) if listed else [given]


def open_archive(
    paths: object,
    machine: Machine | None = None,
    *,
    shots: int | Collection[int | range] = (),
    causes: str | Collection[str] = (),
    labels: object = None,
    columns: str | Sequence[str] = (),
    arming: Arming = "archive",
) -> Archive:
    """Read shots from a file, a folder, a pandas or Polars DataFrame or an xarray Dataset.

    `paths` is one of these, or a list of them. `machine` gives the period and a column map, and
    `columns` adds to that, as in `ip=Ipl[MA]`. `labels` is a shot list, as a file or a DataFrame.
    `causes` keeps the shots with those causes, and those with no event. With `arming="profile"` a
    column that gives the arming is ignored.
    """
    given, causes = _several(paths), _several(causes)
    shots = [shots] if isinstance(shots, int | np.integer) else list(shots)
    if not given:
        raise InputError("no archive: give at least one file, folder or table")
    column_map = ColumnMap(machine, _several(columns))
    sources = formats.find_sources(given)
    named = [str(each) for each in given if isinstance(each, str | Path)]
    named += [source.name for source in sources if not source.path]
    name = ", ".join(named) if len(named) < 4 else f"{named[0]} and {len(named) - 1} more"
    shot_list = None if labels is None else labelling.find_list(labels)
    listed = labelling.read_list(shot_list, column_map) if shot_list else []
    if shot_list and shot_list.path:  # It may lie in a folder among the shots.
        sources = [s for s in sources if not (s.folder and s.data.samefile(shot_list.path))]

    ranges = [choice for choice in shots if isinstance(choice, range)]
    single = {choice for choice in shots if not isinstance(choice, range)}
    catalogue = Catalogue(
        column_map, machine, lambda n: not shots or n in single or any(n in r for r in ranges)
    )
    catalogue.read(sources)
    _check_shots(catalogue, shots, name)
    column_map.check_used(name)
    found = _labels(catalogue, shot_list, listed, name)
    numbers = labelling.with_cause(found, causes, name) if causes else catalogue.spans
    return Archive(
        name,
        [source.path for source in [*sources, shot_list] if source and source.path],
        catalogue,
        [n for n in sorted(numbers) for _ in catalogue.recordings.get(n, [n])],
        {number: found[number] for number in numbers if number in found},
        machine.period if machine else Machine.model_fields["period"].default,
        arming,
    )
