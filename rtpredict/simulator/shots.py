"""Turns discharges into labelled shots, as diagnostics would have seen them."""

from collections.abc import Iterator
from itertools import islice
from math import ceil
from pathlib import Path

import numpy as np

from rtpredict.simulator.diagnostics import NOISE, measure
from rtpredict.simulator.discharge import LONGEST_SHOT, Discharge
from rtpredict.simulator.programme import CAUSES, KINDS, plan
from rtpredict.simulator.reference import Reference, reference
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.messages import Frame
from rtpredict.spec.model import Boundary
from rtpredict.spec.shot import Floats, Label, Shot

STEPS_PER_TIME_UNIT = 20
BATCH_FRAMES = 250_000  # This bounds the memory.
MAX_MISSES = 200  # After this many shots in a row that do not go as planned, it gives up.


def _frame_times(setting: Reference) -> Floats:
    """In seconds, for the longest shot that there can be."""
    period = setting.machine.period
    return np.round(np.arange(ceil(LONGEST_SHOT * setting.time_unit / period)) * period, 9)


def _advance(setting: Reference, discharge: Discharge, frame: int) -> list[Floats]:
    """The true signals in a frame, after which the discharge moves on to the next frame."""
    period, time_unit = setting.machine.period, setting.time_unit
    steps = ceil(STEPS_PER_TIME_UNIT * period / time_unit)
    interval = period / steps / time_unit
    plasmas = [discharge.step((frame * steps + step) * interval, interval) for step in range(steps)]
    return [plasmas[0][name] for name in NOISE]


def _label(setting: Reference, discharge: Discharge, index: int) -> Label:
    cause = discharge.outcome(index)
    if cause not in CAUSES:
        return Label()
    moments = float(discharge.disruption[index]), *(discharge.radiator(index) or ())
    times = [round(moment * setting.time_unit, 6) for moment in moments]
    return Label(times[0], cause, *times[1:])


def _shots(
    setting: Reference, count: int, seed: int, kind: str | None, first: int
) -> Iterator[tuple[int, Shot]]:
    """Shots without end, each with the number of its attempt, which seeded it.

    An attempt that does not go as planned is left out.
    """
    machine, time_unit, time = setting.machine, setting.time_unit, _frame_times(setting)
    tried = made = misses = 0
    while True:
        size = min(ceil(1.1 * (count - made)) + 8, ceil(BATCH_FRAMES / len(time)))
        # With a generator each, a shot is the same however many are asked for.
        generators = [np.random.default_rng([seed, tried + index]) for index in range(size)]
        truth = np.empty((len(time), len(NOISE), size))
        with np.errstate(all="ignore"):  # An absurd profile overflows, and is refused below.
            programme = plan(setting, generators, kind)
            discharge = Discharge(setting, programme)
            for frame in range(len(time)):
                truth[frame] = _advance(setting, discharge, frame)
        armed = discharge.on_flat_top(time[:, None] / time_unit).astype(np.int8)
        lengths = np.searchsorted(time, discharge.end * time_unit)
        for index, (planned, length) in enumerate(zip(programme.kinds, lengths, strict=True)):
            signals = np.ascontiguousarray(truth[:length, :, index].T)
            if discharge.outcome(index) == planned and np.isfinite(signals).all():
                shot = Shot(
                    number=first + made,
                    time=time[:length].copy(),
                    armed=armed[:length, index].copy(),
                    signals=measure(machine, time_unit, signals, generators[index]),
                    label=_label(setting, discharge, index),
                    simulated=True,
                )
                yield tried + index, shot
                made, misses = made + 1, 0
            elif (misses := misses + 1) > MAX_MISSES:
                raise InputError(
                    f"cannot simulate {kind or 'any'} shots on {machine.name}: check the units of "
                    "the profile's typical values, and that the boundary limits the density"
                )
        tried += size


def simulate(
    machine: Machine | str | Path,
    count: int,
    seed: int = 0,
    *,
    kind: str | None = None,
    boundary: Boundary | str | Path = "collisionality",
    first: int = 1,
) -> Iterator[Shot]:
    """`count` labelled shots, numbered from `first`: a mixture, or all of one of `KINDS`.

    `boundary` is the true density limit: the radiator forms when the plasma crosses it.
    """
    if kind not in (None, *KINDS):
        raise InputError(f"no kind of shot {kind!r}: give one of {', '.join(KINDS)}")
    if count < 0 or seed < 0:
        raise InputError("the number of shots and the seed must not be negative")
    attempts = _shots(reference(machine, boundary), count, seed, kind, first)
    return (shot for _, shot in islice(attempts, count))


class ControlledShot:
    """A simulated shot that is made one frame at a time, so that a controller can act on it.

    If nothing acts, it has the plasma of the first `density-limit` shot that `simulate` gives for
    the same seed, and disrupts.
    """

    def __init__(self, machine: Machine | str | Path, seed: int = 0, *, number: int = 1) -> None:
        if seed < 0:
            raise InputError("the seed must not be negative")
        self._setting, self._number = reference(machine, "collisionality"), number
        attempt, _ = next(_shots(self._setting, 1, seed, "density-limit", number))
        self._generator = np.random.default_rng([seed, attempt])
        programme = plan(self._setting, [self._generator], "density-limit")
        self._discharge = Discharge(self._setting, programme)
        self.period = self._setting.machine.period

    def limit_fuelling(self, density: float) -> None:
        """From now on, fuel towards no more than this line-averaged density, in m⁻³."""
        self._discharge.max_density = density

    def frames(self) -> Iterator[Frame]:
        """Each frame as a control system would send it, marked as a test. It can be run once."""
        setting, discharge = self._setting, self._discharge
        times = _frame_times(setting) / setting.time_unit
        for seq, time in enumerate(times):
            truth = np.array(_advance(setting, discharge, seq))
            measured = measure(setting.machine, setting.time_unit, truth, self._generator, seq)
            last = seq + 1 == len(times) or bool(times[seq + 1] >= discharge.end[0])
            yield {
                "shot": self._number,
                "seq": seq,
                "time": round(seq * self.period, 9),
                "armed": bool(discharge.on_flat_top(time)[0]),
                "last": last,
                "test": True,
                "signals": {name: float(x[0]) for name, x in measured.items() if x[0] == x[0]},
            }
            if last:
                return

    @property
    def label(self) -> Label | None:
        """How the shot ends, as far as it has run. None if it crossed a limit in a ramp."""
        known = self._discharge.outcome(0) is not None
        return _label(self._setting, self._discharge, 0) if known else None
