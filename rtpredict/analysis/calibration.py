"""A machine's typical values and ranges, from plasmas that are far from any disruption."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from rtpredict.analysis.examples import Examples, prepare
from rtpredict.analysis.running import read_shots
from rtpredict.analysis.scoring.rule import SLACK
from rtpredict.analysis.scoring.timeline import Timeline
from rtpredict.archive import Archive
from rtpredict.spec.documents import validated
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine, Typical
from rtpredict.spec.quantities import WINDSOR_INPUTS, ingredients
from rtpredict.spec.shot import Floats

PERCENTILES = (2, 98)
MIN_FRAMES = 10


def rounded(value: float, digits: int = 4) -> float:
    """Short enough to read in a file."""
    return float(f"{value:.{digits}g}")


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
    low, high = map(rounded, np.percentile(values, PERCENTILES))
    if low == high:  # It hardly varies.
        half = 0.1 * abs(low) or float(np.abs(values).max()) or 1.0
        return rounded(low - half), rounded(high + half)
    return low, high


def calibrate(archive: Archive, machine: Machine, inputs: Sequence[str] = ()) -> Machine:
    """The profile with what these shots show, for Windsor's inputs and for `inputs`."""
    names = list(dict.fromkeys([*WINDSOR_INPUTS, *inputs]))
    typical = get_args(Typical)
    examples = prepare(read_shots(archive, machine, [*names, *typical]), machine, typical)
    line = examples.timeline()
    medians = {
        name: rounded(float(np.median(values)))
        for name, values in calm_values(examples, line, typical).items()
    }
    fields = dict(machine) | {"typical": machine.typical | medians}
    # A second pass, since an input is the confinement time over the typical one.
    machine = validated(Machine, fields, archive)
    examples = prepare([example.shot for example in examples.shots], machine, names)
    ranges = {
        name: input_range(name, values, machine)
        for name, values in calm_values(examples, line, names).items()
    }
    if lacks := [name for name in inputs if name not in ranges]:
        needs_scale = "locked_mode_full_scale" in ingredients(lacks)
        raise InputError(
            f"{archive} gives no range for {', '.join(lacks)}: "
            + (
                f"state {option('locked_mode_full_scale')}, which quiet shots cannot show"
                if needs_scale and machine.locked_mode_full_scale is None
                else "see with `rtpredict inspect` which signals it lacks"
            )
        )
    if not medians and not ranges:
        raise InputError(f"{archive} has too few armed frames away from a disruption; add shots")
    kind = "simulated" if examples.simulated else "measured"
    return validated(
        Machine,
        fields
        | {
            "source": (
                f"{machine.source.partition('Calibrated on ')[0].strip()} Calibrated on "
                f"{len(examples.shots)} {kind} shots: typical values are medians, and "
                "ranges span the percentiles {} to {}.".format(*PERCENTILES)
            ).strip(),
            "simulated": examples.simulated,
            "ranges": machine.ranges | ranges,
        },
        archive,
    )


def dropped(old: Machine, new: Machine) -> list[str]:
    """What was stated in the old profile, and is not so in the new. Calibrated values may move."""
    lost = [f"typical.{name}" for name in old.typical if name not in new.typical]
    lost += [f"ranges.{name}" for name in old.ranges if name not in new.ranges]
    stated = old.model_dump(
        exclude={"source", "simulated", "typical", "ranges"}, exclude_defaults=True
    )
    return [field for field in stated if getattr(old, field) != getattr(new, field)] + lost
