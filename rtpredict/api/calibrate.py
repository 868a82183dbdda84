"""`rtpredict.calibrate`."""

from collections import ChainMap
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from rtpredict.analysis import calibration
from rtpredict.analysis.short_shots import suited_to_shots
from rtpredict.api.display import Block, Result
from rtpredict.api.keywords import verb
from rtpredict.api.read import Source, read_source
from rtpredict.spec.documents import save
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.files import OutputKind, output_file
from rtpredict.spec.machine import Machine, load_machine, new_machine, profile_of
from rtpredict.spec.setup import named_model
from rtpredict.spec.verbs import CalibrateOptions, ProfileOptions

PROFILE = OutputKind("a profile from `rtpredict calibrate`", tag="profile", comment="# {}")
UNNAMED = "machine"


def _refuse_losses(path: Path, profile: Machine, stated: Collection[str] = ()) -> None:
    """A user may have typed values into the profile that is about to be replaced."""
    lost: list[str] = []
    with suppress(InputError):  # It may be no profile at all.
        lost = calibration.dropped(load_machine(path.absolute()), profile)
    if lost := [field for field in lost if field not in stated]:
        raise InputError(
            f"{path} would lose its {', '.join(lost)}; amend it with {option('machine', path)}, or "
            f"start afresh with {option('force', True)}"
        )


@dataclass(frozen=True, repr=False)
class Calibrated(Result):
    """A machine profile. Any verb takes this as its `machine`."""

    machine: Machine
    path: Path | None = None  # Where it was written.

    @property
    def summary(self) -> dict[str, Any]:
        """The fields of the profile."""
        return self.machine.model_dump(mode="json", exclude_none=True)

    @property
    def table(self) -> pl.DataFrame:
        """A row a quantity, with its typical value or its range."""
        rows: list[Any] = [(name, x, None, None) for name, x in self.machine.typical.items()]
        rows += [(name, None, *span) for name, span in self.machine.ranges.items()]
        schema = {"quantity": pl.String} | dict.fromkeys(("typical", "low", "high"), pl.Float64)
        return pl.DataFrame(rows, schema=schema, orient="row")

    def save(self, path: str | Path, *, force: bool = False) -> None:
        if not force:
            _refuse_losses(Path(path), self.machine)
        with output_file(path, PROFILE, force=force) as draft:
            save(self.machine, draft)

    def as_json(self) -> dict[str, Any]:
        return {"summary": self.summary}

    def blocks(self) -> list[Block]:
        profile = self.machine
        start = f"Wrote {self.path}, the" if self.path else "The"
        rows = [
            [name, *("" if x is None else f"{x:g}" for x in values)]
            for name, *values in self.table.rows()
        ]
        slow = ", ".join(f"{name} ({x * 1e3:g} ms)" for name, x in profile.sample_interval.items())
        return [
            f"{start} profile of {profile.name}. {profile.source}",
            [["Quantity", "Typical", "Low", "High"], *rows] if rows else "",
            slow and f"These signals are slower than the frames: {slow}.",
            f"It has the usual range, starting size and longest standstill of "
            f"{len(profile.learnt)} signals, which `rtpredict limits` prints.",
            f"An alarm is good {profile.mitigation_time * 1e3:g} to "
            f"{profile.prediction_time * 1e3:g} ms ahead. Shots cannot show that, so state it with "
            f"{option('mitigation_time')} and {option('prediction_time')}.",
        ]


@verb("machine", "model")
def calibrate(source: Source, options: CalibrateOptions) -> Calibrated:
    """Make a machine profile from a machine's shots. It needs no disruptions.

    Without `output` nothing is written.
    """
    path, machine, force = options.output, options.machine, options.force
    stated = options.given(ProfileOptions)
    blank: dict[str, Any] = {
        "format_version": 1,
        "name": path.stem if path else UNNAMED,
        "source": "",
    }
    known = blank if machine is None else profile_of(machine).model_dump(exclude_unset=True)
    models = [named_model(given)[1] for given in options.model]
    # A model's own formulas are needed to find the ranges of its inputs.
    formulas = [model.conditions.derived for model in models if model.conditions]
    derived = dict(ChainMap(known.get("derived", {}), *formulas))
    start = new_machine(known | stated | {"derived": derived}, "the profile")
    inputs = [part for model in models for part in model.scaled_inputs]
    has_window = machine is not None or "prediction_time" in stated
    archive = read_source(source, start, options).archive
    start = suited_to_shots(archive, start)
    profile = calibration.calibrate(archive, start, inputs, has_window=has_window)
    if path:
        if not force:
            _refuse_losses(path, profile, stated)
        # What was typed into a profile that is being amended is kept, so it may have been edited.
        is_amended = isinstance(machine, str | Path) and Path(machine).resolve() == path.resolve()
        read = [*archive.paths, *(Path(x) for x in options.model if isinstance(x, str | Path))]
        with output_file(path, PROFILE, force=force or is_amended, inputs=read) as draft:
            save(profile, draft)
    return Calibrated(profile, path)
