"""`rtpredict keys`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from rtpredict.cli.app import app


@app.command()
def keys(
    names: Annotated[
        list[Path], Argument(metavar="NAME...", help="Such as keys/service. Folders are made.")
    ],
) -> None:
    """Make CURVE key pairs. Hand out NAME.key, and keep NAME.key_secret."""
    from rtpredict.wire.zmq.keys import make_key_pair

    for name in names:
        print(*make_key_pair(name))
