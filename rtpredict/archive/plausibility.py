"""Noticing a column whose numbers are not in the unit that they were taken in."""

from collections.abc import Mapping

import numpy as np

from rtpredict.archive import units
from rtpredict.archive.cells import Array
from rtpredict.archive.columns import Reading
from rtpredict.archive.names import HEATING, MEASURED
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.signals import signal

SAMPLES = 4000  # Of a column, by which its level is judged.
# Numbers below these are plausible on a small machine, but far more often are kA, kW or kJ.
_DOUBTFUL_BELOW = {"ip": 1e4, "p_input": 3e4, "p_ohm": 1e4, "p_rad": 1e4, "wmhd": 2e3}
_MEGAWATTS = (0.1, 50)  # A heating system that is off reads as noise, which may have any level.
_SLOWEST_STEP = 0.2  # s
_LONG_SHOT, _LONG_SHOT_STEP = 150, 0.0199  # s. At 50 kHz, a step in ms looks like 50 Hz.


def level(role: str, values: Array) -> float | None:
    """How large a column's numbers run, leaving out zeros and the highest tenth.

    There is no level in a power that is noise about zero, as from a beam that was not fired.
    """
    samples = values[:: len(values) // SAMPLES + 1]
    samples = np.sort(samples[np.abs(samples) > 0])
    tail = len(samples) // 50
    if not len(samples) or (MEASURED[role].unit == "W" and -samples[tail] > samples[-1 - tail] / 5):
        return None
    return float(np.sort(np.abs(samples))[len(samples) * 9 // 10])


def unit_fault(
    role: str, size: float, base: Mapping[str, Reading], machine: Machine | None
) -> str | None:
    """What to tell the user if numbers of this size, in SI units, betray another unit."""
    reading, target = base[role], MEASURED[role].unit
    like = "p_input" if role in HEATING else role
    known = machine.signal(like) if machine else signal(like)
    doubted = not reading.unit and not (machine and like in machine.plausible)
    low = max(known.low, _DOUBTFUL_BELOW.get(role, 0)) if doubted else known.low
    if role in HEATING and role != "p_ohm":
        others_scaled = "p_ohm" in base and base["p_ohm"].factor != 1
        looks_scaled = _MEGAWATTS[0] < size < (1e5 if others_scaled else _MEGAWATTS[1])
        wrong = (doubted and looks_scaled) or size > known.high
    else:
        wrong = not low <= size <= known.high
    written = size / (reading.factor or 1)
    likely = units.likely_units(written, target, low, known.high) if target and wrong else []
    if not likely:
        return None
    column = reading.column
    return (
        f"{column} runs to about {written:.3g}, which is not likely in {reading.unit or target}. "
        f"Is it in {' or '.join(likely)}? State its unit, as in "
        f"--column '{role}={column}[{likely[0]}]'"
    )


def usual_steps(shot: Array, time: Array) -> list[float]:
    """The short, the median and the long step between rows that are in order, if there are any."""
    steps = np.diff(time[:SAMPLES])[np.diff(shot[:SAMPLES]) == 0]
    steps = np.sort(steps[steps > 0])
    return [float(steps[(len(steps) - 1) * tenths // 10]) for tenths in (1, 5, 9) if len(steps)]


def check_time(source: object, reading: Reading, step: float, end: float) -> None:
    """Refuse a time with no stated unit that does not look like seconds."""
    if not reading.unit and (step > _SLOWEST_STEP or (step > _LONG_SHOT_STEP and end > _LONG_SHOT)):
        likely = "us" if step > 200 else "ms"
        raise InputError(
            f"{source}: {reading.column} runs to {end:g} in steps of {step:g}, which is not likely "
            f"in s. Is it in {likely}? State its unit, as in --column 'time=[{likely}]'"
        )
