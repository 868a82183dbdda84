"""`rtpredict check`."""

from typing import Annotated

import typer

from rtpredict.cli import options
from rtpredict.cli.app import app


@app.command()
def check(
    context: typer.Context,
    setup_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The set-up that must be in force.")
    ] = None,
    monitor: options.Monitor = None,
    config: options.Config = None,
    key: options.Key = None,
    service_key: options.ServiceKey = None,
    plain: options.Plain = None,
) -> None:
    """Check the running service before a shot.

    It exits with 0 only if the service is ready, and a receiver is listening.
    """
    from rtpredict.service import readiness

    wanted = setup_id and setup_id.lower().removeprefix("0x")  # A C header spells it with 0x.
    print(readiness.check(options.settings_from(context), wanted))
