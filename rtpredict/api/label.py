"""`rtpredict.label`."""

import logging
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rtpredict.api.display import Block, Result
from rtpredict.api.keywords import verb
from rtpredict.api.read import Source, profile_if_any, read_source
from rtpredict.archive.quenches import BORDERLINE, Samples, disagreement, endings
from rtpredict.archive.writing import TABLE_ENDINGS, write_table
from rtpredict.physics.currents import PHASES, is_sample
from rtpredict.physics.quench import Ending
from rtpredict.report.tables import counted, listed
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.files import OutputKind, output_file
from rtpredict.spec.options import ShotOptions
from rtpredict.spec.verbs import LabelOptions

log = logging.getLogger(__name__)

MADE_BY = "rule (rtpredict label)"
FORMAT_VERSION = 1
SHOT_LIST = OutputKind("a shot list from `rtpredict label`", endings=TABLE_ENDINGS, tag="labels")
COLUMNS: dict[str, Any] = {
    "shot": pl.Int64,
    "disrupted": pl.Int8,  # Null if the current does not tell, so that the shot has no label.
    "disruption_time": pl.Float64,  # s
    "phase": pl.String,
    "quench_current": pl.Float64,  # A
    "quench_rate": pl.Float64,  # A/s
    "quench_duration": pl.Float64,  # s
    "remark": pl.String,
    "made_by": pl.String,
    "format_version": pl.Int8,
}
# The values of the column `remark`, with what the command says of the shots that have them.
REMARKS = {
    "no plasma": "with no label, because the current is absent or only noise",
    "cut off": "with no label, because the record ends while the current is high",
    "filled": "with no label, because the current jumps to a fill value such as exactly 0. That "
    "may be a lost signal or a quench",
    "gap": "with no label, because the current falls in a gap between its samples",
    "borderline": "with an uncertain label, because the fall is close to the slowest quench",
    "restrike": "labelled disruptive at the first quench, though a second plasma follows",
    "ends in ramp-down": "labelled quiet, but the record ends before the ramp-down does",
    "small quench": "labelled quiet, but the last 30% or less of the current is lost quickly",
    "ends in quench": "labelled disruptive. The record ends during the quench, so the rate is that "
    "of its first part",
    "unresolved": "labelled disruptive. The quench is too fast for the samples, so its rate is a "
    "lower limit",
}


def _remark(ending: Ending, samples: Samples) -> str | None:
    if ending.kind == "cut off":
        _, time, current = samples
        return "filled" if not is_sample(current[time > ending.end_time]).all() else "cut off"
    if ending.kind not in ("quench", "ramp-down"):
        return ending.kind
    if 1 / BORDERLINE < ending.speed < BORDERLINE:
        return "borderline"
    if ending.kind == "ramp-down":
        if ending.speed > 1:
            return "small quench"
        return None if ending.complete else "ends in ramp-down"
    if ending.restrikes:
        return "restrike"
    if not ending.complete:
        return "ends in quench"
    return "unresolved" if ending.current / ending.rate < 2 * ending.step else None


def _row(samples: Samples, ending: Ending) -> dict[str, Any]:
    row = {
        "shot": samples[0],
        "disrupted": {"quench": 1, "ramp-down": 0}.get(ending.kind),
        "remark": _remark(ending, samples),
        "made_by": MADE_BY,
        "format_version": FORMAT_VERSION,
    }
    if ending.kind != "quench":
        return row
    return row | {
        "disruption_time": round(ending.time, 7),
        "phase": ending.phase,
        "quench_current": float(f"{ending.current:.4g}"),
        "quench_rate": float(f"{ending.rate:.3g}"),
        "quench_duration": float(f"{ending.current / ending.rate:.3g}"),
    }


def _with_real_zeros(samples: Samples) -> Samples:
    number, time, current = samples
    return number, time, np.where(current == 0, np.finfo(np.float32).tiny, current)


