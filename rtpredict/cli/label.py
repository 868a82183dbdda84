"""`rtpredict label`."""

from pathlib import Path
from typing import Annotated

import typer

from rtpredict.cli import archives, options
from rtpredict.cli.app import app
from rtpredict.cli.results import keywords, show


@app.command()
def label(
    context: typer.Context,
    archive: archives.Archives,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The shot list to write, as CSV or Parquet."
        ),
    ] = None,
    machine: options.Machine = None,
    shot: archives.Shots = None,
    column: archives.Columns = None,
    real_zeros: Annotated[
        bool,
        typer.Option(
            "--real-zeros", help="Take a current of exactly 0 as measured, and not as lost."
        ),
    ] = False,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Label shots by rule, from the current quench. --labels reads the list."""
    from rtpredict.api.label import label

    show(label(archive, **keywords(context)), as_json)
