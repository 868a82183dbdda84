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

from rtpredict.archive import consistency, formats
from rtpredict.archive import labels as labelling
from rtpredict.archive.binning import Frames, bin_shots, raw_samples
from rtpredict.archive.catalogue import Catalogue, Playing
from rtpredict.archive.cells import Array
from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats.table import Source
from rtpredict.archive.names import HEATING
from rtpredict.archive.quenches import disagreements
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine
from rtpredict.spec.shot import UNSAID, Floats, Label, Shot

log = logging.getLogger(__name__)

BATCH_CELLS = 4_000_000
MAX_WARNINGS = 20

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
        arming: Arming = "archive",
    ) -> None:
        self._name = name
        self.paths = paths  # Every file that was read.
        self.catalogue = catalogue
        self.numbers = numbers  # In order. A shot that was recorded twice is there twice.
        self.labels = labels  # Of those that have one.
        self.period = catalogue.period
        self.arming = arming
        self.signals = list(catalogue.signals)
        self.recordings = [
            playing.path
            for number in dict.fromkeys(numbers)
            for playing in catalogue.recordings.get(number, ())
        ]
        faults, withheld, self._cautions = catalogue.unit_check.verdicts(set(numbers))
        self.faults = faults | catalogue.faults  # By signal, why it must not be used.
        # By shot and signal, why the signal is left out of that shot alone.
        self.withheld: dict[int, dict[str, str]] = withheld
        self._summed = consistency.summed_shots(catalogue)
        for shot in withheld.keys() & self._summed:
            if "p_ohm" in withheld[shot]:
                withheld[shot]["p_input"] = withheld[shot]["p_ohm"]
        self._heating = consistency.heating_caution(catalogue, numbers)
        self._warned: set[str] = set()

    def __str__(self) -> str:
        return self._name

    def _behind(self, signals: Collection[str]) -> list[str]:
        """These signals, and the parts from which any of them is summed."""
        return [*signals, *(HEATING if "p_input" in signals and self._summed else ())]

    def fault(self, signal: str) -> str | None:
        """Why a signal that the archive has must not be used: its unit is in doubt."""
        return next(filter(None, map(self.faults.get, self._behind([signal]))), None)

    def cautions(self, signals: Collection[str]) -> list[str]:
        """What anyone who uses these signals must know."""
        found = [self._cautions.get(name) for name in self._behind(signals)]
        found.append(self._heating if "p_input" in signals else None)
        found.append(consistency.density_caution(self.catalogue) if "n_e" in signals else None)
        return list(dict.fromkeys(filter(None, found)))

    def _check(self, signals: Collection[str]) -> None:
        if faults := dict.fromkeys(filter(None, map(self.fault, signals))):
            raise InputError("\n".join(faults))
        for caution in self.cautions(signals):
            if caution not in self._warned:
                self._warned.add(caution)
                log.warning("%s", caution)

    def shots(
        self,
        period: float | None = None,
        signals: Collection[str] | None = None,
        *,
        if_sound: Collection[str] = (),
        check_labels: bool = False,
    ) -> Iterator[Shot]:
        """The shots as frames, a batch at a time, with all the signals or those that are named.

        The signals of `if_sound` are added unless their unit is in doubt, and with no warning.
        `check_labels` marks the shots whose current contradicts their label, as a score needs.
        """
        names = [name for name in self.signals if signals is None or name in signals]
        self._check(names)
        names = [n for n in self.signals if n in names or (n in if_sound and not self.fault(n))]
        return self._shots(period or self.period, names, check_labels)

    def samples(self, name: str) -> Iterator[tuple[int, Floats, Floats]]:
        """Each shot's number, with the times and values of one signal before they are binned."""
        self._check([name])
        for batch in self._batches(self.period, 1):
            yield from self._samples(batch, name)

    def _samples(self, batch: Playing | Array, name: str) -> Iterator[tuple[int, Floats, Floats]]:
        if isinstance(batch, Playing):
            shot = self._recorded(batch, [name])
            present = ~np.isnan(shot.signals[name])
            yield shot.number, shot.time[present], shot.signals[name][present]
            return
        for number, time, values in raw_samples(self.catalogue.blocks, batch, name):
            kept = slice(0 if name in self.withheld.get(number, ()) else None)
            yield number, time[kept], values[kept]

    def _disagreements(self, batch: Playing | Array) -> dict[int, str]:
        if not self.labels or "ip" not in self.signals or self.fault("ip"):
            return {}
        self._check(["ip"])
        return disagreements(self._samples(batch, "ip"), self.labels)

    @cached_property
    def disagreements(self) -> dict[int, str]:
        """The shots whose label and current disagree, each with how."""
        batches = self._batches(self.period, 1)
        return {shot: how for batch in batches for shot, how in self._disagreements(batch).items()}

    def frames(self, names: list[str]) -> Iterator[Frames]:
        """The frames of several shots at a time, with no check of units."""
        for batch in self._batches(self.period, len(names)):
            if isinstance(batch, Playing):
                shot = self._recorded(batch, names)
                bounds = np.array([0, len(shot.time)])
                yield Frames(np.array([shot.number]), bounds, shot.time, dict(shot.signals))
            else:
                yield bin_shots(self.catalogue.blocks, batch, self.period, names)

    def _shots(self, period: float, names: list[str], check_labels: bool) -> Iterator[Shot]:
        for batch in self._batches(period, len(names)):
            disputed = self._disagreements(batch) if check_labels else {}
            if isinstance(batch, Playing):
                shot = self._recorded(batch, names)
                yield replace(shot, label_disagrees=shot.number in disputed)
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
                withheld = tuple(name for name in self.withheld.get(number, ()) if name in names)
                for name in withheld:
                    frames.columns[name][rows] = np.nan
                yield Shot(
                    number,
                    frames.time[rows],
                    armed[rows],
                    {name: values[rows] for name, values in columns},
                    self.labels.get(number),
                    number in self.catalogue.simulated,
                    number in disputed,
                    withheld,
                )

    def _recorded(self, playing: Playing, names: list[str]) -> Shot:
        """A recording's frames, just as the service accepted them."""
        shot, count = playing.shot, len(playing.shot.time)
        kept = {name: shot.signals[name] for name in shot.signals if name in names}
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


