"""A set-up as a C library, made from the engine's own kernels and checked against the engine."""

import logging
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from math import isnan
from pathlib import Path

from rtpredict.analysis.running import batches
from rtpredict.engine import Engine
from rtpredict.export import kernels, sources
from rtpredict.export.check import NOTHING_WRITTEN, Check, Coverage
from rtpredict.export.folder import EXAMPLE, HEADER, output_folder
from rtpredict.export.machine_code import checked_cpu, object_file
from rtpredict.export.plasmas import find_plasmas
from rtpredict.export.streams import Streams, events_of
from rtpredict.export.toolchain import SHARED, STATIC, Toolchain
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.setup import Setup, needed_signals
from rtpredict.spec.shot import Shot
from rtpredict.wire.udp.layout import check_carried

log = logging.getLogger(__name__)


def frame_signals(setup: Setup, given: Sequence[str] = ()) -> list[str]:
    """The samples of a frame. By default they are all that the arming and the models need."""
    signals = list(given or needed_signals(setup.outline()))
    check_carried(setup, signals)
    return signals


def _require_coverage(coverage: Coverage) -> None:
    for name, score in coverage.highest_scores.items():
        remedy = f"give shots of your own with {option('check')}"
        if isnan(score):
            raise InputError(
                f"{name} could not evaluate any frame of the check, so {NOTHING_WRITTEN}; {remedy}"
            )
        if score <= 1:
            log.warning("no frame of the check took %s above its threshold; %s", name, remedy)


def write_library(
    setup: Setup,
    output: Path,
    signals: Sequence[str] = (),
    *,
    cpu: str | None = None,
    shots: Iterable[Shot] = (),
    force: bool = False,
) -> Coverage:
    """Write the header, both libraries and the example, if every verdict equals the engine's.

    `shots` are compared as well as the made-up ones.
    """
    signals, cpu = frame_signals(setup, signals), checked_cpu(cpu)
    engine = Engine(setup, signals=signals)
    engine.state.totals["instance"] = 0
    with tempfile.TemporaryDirectory(prefix="rtpredict-export-") as name:
        toolchain = Toolchain(work := Path(name))
        with output_folder(output, force) as drafts:
            with ThreadPoolExecutor(1) as pool:  # At first, the engine has to compile as well.
                compiling = pool.submit(kernels.bitcode)
                plasmas = find_plasmas(setup, signals)
                compiling.result()
            for file, content in {
                HEADER: sources.marked(sources.header(engine, signals, cpu)),
                EXAMPLE: sources.marked(sources.example(setup, signals, plasmas)),
                "library.c": sources.library(engine, cpu).encode(),
                "player.c": sources.player().encode(),
                "kernels.o": object_file(engine.program, engine.state, cpu),
            }.items():
                (work / file).write_bytes(content)
            toolchain.build_libraries("library.c", "kernels.o")
            players = {each: toolchain.build_program("player.c", each) for each in (STATIC, SHARED)}

            check = Check(setup, signals, players)
            given = ((f"shot {shot.number}", events_of(shot, signals)) for shot in shots)
            streams = chain(Streams(signals, setup.machine.period, plasmas), given)
            for batch in batches(streams, lambda stream: len(stream[1])):
                check.compare(batch)
            _require_coverage(check.coverage)
            for file, draft in drafts.items():
                shutil.copyfile(work / file, draft)
    return check.coverage
