"""`rtpredict calibrate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from rtpredict.cli import archives, options
from rtpredict.cli.app import app
from rtpredict.cli.results import keywords, show


@app.command()
def calibrate(
    context: typer.Context,
    archive: archives.Archives,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The profile to write.")],
    machine: Annotated[
        str | None, Option(metavar="M", help="A profile to start from and amend.")
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The machine's.  [default: from FILE]")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="X", help="Also find ranges for this model's inputs. Repeatable."),
    ] = None,
    period: Annotated[float | None, Option(metavar="S", help="Seconds between frames.")] = None,
    mitigation_time: options.MitigationTime = None,
    prediction_time: Annotated[
        float | None, Option(metavar="S", help="An alarm further ahead than this is early.")
    ] = None,
    locked_mode_full_scale: Annotated[
        float | None, Option(metavar="X", help="The amplitude of a locked mode, in your unit.")
    ] = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    arming: archives.Arming = "archive",
    force: options.Force = False,
) -> None:
    """Make a machine profile from a machine's shots. It needs no disruptions."""
    from rtpredict.api.calibrate import calibrate

    show(calibrate(archive, **keywords(context)))
