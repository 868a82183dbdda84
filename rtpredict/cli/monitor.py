"""`rtpredict monitor`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from rtpredict.cli import options
from rtpredict.cli.app import app


@app.command("monitor")
def watch(
    context: typer.Context,
    record: Annotated[
        Path | None, Option(metavar="DIR", help="Record each shot to a file in this folder.")
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to serve the page, which has no password.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="The page's port. 0 picks a free one.")
    ] = 8642,
    monitor: options.Monitor = None,
    config: options.Config = None,
    key: options.Key = None,
    service_key: options.ServiceKey = None,
    plain: options.Plain = None,
    parent: options.Parent = None,
) -> None:
    """Serve the operator's page, and record shots.

    It also serves Prometheus metrics.
    """
    from rtpredict.monitor.priority import give_way

    give_way()
    from rtpredict.monitor import run

    run.monitor(options.settings_from(context), host, port, record, parent)
