"""The rows of a table in text, a piece at a time. They stay bytes until Polars parses them."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, NamedTuple

import polars as pl

from rtpredict.archive import names
from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats.table import Heading, Piece, Source
from rtpredict.spec.errors import InputError

MAX_LINE = 100_000
MAX_CELL_LINES = 500
PIECE_BYTES = 2**23

SPACES = " "  # As a separator, any run of spaces and tabs.
# Not a shot such as #30420, nor a spreadsheet's error such as #REF!
COMMENT = re.compile(r"^[ \t]*(%|#(?!\d|N/A|[A-Z/0]+[!?])).*", re.MULTILINE)
_COMMENT_BYTES = re.compile(COMMENT.pattern.encode(), re.MULTILINE)


class Layout(NamedTuple):
    headings: list[Heading]
    separator: str
    start: int  # The index of the first line that may be a row.
    header: str = ""  # Its line, if there is one.


def _rest_of_line(file: BinaryIO) -> bytes:
    line = file.readline(MAX_LINE)
    while not line.endswith((b"\n", b"\r")) and b"\r" in line and (more := file.read(1)):
        line += more  # Lines that end in CR alone are not found by `readline`.
    return line


def _whole_rows(file: BinaryIO, size: int, before: bytes) -> bytes:
    """`before`, and then rows of about this size. It is empty at the end of the file."""
    if not (start := file.read(size)):
        return b""
    text = b"".join([before, start, _rest_of_line(file)])
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text


def _check_widths(source: Source, cells: pl.DataFrame, line: int, layout: Layout) -> None:
    """`cells` has one column more than the header, to catch a row that is too long."""
    *columns, spare = cells.get_columns()
    if spare.null_count() < len(spare) and (long := spare.str.strip_chars() != "").any():
        raise InputError(
            f"{source}: line {line + long.arg_true()[0]} has more cells than the header's "
            f"{len(columns)}; name every column, and quote any cell that holds a "
            f"{layout.separator!r}"
        )
    if layout.separator != SPACES or len(columns) < 2:
        return
    # In a shot list, a shot may stand alone, and a cause at the end may be left out.
    ends_in_cause = source.is_shot_list and names.role_of(layout.headings[-1].name) == "cause"
    begun, ended = columns[1 if source.is_shot_list else 0], columns[-2 if ends_in_cause else -1]
    if (short := begun.is_not_null() & ended.is_null()).any():
        raise InputError(
            f"{source}: line {line + short.arg_true()[0]} has fewer cells than the "
            f"{len(columns)} columns, and spaces do not show which is empty; write NaN for a "
            "missing value, and put no space inside a column's name"
        )


def _types(cells: pl.DataFrame, layout: Layout, column_map: ColumnMap) -> dict[str, pl.DataType]:
    """The columns that begin with only numbers or truths, which can be parsed as such at once."""
    types: dict[str, pl.DataType] = {}
    for column, named in zip(cells, layout.headings, strict=False):
        first = column.drop_nulls().head(1000)
        if column_map.role_of(named.known_as or named.name) == "cause":
            continue
        if not first.cast(pl.Float64, strict=False).has_nulls():
            types[column.name] = pl.Float64()
        elif first.str.to_lowercase().is_in(["true", "false"]).all():
            types[column.name] = pl.Boolean()
    return types


def text_pieces(
    source: Source, file: BinaryIO, head: str, layout: Layout, column_map: ColumnMap
) -> Iterator[Piece]:
    """`head` is the text above the rows."""
    width, line = len(layout.headings), head.count("\n") + 1
    numbered = (layout.separator.join(map(str, range(width + 1))) + "\n").encode()
    text = _whole_rows(file, 4 * len(head) + PIECE_BYTES, b"").removeprefix(codecs.BOM_UTF8)
    text = numbered + b"".join(text.split(b"\n", line - 1)[line - 1 :])
    types: dict[str, pl.DataType] | None = None
    while text:
        size = len(text)
        if b"#" in text or b"%" in text:
            text = _COMMENT_BYTES.sub(b"", text)
        for _ in range(MAX_CELL_LINES if b'"' in text and text.count(b'"') % 2 else 0):
            text += (more := _rest_of_line(file))  # To the end of a cell of several lines.
            if more.count(b'"') % 2:
                break
        if layout.header:  # Files that were joined end to end repeat it.
            text = text.replace(layout.header.encode(), b"\n")
        if layout.separator == SPACES:
            text = b"\n".join(b" ".join(row.split()) for row in text.split(b"\n"))
        parse = partial(
            pl.read_csv,
            text,
            separator=layout.separator,
            infer_schema=False,
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
        )
        try:
            try:
                cells = parse(schema_overrides=types)
            except pl.exceptions.ComputeError:  # A cell is no plain number, so keep all as text.
                cells, types = parse(), {}
        except pl.exceptions.ComputeError:
            raise InputError(
                f"{source}: a quotation mark is out of place, on or after line {line}; close it, "
                "or remove it"
            ) from None
        _check_widths(source, cells, line, layout)
        if types is None and size > PIECE_BYTES:
            types = _types(cells, layout, column_map)
        cells.drop_in_place(str(width))
        yield Piece(cells.rechunk() if types else cells, line, size)
        line += len(cells)
        text = _whole_rows(file, PIECE_BYTES, numbered)
