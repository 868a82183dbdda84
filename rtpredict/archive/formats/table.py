"""What every reader takes and gives: a source, and tables whose rows come in pieces."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rtpredict.spec.errors import InputError

MAX_BYTES = 100 * 10**9  # Of an archive's files.
MAX_ROWS = 10**9  # Of one table.
MAX_COLUMNS = 2000
PIECE_CELLS = 8 * 10**6


@dataclass(frozen=True, eq=False)
class Source:
    """A file, a store, or an object in memory."""

    name: str
    format: str
    data: Any  # Its path, or the object.
    size: int = 0  # Bytes on disk.
    folder: Path | None = None  # The folder that the user gave, if it was found in one.
    is_shot_list: bool = False

    @property
    def path(self) -> Path | None:
        return self.data if isinstance(self.data, Path) else None

    def __str__(self) -> str:
        return self.name


class Heading(NamedTuple):
    name: str
    unit: str = ""  # As the file states it.


class Piece(NamedTuple):
    cells: pl.DataFrame  # A column for each heading, in their order.
    first_row: int  # In a text file, its line.
    size: int = 0  # Roughly the bytes of the file that it came from, for the progress bar.


@dataclass(frozen=True)
class Table:
    source: Source
    headings: tuple[Heading, ...]
    pieces: Iterable[Piece]
    group: str = ""  # Where it is inside the file.
    shot: int | None = None  # As an attribute or a group's name gives it.
    row_word: str = "row"
    decimal_comma: bool = False

    def __post_init__(self) -> None:
        if len(self.headings) > MAX_COLUMNS:
            raise InputError(
                f"{self}: {len(self.headings)} columns, and the limit is {MAX_COLUMNS}; give each "
                "signal a column and each time a row"
            )

    def __str__(self) -> str:
        return f"{self.source}, group {self.group}" if self.group else str(self.source)


def heading(text: str) -> Heading:
    """`Ip [MA]`, `Ip (MA)` and `Ip / MA` are each a name and a unit."""
    text = text.strip().strip('"').strip()
    match = re.fullmatch(r"(.*?)\s*(?:\[(.*)\]|\((.*)\)|\s/\s(.*))", text)
    return Heading(match[1], match[match.lastindex or 0].strip()) if match else Heading(text)


def check_rows(source: Source, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"{source}: {rows:,} rows, and the limit is {MAX_ROWS:,}; split it by shot"
        )


def group_shot(name: str) -> int | None:
    """The number of a group or a folder that is named for a shot, as `30420` or `shot_30420` is."""
    match = re.fullmatch(r"(?:shot|pulse|discharge)?[ _#=-]?(\d{1,15})", name, re.IGNORECASE)
    return int(match[1]) if match else None


def named_shot(source: Source) -> tuple[int, object]:
    """The shot of a file that states none, and the file or the folder whose name gave it."""
    if not (path := source.path):
        return 0, source
    folder = group_shot(path.parent.name)
    runs = (
        re.findall(r"(?i)(?:shot|pulse)[ _#-]?(\d{1,15})", path.stem)
        or re.findall(r"\d{4,15}", path.stem)
        or re.findall(r"(?<![^ _#-])\d{1,3}(?![^ _.-])", path.stem)  # Not the 95 of q95.csv.
    )
    if folder is not None and "=" in path.parent.name:  # A partition, whose parts are numbered.
        return folder, path.parent
    return int(max(runs, key=len)) if runs else folder or 0, path
