"""Gathers a table from messages: a row for each, and one for each frame of its block."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Columns = Mapping[str, NDArray[Any]]


class Rows:
    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._schema = schema
        self._rows: list[Sequence[Any]] = []
        self._copies: list[int] = []  # How often each of those rows stands in the table.
        self._blocks: list[Columns] = []
        self.count = 0

    def add(self, row: Sequence[Any], block: Columns | None = None) -> None:
        """A block's rows are copies of `row`, but for its columns. Each block has the same ones."""
        copies = 1 + (len(block["time"]) if block else 0)
        self._rows.append(row)
        self._copies.append(copies)
        self._blocks += [block] if block else []
        self.count += copies

    def take(self) -> pl.DataFrame:
        """The rows since the last call, with null for NaN."""
        rows, copies, blocks = self._rows, self._copies, self._blocks
        self._rows, self._copies, self._blocks, self.count = [], [], [], 0
        table = pl.DataFrame(rows, schema=self._schema, orient="row")
        if blocks:
            origins = np.repeat(np.arange(len(rows)), copies)
            places = pl.Series(np.flatnonzero(np.diff(origins) == 0) + 1, dtype=pl.UInt32)
            columns = table[origins].to_dict()
            for name in blocks[0]:
                cells = np.concatenate([block[name] for block in blocks])
                typed = pl.Series(cells.tolist() if cells.dtype == object else cells)
                columns[name] = columns[name].scatter(places, typed.cast(self._schema[name]))
            table = pl.DataFrame(columns)
        return table.fill_nan(None)
