"""What was read from an archive, and which models can run on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rtpredict.archive.archive import Archive
from rtpredict.archive.binning import Frames
from rtpredict.archive.catalogue import progress
from rtpredict.archive.consistency import summed_shots
from rtpredict.archive.names import HEATING, MEASURED, ROLES
from rtpredict.spec.documents import SHIPPED, shipped_names
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine
from rtpredict.spec.model import load_model
from rtpredict.spec.setup import place
from rtpredict.spec.shot import Label
from rtpredict.spec.signals import Signal

_ANY_MACHINE = Machine(format_version=1, name="", source="")


@dataclass
class SignalSummary:
    """Counts are of frames, and the range is of the samples that the engine accepts."""

    unit: str
    taken_from: list[str]
    low: float | None = None
    high: float | None = None
    accepted: int = 0
    rejected: int = 0  # Outside the plausible range.
    expired: int = 0  # Frames with no accepted sample within the maximum age.
    longest_gap: float = 0  # s, in the shots that have the signal.
    shots_without: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class ShotSummary:
    shot: int
    start: float  # s
    end: float
    frames: int
    label: Label | None
    simulated: bool


@dataclass(frozen=True)
class Inspection:
    archive: str
    period: float  # s
    steps: tuple[float, float] | None  # s, the least and greatest usual step between rows.
    columns: dict[str, list[str]]  # What was taken as the time, the shot, the arming and labels.
    signals: dict[str, SignalSummary]
    shots: list[ShotSummary]
    models: dict[str, str | None]  # Why each cannot run, or None if it can.
    faults: list[str]  # Signals that no command will use until their unit is stated.
    notes: list[str]
    disagreements: dict[int, str]  # The shots whose label and current disagree, each with how.

    def endings(self) -> Counter[str]:
        return Counter(ending(shot.label) for shot in self.shots)


def ending(label: Label | None) -> str:
    if label is None:
        return "no label"
    if label.disruption_time is None and label.precursor_end is None:
        return "no disruption"
    return label.cause or "disruption"


def _tally(summary: SignalSummary, known: Signal, frames: Frames, name: str) -> None:
    values = np.abs(frames.columns[name]) if known.signless else frames.columns[name]
    good = (values >= known.low) & (values <= known.high)
    summary.accepted += int(good.sum())
    summary.rejected += int((~good & ~np.isnan(values)).sum())
    starts, counts = frames.bounds[:-1], np.diff(frames.bounds)
    has = np.logical_or.reduceat(good, starts)
    summary.shots_without += frames.shots[~has].tolist()
    first = np.repeat(starts, counts)
    latest = np.maximum.accumulate(np.where(good, np.arange(len(good)), -1))
    age = frames.time - frames.time[np.maximum(latest, first)]
    summary.expired += int(((latest < first) | (age > known.max_age + 1e-6)).sum())
    if has.any():
        extremes = [float(values[good].min()), float(values[good].max())]
        extremes += [so_far for so_far in (summary.low, summary.high) if so_far is not None]
        summary.low, summary.high = min(extremes), max(extremes)
        longest = np.maximum.reduceat(age, starts)[has].max()
        summary.longest_gap = max(summary.longest_gap, round(float(longest), 9))


def _shots(archive: Archive, frames: Frames) -> list[ShotSummary]:
    starts, ends = frames.bounds[:-1], frames.bounds[1:]
    facts = frames.shots, frames.time[starts], frames.time[ends - 1], ends - starts
    return [
        ShotSummary(
            shot, start, end, count, archive.labels.get(shot), shot in archive.catalogue.simulated
        )
        for shot, start, end, count in zip(*(each.tolist() for each in facts), strict=True)
    ]


def _obstacle(
    source: str | Path, archive: Archive, machine: Machine, usable: set[str]
) -> str | None:
    model = load_model(source)
    behind = model.signals(machine)
    needed = [name for name in dict.fromkeys([*MEASURED, *behind]) if name in behind]
    if doubted := [name for name in needed if name in archive.signals and archive.fault(name)]:
        return f"the unit of {', '.join(doubted)} is in doubt"
    if lacking := [name for name in needed if name not in usable and name not in machine.constants]:
        return f"lacks {', '.join(lacking)}"
    if machine is _ANY_MACHINE and model.home:
        return f"has its signals; give {option('machine')}, to check the profile too"
    name = Path(source).stem
    try:
        place(name, model, machine)
    except InputError as error:
        return str(error).removeprefix(name).lstrip(": ")
    return None


def inspect(
    archive: Archive, machine: Machine | None = None, models: Sequence[str | Path] = ()
) -> Inspection:
    """Go through every frame. `models` are tried beside the shipped ones."""
    profile = machine or _ANY_MACHINE
    catalogue = archive.catalogue
    origins: dict[str, list[str]] = {}
    for role, column, unit, factor in catalogue.taken:
        scaling = f" * {factor:g}" if factor not in (1, None) else ""
        origins.setdefault(role, []).append(f"{column} [{unit}]{scaling}" if unit else column)
    notes = list(catalogue.notes) + archive.cautions(archive.signals)
    parts = [name for name in HEATING if name in archive.signals]
    if summed_shots(catalogue):
        total = " + ".join(["p_ohm", "p_aux"] if "p_aux" in parts else parts)
        origins["p_input"] = [*(origins["p_input"] if catalogue.powers["p_input"] else ()), total]
    elif "p_input" in archive.signals and parts:
        notes.append(f"p_input is taken as it is, ahead of the sum of {', '.join(parts)}")
    elif parts:
        notes.append(f"there is no p_input: {', '.join(parts)} cannot be summed without p_ohm")
    known = {*archive.signals, *(unread.name for unread in catalogue.unread)}
    if empty := [r for r in origins if r not in known and (r in MEASURED or r not in ROLES)]:
        notes.append(f"no samples were read for {', '.join(empty)}")

    order = [name for name in MEASURED if name in archive.signals]
    signals = {
        name: SignalSummary(ROLES[name].unit if name in ROLES else "", origins.get(name, []))
        for name in dict.fromkeys(order + archive.signals)
    }
    shots = []
    with progress("Inspecting", len(archive.numbers), " shots") as advance:
        for frames in archive.frames(archive.signals):
            for name, summary in signals.items():
                _tally(summary, profile.signal(name), frames, name)
            shots += _shots(archive, frames)
            advance(len(frames.shots))

    usable = {name for name, summary in signals.items() if summary.accepted}
    return Inspection(
        archive=str(archive),
        period=archive.period,
        steps=(min(catalogue.steps), max(catalogue.steps)) if catalogue.steps else None,
        columns={r: taken for r, taken in origins.items() if r in ROLES and r not in MEASURED},
        signals=signals,
        shots=shots,
        models={
            Path(source).stem: _obstacle(source, archive, profile, usable)
            for source in [*shipped_names(SHIPPED), *models]
        },
        faults=list(archive.faults.values()),
        notes=notes,
        disagreements=archive.disagreements,
    )
