"""A machine's typical values and ranges, from plasmas that are far from any disruption."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from rtpredict.analysis.examples import Examples, prepare
from rtpredict.analysis.inputs import possible_inputs
from rtpredict.analysis.limits import rounded
from rtpredict.analysis.running import read_shots
from rtpredict.analysis.scoring.rule import SLACK
from rtpredict.analysis.scoring.timeline import Timeline
from rtpredict.archive import Archive
from rtpredict.spec.documents import validated
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.limits import RATE_TOLERANCE
from rtpredict.spec.machine import Machine, Typical
from rtpredict.spec.model.perceptron import CLIP_HIGH, CLIP_LOW
from rtpredict.spec.quantities import WINDSOR_INPUTS, ingredients, signals_behind
from rtpredict.spec.shot import Floats
from rtpredict.spec.signals import signal

PERCENTILES = (2, 98)
MIN_FRAMES = 10
# Shots that are armed for longer than the first get Windsor's prediction time for JET, the second.
LONG_SHOT, LONG_PREDICTION_TIME = 10.0, 0.4  # s

log = logging.getLogger(__name__)


def calm_values(examples: Examples, line: Timeline, names: Sequence[str]) -> dict[str, Floats]:
    """Each quantity in armed frames that are more than the prediction time from a disruption.

    So a machine with no disruptions gets the same ranges as one with many. A quantity with
    hardly any such frames is left out.
    """
    labels = [example.shot.label for example in examples.shots]
    ends = np.array([label and label.disruption_time for label in labels], float)
    near = line.spread(ends) - line.time <= line.rule.prediction_time + SLACK
    columns = examples.columns(names)[line.armed & line.early & ~near].T
    found = {name: column[np.isfinite(column)] for name, column in zip(names, columns, strict=True)}
    return {name: values for name, values in found.items() if len(values) >= MIN_FRAMES}


def _percentile_range(values: Floats) -> tuple[float, float]:
    low, high = map(rounded, np.percentile(values, PERCENTILES))
    if low == high:  # It hardly varies.
        half = 0.1 * abs(low) or float(np.abs(values).max()) or 1.0
        return rounded(low - half), rounded(high + half)
    return low, high


def input_range(name: str, values: Floats, machine: Machine) -> tuple[float, float]:
    """What a perceptron sees as 0 and 1."""
    # In calm frames a locked mode is only noise, so its range is the stated full scale.
    if name == "locked_mode_norm":
        return 0.0, 1.0
    if name == "locked_mode":
        if machine.locked_mode_full_scale is None:
            raise InputError(
                f"the profile of {machine.name} lacks locked_mode_full_scale; state it with "
                "`rtpredict calibrate --locked-mode-full-scale`"
            )
        return 0.0, machine.locked_mode_full_scale
    return _percentile_range(values)


def training_range(
    name: str, calm: Floats, warning: Floats, machine: Machine
) -> tuple[float, float]:
    """The range of a model's own input. `warning` has its values shortly before disruptions.

    A signal in the machine's own unit, such as a mode's amplitude, may be only noise in calm
    frames. Its range is widened until the engine's clipping keeps most of `warning`.
    """
    behind = signals_behind([name], machine.derived)
    has_scale = name in WINDSOR_INPUTS or (name == "locked_mode" and machine.locked_mode_full_scale)
    if has_scale or all(signal(part).unit for part in behind):
        return input_range(name, calm, machine)
    low, high = _percentile_range(calm)
    if len(warning := warning[np.isfinite(warning)]):
        lowest, highest = np.percentile(warning, (10, 90))
        high = max(high, low + (highest - low) / CLIP_HIGH)
        low = min(low, high - (high - lowest) / (1 - CLIP_LOW))
    return rounded(low, 6), rounded(high, 6)


def calibrate(
    archive: Archive, machine: Machine, inputs: Sequence[str] = (), *, has_window: bool = True
) -> Machine:
    """The profile with what these shots show, for Windsor's inputs and for `inputs`.

    Unless it `has_window`, a machine with long shots gets a longer prediction time.
    """
    names = list(dict.fromkeys([*WINDSOR_INPUTS, *inputs, *machine.derived]))
    typical = get_args(Typical)
    # Any signal may be slower than the frames, so all that can be inputs are read.
    read = [*names, *typical, *possible_inputs(archive)]
    examples = prepare(read_shots(archive, machine, read), machine, typical)
    armed_times = [example.armed.sum() * machine.period for example in examples.shots]
    if not has_window and np.percentile(armed_times, 75) > LONG_SHOT:
        window = max(machine.prediction_time, LONG_PREDICTION_TIME)
        machine = machine.model_copy(update={"prediction_time": window})
        examples = replace(examples, rule=replace(examples.rule, prediction_time=window))
    line = examples.timeline()
    medians = {
        name: rounded(float(np.median(values)))
        for name, values in calm_values(examples, line, typical).items()
    }
    learnt = examples.limits(dict.fromkeys(n for each in examples.shots for n in each.shot.signals))
    slow = {
        name: each.interval
        for name, each in learnt.items()
        if each.interval > RATE_TOLERANCE * machine.period and each.standstill
    }
    fields = dict(machine) | {
        "format_version": 3,
        "learnt": machine.learnt | learnt,
        "typical": machine.typical | medians,
        # A stated interval is a fact about the live frames, which an archive may not show.
        "sample_interval": slow | machine.sample_interval,
    }
    # A second pass, since the inputs depend on the typical confinement time and on the intervals.
    machine = validated(Machine, fields, archive)
    examples = prepare([example.shot for example in examples.shots], machine, names)
    ranges = {
        name: input_range(name, values, machine)
        for name, values in calm_values(examples, line, names).items()
    }
    if lacks := [name for name in inputs if name not in ranges]:
        needs_scale = "locked_mode_full_scale" in ingredients(lacks, machine.derived)
        raise InputError(
            f"{archive} gives no range for {', '.join(lacks)}: "
            + (
                f"state {option('locked_mode_full_scale')}, which quiet shots cannot show"
                if needs_scale and machine.locked_mode_full_scale is None
                else "see with `rtpredict inspect` which signals it lacks"
            )
        )
    if np.sum(line.armed & line.early) < MIN_FRAMES:
        raise InputError(f"{archive} has too few armed frames away from a disruption; add shots")
    if "ip" not in archive.signals:
        log.warning(
            "%s has no plasma current, ip, so the profile lacks all that is made from it. If a "
            "column has it, name that with %s",
            archive,
            option("column", "ip=COLUMN"),
        )
    kind = "simulated" if examples.simulated else "measured"
    source = (
        f"{machine.source.partition('Calibrated on ')[0].strip()} Calibrated on "
        f"{len(examples.shots)} {kind} shots: typical values are medians, and ranges span the "
        f"percentiles {PERCENTILES[0]} to {PERCENTILES[1]}."
    )
    fields |= {"source": source.strip(), "simulated": examples.simulated}
    return validated(Machine, fields | {"ranges": machine.ranges | ranges}, archive)


def dropped(old: Machine, new: Machine) -> list[str]:
    """What was stated in the old profile, and is not so in the new. Calibrated values may move."""
    lost = [f"typical.{name}" for name in old.typical if name not in new.typical]
    lost += [f"ranges.{name}" for name in old.ranges if name not in new.ranges]
    lost += [f"sample_interval.{n}" for n in old.sample_interval if n not in new.sample_interval]
    calibrated = {"typical", "ranges", "sample_interval", "learnt", "simulated", "source"}
    stated = old.model_dump(exclude={"format_version", *calibrated}, exclude_defaults=True)
    return [field for field in stated if getattr(old, field) != getattr(new, field)] + lost
