"""Rows in order of shot and time."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rtpredict.archive.cells import Array

MEMORY_BYTES = 256 * 2**20  # Rows beyond these are dropped, and read again when they are needed.

Rows = dict[str, Array]


def in_order(rows: Rows) -> Rows:
    """By shot, then by time. Rows at one time keep their order."""

    def ordered(shot: Array, time: Array) -> bool:
        later = (shot[1:] == shot[:-1]) & (time[1:] >= time[:-1])
        return bool((later | (shot[1:] > shot[:-1])).all())

    shot, time = rows["shot"], rows["time"]
    if ordered(shot, time):
        return rows
    order = np.argsort(shot, kind="stable")
    if not ordered(shot[order], time[order]):
        order = np.argsort(time, kind="stable")
        order = order[np.argsort(shot[order], kind="stable")]
    return {name: values[order] for name, values in rows.items()}


def run_starts(*keys: Array) -> Array:
    """Where each run of rows that agree in these keys begins."""
    changes = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.concatenate([[0], np.flatnonzero(changes) + 1])


class Dropped(Mapping[str, Array]):
    """Columns that are known by name, and are read again when one is asked for."""

    def __init__(self, names: Collection[str], read: Callable[[], Mapping[str, Array]]) -> None:
        self._names, self._read = list(names), read

    def __getitem__(self, name: str) -> Array:
        return self._read()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Block(NamedTuple):
    """Rows in order. Blocks of one `kind` are parts of one table."""

    kind: int
    source: str
    shots: Array
    bounds: Array  # The rows of shots[i] run from bounds[i] to bounds[i + 1].
    columns: Mapping[str, Array]

    def rows(self, shots: Array, names: Collection[str]) -> Rows:
        """The named columns, for these shots, which are in order."""
        first, last = np.searchsorted(self.shots, [shots[0], shots[-1] + 1])
        start, stop = self.bounds[first], self.bounds[last]
        own = self.shots[first:last]
        rows = {"shot": np.repeat(own, np.diff(self.bounds[first : last + 1]))}
        rows |= {name: self.columns[name][start:stop] for name in self.columns if name in names}
        if (shots[np.searchsorted(shots, own)] == own).all():
            return rows
        chosen = np.isin(rows["shot"], shots)
        return {name: values[chosen] for name, values in rows.items()}
