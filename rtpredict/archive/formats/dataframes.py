"""Parquet files, and Polars and pandas DataFrames."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats.table import (
    PIECE_CELLS,
    Piece,
    Source,
    Table,
    check_rows,
    heading,
    read_ahead,
)


def _from_pandas(column: Any) -> pl.Series:
    """Polars' own conversion would need pyarrow."""
    if column.dtype.kind in "biufmM" and isinstance(column.dtype, np.dtype):
        return pl.Series(column.to_numpy(copy=True))
    if column.dtype.kind in "biuf":  # A type that allows missing values.
        return pl.Series(column.to_numpy(float, na_value=np.nan))
    cells = column.to_numpy(object, na_value=None)
    if any(isinstance(cell, np.ndarray | list) for cell in cells):
        arrays = [np.asarray([] if cell is None else cell) for cell in cells]
        if all(array.ndim == 1 and array.dtype.kind in "biuf" for array in arrays):
            return pl.Series([pl.Series(array.astype(float)) for array in arrays])
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def _pandas_columns(frame: Any) -> Iterator[tuple[str, pl.Series]]:
    """The named levels of the index, and then the columns."""
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            yield str(name), _from_pandas(frame.index.get_level_values(level))
    for name, column in frame.items():
        parts = name if isinstance(name, tuple) else [name]
        yield " ".join(map(str, parts)), _from_pandas(column)


def read(source: Source, column_map: ColumnMap) -> Iterator[Table]:
    if source.format == "pandas":
        columns = list(_pandas_columns(source.data))
        rows = pl.LazyFrame({str(at): column for at, (_, column) in enumerate(columns)})
        names = [name for name, _ in columns]
    else:
        if source.path:
            rows = pl.scan_parquet(source.path, glob=False, hive_partitioning=False)
        else:  # A query is run once, and not for each piece.
            rows = source.data.lazy().collect().lazy()
        names = rows.collect_schema().names()
    count = rows.select(pl.len()).collect().item()
    check_rows(source, count)
    headings = [heading(name) for name in names]
    for at, kind in enumerate(rows.collect_schema().dtypes()):
        if kind == pl.Duration:
            rows = rows.with_columns(pl.nth(at).dt.total_nanoseconds() / 1e9)
            headings[at] = headings[at]._replace(unit="s")
    step = PIECE_CELLS // max(len(names), 1)
    if any(kind.is_nested() for kind in rows.collect_schema().dtypes()):  # A row may be a shot.
        step = max(1, min(step, count * PIECE_CELLS * 4 // (source.size + 1)))
    size = source.size * step // max(count, step)
    rows = rows.with_columns(pl.col(pl.Float32, pl.Float64).fill_null(np.nan))
    pieces = (
        Piece(rows.slice(at, step).collect().rechunk(), at + 1, size, part)
        for part, at in enumerate(range(0, count, step), 1)
        if source.part in (None, part)
    )
    yield Table(source, tuple(headings), read_ahead(pieces) if count > step else pieces)
