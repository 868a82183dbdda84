"""Cells as numbers. A cell is a number, a mark for a missing one, or an error: never a guess."""

from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rtpredict.archive.formats.table import Piece

Array = NDArray[Any]

MISSING = {"", "-", "--", "na", "n/a", "<na>", "nan", "null", "none", "#n/a"}
_TRUTH = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_BOOLEANS = {"true": 1.0, "True": 1.0, "false": 0.0, "False": 0.0}
_PADDING = ' \t\xa0\0"'


class Flaw(NamedTuple):
    row: int | None  # None if the whole column is of another type.
    cell: str  # Or what the column holds.


def _word(cell: str) -> float | None:
    """What Polars does not parse, but has one meaning. Raises ValueError for the rest."""
    word = cell.casefold().replace("−", "-")
    if word in MISSING:
        return None
    if word in _TRUTH:
        return _TRUTH[word]
    if "_" in word:
        raise ValueError(cell)
    # A shot may be written #30420, and Fortran writes 1.0D+06.
    return float(word.removeprefix("#").replace("d", "e"))


def _parse(cells: pl.Series, decimal_comma: bool) -> pl.Series | int:
    """The numbers, or the index of the first cell that is none."""
    text = cells.str.strip_chars(_PADDING)
    if decimal_comma:  # Swapped, so that a point, which may mark thousands, is refused.
        text = text.str.replace_many([",", "."], [".", ","])
        text = text.str.replace(r"^([+-]?\d),(\d+[eE])", "${1}.${2}")  # It cannot in 3.1e19.
    numbers = text.cast(pl.Float64, strict=False)
    words = {}
    for word in text.filter(numbers.is_null()).drop_nulls().unique(maintain_order=True):
        try:
            words[word] = _word(word)
        except ValueError:
            return int((text == word).arg_true()[0])
    if all(number is None for number in words.values()):
        return numbers
    return numbers.fill_null(text.replace_strict(words, default=None, return_dtype=pl.Float64))


@cache
def _cast(name: str, boolean: bool) -> pl.Expr:
    """A quick reading, which serves if it leaves no cell out."""
    text = pl.col(name).cast(pl.String)
    if boolean:
        return text.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Float64)
    return text.cast(pl.Float64, strict=False)


def _kind(dtype: pl.DataType) -> str:
    if dtype.is_nested():
        return "arrays"
    return "dates or times of day" if dtype.is_temporal() else f"cells of type {dtype}"


def numbers(
    piece: Piece, positions: Collection[int], decimal_comma: bool
) -> dict[int, Array | Flaw]:
    """These columns as floats, with NaN for a missing sample, or each one's first bad cell."""
    cells = piece.cells.get_columns()
    texts = [at for at in positions if cells[at].dtype in (pl.String, pl.Categorical, pl.Enum)]
    quick: dict[int, pl.Series] = {}
    if texts and piece.cells.height and not decimal_comma:
        casts = [_cast(cells[at].name, cells[at][0] in _BOOLEANS) for at in texts]
        quick = dict(zip(texts, piece.cells.select(casts), strict=True))
    found: dict[int, Array | Flaw] = {}
    for at in positions:
        column = cells[at]
        if at in quick and quick[at].null_count() == column.null_count():
            column = quick[at]
        elif at in texts:
            parsed = _parse(column.cast(pl.String), decimal_comma)
            if isinstance(parsed, int):
                found[at] = Flaw(piece.first_row + parsed, column[parsed])
                continue
            column = parsed
        elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            column = column if column.dtype == pl.Float32 else column.cast(pl.Float64)
        else:
            found[at] = Flaw(None, _kind(column.dtype))
            continue
        values = column.to_numpy()
        infinite = np.isinf(values)
        found[at] = np.where(infinite, np.nan, values) if infinite.any() else values
    return found


def text_or_none(cell: object) -> str | None:
    text = str(cell).strip(_PADDING)
    return None if text.casefold() in MISSING else text
