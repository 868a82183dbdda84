"""`rtpredict monitor`"""

from pathlib import Path

from rtpredict.cli.app import Parent, command
from rtpredict.spec.options import setting
from rtpredict.spec.settings import WATCHER_FLAGS, SettingsFlags


class MonitorFlags(SettingsFlags):
    record: Path | None = setting(None, "DIR", "Record each shot to a file in this folder.")
    host: str = setting("127.0.0.1", "ADDRESS", "Where to serve the page, which has no password.")
    port: int = setting(8642, "N", "The page's port. 0 picks a free one.", ge=0, le=65535)


@command("monitor", only=f"record host port {WATCHER_FLAGS}")
def watch(flags: MonitorFlags, parent: Parent = None) -> None:
    """Serve the operator's page, and record shots.

    It also serves Prometheus metrics.
    """
    from rtpredict.monitor.priority import give_way

    give_way()
    from rtpredict.monitor import run

    run.monitor(flags.loaded(), flags.host, flags.port, flags.record, parent)
