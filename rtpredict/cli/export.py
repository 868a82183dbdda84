"""`rtpredict export`"""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from rtpredict.cli import options
from rtpredict.cli.app import app

if TYPE_CHECKING:
    from rtpredict.spec.shot import Shot

log = logging.getLogger(__name__)


@app.command()
def export(
    context: typer.Context,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    machine: options.Machine = None,
    model: options.Model = None,
    request: options.Request = None,
    advise: options.Advise = None,
    threshold: options.Threshold = None,
    mitigation_time: options.MitigationTime = None,
    config: options.Config = None,
    signals: options.Signals = None,
    cpu: Annotated[
        str | None,
        Option(
            "--cpu",
            metavar="CPU",
            help="Build for x86-64-v2, -v3 or -v4, or for this host alone with `native`.",
        ),
    ] = None,
    check: Annotated[
        list[Path] | None,
        Option(metavar="ARCHIVE", help="Compare the verdicts of these shots too. Repeatable."),
    ] = None,
    force: options.Force = False,
) -> None:
    """Write a set-up as C source and a library, which need only libc and libm."""
    settings = options.settings_from(context)
    setup = settings.setup()
    from rtpredict.export import frame_signals, write_library

    for caution in setup.cautions():
        log.warning(caution)
    shots: Iterable[Shot] = ()
    if check:
        from rtpredict.archive import open_archive
        from rtpredict.spec.setup import require_signals

        archive = open_archive(check, setup.machine)
        require_signals(setup.outline(), archive.signals, archive)
        shots = archive.shots(setup.machine.period, frame_signals(setup, settings.signals))
    coverage = write_library(setup, output, settings.signals, cpu=cpu, shots=shots, force=force)
    print(
        f"Wrote rtpredict.c, its header, both libraries, an example and a self-test to {output}\n"
        f"Both libraries gave the engine's verdicts for {coverage.frames:,} frames and "
        f"{coverage.heartbeats:,} silences."
    )
