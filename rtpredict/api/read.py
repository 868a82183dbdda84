"""`rtpredict.read`, and the opening of a source of shots, which every verb does."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, TypedDict, Unpack, get_args

import numpy as np
import polars as pl

from rtpredict.api.display import Block, Result
from rtpredict.api.keywords import require_choice, several, verb
from rtpredict.archive import Archive, open_archive
from rtpredict.archive.archive import Arming
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine, Profile, profile_of
from rtpredict.spec.shot import UNSAID, Label

# A path, several paths, a pandas or Polars DataFrame, an xarray Dataset, or what `read` returned.
Source = Any


class Choice(TypedDict, total=False):
    """The keywords of every verb that say which shots to read, and how."""

    shots: int | str | Iterable[int | str | range] | None  # Numbers, or ranges such as "100-199".
    causes: str | Iterable[str] | None  # Of the shots that disrupt, only those with these causes.
    labels: Any  # A shot list with disruption times, in place of the source's own.
    columns: str | Iterable[str] | Mapping[str, str] | None  # "ip=Ipl[MA]", or {"ip": "Ipl[MA]"}.
    arming: Arming  # "profile" ignores a column that gives the arming.


def _shot_choice(given: Any) -> int | range:
    try:
        if isinstance(given, str):
            first, dash, last = given.partition("-")
            return range(int(first), int(last) + 1) if dash else int(first)
        return given if isinstance(given, range) else operator.index(given)
    except (TypeError, ValueError):
        raise InputError(
            f"{option('shot', given)}: give a number, or a range such as 100-199"
        ) from None


def open_source(source: Source, machine: Machine | None, **choice: Unpack[Choice]) -> Archive:
    if unknown := choice.keys() - Choice.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if isinstance(source, Shots):
        if not choice and machine == source.machine:
            return source.archive
        source, choice = source.source, source.choice | choice
    columns, arming = choice.get("columns"), choice.get("arming") or "archive"
    require_choice("arming", arming, get_args(Arming))
    if isinstance(columns, Mapping):
        columns = [f"{signal}={column}" for signal, column in columns.items()]
    labels = choice.get("labels")
    if isinstance(labels, Result):  # What `label` or `read` returned.
        labels = getattr(labels, "shots", labels)
    return open_archive(
        source,
        machine,
        shots=[_shot_choice(given) for given in several(choice.get("shots"))],
        causes=several(choice.get("causes")),
        labels=labels,
        columns=several(columns),
        arming=arming,
    )


def usable_signals(archive: Archive) -> list[str]:
    """All of its signals but those whose unit is in doubt."""
    return [name for name in archive.signals if not archive.fault(name)]


@dataclass(frozen=True, repr=False)
class Shots(Result):
    """Shots as the engine would get them. Any verb takes this as its source."""

    archive: Archive
    source: Source
    machine: Machine | None
    choice: Choice

    @cached_property
    def frames(self) -> pl.DataFrame:
        """A row a frame, with each signal under its own name and in its own unit."""
        parts = [
            pl.DataFrame(
                {"shot": np.full(len(shot.time), shot.number), "time": shot.time}
                | {"armed": shot.armed, **shot.signals},
                nan_to_null=True,
            )
            for shot in self.archive.shots()
        ]
        armed = pl.when(pl.col("armed") != UNSAID).then(pl.col("armed") == 1)
        return pl.concat(parts, rechunk=True).with_columns(armed=armed)

    @cached_property
    def shots(self) -> pl.DataFrame:
        """A row a shot, with its label. `disrupted` is null in a shot that has no label."""
        rows = [
            {"shot": number, "disrupted": label and label.disruption_time is not None}
            | asdict(label or Label())
            for number in self.archive.numbers
            for label in [self.archive.labels.get(number)]
        ]
        kinds = {"shot": pl.Int64, "disrupted": pl.Boolean, "cause": pl.String}
        names = ["shot", "disrupted", *asdict(Label())]
        return pl.DataFrame(rows, schema={name: kinds.get(name, pl.Float64) for name in names})

    @property
    def summary(self) -> dict[str, Any]:
        disrupted = self.shots["disrupted"]
        return {
            "shots": len(disrupted),
            "disrupted": disrupted.sum(),
            "unlabelled": disrupted.null_count(),
            "period": self.archive.period,
            "signals": self.archive.signals,
        }

    def as_json(self) -> dict[str, Any]:
        return {"summary": self.summary, "shots": self.shots.to_dicts()}

    def blocks(self) -> list[Block]:
        counts = "{shots} shots, of which {disrupted} disrupt and {unlabelled} have no label"
        faults = dict.fromkeys(filter(None, map(self.archive.fault, self.archive.signals)))
        return [
            f"{self.archive}: {counts.format(**self.summary)}, in frames of "
            f"{self.archive.period * 1e3:g} ms.\nSignals: {', '.join(self.archive.signals)}.",
            *faults,
        ]


@verb
def read(source: Source, machine: Profile | None = None, **choice: Unpack[Choice]) -> Shots:
    """Read shots as the engine would get them, with `frames` and `shots` as Polars tables.

    `source` is a path, several paths, a pandas or Polars DataFrame, or an xarray Dataset. `machine`
    gives the period of the frames and a map of the columns. Every verb also takes these keywords:

    shots    Only these shots: numbers, ranges, or text such as "100-199".
    causes   Of the shots that disrupt, only those with these causes.
    labels   A shot list with disruption times, in place of the source's own.
    columns  Where signals are and in what units, as in {"ip": "Ipl[MA]", "time": "[ms]"}.
    arming   "profile" ignores a column that gives the arming, so that the profile's rule arms.
    """
    profile = None if machine is None else profile_of(machine)
    archive = open_source(source, profile, **choice)
    if isinstance(source, Shots):
        source, choice = source.source, source.choice | choice
    return Shots(archive, source, profile, choice)
