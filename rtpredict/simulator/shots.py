"""Turns discharges into labelled shots, as diagnostics would have seen them."""

from collections.abc import Iterator
from itertools import islice
from math import ceil
from pathlib import Path

import numpy as np

from rtpredict.simulator.discharge import LONGEST_SHOT, Discharge
from rtpredict.simulator.programme import CAUSES, KINDS, plan
from rtpredict.simulator.reference import Reference, reference
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine, load_machine
from rtpredict.spec.model import Boundary, load_model
from rtpredict.spec.shot import Floats, Label, Shot
from rtpredict.spec.signals import SIGNALS

THOMSON_PERIOD = 0.02  # s, and never less than two frames.
STEPS_PER_PACE = 20
BATCH_FRAMES = 250_000  # Bounds memory.
MAX_MISSES = 200  # Successive shots that do not go as planned.

# Standard deviations, as parts of the value. The locked mode's is a part of full scale.
NOISE = {
    "ip": 0.002,
    "bt": 0.001,
    "a_minor": 0.003,
    "r_major": 0.001,
    "kappa": 0.004,
    "q95": 0.01,
    "li": 0.01,
    "beta_n": 0.015,
    "n_e": 0.01,
    "p_input": 0.015,
    "p_rad": 0.04,
    "wmhd": 0.005,
    "locked_mode": 0.008,
    "n_edge": 0.03,
    "t_edge": 0.04,
}
_NOISE = np.array([[NOISE[name]] for name in SIGNALS])


def _measure(machine: Machine, truth: Floats, generator: np.random.Generator) -> dict[str, Floats]:
    """`truth` has a row a signal."""
    noise = _NOISE * generator.standard_normal(truth.shape)
    signals = dict(zip(SIGNALS, truth * (1 + noise), strict=True))
    row = list(SIGNALS).index("locked_mode")
    signals["locked_mode"] = abs(truth[row] + noise[row]) * (machine.locked_mode_full_scale or 1.0)
    between_pulses = np.arange(truth.shape[1]) % max(2, round(THOMSON_PERIOD / machine.period)) > 0
    signals["n_edge"][between_pulses] = signals["t_edge"][between_pulses] = np.nan
    return signals


def _label(discharge: Discharge, index: int, disruption: float, pace: float) -> Label:
    cause = discharge.outcome(index)
    if cause not in CAUSES:
        return Label()
    times = [round(time * pace, 6) for time in (disruption, *(discharge.radiator(index) or ()))]
    return Label(times[0], cause, *times[1:])


def _shots(
    setting: Reference, count: int, seed: int, kind: str | None, first: int
) -> Iterator[Shot]:
    """Shots without end. One that does not go as planned is left out."""
    machine, pace = setting.machine, setting.pace
    frames = ceil(LONGEST_SHOT * pace / machine.period)
    substeps = ceil(STEPS_PER_PACE * machine.period / pace)
    interval = machine.period / substeps / pace
    time = np.round(np.arange(frames) * machine.period, 9)
    tried = made = misses = 0
    while True:
        size = min(ceil(1.1 * (count - made)) + 8, ceil(BATCH_FRAMES / frames))
        # With a generator each, a shot is the same however many are asked for.
        generators = [np.random.default_rng([seed, tried + index]) for index in range(size)]
        tried += size
        truth = np.empty((frames, len(SIGNALS), size))
        with np.errstate(all="ignore"):  # An absurd profile overflows, and is refused below.
            programme = plan(setting, generators, kind)
            discharge = Discharge(setting, programme)
            for step in range(frames * substeps):
                plasma = discharge.step(step * interval, interval)
                if step % substeps == 0:
                    truth[step // substeps] = [plasma[name] for name in SIGNALS]
        armed = discharge.on_flat_top(time[:, None] / pace).astype(np.int8)
        lengths, disruptions = np.searchsorted(time, discharge.end * pace), discharge.disruption
        for index, (planned, length) in enumerate(zip(programme.kinds, lengths, strict=True)):
            own = truth[:length, :, index].T
            if discharge.outcome(index) == planned and np.isfinite(own).all():
                yield Shot(
                    number=first + made,
                    time=time[:length].copy(),
                    armed=armed[:length, index].copy(),
                    signals=_measure(machine, np.ascontiguousarray(own), generators[index]),
                    label=_label(discharge, index, float(disruptions[index]), pace),
                    simulated=True,
                )
                made, misses = made + 1, 0
            elif (misses := misses + 1) > MAX_MISSES:
                raise InputError(
                    f"cannot simulate {kind or 'any'} shots on {machine.name}: check the units of "
                    "the profile's typical values, and that the boundary limits the density"
                )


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
    profile = machine if isinstance(machine, Machine) else load_machine(machine)
    limit = boundary if isinstance(boundary, Boundary) else load_model(boundary)
    if not isinstance(limit, Boundary) or limit.prefactor is None:
        raise InputError(f"{boundary}: the density limit must be a boundary with a prefactor")
    return islice(_shots(reference(profile, limit), count, seed, kind, first), count)
