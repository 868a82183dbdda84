"""A piece of a table as samples: numbers under their roles, in SI units."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from rtpredict.archive import cells
from rtpredict.archive.cells import Array, Flaw
from rtpredict.archive.columns import Reading
from rtpredict.archive.formats.table import Piece, Table
from rtpredict.archive.names import ROLES
from rtpredict.archive.rows import Rows
from rtpredict.archive.writing import FORMAT_VERSION
from rtpredict.spec.errors import InputError, option

FLAT_TOP = 2  # In disruption-py's `time_domain`.
_SHOT_NAME = re.compile(r"(?i)shot|pulse|discharge")
_FLAGS = {"armed", "disrupted", "simulated", "density_limit_phase"}


def unpacked(table: Table, piece: Piece, base: Mapping[str, Reading]) -> Piece:
    """If a cell holds a whole array of times or of radii, a row for each of those."""
    columns = piece.cells.get_columns()
    arrays = {
        role: columns[reading.position]
        for role, reading in base.items()
        if columns[reading.position].dtype in (pl.List, pl.Array)
    }
    axis = next((role for role in ("time", "rho", "psi_norm") if role in arrays), None)
    if axis is None:
        return piece
    arrays = {role: c.arr.to_list() if c.dtype == pl.Array else c for role, c in arrays.items()}
    counts = {role: column.list.len().fill_null(0).to_numpy() for role, column in arrays.items()}
    row = np.repeat(np.arange(piece.cells.height), counts[axis])
    found = {at: pl.repeat(None, len(row), eager=True) for at in range(len(columns))}
    for role, reading in base.items():
        if role not in arrays:
            found[reading.position] = columns[reading.position].gather(row)
            continue
        present = counts[role] > 0
        if (wrong := present & (counts[role] != counts[axis])).any():
            if role not in ROLES:  # It stays empty, and `inspect` says so.
                continue
            at = int(wrong.argmax())
            raise InputError(
                f"{table}: row {piece.first_row + at}: {reading.column} has {counts[role][at]} "
                f"values, but {base[axis].column} has {counts[axis][at]}; write it again with a "
                f"time for each value, or name its time base with "
                f"{option('column', f'time_{role}=COLUMN')}"
            )
        if present.any():
            there = present[row]
            index = pl.Series(np.where(there, np.cumsum(there) - 1, np.nan), nan_to_null=True)
            found[reading.position] = arrays[role].filter(present).explode().gather(index.cast(int))
    spread = pl.DataFrame({str(at): column for at, column in found.items()})
    return piece._replace(cells=spread, first_row=1)


def _check(table: Table, piece: Piece, base: Mapping[str, Reading], rows: Rows) -> None:
    def refuse(role: str, wrong: Array, fix: str) -> None:
        if wrong.any():
            at = int(wrong.argmax())
            value = "empty" if np.isnan(rows[role][at]) else f"{rows[role][at]:.15g}"
            raise InputError(
                f"{table}: {table.row_word} {piece.first_row + at}: {base[role].column} is "
                f"{value}; {fix}"
            )

    for role in _FLAGS & rows.keys():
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


def _refusal(table: Table, column: str, flaw: Flaw) -> InputError:
    column = f"column {column}" if column.isdigit() else column
    if flaw.row is None:
        fix = "give it as plain numbers, with times in seconds of the shot"
        if flaw.cell == "arrays":
            fix = "give it one number in each row, or give the time as arrays of the same lengths"
        return InputError(f"{table}: {column} holds {flaw.cell}; {fix}")
    mark = "comma, as other cells do" if table.decimal_comma else "point"
    return InputError(
        f"{table}: {table.row_word} {flaw.row}: {column} is {flaw.cell[:40]!r}, which is not a "
        f"plain number; use a decimal {mark}, with no thousands separator or unit, or leave the "
        "cell empty"
    )


def take(table: Table, piece: Piece, base: Mapping[str, Reading]) -> tuple[Rows, dict[str, str]]:
    """One time base's numbers, and why any further signal among its columns is none."""
    wanted = {role: reading for role, reading in base.items() if role != "cause"}
    wanted |= {f"{r} {s.position}": s for r, reading in base.items() for s in reading.spares}
    parsed = cells.numbers(piece, {r.position for r in wanted.values()}, table.decimal_comma)
    rows: Rows = {}
    refused = {}
    for role, reading in wanted.items():
        values = parsed[reading.position]
        if not isinstance(values, Flaw):
            rows[role] = (
                values if reading.factor in (1, None) else values * np.float64(reading.factor)
            )
        elif role in ROLES:
            raise _refusal(table, reading.column, values)
        elif role in base:
            refused[role] = f"it holds {values.cell if values.row is None else 'text'}"
    _check(table, piece, base, rows)
    rows.pop("format_version", None)
    if "time_domain" in rows:
        domain = rows.pop("time_domain")
        rows["armed"] = np.where(np.isnan(domain), np.nan, domain == FLAT_TOP)
    if "psi_norm" in rows:
        flux = rows.pop("psi_norm")
        rows["rho"] = np.sqrt(np.where(flux >= 0, flux, np.nan))
    if "time" in rows:
        rows["time"] = rows["time"].astype(np.float64, copy=False)
    return rows, refused


