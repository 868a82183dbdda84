"""The limits that a machine's shots show of each signal.

Each is learnt shot by shot, since a site stops a shot on its first `invalid`. What counts is the
share of sound shots that ever break a limit, and not the share of frames.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.analysis.scoring.timeline import Flags, Timeline
from rtpredict.spec.limits import LATE_INTERVALS, RATE_TOLERANCE, Learnt, Limits
from rtpredict.spec.machine import Machine
from rtpredict.spec.shot import Floats, Shot
from rtpredict.spec.signals import signal

MIN_SAMPLES = 10
LEFT_OUT = 2  # Per cent of the shots, at each end. Some shots in any archive have a real fault.
MARGIN = 2.5  # The factor by which the usual range of a signal of one sign exceeds what was seen.
NEAR_ZERO = 0.05  # A signal whose lowest values are under this share of its median may reach zero.
STARTING_SAMPLES = 10  # The first of a shot's armed ones.
STARTING_SHARE = 1 / 3
STANDSTILL_MARGIN = 3
RESTING_SHARE = 0.2  # What a signal does in more of the shots than this is no fault.
LONGEST_INTERVAL = 5.0  # s, as in a profile.


def rounded(value: float, digits: int = 4) -> float:
    """Short enough to read in a file."""
    return float(f"{value:.{digits}g}")


class _Samples(NamedTuple):
    """One signal's plausible samples in all the shots, as the engine would take them."""

    values: Floats
    confirmed: Floats  # The median of the last three.
    time: Floats  # s
    first: Flags  # Of its shot.
    watched: Flags  # It has a confirmed value, and is in an armed frame up to the disruption.
    calm: Flags  # The same, and not within the prediction time of it.
    in_plasma: Flags  # Watched, or in the ramp-down that follows.

    @property
    def starts(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.first)

    def most(self, values: Floats, where: Flags) -> Floats:
        """For each shot that has a watched sample, the largest of these values, or −inf."""
        largest: Floats = np.maximum.reduceat(np.where(where, values, -np.inf), self.starts)
        return largest[np.logical_or.reduceat(self.watched, self.starts)]

    def so_far(self, flags: Flags) -> Floats:
        """For each sample, how many are flagged in its shot so far."""
        total = np.cumsum(flags, dtype=float)
        in_shot: Floats = total - (total - flags)[self.starts][np.cumsum(self.first) - 1]
        return in_shot


def _column(shots: Sequence[Shot], name: str) -> Floats:
    return np.concatenate([shot.signals.get(name, shot.time * np.nan) for shot in shots])


def _in_plasma(machine: Machine, shots: Sequence[Shot], line: Timeline) -> Flags:
    """An archive may arm only the flat-top, but the profile's rule may stay armed after that."""
    armed_from = np.fmin.reduceat(np.where(line.armed, line.time, np.nan), line.starts)
    flows = np.abs(_column(shots, "ip")) >= machine.arming.min_current
    found: Flags = line.watched | (flows & (line.time > line.spread(armed_from)) & (line.lead > 0))
    return found


def _samples(
    values: Floats, line: Timeline, in_plasma: Flags, name: str, limits: Limits
) -> _Samples:
    is_fill = np.isin(values, limits.fills)
    if signal(name).signless or signal(name).shot_sign:
        values = np.abs(values)
    kept = np.flatnonzero(
        ~is_fill & (values >= limits.plausible[0]) & (values <= limits.plausible[1])
    )
    values, first = values[kept], np.diff(line.starts.searchsorted(kept, "right"), prepend=0) > 0
    older, oldest = np.roll(values, 1), np.roll(values, 2)
    confirmed = np.clip(values, np.minimum(older, oldest), np.maximum(older, oldest))
    counts = ~first & ~np.roll(first, 1)
    watched, calm, in_plasma = (
        counts & flags[kept] for flags in (line.watched, line.watched & line.early, in_plasma)
    )
    return _Samples(values, confirmed, line.time[kept], first, watched, calm, in_plasma)


def _interval(samples: _Samples, changed: Flags, max_age: float, period: float) -> float:
    """The time within which nine in ten new measurements come, whether or not they are repeated."""

    def steps(rows: Flags) -> Floats:
        found = np.diff(samples.time[rows])[(samples.watched & ~samples.first)[rows][1:]]
        return found[(found > 0) & (found < LONGEST_INTERVAL)]

    step = np.percentile(np.append(steps(np.ones_like(changed)), period), 90, method="nearest")
    if len(changes := steps(changed)) >= MIN_SAMPLES:
        short, middle, long = np.percentile(changes, [10, 50, 90], method="nearest")
        # Pauses of many lengths are those of a quantised or a programmed value.
        if long <= 1.25 * short + 1.01 * period:
            step = long
        elif RATE_TOLERANCE * period < short <= max_age and middle < 2.5 * short:
            step = max(step, short)
    return rounded(max(round(step / period), 1) * period)


