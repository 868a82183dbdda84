"""The argument and flags of every command that reads an archive.

A command names its parameters `archive`, `shot`, `cause`, `labels` and `column`, and calls
`archive_from`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from rtpredict.spec.errors import InputError

if TYPE_CHECKING:
    from rtpredict.archive import Archive
    from rtpredict.spec.machine import Machine

Archives = Annotated[
    list[Path],
    Argument(
        metavar="ARCHIVE...",
        help="Files or folders: CSV, Parquet, netCDF, HDF5, Zarr, IMAS or recordings.",
    ),
]
Shots = Annotated[
    list[str] | None,
    Option(metavar="N", help="Only this shot, or those of a range such as 100-199. Repeatable."),
]
Causes = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Of the shots that disrupt, only those with this cause. Repeatable.",
    ),
]
Labels = Annotated[
    Path | None,
    Option(metavar="FILE", help="A shot list with disruption times, in place of the archive's."),
]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="SIGNAL=COLUMN[UNIT]",
        help="Where a signal is and in what unit, as in 'ip=Ipl[MA]' or 'time=[ms]'. Repeatable.",
    ),
]


def _choice(text: str) -> int | range:
    first, dash, last = text.partition("-")
    try:
        return range(int(first), int(last) + 1) if dash else int(first)
    except ValueError:
        raise InputError(f"--shot {text}: give a number, or a range such as 100-199") from None


def archive_from(context: typer.Context, machine: "Machine | None" = None) -> "Archive":
    """Open the archive that a command's arguments name."""
    from rtpredict.archive import open_archive

    given = context.params
    return open_archive(
        given["archive"],
        machine,
        shots=[_choice(text) for text in given.get("shot") or ()],
        causes=given.get("cause") or (),
        labels=given.get("labels"),
        columns=given.get("column") or (),
    )
