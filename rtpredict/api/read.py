"""`rtpredict.read`, and the opening of a source of shots, which every verb does."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import polars as pl

from rtpredict.api.display import Block, Result
from rtpredict.api.keywords import verb
from rtpredict.archive import Archive, open_archive
from rtpredict.archive.writing import frame_table
from rtpredict.spec.machine import Machine, profile_of
from rtpredict.spec.options import Options, ShotOptions
from rtpredict.spec.shot import Label
from rtpredict.spec.verbs import SourceOptions

# A path, several paths, a pandas or Polars DataFrame, an xarray Dataset, or what `read` returned.
Source = Any


def read_source(source: Source, machine: Machine | None, options: Options) -> "Shots":
    """Those of the `options` that choose shots are added to any with which it was read before."""
    given = options.given(ShotOptions)
    if isinstance(source, Shots):
        if not given and machine == source.machine:
            return source
        source, given = source.source, source.choice.given() | given
    choice = ShotOptions.of(given)
    # Labels may be what `label` or `read` returned.
    labels = getattr(choice.labels, "shots", None) if isinstance(choice.labels, Result) else None
    archive = open_archive(
        source,
        machine,
        shots=choice.shot,
        causes=choice.cause,
        labels=choice.labels if labels is None else labels,
        columns=choice.column,
        arming=choice.arming,
    )
    return Shots(archive, source, machine, choice)


def profile_if_any(machine: Any) -> Machine | None:
    return None if machine is None else profile_of(machine)


@dataclass(frozen=True, repr=False)
class Shots(Result):
    """Shots as the engine would get them. Any verb takes this as its source."""

    archive: Archive
    source: Source
    machine: Machine | None
    choice: ShotOptions

    @cached_property
    def frames(self) -> pl.DataFrame:
        """A row a frame, with each signal under its own name and in its own unit."""
        return frame_table(self.archive.shots())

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


@verb("machine")
def read(source: Source, options: SourceOptions) -> Shots:
    """Read shots as the engine would get them, with `frames` and `shots` as Polars tables.

    `source` is a path, several paths, a pandas or Polars DataFrame, or an xarray Dataset. `machine`
    gives the period of the frames and a map of the columns. `columns` may be a dictionary, such as
    {"ip": "Ipl[MA]", "time": "[ms]"}.
    """
    return read_source(source, profile_if_any(options.machine), options)
