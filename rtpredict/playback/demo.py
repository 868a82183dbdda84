"""Simulated shots through a real service process, at the real cadence."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import NamedTuple

from rtpredict.playback.children import child, own_service, wait_for_line
from rtpredict.playback.played import Played
from rtpredict.playback.player import Player
from rtpredict.simulator import CAUSES, simulate
from rtpredict.spec.errors import RunError
from rtpredict.spec.settings import Settings
from rtpredict.spec.shot import Shot

SETTINGS = Settings(machine="sim", model=["collisionality", "sim-perceptron"])
PROGRAMME = ("stable", *CAUSES, "near-miss")
# Each shot takes its number as its seed, so none is one that `sim-perceptron` was fitted to.
FIRST_SHOT = 9001
PAUSE = 4.0  # s after each shot, to read the page. An alarm stays latched for longer than this.
PAGE_PORT = 8642  # As for `rtpredict monitor`.


def _round(index: int) -> list[tuple[str, Shot]]:
    numbers = count(FIRST_SHOT + index * len(PROGRAMME))
    return [
        (kind, next(simulate("sim", 1, number, kind=kind, first=number)))
        for kind, number in zip(PROGRAMME, numbers, strict=False)
    ]


def free_page_port() -> int:
    """The monitor's usual port, or 0 for any free one if that is taken."""
    try:
        socket.create_server(("127.0.0.1", PAGE_PORT)).close()
    except OSError:
        return 0
    return PAGE_PORT


class Demo(NamedTuple):
    settings: Settings  # Its endpoints are private, so that no real mitigation system hears it.
    url: str | None  # Of the operator's page.
    shots: Iterator[tuple[str, Played]]  # As they are played, each with its kind.


@contextmanager
def demo(page_port: int | None = None) -> Iterator[Demo]:
    """With a port, the operator's page is served on it, and the shots never end."""
    with ExitStack() as stack:
        service = stack.enter_context(own_service(SETTINGS))
        first = _round(0)  # This is simulated while the service starts.
        settings, page, url = service.ready(), None, None
        if page_port is not None:
            arguments = ["monitor", f"--monitor={settings.monitor}", f"--port={page_port}"]
            log = service.log.with_name("monitor.log")
            page = stack.enter_context(child(arguments, stack.enter_context(log.open("wb"))))
            # It says that it is watching once it has heard the service.
            url = wait_for_line(page, log, r"(http://\S+/).*watching", "the page")
        player = stack.enter_context(Player(settings, features=True))

        def shots() -> Iterator[tuple[str, Played]]:
            for index in count() if page else [0]:
                for kind, shot in _round(index) if index else first:
                    (played,) = player.play([shot])
                    if page and page.poll():
                        raise RunError(f"the page's server has stopped:\n{log.read_text()}")
                    yield kind, played
                    if page:
                        player.pause(PAUSE)

        yield Demo(settings, url, shots())
