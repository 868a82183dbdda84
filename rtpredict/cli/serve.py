"""`rtpredict serve`."""

import sys

import typer

from rtpredict.cli.app import Parent, command
from rtpredict.spec.options import Many, setting
from rtpredict.spec.settings import SettingsFlags


class ServeFlags(SettingsFlags):
    alarms: Many[str] = setting(  # type: ignore[assignment]
        [], "ENDPOINT", "Where verdicts are published. Over UDP, give one for each receiver."
    )


@command(without="service_key service_address")
def serve(flags: ServeFlags, parent: Parent = None) -> None:
    """Run the alarm service: frames in, verdicts out. SIGHUP reloads the settings."""
    # Numba loads SciPy if it can. The service has no use for it, nor for its threads.
    sys.modules["scipy"] = None  # type: ignore[assignment]
    from rtpredict.service import start

    if not start.serve(flags.loaded, parent):
        raise typer.Exit(1)
