"""`rtpredict evaluate`."""

import logging
import threading
from typing import Annotated

import typer

from rtpredict.cli import archives, options
from rtpredict.cli.app import app


@app.command()
def evaluate(
    context: typer.Context,
    archive: archives.Archives,
    machine: options.Machine = None,
    model: options.Model = None,
    advise: options.Advise = None,
    threshold: options.Threshold = None,
    mitigation_time: options.MitigationTime = None,
    config: options.Config = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    event: options.Event = "disruption",
    false_alarm_rate: Annotated[
        float,
        typer.Option(metavar="SHARE", help="Find the thresholds that give this on quiet shots."),
    ] = 0.05,
    as_json: options.Json = False,
    trace: options.TraceFile = None,
    report: options.ReportFile = None,
) -> None:
    """Score models on an archive, with the service's own engine."""
    from rtpredict.analysis.running import load_engine, read_shots, run_shots
    from rtpredict.cli.results import present
    from rtpredict.spec.files import refuse_overwrite
    from rtpredict.spec.setup import require_signals

    setup = options.settings_from(context).setup()
    outline = setup.outline()
    # Other formats' libraries import SciPy, as Numba does, and two threads must not both do that.
    if all(path.suffix in (".parquet", ".csv") for path in archive):
        threading.Thread(target=load_engine, args=[setup]).start()
    opened = archives.archive_from(context, setup.machine)
    require_signals(outline, opened.signals, opened)
    refuse_overwrite(trace, *opened.paths)
    for caution in setup.cautions():
        logging.getLogger(__name__).warning(caution)
    features = bool(trace or report)
    inputs = [name for detector in setup.detectors for name in detector.model.input_names]
    # A trace shows every signal. A score needs only the models'.
    shots = opened.shots() if features else read_shots(opened, setup.machine, inputs)
    present(
        run_shots(setup, shots, features=features),
        outline,
        setup,
        as_json=as_json,
        trace_file=trace,
        report_file=report,
        event=event,
        false_alarm_target=false_alarm_rate,
    )
