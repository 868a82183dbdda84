"""A set-up as a C library, translated from the engine's kernels and checked against the engine."""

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
from rtpredict.export import sources
from rtpredict.export.check import NOTHING_WRITTEN, Check, Coverage
from rtpredict.export.folder import EXAMPLE, HEADER, SELF_TEST, SOURCE, TEST_DATA, output_folder
from rtpredict.export.plasmas import find_plasmas
from rtpredict.export.streams import Streams, events_of
from rtpredict.export.toolchain import SHARED, STATIC, Toolchain, checked_cpu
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
    """Write the source, both libraries and the rest, if every verdict equals the engine's.

    `shots` are compared as well as the made-up ones.
    """
    signals, cpu = frame_signals(setup, signals), checked_cpu(cpu)
    engine = Engine(setup, signals=signals)
    with tempfile.TemporaryDirectory(prefix="rtpredict-export-") as name:
        toolchain = Toolchain(work := Path(name))

        def write(file: str, text: str) -> None:
            (work / file).write_bytes(sources.marked(text))

        def build() -> dict[str, Path]:
            toolchain.build_libraries(SOURCE, cpu)
            return {each: toolchain.build_program(SELF_TEST, each) for each in (STATIC, SHARED)}

        with (
            output_folder(output, force) as drafts,
            (work / TEST_DATA).open("wb") as data,
            ThreadPoolExecutor(1) as pool,
        ):
            write(HEADER, sources.header(engine, signals))
            write(SOURCE, sources.library(engine, signals))
            write(SELF_TEST, sources.self_test())
            building = pool.submit(build)  # Meanwhile the engine gives its verdicts.
            plasmas, check = find_plasmas(setup, signals), Check(setup, signals, data)
            write(EXAMPLE, sources.example(setup, signals, plasmas))
            given = ((f"shot {shot.number}", events_of(shot, signals)) for shot in shots)
            streams = chain(Streams(signals, setup.machine.period, plasmas, setup.window), given)
            for batch in batches(streams, lambda stream: len(stream[1])):
                check.record(batch)
            check.finish()
            for library, self_test in building.result().items():
                check.compare(library, self_test)
            _require_coverage(check.coverage)
            for file, draft in drafts.items():
                shutil.copyfile(work / file, draft)
    return check.coverage
