"""`rtpredict layout`."""

from typing import Annotated, Literal

import typer

from rtpredict.cli import options
from rtpredict.cli.app import app


@app.command()
def layout(
    context: typer.Context,
    signals: options.Signals = None,
    config: options.Config = None,
    language: Annotated[
        Literal["c", "marte2"], typer.Option("--format", help="A C header, or MARTe2's signals.")
    ] = "c",
) -> None:
    """Print the two UDP datagrams, for a control system to declare."""
    from rtpredict.wire.udp.layout import c_header, marte2_signals

    text_of = c_header if language == "c" else marte2_signals
    print(text_of(options.settings_from(context).signals), end="")
