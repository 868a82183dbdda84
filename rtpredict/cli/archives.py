"""The argument and flags of every command that reads an archive.

A command names its parameters `archive`, `shot`, `cause`, `labels`, `column` and `arming`. It
passes `results.keywords` to its function in `rtpredict.api`, or calls `archive_from`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from rtpredict.cli.results import keywords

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
Arming = Annotated[
    Literal["archive", "profile"],
    Option(help="`profile` ignores the archive's arming column, so that the profile's rule arms."),
]


def archive_from(context: typer.Context, machine: "Machine | None" = None) -> "Archive":
    """Open the archive that a command's arguments name."""
    from rtpredict.api.read import Choice, open_source

    choice = {name: x for name, x in keywords(context).items() if name in Choice.__annotations__}
    return open_source(context.params["archive"], machine, **choice)
