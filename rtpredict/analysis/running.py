"""The service's engine over many shots."""

import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import Shot, Trace

BATCH_SHOTS = 64
BATCHES_AHEAD = 8  # Bounds the memory.
MAX_THREADS = 4  # Beyond this they wait for the interpreter, not for the kernel.


def run_shots(
    setup: Setup, shots: Iterable[Shot], *, features: bool = False, extra: Sequence[str] = ()
) -> Iterator[tuple[Shot, Trace]]:
    """Each shot with its trace, in order. Shots are read while threads run the ones before."""
    own = threading.local()

    def run(batch: list[Shot]) -> list[tuple[Shot, Trace]]:
        from rtpredict.engine import Engine  # So Numba loads while the archive is being read.

        if not hasattr(own, "engine"):
            own.engine = Engine(setup, extra)
        return [(shot, own.engine.run(shot, features=features)) for shot in batch]

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MAX_THREADS)) as pool:
        pending: deque[Future[list[tuple[Shot, Trace]]]] = deque([pool.submit(run, [])])
        remaining = iter(shots)
        while batch := list(islice(remaining, BATCH_SHOTS)):
            pending.append(pool.submit(run, batch))
            if len(pending) > BATCHES_AHEAD:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
