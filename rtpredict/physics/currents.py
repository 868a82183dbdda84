"""The plasma currents of many shots as one table, and the phase of a shot at a given moment.

Every time scale is taken from the shot itself, so nothing here depends on a machine's size.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Phase = Literal["ramp-up", "flat-top", "ramp-down"]
PHASES: tuple[Phase, ...] = get_args(Phase)

FILL_VALUES = (0.0, -1.0, -999.0, -9999.0)  # What archives write in place of a lost sample.
MAX_CURRENT = 1e8  # A. No tokamak carries more, so a larger value is a fill too.
MIN_SAMPLES = 5
NO_PLASMA = 0.1  # Of the full current. Offsets and eddy currents stay below this.
TABLE_CELLS = 100_000  # A table of this size stays in the processor's cache.


class Currents:
    """A row for each shot, with its samples first and copies of its last sample after them.

    Properties have one value for each shot, in a column, so that they broadcast against the rows.
    """

    def __init__(self, time: Floats, current: Floats, counts: Indices) -> None:
        """`time` and `current` hold the shots end to end, and `counts` gives their lengths."""
        self.last = counts[:, None] - 1
        self.columns = np.arange(counts.max())
        cells = (np.cumsum(counts) - counts)[:, None] + np.minimum(self.columns, self.last)
        self.time, self.measured = time[cells], np.abs(current)[cells]
        # The median of three samples removes a glitch, and leaves a rise or a fall as it is.
        self.current = self.measured.copy()
        before, own, after = self.measured[:, :-2], self.measured[:, 1:-1], self.measured[:, 2:]
        self.current[:, 1:-1] = np.clip(own, np.minimum(before, after), np.maximum(before, after))
        self.steps = np.diff(self.time, axis=1, append=self.time[:, -1:])  # s to the next sample.

    def pick(self, table: Floats, columns: Indices) -> Floats:
        """From each row of a table, the cells in that row of `columns`."""
        return table[np.arange(len(table))[:, None], np.clip(columns, 0, self.last)]

    def at(self, moments: Floats) -> Floats:
        """The current at each of a row's moments, which is that of the newest sample by then."""
        return self.pick(self.current, count_below(self.time, moments + 1e-9) - 1)

    @cached_property
    def _typical_columns(self) -> Indices:
        """Twenty samples that are spread evenly over the charge that flowed."""
        # In a long record, the noise before and after a short plasma would outweigh it.
        clear = self.current > 0.03 * self.current.max(axis=1, keepdims=True)
        charge = np.cumsum(self.current * self.steps * clear, axis=1)
        return count_below(charge, charge[:, -1:] * np.linspace(0.025, 0.975, 20))

    @cached_property
    def full(self) -> Floats:
        """The shot's highest current, leaving out anything as brief as a disruption's spike."""
        return np.sort(self.pick(self.current, self._typical_columns), axis=1)[:, -3:-2]

    @cached_property
    def end(self) -> Indices:
        """The column of the plasma's last sample.

        A current that comes back was a dropout, unless it stays for under a fifth of its absence.
        """
        present = self.current > NO_PLASMA * self.full
        balance = np.cumsum(np.where(present, self.steps + 1e-12, -0.2 * self.steps), axis=1)
        candidates = present & (self.columns >= self._typical_columns[:, 9:10])
        return np.minimum(first_highest(balance, candidates), self.last)

    @cached_property
    def _rise(self) -> tuple[Indices, Indices]:
        """The columns in which the ramp-up passes a tenth and four fifths of the full current."""
        high = (self.current >= 0.8 * self.full).argmax(axis=1, keepdims=True)
        absent = (self.current <= NO_PLASMA * self.full) & (self.columns < high)
        return np.where(absent, self.columns + 1, 0).max(axis=1, keepdims=True), high

    @cached_property
    def start_time(self) -> Floats:
        return self.pick(self.time, self._rise[0])

    @cached_property
    def flat_top_time(self) -> Floats:
        """When the current first reaches four fifths of the full current."""
        return self.pick(self.time, self._rise[1])

    @cached_property
    def duration(self) -> Floats:
        return np.maximum(self.pick(self.time, self.end) - self.start_time, 1e-9)

    @cached_property
    def ramp_time(self) -> Floats:
        """How long it would take to reach the full current at the rate of the early ramp-up.

        If the record does not show the ramp-up, it is taken as a third of the shot.
        """
        low = self._rise[0]
        first = self.pick(self.current, low)
        halfway = (self.current >= (first + self.full) / 2) & (self.columns > low)
        high = halfway.argmax(axis=1, keepdims=True)
        gain = np.maximum((self.pick(self.current, high) - first) / self.full, 0.1)
        seconds = np.maximum(self.pick(self.time, high) - self.start_time, 1e-9) / gain
        return np.where(first < 0.65 * self.full, seconds, self.duration / 3)

    def phases(self, moments: Floats) -> Indices:
        """For one moment of each shot, an index into `PHASES`."""
        moments = np.minimum(moments, self.time[:, -1:])
        elapsed = np.maximum(moments - self.start_time, 0.0)
        # Medians over a short stretch pass over noise, and over the spike before a quench.
        stretch = np.minimum(self.ramp_time, elapsed) * np.linspace(0, 0.12, 5)
        now = np.median(self.at(moments - stretch), axis=1, keepdims=True)
        earlier = np.median(self.at(moments - 0.2 * elapsed - stretch), axis=1, keepdims=True)
        reached = moments >= self.flat_top_time
        rising = ~reached | (now > 1.08 * earlier)
        falling = (now < 0.9 * self.full) & (now < 0.95 * earlier)
        ended = moments > self.pick(self.time, self.end + 1)
        return np.select([ended | (reached & falling), rising], [2, 0], 1)


