"""`rtpredict evaluate`."""

from typing import Annotated

import typer

from rtpredict.cli import archives, options, recipes
from rtpredict.cli.app import app
from rtpredict.cli.results import keywords, show


@app.command()
def evaluate(
    context: typer.Context,
    archive: archives.Archives,
    machine: options.Machine = None,
    model: options.Model = None,
    advise: options.Advise = None,
    request: options.Request = None,
    threshold: options.Threshold = None,
    mitigation_time: options.MitigationTime = None,
    config: options.Config = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    arming: archives.Arming = "archive",
    event: options.Event = "disruption",
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Choose thresholds by this share of quiet shots.  [default: 0.05]",
        ),
    ] = None,
    early_alarm_rate: recipes.EarlyAlarmRate = None,
    miss_cost: recipes.MissCost = None,
    all_figures: recipes.AllFigures = False,
    as_json: options.Json = False,
    trace: options.TraceFile = None,
    report: options.ReportFile = None,
    force: options.Force = False,
) -> None:
    """Score models on an archive, with the service's own engine."""
    from rtpredict.api.evaluate import evaluate

    thresholds = options.settings_from(context, use_file=False).threshold
    show(evaluate(archive, **keywords(context, thresholds=thresholds)), as_json)
