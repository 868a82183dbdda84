"""`rtpredict replay`."""

import math
from functools import partial
from typing import Annotated

import typer

from rtpredict.cli import archives, options, recipes
from rtpredict.cli.app import app
from rtpredict.spec.errors import InputError


def _speed(text: str) -> float:
    try:
        return math.inf if text == "max" else float(text)
    except ValueError:
        raise InputError(f"--speed {text}: give a multiple of real time, or max") from None


@app.command()
def replay(
    context: typer.Context,
    archive: archives.Archives,
    speed: Annotated[
        str, typer.Option(metavar="1|5|max", help="A multiple of real time, or as fast as it goes.")
    ] = "1",
    machine: options.Machine = None,
    model: options.Model = None,
    request: options.Request = None,
    advise: options.Advise = None,
    threshold: options.Threshold = None,
    mitigation_time: options.MitigationTime = None,
    config: options.Config = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    arming: archives.Arming = "archive",
    event: options.Event = "disruption",
    frames: options.Frames = None,
    alarms: options.Alarms = None,
    monitor: options.Monitor = None,
    key: options.Key = None,
    service_key: options.ServiceKey = None,
    plain: options.Plain = None,
    all_figures: recipes.AllFigures = False,
    service_address: options.ServiceAddress = None,
    signals: options.Signals = None,
    as_json: options.Json = False,
    trace: options.TraceFile = None,
    report: options.ReportFile = None,
    force: options.Force = False,
) -> None:
    """Play shots into a running service. Given --machine and --model, it starts its own."""
    from rtpredict.api.evaluate import Scores, score_and_write
    from rtpredict.cli.results import show
    from rtpredict.playback.replay import replaying
    from rtpredict.spec.files import refuse_overwrite
    from rtpredict.spec.verbs import ScoreOptions

    settings = options.settings_from(context)
    if settings.names_models:
        # The file may be the real service's, and real mitigation may listen on its endpoints.
        settings = settings.with_links_of(options.settings_from(context, use_file=False))
    open_archive = partial(archives.archive_from, context)
    scoring = ScoreOptions.of({name: context.params[name] for name in ScoreOptions.model_fields})
    with replaying(open_archive, settings, _speed(speed), features=bool(trace or report)) as played:
        for output in (trace, report):
            refuse_overwrite(output, *played.archive.paths)
        evaluation = score_and_write(played.runs, played.outline, played.setup, scoring)
        show(Scores(evaluation, all_figures=all_figures), as_json)
