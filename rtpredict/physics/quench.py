"""Finding the current quench: a fall of the current that is too fast to be a ramp-down.

docs/labels.md gives the rule in words.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rtpredict.physics.currents import (
    NO_PLASMA,
    PHASES,
    Currents,
    Floats,
    Indices,
    Phase,
    count_below,
    first_highest,
    tables,
)

Kind = Literal["quench", "ramp-down", "cut off", "gap", "no plasma"]

SHORT_FALL = 0.25  # s. A longer fall may be a fast ramp-down, unless a spike starts it.
LEAST_SPIKE = 0.025  # Of the current.
LOWEST_QUENCH = 0.3  # Of the full current. Many ramp-downs end with a small, fast fall.
LEAST_LOSS = 0.12  # Of the current. A record that ends during a quench must show this much.
RAMPED_DOWN = 0.4  # Of the full current. A record that ends above this is cut off.
# A fall is timed from each of these levels to the fourth below it, which is 60% of it.
_LEVELS = 0.95 * 0.6 ** (np.arange(15) / 4)
_SPAN = 4
_FINE_LEVELS = 0.97 * 0.95 ** np.arange(30)  # Four of these span a fifth of the current.


class Ending(NamedTuple):
    """How a shot's current ends. The numbers describe its fastest fall, whatever its kind."""

    kind: Kind
    time: float = np.nan  # s: the last sample before the fall.
    end_time: float = np.nan  # s: the first sample without a plasma, or the last of the record.
    step: float = np.nan  # s from `time` to the next sample.
    current: float = np.nan  # A, at `time`.
    share: float = np.nan  # That current over the shot's full current.
    rate: float = np.nan  # A/s, from 80% to 20% of that current.
    speed: float = np.nan  # Its rate over that of the slowest quench that this shot could have.
    phase: Phase | None = None
    shot_length: float = np.nan  # s for which there was a plasma.
    complete: bool = False  # Whether the record goes on until the current has gone.
    restrikes: bool = False  # Whether a second plasma follows the quench.


class _Descent:
    """The highest current that is still to come. It never rises, so a dropout leaves no mark."""

    def __init__(self, table: Currents) -> None:
        self._table = table
        self.stop = np.minimum(table.end + 1, table.last)
        self.floor = table.pick(table.current, self.stop)
        during = np.where(table.columns <= self.stop, table.current, self.floor)
        self.current = np.maximum.accumulate(during[:, ::-1], axis=1)[:, ::-1]
        self._ascending = -self.current

    def leaves(self, levels: Floats) -> tuple[Floats, Indices]:
        """When the current falls below each level for good, and the column before that."""
        table = self._table
        column = np.maximum(count_below(self._ascending, -levels) - 1, 0)
        above, below = table.pick(self.current, column), table.pick(self.current, column + 1)
        part = np.clip((above - levels) / np.maximum(above - below, 1e-9), 0, 1)
        return table.pick(table.time, column) + part * table.pick(table.steps, column), column

    def rate(self, upper: Floats, lower: Floats) -> Floats:
        """The mean rate of the fall between two levels, in A/s, as far as the record goes."""
        lower = np.maximum(lower, self.floor)
        seconds = self.leaves(lower)[0] - self.leaves(upper)[0]
        return np.where(upper > lower, (upper - lower) / np.maximum(seconds, 1e-12), 0.0)


def _slowest_quench(table: Currents) -> Floats:
    """In A/s: four times the ramp-up's rate, and less in a shot that is long beside its ramp-up."""
    stretch = np.maximum(table.duration / table.ramp_time, 1) ** 0.25
    return 4 / stretch * table.full / table.ramp_time


def _noise(table: Currents) -> Floats:
    """In A: how far a sample of the plasma's current usually lies from its neighbours."""
    during = (table.time >= table.start_time) & (table.columns <= table.end)
    errors = np.minimum(np.abs(table.measured - table.current), 0.3 * table.full) * during
    noise: Floats = errors.sum(axis=1, keepdims=True) / during.sum(axis=1, keepdims=True).clip(1)
    return noise


class _Fall(NamedTuple):
    rate: Floats  # A/s
    inside: Indices  # The column of a sample during it.

    def corner(self, table: Currents) -> Indices:
        """Where it begins: a line with 40% of its slope touches the current there."""
        height = table.current + 0.4 * self.rate * (table.time - table.start_time)
        return first_highest(height, table.columns <= self.inside)