def fill_from_spares(
    role: str, first: Reading, rows: Rows, bounds: Array
) -> Iterator[tuple[Reading, Array | slice]]:
    """In a shot where a signal's column is empty, take another that has a name for it.

    Yields each column that is used, and the shots in which it is.
    """
    spares = [(each, rows.pop(f"{role} {each.position}", None)) for each in first.spares]
    if not spares or role not in rows:
        yield first, slice(None)
        return
    empty = np.logical_and.reduceat(np.isnan(rows[role]), bounds[:-1])
    yield first, ~empty
    for spare, values in spares:
        if values is not None:
            used = empty & ~np.logical_and.reduceat(np.isnan(values), bounds[:-1])
            if used.any():
                rows[role] = np.where(np.repeat(used, np.diff(bounds)), values, rows[role])
                empty = empty & ~used
                yield spare, used


def check_one_shot(
    table: Table, piece: Piece, base: Mapping[str, Reading], rows: Rows
) -> str | None:
    """Refuse rows with no shot column if another looks like one, or return a doubt about them."""
    time = rows["time"]
    restarts = np.diff(time) < 0
    is_in_runs = 0 < restarts.sum() <= len(restarts) / 3
    at = int(restarts.argmax()) + 1 if is_in_runs else 0
    restart = f"the time starts again at {table.row_word} {piece.first_row + at}"
    for name, values in rows.items():
        if name in ROLES or name not in base or not (is_in_runs or _SHOT_NAME.search(name)):
            continue
        column, changes = base[name].column, np.diff(values) != 0
        if not changes.any() or (values != np.rint(values)).any():
            continue
        fix = f"If that is the shot, say so with {option('column', f'shot={column}')}; if not,"
        if is_in_runs and changes[restarts].all() and changes.sum() <= 2 * restarts.sum():
            raise InputError(
                f"{table}: {restart}, where {column} changes. {fix} sort the rows by time"
            )
        if _SHOT_NAME.search(name) and values.min() >= 1000:
            raise InputError(
                f"{table}: there is no shot column, but {column} varies. {fix} rename it"
            )
    if is_in_runs and "ip" in rows:
        before, after = (time[part][~np.isnan(rows["ip"][part])] for part in np.s_[:at, at:])
        unseen = ~np.isin(after, before)
        if len(before) and np.any((after > before[0]) & (after < before[-1]) & unseen):
            return (
                f"{table}: {restart}, and all rows are read as one shot. If they are of several, "
                "add a column `shot`"
            )
    return None
