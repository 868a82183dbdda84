"""`rtpredict replay`."""

import logging
import math
from contextlib import ExitStack
from typing import Annotated

import typer

from rtpredict.cli import archives, options
from rtpredict.cli.app import app
from rtpredict.spec.errors import InputError, RunError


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
    advise: options.Advise = None,
    threshold: options.Threshold = None,
    mitigation_time: options.MitigationTime = None,
    config: options.Config = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    event: options.Event = "disruption",
    frames: options.Frames = None,
    alarms: options.Alarms = None,
    monitor: options.Monitor = None,
    key: options.Key = None,
    service_key: options.ServiceKey = None,
    plain: options.Plain = None,
    as_json: options.Json = False,
    trace: options.TraceFile = None,
    report: options.ReportFile = None,
) -> None:
    """Play shots into a running service. Given --machine and --model, it starts its own."""
    from tqdm import tqdm

    from rtpredict.cli.results import present
    from rtpredict.playback.children import own_service
    from rtpredict.playback.player import Player, favour_throughput, shots_to_play
    from rtpredict.spec.files import refuse_overwrite
    from rtpredict.spec.machine import load_machine
    from rtpredict.spec.setup import require_signals

    settings, pace = options.settings_from(context), _speed(speed)
    own = settings.model or settings.advise or settings.threshold or settings.mitigation_time
    setup = settings.setup() if own else None
    if pace == math.inf:
        favour_throughput()
    if setup:  # A settings file may be that of the real service, with real mitigation listening.
        links = {"frames": frames, "alarms": alarms, "monitor": monitor, "plain": plain or []}
        keys: dict[str, object] = {
            "key": key,
            "service_key": service_key,
            "feed_keys": [],
            "watch_keys": [],
        }
        settings = settings.model_copy(update=links | keys)
    with ExitStack() as stack:
        # It starts while the archive is read.
        service = stack.enter_context(own_service(settings)) if setup else None
        opened = archives.archive_from(
            context, load_machine(settings.machine) if settings.machine else None
        )
        for output in (trace, report):
            refuse_overwrite(output, *opened.paths)
        if setup:
            require_signals(setup.outline(), opened.signals, opened)
            for caution in setup.cautions():
                logging.getLogger(__name__).warning(caution)
        settings = service.ready() if service else settings
        player = stack.enter_context(Player(settings, features=bool(trace or report)))
        require_signals(player.outline, opened.signals, opened)
        shots = player.play(shots_to_play(opened, player.outline), pace)
        shown = tqdm(shots, total=len(opened.numbers), unit="shot", delay=2, disable=None)
        runs = ((played.shot, played.trace()) for played in shown)
        present(
            runs,
            player.outline,
            setup,
            as_json=as_json,
            trace_file=trace,
            report_file=report,
            event=event,
        )
    if player.lost:
        raise RunError(f"{player.lost} frames got no verdict, and were scored as `invalid`")
