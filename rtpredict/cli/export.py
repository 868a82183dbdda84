"""`rtpredict export`"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rtpredict.cli.app import command
from rtpredict.spec.options import ARCHIVES, ForceOptions, Many, setting
from rtpredict.spec.settings import SETUP_FIELDS, SettingsFlags

if TYPE_CHECKING:
    from rtpredict.spec.shot import Shot


class ExportFlags(SettingsFlags, ForceOptions):
    output: Path = setting(..., "DIR", "The folder to write.")
    cpu: str | None = setting(
        None, "CPU", "Build for x86-64-v2, -v3 or -v4, or for this host alone with `native`."
    )
    check: Many[Path] = setting([], ARCHIVES, "Compare the verdicts of these shots too.")


@command(only=f"output {' '.join(SETUP_FIELDS)} config signals cpu check force")
def export(flags: ExportFlags) -> None:
    """Write a set-up as C source and a library, which need only libc and libm."""
    settings = flags.loaded()
    setup = settings.setup()
    from rtpredict.api.setups import log_cautions
    from rtpredict.export import frame_signals, write_library

    log_cautions(setup)
    shots: Iterable[Shot] = ()
    if flags.check:
        from rtpredict.archive import open_archive
        from rtpredict.spec.setup import require_signals

        archive = open_archive(flags.check, setup.machine)
        require_signals(setup.outline(), archive.signals, archive)
        shots = archive.shots(setup.machine.period, frame_signals(setup, settings.signals))
    coverage = write_library(
        setup, flags.output, settings.signals, cpu=flags.cpu, shots=shots, force=flags.force
    )
    print(
        f"Wrote rtpredict.c, its header, libraries, example and self-test to {flags.output}\n"
        f"Both libraries gave the engine's verdicts for {coverage.frames:,} frames and "
        f"{coverage.heartbeats:,} silences."
    )
