"""`rtpredict compare`."""

from typing import Annotated

import typer

from rtpredict.cli import archives, options, recipes
from rtpredict.cli.app import app
from rtpredict.cli.results import keywords, show


@app.command()
def compare(
    context: typer.Context,
    archive: archives.Archives,
    machine: recipes.Machine,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="X", help="A shipped model or a model's path. Give two or more."),
    ] = None,
    threshold: options.Threshold = None,
    mitigation_time: options.MitigationTime = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    arming: archives.Arming = "archive",
    event: options.Event = "disruption",
    as_json: options.Json = False,
) -> None:
    """Compare models on the same shots.

    It gives their paired differences, and the shots on which they differ.
    """
    from rtpredict.api.compare import compare

    thresholds = options.settings_from(context, use_file=False).threshold
    show(compare(archive, **keywords(context, thresholds=thresholds)), as_json)