def _fall(descent: _Descent, rates: Floats, lower: Floats, chosen: Indices) -> _Fall:
    rate, level = (np.take_along_axis(each, chosen, axis=1) for each in (rates, lower))
    return _Fall(rate, descent.leaves(level)[1])


def _fastest_fall(table: Currents, descent: _Descent, least: Floats) -> _Fall:
    """Of those that lose at least `least` A."""
    # A record may end early in the fall. The last pair of levels is for what it then shows.
    cut_short = np.where(descent.floor > NO_PLASMA * table.full, descent.floor + least, np.inf)
    upper = np.hstack([table.full * _LEVELS[:-_SPAN], cut_short])
    lower = np.maximum(np.hstack([table.full * _LEVELS[_SPAN:], descent.floor]), descent.floor)
    shown = (upper >= descent.floor + least) & (upper < table.full)
    rates = descent.rate(np.where(shown, upper, lower), lower)
    return _fall(descent, rates, lower, rates.argmax(axis=1, keepdims=True))


def _fall_to_plateau(table: Currents, descent: _Descent, slowest: Floats, least: Floats) -> _Fall:
    """The first fast fall that stops short, as on a runaway beam, or else a rate of 0."""
    levels = table.full * _FINE_LEVELS
    upper, lower = levels[:, :-_SPAN], levels[:, _SPAN:]
    rates = descent.rate(upper, lower)
    own, later = rates[:, :-_SPAN], rates[:, _SPAN:]
    upper, lower = upper[:, :-_SPAN], lower[:, :-_SPAN]
    is_fast = own > 2 * np.maximum(slowest, upper / SHORT_FALL)
    stops = is_fast & (own > 5 * later) & (later > 0) & (upper - lower > least / 2)
    stops &= lower > LOWEST_QUENCH * table.full
    return _fall(descent, own * stops, lower, stops.argmax(axis=1, keepdims=True))


def _slope(table: Currents, moments: Floats) -> Floats:
    """In A/s, over the last twentieth of the shot's length. Medians pass over noise."""
    stretch, gap = table.duration * np.linspace(0, 0.02, 5), 0.03 * table.duration
    near, far = (np.median(table.at(moments - back - stretch), axis=1) for back in (0, gap))
    slope: Floats = (near - far)[:, None] / gap
    return slope


def _spike(table: Currents, fall: _Fall, corner: Indices, noise: Floats) -> tuple[Indices, Floats]:
    """The top of the spike that starts a fall, and the rate at which the current fell before it.

    The rate is NaN if there is no spike.
    """
    time, current = table.pick(table.time, corner), table.pick(table.current, corner)
    lasts = current / np.maximum(fall.rate, 1e-9)
    since = time - np.clip(lasts, table.duration / 200, table.duration / 20)
    # A rise that was already going on is no spike, and nor is the end of a dropout.
    height = table.current - 1.5 * np.maximum(_slope(table, since), 0) * (table.time - since)
    searched = (table.time >= since) & (table.columns <= fall.inside)
    foot = np.minimum.accumulate(np.where(searched, height, np.inf), axis=1)
    least = np.maximum(LEAST_SPIKE * current, 12 * noise)
    raised = searched & (height > foot + least) & (foot > 0.75 * height)
    top = first_highest(table.current, raised)
    is_spike = raised.any(axis=1, keepdims=True) & (since > table.flat_top_time)
    before = table.pick(table.time, raised.argmax(axis=1, keepdims=True))
    return top, np.where(is_spike, -_slope(table, before), np.nan)


def _rates_from(table: Currents, descent: _Descent, start: Indices) -> list[Floats]:
    """In A/s, until 60% and until 20% of the current at `start` is left."""
    time, current = table.pick(table.time, start), table.pick(table.current, start)
    levels = np.maximum(current * np.array([0.6, 0.2]), descent.floor)
    seconds = np.maximum(descent.leaves(levels)[0] - time, 1e-12)
    return np.hsplit((current - levels) / seconds, 2)


