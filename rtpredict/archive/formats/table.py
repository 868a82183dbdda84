"""What every reader takes and gives: a source, and tables whose rows come in pieces."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rtpredict.archive import names, units
from rtpredict.spec.errors import InputError, RunError

MAX_BYTES = 100 * 10**9  # Of an archive's files.
MAX_ROWS = 10**9  # Of one table.
MAX_COLUMNS = 2000
PIECE_CELLS = 4 * 10**6

_FULL_WIDTH = str.maketrans("（）［］", "()[]")  # As an East Asian keyboard types them.


@dataclass(frozen=True, eq=False)
class Source:
    """A file, a store, or an object in memory."""

    name: str
    format: str
    data: Any  # Its path, or the object.
    size: int = 0  # Bytes on disk.
    folder: Path | None = None  # The folder that the user gave, if it was found in one.
    is_shot_list: bool = False
    part: int | None = None  # The one `Piece.part` that is wanted.

    @property
    def path(self) -> Path | None:
        return self.data if isinstance(self.data, Path) else None

    @property
    def stem(self) -> str:
        """What the column map calls it."""
        return self.path.stem if self.path else self.name

    def __str__(self) -> str:
        return self.name


class Heading(NamedTuple):
    name: str
    unit: str = ""  # As the file states it.
    group: str = ""  # The groups that it is in, with / between them.
    leaf: str = ""  # The array, such as `data`, if `name` is that of a group.
    known_as: str = ""  # The name that says what it is, where a known layout gives another.

    @property
    def path(self) -> str:
        return f"{self.group}/{self.name}" if self.group else self.name


class Unread(NamedTuple):
    """Something in a source that gives no signal."""

    name: str
    reason: str
    role: str | None = None  # What its name alone would make it.


class Piece(NamedTuple):
    cells: pl.DataFrame  # A column for each heading, in their order.
    first_row: int  # In a text file, its line.
    size: int = 0  # Roughly the bytes of the file that it came from, for the progress bar.
    part: int | None = None  # From 1, if the reader can give this piece alone.


@dataclass(frozen=True)
class Table:
    source: Source
    headings: tuple[Heading, ...]
    pieces: Iterable[Piece]
    group: str = ""  # Where its time base is inside the file.
    shot: int | None = None  # If the file states it, though not in a column.
    unread: Sequence[Unread] = ()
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


def _names_a_channel(name: str, bracket: str, attached: bool) -> bool:
    """Whether a round bracket is part of the name, as in `density(core)` and `sxr(12)`."""
    role = names.role_of(name)
    if role and not (role in names.MEASURED and names.MEASURED[role].unit):
        return False  # Its unit is never converted, so any word may stand for one.
    if bracket.isdigit():
        return attached and len(bracket) < 4
    is_word = re.fullmatch(r"[A-Za-z][A-Za-z0-9_ ]{2,}", bracket)
    return bool(is_word and (attached or role)) and not units.is_unit(bracket)


def heading(text: str) -> Heading:
    """`Ip [MA]`, `Ip (MA)` and `Ip / MA` are each a name and a unit."""
    text = text.strip().strip('"').strip().translate(_FULL_WIDTH)
    match = re.fullmatch(r"(.*?)(\s*)(?:\[(.*)\]|\((.*)\)|\s/\s(.*))", text)
    if not match or (match[4] and match[1] and _names_a_channel(match[1], match[4], not match[2])):
        return Heading(text)
    return Heading(match[1], match[match.lastindex or 0].strip())


@contextmanager
def naming_failures(source: object) -> Iterator[None]:
    """Turn whatever a library raises on a damaged source into a message that names the source."""
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except ImportError as error:
        raise RunError(
            f"{source}: a library that reads it is broken ({error}); reinstall it"
        ) from error
    except (Exception, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source}: cannot be read ({cause}); is it whole?") from error


def read_ahead(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """The same pieces. Each is read in another thread while the one before is being used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, pieces, None)
        while (piece := coming.result()) is not None:
            coming = pool.submit(next, pieces, None)
            yield piece


def is_zarr_group(folder: Path) -> bool:
    return (folder / "zarr.json").exists() or (folder / ".zgroup").exists()


def check_rows(source: Source, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"{source}: {rows:,} rows, and the limit is {MAX_ROWS:,}; split it by shot"
        )


def group_shot(name: str) -> int | None:
    """The number of a group or a folder that is named for a shot, as `30420` or `shot_30420` is."""
    match = re.fullmatch(r"(?i)(?:shot|pulse|discharge)?[ _#=-]?(\d{1,15})(?:\.zarr)?", name)
    return int(match[1]) if match else None


def named_shot(source: Source) -> tuple[int, Path] | None:
    """The shot of a file that states none, and the file or the folder whose name gave it."""
    if not source.path:
        return None
    path = source.path.absolute()
    depth = len(source.path.relative_to(source.folder).parts) if source.folder else 1
    numbered = (group_shot(folder.name) for folder in path.parents[:depth])
    folder = next((number for number in numbered if number is not None), None)
    if folder is not None and "=" in path.parent.name:  # A partition, whose parts are numbered.
        return folder, path.parent
    undated = re.sub(r"(?<!\d)(19|20)\d\d[-_.]\d\d[-_.]\d\d(?!\d)", "", path.stem)
    runs = re.findall(r"(?i)(?:shot|pulse)[ _#-]?(\d{1,15})", undated)
    runs = runs or re.findall(r"\d{4,15}", undated)
    if not runs and (folder is None or folder < 1000 or undated.isdigit()):  # Not 30420/probe_2.
        runs = re.findall(r"(?<![^ _#-])\d{1,3}(?![^ _.-])", undated)  # Nor the 95 of q95.csv.
    if runs:
        return int(max(runs, key=len)), path
    return None if folder is None else (folder, path)
