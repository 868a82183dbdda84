"""Tables in text, as people save them: finding the header, the separator and the units."""

import csv
import gzip
import logging
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rtpredict.archive import names
from rtpredict.archive.cells import MISSING
from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats.table import Heading, Source, Table, heading, read_ahead
from rtpredict.archive.formats.text_rows import (
    COMMENT,
    MAX_LINE,
    PIECE_BYTES,
    SPACES,
    Layout,
    text_pieces,
)
from rtpredict.spec.errors import InputError, option

log = logging.getLogger(__name__)

HEAD_LINES = 500  # The header is among these.

_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,:/+eEdD-]*")
_ROW = re.compile(r'\s*"?[+-]?[.,]?\d[\d.+eEdD-]*"?([\s,;|]|$)')  # It begins with a number.
# Between spaces, a unit in brackets stays with its name.
_WORD = re.compile(r'"[^"]*"|[^\s\[(]+(?:\s*(?:\[[^]]*\]|\([^)]*\)))?|\[[^]]*\]|\([^)]*\)')
# Not 1,234, which may be a thousand and more.
_DECIMAL_COMMA = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][+-]?\d+)?")


def _split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return _WORD.findall(line)
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def _separator_of(row: str) -> str:
    """What is between the numbers of a row, where no header shows it."""
    if found := re.search(r"[;|]", row):
        return found[0]
    if "," in row and not re.search(r"\d\s+[+-]?\d", row):
        return ","
    return "\t" if "\t" in row and " " not in row.strip() else SPACES


def _header(lines: list[str], role: str, column_map: ColumnMap) -> tuple[int, str] | None:
    """The first line that names a column with this role, and its separator.

    It may be a comment, as NumPy writes it, if no plain line names one. Titles have spaces too, so
    spaces are tried last, and only in the line that is nearest to the rows.
    """

    def names_role(cells: list[str]) -> bool:
        found = [heading(cell).name for cell in cells]
        served = filter(None, map(names.timed_by, found if role == "time" else ()))
        return role in map(column_map.role_of, found) or any(map(column_map.role_of, served))

    found = None
    for index, line in enumerate(lines):
        for separator in sorted(filter(line.count, _SEPARATORS), key=line.count, reverse=True):
            cells = _split(line.lstrip("#% "), separator)
            if any(map(_NUMBER.fullmatch, cells)):
                if found and not line.startswith(("#", "%")):
                    return found
            elif names_role(cells):
                found = index, separator
                if not line.startswith(("#", "%")):
                    return found
                break
    if found:
        return found
    for index, line in enumerate(lines):
        words = _split(line.lstrip("#% "), SPACES)
        if found and _ROW.match(line):
            width = len(_split(lines[found[0]].lstrip("#% "), SPACES))
            is_prose = role == "time" and width != len(_split(line, _separator_of(line)))
            return None if is_prose and lines[found[0]].startswith(("#", "%")) else found
        if names_role(words) and not any(map(_NUMBER.fullmatch, words)):
            found = index, SPACES
    return found


def _is_units(cells: list[str], headings: list[Heading], column_map: ColumnMap) -> bool:
    """Whether the row under the header holds units: words, and at most 1 for a pure number."""
    for cell, above in zip(cells, headings, strict=False):
        is_place = column_map.role_of(above.name) in names.PLACES
        if _NUMBER.fullmatch(cell) and (cell != "1" or is_place):
            return False
    return any(cell.casefold() not in MISSING for cell in cells)


def _under_header(lines: list[str], at: int, separator: str, column_map: ColumnMap) -> Layout:
    headings = [heading(cell) for cell in _split(lines[at].lstrip("#% "), separator)]
    start = next((n for n in range(at + 1, len(lines)) if lines[n].strip()), at + 1)
    line = lines[start] if start < len(lines) else ""
    if separator in ("\t", SPACES) and _ROW.match(line):
        # Columns may be lined up with runs of tabs, or have single spaces inside their names.
        spaced = re.split(r"\s*\t\s*|\s{2,}", lines[at].lstrip("#% ").strip())
        is_lined_up = separator == SPACES or "\t\t" in lines[at].strip()
        if (
            is_lined_up
            and 1 < len(spaced) == len(line.split()) != len(headings)
            and len(_split(line, separator)) != len(headings)
        ):
            return Layout([heading(cell) for cell in spaced], SPACES, start, lines[at])
    below = _split(line.lstrip("#% "), separator)
    if lines[at].startswith("#") and _ROW.match(line):  # NumPy writes any header over its rows.
        between = _separator_of(line)
        if SPACES in (separator, between) and len(_split(line, between)) == len(headings):
            return Layout(headings, between, start, lines[at])
    is_comment = len(below) != len(headings) and COMMENT.match(line)
    if not is_comment and _is_units(below, headings, column_map):
        start += 1
        for index, cell in enumerate(below[: len(headings)]):
            named = headings[index]
            headings[index] = named._replace(unit=named.unit or heading(cell).unit or cell)
    return Layout(headings, separator, start, lines[at])


