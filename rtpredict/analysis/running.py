"""The service's engine over many shots."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from rtpredict.spec.machine import Machine
from rtpredict.spec.quantities import signals_behind
from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import Shot, Trace

if TYPE_CHECKING:
    from rtpredict.archive import Archive
    from rtpredict.engine import Engine

Run = tuple[Shot, Trace]
Item = TypeVar("Item")

BATCH_FRAMES = 30_000  # Small enough to stay in the processor's cache.
BATCHES_AHEAD = 8  # Bounds the memory.
MAX_THREADS = 4  # Beyond this they wait for the interpreter, not for the kernel.

_LOADING = threading.Lock()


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
    """With only the signals behind these quantities, and the current, which arms the engine."""
    return archive.shots(machine.period, signals_behind(["ip", *names]))


def load_engine(setup: Setup, extra: Sequence[str] = ()) -> "Engine":
    """The first takes a second, for Numba, which another thread can spend on reading."""
    with _LOADING:  # So that an empty cache is filled once.
        from rtpredict.engine import Engine

        return Engine(setup, extra)


def run_shots(
    setup: Setup, shots: Iterable[Shot], *, features: bool = False, extra: Sequence[str] = ()
) -> Iterator[Run]:
    """Each shot with its trace, in order. Shots are read while threads run the ones before."""
    own = threading.local()

    def engine() -> "Engine":
        if not hasattr(own, "engine"):
            own.engine = load_engine(setup, extra)
        made: Engine = own.engine
        return made

    def run(batch: list[Shot]) -> list[Run]:
        return [(shot, engine().run(shot, features=features)) for shot in batch]

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        pool.submit(engine)  # Numba loads while the first shots are being read.
        pending: deque[Future[list[Run]]] = deque()
        for batch in batches(shots, lambda shot: len(shot.time)):
            pending.append(pool.submit(run, batch))
            if len(pending) > BATCHES_AHEAD:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
