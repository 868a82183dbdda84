"""Simulated shots through a real service process, at the real cadence."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from rtpredict.playback.children import child, own_service
from rtpredict.playback.player import Played, Player
from rtpredict.simulator import CAUSES, simulate
from rtpredict.spec.errors import RunError
from rtpredict.spec.settings import Settings
from rtpredict.spec.shot import Shot

SETTINGS = Settings(machine="sim", model=["collisionality", "sim-perceptron"])
PROGRAMME = ("stable", *CAUSES, "near-miss")
# Each shot takes its number as its seed, so none is one that `sim-perceptron` was fitted to.
FIRST_SHOT = 9001


def _round(index: int) -> list[tuple[str, Shot]]:
    numbers = count(FIRST_SHOT + index * len(PROGRAMME))
    return [
        (kind, next(simulate("sim", 1, number, kind=kind, first=number)))
        for kind, number in zip(PROGRAMME, numbers, strict=False)
    ]


def _wait_until_watching(page: subprocess.Popen[bytes]) -> None:
    """Pass on the monitor's log, from now on, and return once it has heard the service."""
    watching = threading.Event()

    def relay() -> None:
        with suppress(ValueError):  # The pipe is closed as the demo ends.
            for line in page.stderr or ():
                sys.stderr.write(line.decode())
                if b"watching" in line:
                    watching.set()
        watching.set()

    threading.Thread(target=relay, daemon=True).start()
    watching.wait()


@contextmanager
def demo(page_port: int | None = None) -> Iterator[Iterator[tuple[str, Played]]]:
    """Yield the shots as they are played, each with its kind.

    With a port, the operator's page is served on it, and the shots never end.
    """
    with ExitStack() as stack:
        service = stack.enter_context(own_service(SETTINGS))
        first = _round(0)  # While the service starts.
        settings, page = service.ready(), None
        if page_port is not None:
            arguments = ["monitor", f"--monitor={settings.monitor}", f"--port={page_port}"]
            page = stack.enter_context(child(arguments, subprocess.PIPE))
            _wait_until_watching(page)
        player = stack.enter_context(Player(settings, features=True))

        def shots() -> Iterator[tuple[str, Played]]:
            for index in count() if page else [0]:
                for kind, shot in _round(index) if index else first:
                    (played,) = player.play([shot])
                    if page and page.poll():
                        raise RunError("the page's server has stopped")
                    yield kind, played

        yield shots()
