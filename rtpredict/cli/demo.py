"""`rtpredict demo`."""

import shlex
from collections import deque
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import typer

from rtpredict.cli.app import command
from rtpredict.spec.options import ForceOptions, setting, switch

if TYPE_CHECKING:
    from rtpredict.playback.demo import Demo
    from rtpredict.playback.played import Played

ROW = "{:<6}{:<20}{:<16}{:>11}{:>9}{:>10}"


def _milliseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e3:.0f} ms"


def _row(kind: str, played: "Played") -> str:
    alarm, label = played.alarm(), played.shot.label
    end = label.disruption_time if label else None
    warning = _milliseconds(end - alarm["time"] if alarm and end is not None else None)
    if bool(alarm) != (end is not None):
        warning = "false" if alarm else "missed"
    return ROW.format(
        played.shot.number,
        kind,
        alarm["detector"] if alarm else "no alarm",
        _milliseconds(alarm["time_to_disruption"] if alarm else None),
        warning,
        f"{median(played.latencies) * 1e6:.0f} µs",
    )


def _addresses(running: "Demo") -> str:
    settings = running.settings
    return (
        f"The page:  {running.url}\n"
        f"Frames:    {settings.frames}\n"
        f"Alarms:    {settings.alarms}\n"
        f"Monitor:   {settings.monitor}\n"
        f"To listen: rtpredict listen --alarms {shlex.quote(str(settings.alarms))}\n"
    )


class DemoOptions(ForceOptions):
    live: bool = switch("Serve the operator's page, and keep playing until Ctrl-C.")
    port: int | None = setting(
        None,
        "N",
        "The page's port.  [default: 8642, or a free one if that is taken]",
        ge=0,
        le=65535,
    )
    report: Path = setting(Path("rtpredict-demo.html"), "FILE.html", "Where the report goes.")


@command()
def demo(options: DemoOptions) -> None:
    """Play simulated shots through a real service process."""
    from rtpredict.analysis.scoring import score_shots
    from rtpredict.analysis.scoring.evaluation import REPORTED_RUNS
    from rtpredict.playback import demo as playback
    from rtpredict.report import REPORT
    from rtpredict.spec.files import output_file

    live, port, report = options.live, options.port, options.report
    if live and port is None:
        port = playback.free_page_port()
    recent: deque[Played] = deque(maxlen=REPORTED_RUNS)
    with output_file(report, REPORT, force=options.force) as draft:
        print("Simulated shots, through a real service and real sockets, a frame every 10 ms.\n")
        with suppress(KeyboardInterrupt), playback.demo(port if live else None) as running:
            if running.url:
                print(_addresses(running))
            print(ROW.format("", "", "", "Warning:", "", "Median"))
            print(
                ROW.format("Shot", "Cause", "Alarm from", "predicted", "true", "latency"),
                flush=True,
            )
            for kind, played in running.shots:
                print(_row(kind, played), flush=True)
                recent.append(played)
        if not recent:
            raise typer.Abort
        setup = playback.SETTINGS.setup()
        runs = [(played.shot, played.trace()) for played in recent]
        evaluation = score_shots(runs, setup.outline(), setup, keep_runs=len(runs))
        from rtpredict.report.documents import evaluation_page  # Bokeh takes a second to load.

        draft.write_text(evaluation_page(evaluation), encoding="utf-8")
    print("\nA boundary predicts no time. Latency is the round trip, as the Python client sees it.")
    print(f"None of this shows skill on a real machine. Report: {report}")
