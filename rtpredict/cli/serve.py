"""`rtpredict serve`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from rtpredict.cli import options
from rtpredict.cli.app import app


def _allowed(what: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(
        metavar="PATH", help=f"A public key, or a folder of them, that may {what}. Repeatable."
    )
    return option


@app.command()
def serve(
    context: typer.Context,
    machine: options.Machine = None,
    model: options.Model = None,
    request: options.Request = None,
    advise: options.Advise = None,
    threshold: options.Threshold = None,
    mitigation_time: options.MitigationTime = None,
    config: options.Config = None,
    frames: options.Frames = None,
    alarms: options.Alarms = None,
    monitor: options.Monitor = None,
    key: options.Key = None,
    feed_keys: Annotated[list[Path] | None, _allowed("send frames")] = None,
    watch_keys: Annotated[list[Path] | None, _allowed("subscribe")] = None,
    plain: options.Plain = None,
    signals: options.Signals = None,
    feed_addresses: options.FeedAddresses = None,
    cpus: Annotated[
        list[int] | None, Option(metavar="N", help="Run on this core. Repeatable: two are best.")
    ] = None,
    realtime_priority: Annotated[
        int | None, Option(metavar="1..98", help="Run under SCHED_FIFO at this priority.")
    ] = None,
    lock_memory: Annotated[bool | None, Option(help="Keep all memory resident.")] = None,
    parent: options.Parent = None,
) -> None:
    """Run the alarm service: frames in, verdicts out. SIGHUP reloads the settings."""
    # Numba loads SciPy if it can. The service has no use for it, nor for its threads.
    sys.modules["scipy"] = None  # type: ignore[assignment]
    from rtpredict.service import start

    if not start.serve(lambda: options.settings_from(context), parent):
        raise typer.Exit(1)
