"""`rtpredict epics`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from rtpredict.cli import options
from rtpredict.cli.app import app


@app.command()
def epics(
    context: typer.Context,
    prefix: Annotated[str, Option(metavar="P", help="Starts each variable's name: P:STATE.")],
    name: Annotated[
        list[str] | None,
        Option(
            metavar="MODEL",
            help="Serve this model's variables by name as well as by number. Repeatable.",
        ),
    ] = None,
    host: Annotated[
        list[str] | None,
        Option(metavar="ADDRESS", help="Serve on this address, and not on loopback. Repeatable."),
    ] = None,
    monitor: options.Monitor = None,
    config: options.Config = None,
    key: options.Key = None,
    service_key: options.ServiceKey = None,
    plain: options.Plain = None,
) -> None:
    """Serve the service's state as read-only EPICS variables."""
    from rtpredict.monitor.priority import give_way

    give_way()
    from rtpredict.epics import gateway

    settings = options.settings_from(context)
    configured = [
        Path(model).stem for model in (*settings.model, *settings.request, *settings.advise)
    ]
    gateway.serve(settings, prefix, host or ["127.0.0.1"], name or configured)
