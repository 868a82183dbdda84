"""A table's rows under their roles, in SI units and in order, kept in bounded memory."""

import os
import tempfile
import weakref
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from rtpredict.archive import cells
from rtpredict.archive.cells import Array, Flaw
from rtpredict.archive.columns import Reading
from rtpredict.archive.formats.table import Piece, Table
from rtpredict.archive.names import ROLES
from rtpredict.archive.writing import FORMAT_VERSION
from rtpredict.spec.errors import InputError, RunError

MEMORY_BYTES = 256 * 2**20  # Rows beyond these wait in a temporary file.
FLAT_TOP = 2  # In disruption-py's `time_domain`.

Rows = dict[str, Array]


def _checked(table: Table, piece: Piece, base: Mapping[str, Reading], rows: Rows) -> None:
    def refuse(role: str, wrong: Array, fix: str) -> None:
        if wrong.any():
            at = int(wrong.argmax())
            value = "empty" if np.isnan(rows[role][at]) else f"{rows[role][at]:.15g}"
            raise InputError(
                f"{table}: {table.row_word} {piece.first_row + at}: {base[role].column} is "
                f"{value}; {fix}"
            )

    for role in {"armed", "disrupted", "simulated", "density_limit_phase"} & rows.keys():
        flags = rows[role]
        refuse(role, (flags != 0) & (flags != 1) & ~np.isnan(flags), "write 1 or 0, true or false")
    if "format_version" in rows:
        refuse("format_version", rows["format_version"] > FORMAT_VERSION, "upgrade rtpredict")
    if "shot" in rows:
        shot = rows["shot"]
        used = np.logical_or.reduce([~np.isnan(rows[r]) for r in ({"time"} & rows.keys() or rows)])
        refuse("shot", used & (shot != np.rint(shot)), "give every row a whole shot number")
        exact = 2 ** (np.finfo(shot.dtype).nmant + 1)
        refuse("shot", np.abs(shot) > exact, f"as {shot.dtype} it has lost digits: use integers")


def take(table: Table, piece: Piece, base: Mapping[str, Reading]) -> tuple[Rows, list[str]]:
    """One time base's numbers in SI units, and the further columns that turned out to be text."""
    wanted = {role: reading for role, reading in base.items() if role != "cause"}
    parsed = cells.numbers(piece, [r.position for r in wanted.values()], table.decimal_comma)
    rows: Rows = {}
    texts = []
    for role, reading in wanted.items():
        values = parsed[reading.position]
        if not isinstance(values, Flaw):
            rows[role] = (
                values if reading.factor in (1, None) else values * np.float64(reading.factor)
            )
        elif role in ROLES:
            mark = "comma, as other cells do" if table.decimal_comma else "point"
            raise InputError(
                f"{table}: {table.row_word} {values.row}: {reading.column} is "
                f"{values.cell[:40]!r}, which is not a plain number; use a decimal {mark}, with no "
                "thousands separator or unit, or leave the cell empty"
            )
        else:
            texts.append(role)
    _checked(table, piece, base, rows)
    rows.pop("format_version", None)
    if "time_domain" in rows:
        domain = rows.pop("time_domain")
        rows["armed"] = np.where(np.isnan(domain), np.nan, domain == FLAT_TOP)
    if "psi_norm" in rows:
        flux = rows.pop("psi_norm")
        rows["rho"] = np.sqrt(np.where(flux >= 0, flux, np.nan))
    if "time" in rows:
        rows["time"] = rows["time"].astype(np.float64, copy=False)
    return rows, texts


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
