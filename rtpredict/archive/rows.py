"""Rows in order of shot and time, kept in bounded memory."""

import os
import tempfile
import weakref
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from rtpredict.archive.cells import Array
from rtpredict.spec.errors import RunError

MEMORY_BYTES = 256 * 2**20  # Rows beyond these wait in a temporary file.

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


@dataclass(frozen=True)
class Spilled:
    """A column in the temporary file."""

    file: IO[bytes]
    offset: int
    dtype: np.dtype[np.generic]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, size = rows.start, rows.stop, self.dtype.itemsize
        data = os.pread(self.file.fileno(), (stop - start) * size, self.offset + start * size)
        return np.frombuffer(data, self.dtype)


class Block(NamedTuple):
    """Rows in order. Blocks of one `kind` are parts of one table."""

    kind: int
    source: str
    shots: Array
    bounds: Array  # The rows of shots[i] run from bounds[i] to bounds[i + 1].
    columns: Mapping[str, Array | Spilled]

    def rows(self, shots: Array, names: Collection[str]) -> Rows:
        """The named columns, for these shots, which are in order."""
        first, last = np.searchsorted(self.shots, [shots[0], shots[-1] + 1])
        start, stop = self.bounds[first], self.bounds[last]
        own = self.shots[first:last]
        rows = {"shot": np.repeat(own, np.diff(self.bounds[first : last + 1]))}
        for name, column in self.columns.items():
            if name in names:
                rows[name] = column[start:stop]
        if (shots[np.searchsorted(shots, own)] == own).all():
            return rows
        chosen = np.isin(rows["shot"], shots)
        return {name: values[chosen] for name, values in rows.items()}


class Store:
    """Holds columns in memory while they fit, and then in a file that has no name to leave."""

    def __init__(self) -> None:
        self._held = 0

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the store.
        weakref.finalize(self, file.close)
        return file

    def keep(self, values: Array) -> Array | Spilled:
        self._held += values.nbytes
        if self._held <= MEMORY_BYTES:
            return values
        try:
            spilled = Spilled(self._file, self._file.tell(), values.dtype)
            self._file.write(np.ascontiguousarray(values).data)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"cannot keep the archive's rows in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a folder with more room"
            ) from None
        return spilled
