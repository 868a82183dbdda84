"""The inputs of a model on a machine that does not give the paper's."""

from typing import NamedTuple

import numpy as np

from rtpredict.analysis.examples import can_give, prepare
from rtpredict.analysis.running import read_shots
from rtpredict.analysis.scoring.timeline import Timeline
from rtpredict.archive import Archive
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine
from rtpredict.spec.quantities import checked_name, is_signal
from rtpredict.spec.shot import Floats
from rtpredict.spec.signals import SIGNALS

# A model is blind wherever one input is missing, so each must be there in these shares of frames.
ARMED_COVERAGE, WINDOW_COVERAGE = 0.95, 0.85
PROGRAMMES = ("ip_reference",)  # What was planned says nothing of the plasma.
# A column is a clock if this share of its changes are the same, within the tolerance.
CLOCK_SHARE, CLOCK_TOLERANCE = 0.8, 0.02


def _is_usable(archive: Archive, name: str) -> bool:
    try:
        return is_signal(checked_name(name)) and name not in PROGRAMMES and not archive.fault(name)
    except ValueError:
        return False


def possible_inputs(archive: Archive) -> list[str]:
    return [name for name in archive.signals if _is_usable(archive, name)]


def _objection(name: str, values: Floats, line: Timeline) -> str | None:
    """Why a signal is no input. An unknown column gets more checks, since it may hold a label."""
    known = np.isfinite(values)
    for frames, coverage, which in (
        (line.watched, ARMED_COVERAGE, "armed frames"),
        (line.window, WINDOW_COVERAGE, "frames just before a disruption"),
    ):
        if frames.any() and known[frames].mean() < coverage:
            return f"missing or implausible in {1 - known[frames].mean():.0%} of the {which}"
    seen = values[line.watched & known]
    if seen.min() == seen.max():
        return "constant"
    if name in SIGNALS:
        return None
    steps = np.diff(np.where(line.watched, values, np.nan), prepend=np.nan)
    steps[line.starts] = np.nan
    moving = np.abs(steps) > 0
    if not moving.any():
        return "constant in each shot"
    if np.isin(seen, (seen.min(), seen.max())).all():
        return "a flag"
    usual = np.median(steps[moving])
    even = np.abs(steps[moving] - usual) < CLOCK_TOLERANCE * abs(usual)
    return "a clock or a countdown" if even.mean() > CLOCK_SHARE else None


class Choice(NamedTuple):
    signals: list[str]
    left_out: dict[str, str]  # Each with why.


def measured_signals(archive: Archive, machine: Machine) -> Choice:
    """The signals of these shots that a model can rely on."""
    objections: dict[str, str | None] = {}
    derived = [name for name in machine.derived if can_give(archive, machine, [name])]
    if names := [*possible_inputs(archive), *derived]:
        examples = prepare(read_shots(archive, machine, names), machine, names).scored()
        line, columns = examples.timeline(), examples.columns(names).T
        objections = {
            n: _objection(n, values, line) for n, values in zip(names, columns, strict=True)
        }
    if all(objections.values()):
        raise InputError(
            f"{archive} has no signal that is there in most armed frames; see `rtpredict inspect`, "
            f"and name the inputs with {option('inputs')}"
        )
    left_out = {name: reason for name, reason in objections.items() if reason}
    return Choice([name for name in names if name not in left_out], left_out)


def trend_memories(machine: Machine) -> list[int]:
    """In ms: a quarter of the prediction time, and the whole of it."""
    shortest = max(2 * machine.period, 0.001)
    return sorted({round(1e3 * max(machine.prediction_time / n, shortest)) for n in (4, 1)})
