"""Starts the service, in the order that its parts need, and stops it."""

import gc
import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any, Protocol

import zmq

from rtpredict.service import realtime
from rtpredict.service.logs import detached_log
from rtpredict.service.reloading import Loaded, Reloader
from rtpredict.service.reporter import Reporter
from rtpredict.service.systemd import Notifier
from rtpredict.service.upkeep import Hangups, Upkeep
from rtpredict.spec.errors import InputError
from rtpredict.spec.settings import ROLES, Settings
from rtpredict.spec.setup import Setup
from rtpredict.wire import endpoints
from rtpredict.wire.zmq.authenticator import KeyAuthenticator
from rtpredict.wire.zmq.link import Context, Link
from rtpredict.wire.zmq.subscribers import Subscribers

log = logging.getLogger(__name__)

MONITOR_QUEUE = 1500  # Messages: under 4 MB for a subscriber that has stopped reading.


class Loop(Protocol):
    """The real-time loop of one transport. It opens the frames and alarms endpoints."""

    @property
    def loaded(self) -> Loaded:
        """The set-up in force."""

    @property
    def load(self) -> Callable[[Setup], Loaded]:
        """Makes another set-up ready to take over. Any thread may call it."""

    def start(self, reporter: Reporter, reloader: Reloader[Any], upkeep: Upkeep) -> None: ...

    def run(self) -> None:
        """Until the service is told to stop. An unexpected exception is published, and ends it."""


def _uses_udp(settings: Settings) -> bool:
    frames, alarms, _ = addresses = [endpoints.address(settings, role) for role in ROLES]
    if len(set(addresses)) < len(ROLES):
        raise InputError("frames, alarms and monitor must be three different endpoints")
    udp = endpoints.is_udp(frames)
    if udp != endpoints.is_udp(alarms):
        raise InputError("frames and alarms must both use udp://, or neither")
    if settings.feed_addresses and not udp:
        raise InputError("feed_addresses: only UDP checks addresses; over ZeroMQ, use --feed-keys")
    return udp


def _open_loop(settings: Settings, setup: Setup, context: Context, stack: ExitStack) -> Loop:
    if _uses_udp(settings):
        from rtpredict.service.udp.loop import Loop as UdpLoop

        return UdpLoop(settings, setup, stack)
    from rtpredict.service.zmq.loop import Loop as ZmqLoop

    return ZmqLoop(settings, setup, context, stack)


def serve(read_settings: Callable[[], Settings], parent: int | None = None) -> bool:
    """Run until SIGTERM or SIGINT, or until the process `parent` is gone. False if it failed.

    `read_settings` is called again at each SIGHUP.
    """
    hangups = Hangups()
    settings = read_settings()
    setup = settings.setup()
    realtime.pin(settings.cpus)
    # libzmq's threads start with its first socket. If they carry frames, they run above the loop.
    io_priority = None if _uses_udp(settings) else settings.realtime_priority
    with ExitStack() as stack:
        stack.enter_context(detached_log())
        context = stack.enter_context(zmq.Context())
        with realtime.lending_priority(io_priority and io_priority + 1):
            authenticator = stack.enter_context(closing(KeyAuthenticator(context, settings)))
        if settings.lock_memory:
            realtime.lock_memory()
        loop = _open_loop(settings, setup, context, stack)
        monitor = Link(context, settings, "monitor", serving=True, queue=MONITOR_QUEUE)
        reporter = Reporter(Subscribers(stack.enter_context(closing(monitor))))
        reloader = Reloader(read_settings, loop.load, settings, loop.loaded)
        notifier = stack.enter_context(closing(Notifier()))
        upkeep = Upkeep(authenticator, reporter, reloader, notifier, hangups, parent)
        gc.freeze()  # A collection then has next to nothing to look through.
        loop.start(reporter, reloader, upkeep)
        log.info(
            "ready on %s; setup_id %s; frames from %s, alarms on %s, monitor on %s",
            loop.loaded.summary,
            loop.loaded.setup_id,
            *(endpoints.address(settings, role) for role in ROLES),
        )
        notifier.say(b"READY=1")
        try:
            loop.run()
        except Exception:
            log.exception("failed")
            return False
        log.info("stopped: %s", ", ".join(f"{n} {name}" for name, n in reporter.counters().items()))
        return True