def _usual(samples: _Samples, limits: Limits, is_amplitude: bool) -> tuple[float, float]:
    low = -np.percentile(samples.most(-samples.confirmed, samples.in_plasma), 100 - LEFT_OUT)
    high = np.percentile(samples.most(samples.confirmed, samples.in_plasma), 100 - LEFT_OUT)
    middle, (least, most) = np.median(samples.confirmed[samples.watched]), limits.plausible
    if low > 0 and not is_amplitude and (least > 0 or low > NEAR_ZERO * middle):
        low, high = low / MARGIN, high * MARGIN
    elif high < 0 and high < NEAR_ZERO * middle:
        low, high = low * MARGIN, high / MARGIN
    elif size := (MARGIN - 1) * max(high - low, abs(high), abs(low)):
        low, high = low - size, high + size
    else:  # It was always zero, which says nothing of its size.
        return least, most
    return max(rounded(low, 3), least), min(rounded(high, 3), most)


def _starting_size(samples: _Samples) -> float:
    """The check goes by the largest size so far. Only frames near the arming are learnt from,
    so that the limit also holds for a service that has not seen the ramp-up."""
    sizes, armed_for = np.abs(samples.confirmed), samples.so_far(samples.watched)
    counts = samples.so_far(np.ones_like(samples.first)) >= 3
    by_arming = samples.most(sizes, counts & (armed_for - samples.watched == 0))
    just_after = samples.most(sizes, samples.watched & (armed_for <= STARTING_SAMPLES))
    return rounded(STARTING_SHARE * np.percentile(np.minimum(by_arming, just_after), LEFT_OUT), 3)


def _standstill(samples: _Samples, changed: Flags, interval: float) -> float | Literal[False]:
    """False if the signal may rest for a good part of a shot, since a longer shot may follow."""
    latest = np.maximum.accumulate(np.where(changed, np.arange(len(changed)), 0))
    still_for, least = samples.time - samples.time[latest], LATE_INTERVALS * interval
    # How long a first value stands depends on how early the frames begin.
    resting = samples.most(still_for, samples.watched & samples.first[latest]) > least
    if resting.mean() > RESTING_SHARE:
        return False
    longest = samples.most(still_for, samples.watched)[~resting]
    most, nearly_all = np.percentile(longest, [100 * (1 - RESTING_SHARE), 95], method="lower")
    # A few shots with a frozen sensor must not set the limit. Zero and the rails are no such fault.
    at_rest = np.isin(samples.values, (0, samples.values.min(), samples.values.max()))
    rests = samples.most(np.where(at_rest, still_for, 0), samples.watched)[~resting]
    sound = max(min(nearly_all, STANDSTILL_MARGIN * most), np.percentile(rests, 95, method="lower"))
    limit = STANDSTILL_MARGIN * sound
    if limit <= 1.01 * least:
        return rounded(least)
    armed_for = samples.most(samples.time, samples.watched) + samples.most(
        -samples.time, samples.watched
    )
    return rounded(limit, 3) if limit < np.median(armed_for) else False


def learn_limits(
    machine: Machine, shots: Sequence[Shot], line: Timeline, names: Iterable[str]
) -> dict[str, Learnt]:
    """`line` is the timeline of the shots. A signal that they hardly have is left out."""
    learnt, in_plasma = {}, _in_plasma(machine, shots, line)
    for name in names:
        limits, known = machine.limits(name), signal(name)
        samples = _samples(_column(shots, name), line, in_plasma, name, limits)
        if samples.watched.sum() < MIN_SAMPLES:
            continue
        changed = samples.first | (np.diff(samples.values, prepend=0) != 0)
        interval = _interval(samples, changed, limits.max_age, machine.period)
        learnt[name] = Learnt(
            usual=_usual(samples, limits, known.signless and known.low == 0),
            interval=interval,
            calm=rounded(
                np.median(samples.values[samples.calm if samples.calm.any() else samples.watched])
            ),
            starting_size=_starting_size(samples),
            # A site may send the programmed field, whatever its archive has.
            standstill=name not in ("bt", "ip_reference")
            and _standstill(samples, changed, interval),
        )
    return learnt
