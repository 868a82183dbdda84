"""Finding the current quench: a fall of the current that is too fast to be a ramp-down.

docs/labels.md gives the rule in words.
"""

from collections.abc import Sequence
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

LONGEST_QUENCH = 0.25  # s, on any machine.
LOWEST_QUENCH = 0.3  # Of the full current. Many ramp-downs end with a small, fast fall.
LEAST_LOSS = 0.12  # Of the current. A record that ends during a quench must show this much.
RAMPED_DOWN = 0.4  # Of the full current. A record that ends above this is cut off.
# A fall is timed from each of these levels to the fourth below it, which is 60% of it.
_LEVELS = 0.95 * 0.6 ** (np.arange(15) / 4)
_SPAN = 4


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


def _start_of_fall(table: Currents, descent: _Descent, slowest: Floats, least: Floats) -> Indices:
    """The column of the last sample before the fastest fall that loses at least `least` A."""
    # A record may end early in the fall. The last pair of levels is for what it then shows.
    cut_short = np.where(descent.floor > NO_PLASMA * table.full, descent.floor + least, np.inf)
    upper = np.hstack([table.full * _LEVELS[:-_SPAN], cut_short])
    lower = np.maximum(np.hstack([table.full * _LEVELS[_SPAN:], descent.floor]), descent.floor)
    shown = (upper >= descent.floor + least) & (upper < table.full)
    rates = descent.rate(np.where(shown, upper, lower), lower)
    # A runaway beam can hold up part of the current, and then be lost faster than the first part.
    first_part = (rates[:, :-3] > 3 * rates[:, 2:-1]) & (rates[:, :-3] > 2 * slowest)
    chosen = np.where(first_part.any(axis=1), first_part.argmax(axis=1), rates.argmax(axis=1))
    rows = np.arange(len(rates))
    _, inside = descent.leaves(lower[rows, chosen, None])
    # The fall begins at the corner, where a line with 40% of its slope touches the current.
    height = table.current + 0.4 * rates[rows, chosen, None] * (table.time - table.start_time)
    return first_highest(height, table.columns <= inside)


def _endings(table: Currents) -> list[Ending]:
    descent, slowest, noise = _Descent(table), _slowest_quench(table), _noise(table)
    least = np.maximum(LEAST_LOSS * descent.floor, 0.06 * table.full + 10 * noise)
    start = _start_of_fall(table, descent, slowest, least)
    time, current = table.pick(table.time, start), table.pick(table.current, start)
    # A quench may have a long tail, so a very fast loss of the first 40% counts too.
    levels = np.maximum(current * np.array([0.6, 0.2]), descent.floor)
    seconds = np.maximum(descent.leaves(levels)[0] - time, 1e-12)
    early, whole = np.hsplit((current - levels) / seconds, 2)
    speed = np.maximum(early / 2, whole) / np.maximum(slowest, current / LONGEST_QUENCH)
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
        np.where(rate > 0, rate, whole),
        speed,
        np.array(PHASES)[table.phases(time)],
        table.duration,
        descent.floor <= np.maximum(NO_PLASMA * table.full, 0.2 * current),
    ]
    return list(map(Ending._make, zip(*(each[:, 0].tolist() for each in columns), strict=True)))


def find_endings(times: Sequence[Floats], currents: Sequence[Floats]) -> list[Ending]:
    """How each shot's current ends. It may have either sign, and NaN for no sample."""
    found = [Ending("no plasma")] * len(times)
    for members, table in tables(times, currents):
        for index, ending in zip(members.tolist(), _endings(table), strict=True):
            found[index] = ending
    return found
