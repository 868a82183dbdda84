"""What training shots show of each signal: its usual range, its rate and its calm value."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rtpredict.analysis.examples import Examples
from rtpredict.analysis.scoring.timeline import Flags, Timeline
from rtpredict.engine.signals.samples import FILLS, HUGE
from rtpredict.spec.conditions import RATE_TOLERANCE, Conditions, FittedSignal
from rtpredict.spec.messages import UNSAID
from rtpredict.spec.quantities import ingredients, signals_behind
from rtpredict.spec.shot import Floats
from rtpredict.spec.signals import Signal, signal

MAX_FRAMES = 150_000  # More shots than hold this many are thinned evenly.
MIN_SAMPLES = 10
MARGIN = 2.5  # The factor by which the usual range of a signal of one sign exceeds what was seen.
NEAR_ZERO = 0.05  # A signal whose lowest values are under this share of its median may reach zero.
STEADY_SHARE = 0.25  # A signal that stands still in more of its samples is rightly constant.


def rounded(value: float, digits: int = 4) -> float:
    """Short enough to read in a file."""
    return float(f"{value:.{digits}g}")


class _Samples(NamedTuple):
    """One signal's plausible samples, in armed frames up to each disruption."""

    values: Floats
    time: Floats  # s, on a clock that leaves a long break between shots.
    near_event: Flags  # Within the prediction time of it.


def _thinned(examples: Examples) -> tuple[Examples, Timeline]:
    frames = sum(len(example.armed) for example in examples.shots)
    examples = examples.having(examples.shots[:: frames // MAX_FRAMES + 1])
    return examples, examples.timeline()


def _samples(examples: Examples, line: Timeline, name: str) -> _Samples:
    known = examples.machine.signal(name)
    shots = [example.shot for example in examples.shots]
    values = np.concatenate(
        [s.signals[name] if name in s.signals else s.time * np.nan for s in shots]
    )
    kept = line.watched & ~np.isin(values, FILLS)
    if known.signless or known.shot_sign:
        values = np.abs(values)
    kept &= (values >= known.low) & (values <= known.high) & (np.abs(values) <= HUGE)
    clock = line.time + line.spread(np.arange(len(shots)) * 1e4)
    return _Samples(values[kept], clock[kept], ~line.early[kept])


def _steps(time: Floats) -> Floats:
    steps = np.diff(time)
    return steps[steps < 5]  # No break between shots, and no longer than a profile may state.


def _interval(samples: _Samples, known: Signal, period: float) -> float:
    """The time within which nine in ten new measurements come, whether or not they are repeated."""
    changes = _steps(samples.time[1:][np.diff(samples.values) != 0])
    if len(changes) >= MIN_SAMPLES:
        short, long = np.percentile(changes, [10, 90], method="nearest")
        # Long pauses of many lengths are those of a programmed value, and no rate of measurement.
        if long <= known.max_age + period / 2 or long <= 1.25 * short + period:
            return rounded(max(round(long / period), 1) * period)
    steps = _steps(samples.time)
    step = np.percentile(steps, 90, method="nearest") if len(steps) else period
    return rounded(max(round(step / period), 1) * period)


def _usual(samples: _Samples, known: Signal) -> tuple[float, float]:
    """Outliers are left out, but not the values that come before a disruption."""
    least, low, middle, large, high = np.percentile(samples.values, [0.1, 2, 50, 98, 99.5])
    if samples.near_event.any():
        lowest, highest = np.percentile(samples.values[samples.near_event], [5, 98])
        low, high = min(low, lowest), max(high, highest)
    amplitude = known.signless and known.low == 0  # Its noise comes as near to zero as it likes.
    if low > 0 and not amplitude and (known.low > 0 or low > NEAR_ZERO * middle):
        # Rare low values are taken in, as far as a slip by a factor of 100 would still show.
        low, high = min(low / MARGIN, max(least / MARGIN, large / 100)), high * MARGIN
    elif high < 0 and high < NEAR_ZERO * middle:
        low, high = low * MARGIN, high / MARGIN
    elif size := (MARGIN - 1) * max(high - low, abs(high), abs(low)):
        low, high = low - size, high + size
    else:  # It was always zero, which says nothing of its size.
        return known.low, known.high
    return max(rounded(low, 3), known.low), min(rounded(high, 3), known.high)


def _is_steady(samples: _Samples, longest: float) -> bool:
    changed = np.append(True, np.diff(samples.values) != 0) | (np.diff(samples.time, prepend=0) > 5)
    still_for = samples.time - np.maximum.accumulate(np.where(changed, samples.time, -np.inf))
    return bool(np.mean((still_for > longest) & (samples.values != 0)) > STEADY_SHARE)


def _fitted(samples: _Samples, known: Signal, period: float) -> FittedSignal:
    interval, usual = _interval(samples, known, period), _usual(samples, known)
    calm = samples.values[~samples.near_event]
    return FittedSignal(
        usual=usual,
        interval=interval,
        calm=rounded(float(np.median(calm if len(calm) else samples.values))),
        steady=_is_steady(samples, max(known.max_age, 3 * interval)),
        never_zero=usual[0] <= 0 <= usual[1] and bool(np.mean(samples.values == 0) < 1e-4),
    )


def _learn(examples: Examples, names: Iterable[str]) -> dict[str, FittedSignal]:
    """A signal of which the shots have hardly any samples is left out."""
    (examples, line), machine = _thinned(examples), examples.machine
    found = {name: _samples(examples, line, name) for name in names}
    return {
        name: _fitted(samples, machine.signal(name), machine.period)
        for name, samples in found.items()
        if len(samples.values) >= MIN_SAMPLES
    }


def sample_intervals(examples: Examples) -> dict[str, float]:
    """Of each signal in these shots that is slower than the frames."""
    names = dict.fromkeys(name for example in examples.shots for name in example.shot.signals)
    return {
        name: fitted.interval
        for name, fitted in _learn(examples, names).items()
        if fitted.interval > RATE_TOLERANCE * examples.machine.period and not signal(name).steady
    }


def learn_conditions(examples: Examples, inputs: Sequence[str]) -> Conditions:
    """For a model with these inputs that is fitted to these shots, if there are any."""
    machine, parts = examples.machine, ingredients(inputs)
    said = any((example.shot.armed != UNSAID).any() for example in examples.shots)
    stated: dict[str, Any] = {
        field: {name: value for name, value in getattr(machine, field).items() if name in parts}
        for field in ("constants", "max_age", "plausible")
    }
    stated |= {name: value for name, value in machine.parameters().items() if name in parts}
    return Conditions(
        machine=machine.name,
        period=machine.period,
        arming="frames" if said else machine.arming,
        signals=_learn(examples, signals_behind(inputs)) if examples.shots else {},
        **stated,
    )