def _start_and_speed(
    table: Currents, descent: _Descent, noise: Floats, least: Floats
) -> tuple[Indices, Floats]:
    """The column of the last sample before the fall, and its `Ending.speed`."""
    slowest = _slowest_quench(table)
    # A runaway beam can hold up part of the current, and then be lost faster than the first part.
    first = _fall_to_plateau(table, descent, slowest, least)
    fastest = _fastest_fall(table, descent, least)
    fall = _Fall(*(np.where(first.rate > 0, *each) for each in zip(first, fastest, strict=True)))
    corner = fall.corner(table)
    current = table.pick(table.current, corner)
    # A quench may have a long tail, so a very fast loss of the first part counts too.
    early, whole = _rates_from(table, descent, corner)
    rate = np.maximum(np.maximum(early, first.rate) / 2, whole)
    speed = rate / np.maximum(slowest, current / SHORT_FALL)
    # A longer fall that is still much faster than the ramp-up is in doubt.
    doubt = rate / np.maximum(slowest, current / (table.ramp_time / 2))
    speed = np.maximum(speed, np.where(doubt > 1, 1.0, 0.0))

    top, ramp_down = _spike(table, fall, corner, noise)
    ramp_up = table.full / table.ramp_time
    # After a spike the fall need only be unlike the shot's own ramps, and short beside the shot.
    unlike = np.maximum(np.maximum(2 * ramp_down, ramp_up / 3), 8 * current / table.duration)
    after_spike = np.maximum(whole, _rates_from(table, descent, top)[1]) / unlike
    return np.where(np.isnan(ramp_down), corner, top), np.fmax(speed, after_spike)


def _endings(table: Currents) -> list[Ending]:
    descent, noise = _Descent(table), _noise(table)
    least = np.maximum(LEAST_LOSS * descent.floor, 0.06 * table.full + 10 * noise)
    start, speed = _start_and_speed(table, descent, noise, least)
    time, current = table.pick(table.time, start), table.pick(table.current, start)
    largest_step = -np.diff(descent.current, axis=1).min(axis=1, keepdims=True)
    kinds = np.select(
        [
            (noise > 0.08 * table.full)
            | (table.pick(table.time, table.end - 2) < table.start_time),
            (speed > 1) & (current > np.maximum(LOWEST_QUENCH * table.full, descent.floor + least)),
            descent.floor > RAMPED_DOWN * table.full,
            largest_step > RAMPED_DOWN * table.full,
        ],
        ["no plasma", "quench", "cut off", "gap"],
        "ramp-down",
    )
    rate = descent.rate(0.8 * current, 0.2 * current)
    columns = [
        kinds,
        time,
        table.pick(table.time, descent.stop),
        table.pick(table.steps, start),
        current,
        current / table.full,
        np.where(rate > 0, rate, _rates_from(table, descent, start)[1]),
        speed,
        np.array(PHASES)[table.phases(time)],
        table.duration,
        descent.floor <= np.maximum(NO_PLASMA * table.full, 0.2 * current),
    ]
    return [Ending(*row) for row in zip(*(each[:, 0].tolist() for each in columns), strict=True)]


def _first_plasmas(table: Currents) -> Iterator[tuple[int, float]]:
    """Each row whose plasma is followed by a second one, and the time at which that starts.

    A current that only dropped out comes back at once, and a new plasma has to ramp up.
    """
    begun = np.logical_or.accumulate(table.current > RAMPED_DOWN * table.full, axis=1)
    gone = begun & (table.current < NO_PLASMA * table.full)
    returns = np.logical_or.accumulate(gone, axis=1) & (table.current > 2 * NO_PLASMA * table.full)
    for row in np.flatnonzero(returns.any(axis=1)).tolist():
        after = slice(gone[row].argmax(), None)
        time, share = table.time[row, after], table.current[row, after] / table.full[row]
        start, risen = (share > NO_PLASMA).argmax(), (share > 0.8 * share.max()).argmax()
        if risen > start + 1 and time[risen] - time[start] > 0.05 * table.ramp_time[row, 0]:
            yield row, time[start]


def find_endings(times: Sequence[Floats], currents: Sequence[Floats]) -> list[Ending]:
    """How each shot's current ends. It may have either sign, and NaN for no sample."""
    found = [Ending("no plasma")] * len(times)
    for members, table in tables(times, currents):
        for index, ending in zip(members.tolist(), _endings(table), strict=True):
            found[index] = ending
        for row, restrike in _first_plasmas(table):
            index = members[row]
            before = times[index] < restrike
            (first,) = find_endings([times[index][before]], [currents[index][before]])
            if first.kind == "quench":
                found[index] = first._replace(restrikes=True)
    return found
