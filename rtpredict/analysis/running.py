"""The service's engine over many shots."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from rtpredict.engine import Engine
from rtpredict.spec.machine import Machine
from rtpredict.spec.quantities import signals_behind
from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import Shot, Trace
from rtpredict.spec.signals import SIGNALS

if TYPE_CHECKING:
    from rtpredict.archive import Archive

Run = tuple[Shot, Trace]
Item = TypeVar("Item")

BATCH_FRAMES = 30_000  # Small enough to stay in the processor's cache.
BATCHES_AHEAD = 8  # Bounds the memory.
MAX_THREADS = 4  # Beyond this they wait for the interpreter, not for the kernel.


def batches(items: Iterable[Item], frames_in: Callable[[Item], int]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    frames = 0
    for item in items:
        batch.append(item)
        frames += frames_in(item)
        if frames >= BATCH_FRAMES:
            yield batch
            batch, frames = [], 0
    if batch:
        yield batch


def read_shots(archive: "Archive", machine: Machine, names: Iterable[str]) -> Iterator[Shot]:
    """With the signals that the engine would get live, for these quantities and for the arming.

    The standard signals count even if no model needs them: they show that frames are not frozen.
    """
    needed = signals_behind(["ip", *machine.arming.signals, *names], machine.derived)
    return archive.shots(machine.period, needed, if_sound=SIGNALS, check_labels=True)


def run_shots(
    setup: Setup,
    shots: Iterable[Shot],
    *,
    features: bool = False,
    extra: Sequence[str] = (),
    both_armings: bool = False,
) -> Iterator[Run]:
    """Each shot with its trace, in order. Shots are read while threads run the ones before.

    With `both_armings`, a shot that says when it is armed also gets a trace under the profile's.
    """
    per_thread = threading.local()

    def engine() -> Engine:
        if not hasattr(per_thread, "engine"):
            per_thread.engine = Engine(setup, extra)
        made: Engine = per_thread.engine
        return made

    def run(batch: list[Shot]) -> list[Run]:
        traces = engine().run_many(batch, features=features, both_armings=both_armings)
        return list(zip(batch, traces, strict=True))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        pending: deque[Future[list[Run]]] = deque()
        for batch in batches(shots, lambda shot: len(shot.time)):
            pending.append(pool.submit(run, batch))
            if len(pending) > BATCHES_AHEAD:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
