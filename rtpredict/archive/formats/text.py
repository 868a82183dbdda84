"""CSV and TSV, as people save them."""

import csv
import gzip
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import polars as pl

from rtpredict.archive import names
from rtpredict.archive.cells import MISSING
from rtpredict.archive.columns import ColumnMap
from rtpredict.archive.formats.table import Heading, Piece, Source, Table, heading
from rtpredict.spec.errors import InputError

HEAD_LINES = 500  # The header is among these.
MAX_LINE = 100_000
PIECE_CHARACTERS = 2**24

_SEPARATORS = ",;\t|"
_COMMENT = re.compile(r"^[ \t]*#(?!\d|N/A|[A-Z/0]+[!?]).*", re.MULTILINE)
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,:/+eE-]*")
# Not 1,234, which may be a thousand and more.
_DECIMAL_COMMA = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][+-]?\d+)?")


def _split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def _header(lines: list[str], role: str, column_map: ColumnMap) -> tuple[int, str] | None:
    """The first line that names a column with this role, and its separator.

    It may be a comment, as NumPy writes it, if no plain line names one.
    """

    def has_role(name: str) -> bool:
        served = names.timed_by(name) if role == "time" else None
        return column_map.role_of(name) == role or bool(served and column_map.role_of(served))

    found = None
    for index, line in enumerate(lines):
        for separator in sorted(filter(line.count, _SEPARATORS), key=line.count, reverse=True):
            cells = _split(line.lstrip("#% "), separator)
            if any(map(_NUMBER.fullmatch, cells)):
                if found and not line.startswith(("#", "%")):
                    return found
            elif any(has_role(heading(cell).name) for cell in cells):
                found = index, separator
                if not line.startswith(("#", "%")):
                    return found
                break
    return found


def _no_header(path: Path, lines: list[str], role: str) -> InputError:
    first = next((line.strip() for line in lines if line.strip()), None)
    if first is None:
        return InputError(f"{path}: the file is empty")
    hint = ". If it is a shot list, give it with --labels" if role == "time" else ""
    return InputError(
        f"{path}: no {role} column: no line names one between commas, semicolons or tabs. The file "
        f"begins {first[:100]!r}. Add the column, or name it with --column {role}=COLUMN{hint}"
    )


def _is_units(cells: list[str], headings: list[Heading], column_map: ColumnMap) -> bool:
    """Whether the row under the header holds units: words, and at most 1 for a pure number."""
    for cell, (name, _) in zip(cells, headings, strict=False):
        if _NUMBER.fullmatch(cell) and (cell != "1" or column_map.role_of(name) in names.PLACES):
            return False
    return any(cell.casefold() not in MISSING for cell in cells)


def read(source: Source, column_map: ColumnMap) -> Iterator[Table]:
    """The table whose header names a time column, or in a shot list a shot column."""
    path, role = source.data, "shot" if source.is_shot_list else "time"
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        lines = list(islice(iter(lambda: file.readline(MAX_LINE), ""), HEAD_LINES))
        if any("\0" in line for line in lines[:2]):
            raise InputError(f"{path}: not UTF-8 text; save it as CSV, in UTF-8")
        found = _header(lines, role, column_map)
        if not found:
            raise _no_header(path, lines, role)
        at, separator = found
        headings = [heading(cell) for cell in _split(lines[at].lstrip("#% "), separator)]
        start = next((n for n in range(at + 1, len(lines)) if lines[n].strip()), at + 1)
        below = _split("".join(lines[start : start + 1]).lstrip("# "), separator)
        is_comment = len(below) != len(headings) and _COMMENT.match("".join(lines[start:][:1]))
        if not is_comment and _is_units(below, headings, column_map):
            start += 1
            for index, cell in enumerate(below[: len(headings)]):
                name, unit = headings[index]
                headings[index] = Heading(name, unit or heading(cell).unit or cell)
        body = "".join(lines[start:])
        decimal_comma = (separator != "," or '"' in body) and any(
            _DECIMAL_COMMA.fullmatch(cell)
            for line in lines[start:]
            if "," in line and not _COMMENT.match(line)
            for cell in _split(line, separator)
        )
        pieces = _pieces(path, file, body, start + 1, lines[at], separator, len(headings))
        yield Table(source, tuple(headings), pieces, row_word="line", decimal_comma=decimal_comma)


def _pieces(
    path: Path, file: TextIO, text: str, line: int, header: str, separator: str, width: int
) -> Iterator[Piece]:
    # One column more than the header has, to catch a row that is too long.
    numbered = separator.join(map(str, range(width + 1))) + "\n"
    while text := text + file.read(PIECE_CHARACTERS) + file.readline(MAX_LINE):
        size = len(text)
        if "#" in text:
            text = _COMMENT.sub("", text)
        for _ in range(HEAD_LINES if '"' in text and text.count('"') % 2 else 0):
            text += (more := file.readline(MAX_LINE))  # To the end of a cell of several lines.
            if more.count('"') % 2:
                break
        text = text.replace(header, "\n")  # Files that were joined end to end repeat it.
        try:
            cells = pl.read_csv(
                (numbered + text).encode(),
                separator=separator,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
        except pl.exceptions.ComputeError:
            raise InputError(
                f"{path}: a quotation mark is out of place, on or after line {line}; close it, or "
                "remove it"
            ) from None
        spare = cells.drop_in_place(str(width))
        if spare.null_count() < len(spare) and (long := spare.str.strip_chars() != "").any():
            raise InputError(
                f"{path}: line {line + long.arg_true()[0]} has more cells than the header's "
                f"{width}; name every column, and quote any cell that holds a {separator!r}"
            )
        yield Piece(cells, line, size)
        line, text = line + len(cells), ""