def count_below(table: Floats, limits: Floats) -> Indices:
    """For each of a row's limits, how many cells of that row lie below it. Rows must ascend."""
    rows, width = np.arange(len(table))[:, None], table.shape[1]
    counts = np.zeros(limits.shape, np.intp)
    for bit in reversed(range(width.bit_length())):  # A binary search of all the rows at once.
        more = np.minimum(counts + (1 << bit), width)
        counts = np.where(table[rows, more - 1] < limits, more, counts)
    return counts


def first_highest(table: Floats, allowed: Flags) -> Indices:
    """The column of each row's highest allowed cell."""
    columns: Indices = np.where(allowed, table, -np.inf).argmax(axis=1, keepdims=True)
    return columns


def is_sample(current: Floats) -> Flags:
    return (np.abs(current) < MAX_CURRENT) & ~np.isin(current, FILL_VALUES)


def _is_repeat(current: Floats, starts: Indices) -> Flags:
    """Which samples only repeat a slow measurement until the next one comes.

    Such runs of equal values are all about as long. A current that is really constant is one run.
    """
    first = np.append(True, current[1:] != current[:-1])
    first[starts] = True
    runs = np.flatnonzero(first)
    lengths = np.diff(runs, append=len(current))
    like_previous = np.abs(np.diff(lengths, prepend=0)) <= lengths // 3
    like_previous[runs.searchsorted(starts)] = False
    repeats: Flags = ~first & np.repeat(like_previous & np.roll(like_previous, 1), lengths)
    return repeats


def tables(
    times: Sequence[Floats], currents: Sequence[Floats]
) -> Iterator[tuple[Indices, Currents]]:
    """Tables of shots of similar length, each with the positions of its shots in the arguments.

    A shot with too few samples is in none of them.
    """
    lengths = np.array([len(time) for time in times], np.intp)
    order = np.argsort(lengths, kind="stable")
    order = order[lengths[order] >= MIN_SAMPLES]
    groups = np.cumsum(lengths[order]) // TABLE_CELLS + np.log2(lengths[order]).astype(np.intp)
    for members in np.split(order, np.flatnonzero(np.diff(groups)) + 1) if len(order) else ():
        time = np.concatenate([times[index] for index in members.tolist()], dtype=np.float64)
        current = np.concatenate([currents[index] for index in members.tolist()], dtype=np.float64)
        starts = np.cumsum(lengths[members]) - lengths[members]
        kept = is_sample(current) & ~_is_repeat(current, starts)
        counts = np.add.reduceat(kept, starts, dtype=np.intp)
        enough = counts >= MIN_SAMPLES
        kept &= np.repeat(enough, lengths[members])
        if enough.any():
            yield members[enough], Currents(time[kept], current[kept], counts[enough])


def phases_at(
    times: Sequence[Floats], currents: Sequence[Floats], moments: Sequence[float] | Floats
) -> list[Phase | None]:
    """The phase of each shot just before its moment, such as its disruption or its alarm.

    A current may have either sign, and NaN for no sample. The phase is None for a shot that has no
    current, or whose moment is NaN or infinite.
    """
    found: list[Phase | None] = [None] * len(times)
    when = np.asarray(moments, np.float64)
    asked = np.flatnonzero(np.isfinite(when))
    chosen = asked.tolist()
    for members, table in tables([times[i] for i in chosen], [currents[i] for i in chosen]):
        shots = asked[members]
        for shot, phase in zip(shots, table.phases(when[shots, None])[:, 0], strict=True):
            found[shot] = PHASES[phase]
    return found