@dataclass(frozen=True, repr=False)
class Labels(Result):
    """A shot list that was made by rule. Any verb takes this as its `labels`."""

    shots: pl.DataFrame  # A row a shot, as in the file.
    disagreements: dict[int, str]  # With the labels that the source already had.
    path: Path | None = None  # Where it was written.

    @property
    def summary(self) -> dict[str, Any]:
        kinds, phases = Counter(self.shots["disrupted"]), Counter(self.shots["phase"])
        return {
            "made_by": MADE_BY,
            "shots": len(self.shots),
            "disruptive": kinds[1],
            "quiet": kinds[0],
            "unlabelled": kinds[None],
            "phases": {phase: phases[phase] for phase in PHASES},
            "median_quench_duration": self.shots["quench_duration"].median(),
            "disagreements": {str(shot): why for shot, why in self.disagreements.items()},
        }

    def save(self, path: str | Path, *, force: bool = False) -> None:
        with output_file(path, SHOT_LIST, force=force) as draft:
            write_table(self.shots.lazy(), draft, SHOT_LIST.mark)

    def as_json(self) -> dict[str, Any]:
        return {"summary": self.summary, "shots": self.shots.to_dicts()}

    def blocks(self) -> list[Block]:
        summary = self.summary
        heading = f"Wrote {self.path}: " if self.path else ""
        heading += (
            "{shots} shots, labelled by rule from their current: {disruptive} disruptive, {quiet} "
            "quiet and {unlabelled} with no label."
        ).format(**summary)
        if summary["disruptive"]:
            phases = ", ".join(f"{name} {count}" for name, count in summary["phases"].items())
            heading += (
                f"\nQuenches by phase: {phases}. The median quench takes "
                f"{summary['median_quench_duration'] * 1e3:.3g} ms."
            )
        remarks = [
            f"{counted(len(numbers))} {meaning}: {listed(numbers)}"
            for name, meaning in REMARKS.items()
            if (numbers := self.shots.filter(remark=name)["shot"].to_list())
        ]
        if "filled" in self.shots["remark"]:
            remarks.append(
                f"If this archive stores 0 once the plasma has ended, give "
                f"{option('real_zeros', True)}."
            )
        if numbers := list(self.disagreements):
            remarks.append(
                f"{counted(len(numbers))} whose label in the archive disagrees with the current: "
                f"{listed(numbers)}"
            )
        return [heading, "\n".join(remarks)]


@verb("machine")
def label(source: Source, options: LabelOptions) -> Labels:
    """Label shots by rule, from the quench of their plasma current.

    The result has `summary`, the Polars table `shots` and `save`. Any verb takes it as `labels`.
    `machine` only gives a map of the columns. Without `output` nothing is written.
    """
    profile, path = profile_if_any(options.machine), options.output
    try:
        archive = read_source(source, profile, options).archive
    except InputError as error:
        # Faulty labels are a reason to make new ones. Any other fault is raised again here.
        unlabelled = ShotOptions.of(options.given(ShotOptions) | {"labels": False})
        archive = read_source(source, profile, unlabelled).archive
        log.warning("the archive's own labels are ignored: %s", error)
    if "ip" not in archive.signals:
        raise InputError(
            f"{archive} has no plasma current, from which labels are made; name its column, as in "
            f"{option('column', 'ip=Ipl[MA]')}"
        )
    writing = path and output_file(path, SHOT_LIST, force=options.force, inputs=archive.paths)
    with writing or nullcontext() as draft:
        rows, doubts = {}, {}
        currents = archive.samples("ip")
        if options.real_zeros:
            currents = map(_with_real_zeros, currents)
        for samples, ending in endings(currents):
            number = samples[0]
            rows[number] = _row(samples, ending)  # Of two recordings of a shot, the last counts.
            if (old := archive.labels.get(number)) and (reason := disagreement(old, ending)):
                doubts[number] = reason
        table = pl.DataFrame(list(rows.values()), schema=COLUMNS)
        if draft:
            write_table(table.lazy(), draft, SHOT_LIST.mark)
    return Labels(table, doubts, path)