def _labels(
    catalogue: Catalogue, shot_list: Source | None, listed: list[pl.DataFrame], name: str
) -> dict[int, Label]:
    times = np.array(list(catalogue.spans.values()))
    spans = pl.DataFrame({"shot": list(catalogue.spans), "start": times[:, 0], "end": times[:, 1]})
    said = labelling.combine(catalogue.statements, listed) if shot_list else catalogue.statements
    labels, warnings = labelling.settle(
        said, spans, lambda shot: shot_list or catalogue.blocks[shot][0].source
    )
    if shot_list and not any(each["shot"].is_in(list(catalogue.spans)).any() for each in listed):
        warnings.append(f"{shot_list} labels none of the chosen shots of {name}")
    elif shot_list and not labels and not warnings:
        warnings.append(f"{shot_list} says of no chosen shot of {name} whether it disrupts")
    catalogue.warnings |= dict.fromkeys(warnings)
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
    column that gives the arming is ignored, and with `labels=False` so are the archive's labels.
    """
    given, causes = _several(paths), _several(causes)
    shots = [shots] if isinstance(shots, int | np.integer) else list(shots)
    if not given:
        raise InputError("no archive: give at least one file, folder or table")
    column_map = ColumnMap(machine, _several(columns))
    sources, passed_over = formats.find_sources(given)
    named = [str(each) for each in given if isinstance(each, str | Path)]
    named += [source.name for source in sources if not source.path]
    name = ", ".join(named) if len(named) < 4 else f"{named[0]} and {len(named) - 1} more"
    shot_list = None if labels is None or labels is False else labelling.find_list(labels)
    listed = labelling.read_list(shot_list, column_map) if shot_list else []
    if shot_list and shot_list.path:  # It may lie in a folder among the shots.
        sources = [s for s in sources if not (s.folder and s.data.samefile(shot_list.path))]

    ranges = [choice for choice in shots if isinstance(choice, range)]
    single = {choice for choice in shots if not isinstance(choice, range)}

    def chosen(number: int) -> bool:
        return not shots or number in single or any(number in each for each in ranges)

    catalogue = Catalogue(column_map, machine, chosen)
    catalogue.read(sources)
    if column := consistency.locked_mode_column(catalogue):
        rivals = dict.fromkeys(
            each.column for each in catalogue.taken if each.role == "locked_mode"
        )
        catalogue = Catalogue(column_map, machine, chosen, {"locked_mode": column})
        catalogue.read(sources)
        kept = next(each.column for each in catalogue.taken if each.role == "locked_mode")
        catalogue.warnings[
            f"{name} has the locked mode as {' and as '.join(rivals)}, which may differ in scale, "
            f"so only {kept} is used; choose another with {option('column', 'locked_mode=COLUMN')}"
        ] = None
    catalogue.unread |= {each: name for each in passed_over if each.name != str(shot_list)}
    consistency.settle_rivals(catalogue)
    consistency.check_shots(catalogue, shots, name)
    column_map.check_used(name)
    consistency.check_unconverted(catalogue)
    consistency.report_unread(catalogue)
    found = {} if labels is False else _labels(catalogue, shot_list, listed, name)
    for warning in list(catalogue.warnings)[:MAX_WARNINGS]:
        log.warning("%s", warning)
    if len(catalogue.warnings) > MAX_WARNINGS:
        log.warning("and %d more warnings", len(catalogue.warnings) - MAX_WARNINGS)
    numbers = labelling.with_cause(found, causes, name) if causes else catalogue.spans
    return Archive(
        name,
        [source.path for source in [*sources, shot_list] if source and source.path],
        catalogue,
        [n for n in sorted(numbers) for _ in catalogue.recordings.get(n, [n])],
        {number: found[number] for number in numbers if number in found},
        arming,
    )
