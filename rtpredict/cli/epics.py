"""`rtpredict epics`"""

from pathlib import Path

from rtpredict.cli.app import command
from rtpredict.spec.options import Many, setting
from rtpredict.spec.settings import WATCHER_FLAGS, SettingsFlags


class EpicsFlags(SettingsFlags):
    prefix: str = setting(..., "P", "Starts each variable's name: P:STATE.")
    name: Many[str] = setting(
        [], "MODEL", "Serve this model's variables by name as well as by number."
    )
    host: Many[str] = setting(
        ["127.0.0.1"], "ADDRESS", "Serve on this address, and not on loopback."
    )


@command(only=f"prefix name host {WATCHER_FLAGS}")
def epics(flags: EpicsFlags) -> None:
    """Serve the service's state as read-only EPICS variables."""
    from rtpredict.monitor.priority import give_way

    give_way()
    from rtpredict.epics import gateway

    settings = flags.loaded()
    configured = [
        Path(model).stem for model in (*settings.model, *settings.request, *settings.advise)
    ]
    gateway.serve(settings, flags.prefix, flags.host, flags.name or configured)