def _by_position(source: Source, lines: list[str], role: str, column_map: ColumnMap) -> Layout:
    """With no header, the columns are called 1, 2 and so on."""
    filled = [at for at, line in enumerate(lines) if line.strip()]
    if not filled:
        raise InputError(f"{source}: the file is empty")
    plain = [at for at in filled if not COMMENT.match(lines[at])]
    rows = [at for at in plain if _ROW.match(lines[at])]
    separator = _separator_of("".join(lines[at] for at in rows[:1]))
    cells = [_split(lines[at], separator) for at in rows]
    headings = [Heading(str(n + 1)) for n in range(max(map(len, cells), default=0))]
    for at in reversed(plain[: plain.index(rows[0])] if rows else ()):
        above = _split(lines[at], separator)
        if len(above) != len(headings) or not any(map(_NUMBER.fullmatch, above)):
            break
        rows.insert(0, at)  # It is a row whose first cell is no number, and not a title.
    if any(column_map.role_at(source, each) == role for each in headings):
        return Layout(headings, separator, rows[0])
    if not rows or rows[0] != plain[0]:
        hint = f". If it is a shot list, give it with {option('labels')}" if role == "time" else ""
        raise InputError(
            f"{source}: no {role} column: no line names one. The file begins "
            f"{lines[filled[0]].strip()[:100]!r}. Add the column, or name it with "
            f"{option('column', f'{role}=COLUMN')}{hint}"
        )
    if source.is_shot_list and len(headings) == 1:
        raise InputError(
            f"{source}: the shot list has only shot numbers; add each one's disruption time, or "
            "make a list with `rtpredict label`"
        )
    second = "disruption_time" if source.is_shot_list else "ip"
    if source.is_shot_list and len(headings) == 2:
        if any(row[-1] not in ("0", "1") for row in cells if len(row) == 2):
            log.warning("%s has no header, and is read as shots and their disruption times", source)
            known = [Heading("1", known_as=role), Heading("2", known_as=second)]
            return Layout(known, separator, rows[0])
        second = "disrupted"
    raise InputError(
        f"{source}: the file has no header line. Add one, such as "
        f"{role + separator + second!r}, or give the columns by position, as in "
        f"{option('column', f'{role}=1')} and {option('column', f'{second}=2')}"
    )


def read(source: Source, column_map: ColumnMap) -> Iterator[Table]:
    """The table whose header names a time column, or in a shot list a shot column."""
    path, role = source.data, "shot" if source.is_shot_list else "time"
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        lines = list(islice(iter(lambda: file.readline(MAX_LINE), ""), HEAD_LINES))
    if any(2 * line.count("\0") >= len(line) - 3 > 0 for line in lines[:2]):
        raise InputError(f"{source}: not UTF-8 text; save it as CSV, in UTF-8")
    found = _header(lines, role, column_map)
    by_position = any(e.role == role and e.name.isdigit() for e in column_map.entries(source))
    if found and not (by_position and COMMENT.match(lines[found[0]])):
        layout = _under_header(lines, *found, column_map)
    else:
        layout = _by_position(source, lines, role, column_map)
    decimal_comma = any(
        _DECIMAL_COMMA.fullmatch(cell)
        for line in lines[layout.start :]
        if ('"' if layout.separator == "," else ",") in line and not COMMENT.match(line)
        for cell in _split(line, layout.separator)
    )
    with opener(path, "rb") as file:
        pieces = text_pieces(source, file, "".join(lines[: layout.start]), layout, column_map)
        if source.size > PIECE_BYTES:
            pieces = read_ahead(pieces)
        headings = tuple(layout.headings)
        yield Table(source, headings, pieces, row_word="line", decimal_comma=decimal_comma)
