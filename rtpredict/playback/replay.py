"""Plays an archive into a running service, or into a private one that it starts."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import inf
from typing import NamedTuple

from tqdm import tqdm

from rtpredict.archive import Archive
from rtpredict.playback.children import own_service
from rtpredict.playback.player import Player, favour_throughput
from rtpredict.spec.errors import RunError
from rtpredict.spec.machine import Machine, load_machine
from rtpredict.spec.settings import Settings
from rtpredict.spec.setup import Outline, Setup, needed_signals, require_signals
from rtpredict.spec.shot import Shot, Trace
from rtpredict.spec.signals import SIGNALS

log = logging.getLogger(__name__)


class Replay(NamedTuple):
    archive: Archive
    outline: Outline
    setup: Setup | None  # None for a service that was already running.
    runs: Iterator[tuple[Shot, Trace]]  # Each shot is played as this is read.


def _shots_to_play(archive: Archive, outline: Outline) -> Iterator[Shot]:
    """The shots, with the models' signals and each other standard one whose unit is certain."""
    needed = {"ip", *needed_signals(outline)}
    return archive.shots(outline["period"], needed, if_sound=SIGNALS, check_labels=True)


@contextmanager
def replaying(
    open_archive: Callable[[Machine | None], Archive],
    settings: Settings,
    speed: float,
    *,
    features: bool,
) -> Iterator[Replay]:
    """Settings that name models get a private service, which starts while the archive is read.

    `speed` is a multiple of real time, or infinite. With `features`, the traces hold those too.
    """
    setup = settings.setup() if settings.names_models else None
    machine = setup.machine if setup else settings.machine and load_machine(settings.machine)
    if speed == inf:
        favour_throughput()
    with ExitStack() as stack:
        service = stack.enter_context(own_service(settings)) if setup else None
        archive = open_archive(machine or None)
        if setup:
            require_signals(setup.outline(), archive.signals, archive)
            for caution in setup.cautions():
                log.warning(caution)
        settings = service.ready() if service else settings
        player = stack.enter_context(Player(settings, features=features))
        require_signals(player.outline, archive.signals, archive)
        shots = player.play(_shots_to_play(archive, player.outline), speed)
        shown = tqdm(shots, total=len(archive.numbers), unit="shot", delay=2, disable=None)
        yield Replay(archive, player.outline, setup, ((one.shot, one.trace()) for one in shown))
    if player.lost:
        raise RunError(f"{player.lost} frames got no verdict, and were scored as `invalid`")
