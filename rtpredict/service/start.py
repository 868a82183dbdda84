"""Starts the service, in the order that its parts need, and stops it."""

import gc
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing

import zmq

from rtpredict.service import realtime
from rtpredict.service.logs import detached_log
from rtpredict.service.reloading import Reloader
from rtpredict.service.reporter import Reporter
from rtpredict.service.systemd import Notifier
from rtpredict.service.transport import Transport
from rtpredict.service.upkeep import Hangups, Upkeep
from rtpredict.service.zeromq import ZmqTransport
from rtpredict.spec.errors import InputError
from rtpredict.spec.settings import ROLES, Settings
from rtpredict.spec.setup import Setup
from rtpredict.wire import endpoints
from rtpredict.wire.zmq.authenticator import KeyAuthenticator
from rtpredict.wire.zmq.link import Context, Link
from rtpredict.wire.zmq.subscribers import Subscribers

log = logging.getLogger(__name__)

MONITOR_QUEUE = 1500  # Messages: under 4 MB for a subscriber that has stopped reading.


def _uses_udp(settings: Settings) -> bool:
    frames, alarms, _ = addresses = [endpoints.address(settings, role) for role in ROLES]
    udp, further = endpoints.is_udp(frames), settings.further_alarms
    if len({alarms, *further}) <= len(further):
        raise InputError("alarms: an endpoint is given twice")
    if len(set(addresses)) < len(ROLES) or frames in further:
        raise InputError("frames, alarms and monitor must be three different endpoints")
    if further and not all(map(endpoints.is_udp, [alarms, *further])):
        raise InputError(
            "alarms: only udp:// may be given more than once; over ZeroMQ, any number of "
            "receivers connect to one endpoint"
        )
    if udp != endpoints.is_udp(alarms):
        raise InputError("frames and alarms must both use udp://, or neither")
    if settings.feed_addresses and not udp:
        raise InputError("feed_addresses: only UDP checks addresses; over ZeroMQ, use --feed-keys")
    return udp


def _open(settings: Settings, setup: Setup, context: Context, stack: ExitStack) -> Transport:
    if not _uses_udp(settings):
        return ZmqTransport(settings, setup, context, stack)
    if sys.platform != "linux":
        raise InputError("frames: serving over UDP needs Linux; use ipc:// or tcp://")
    from rtpredict.service.udp.transport import UdpTransport

    return UdpTransport(settings, setup, stack)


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
        transport = _open(settings, setup, context, stack)
        stage = transport.stage
        monitor = Link(context, settings, "monitor", serving=True, queue=MONITOR_QUEUE)
        reporter = Reporter(Subscribers(stack.enter_context(closing(monitor))), stage)
        reloader = Reloader(read_settings, transport.load, settings, stage)
        notifier = stack.enter_context(closing(Notifier()))
        duties = authenticator, reporter, reloader, notifier, hangups, parent
        gc.freeze()  # A collection then has next to nothing to look through.
        transport.start(Upkeep(transport.control, transport.poll, *duties))
        log.info(
            "ready on %s; setup_id %s; frames from %s, alarms on %s, monitor on %s",
            stage.summary,
            stage.setup_id,
            endpoints.address(settings, "frames"),
            " and ".join([endpoints.address(settings, "alarms"), *settings.further_alarms]),
            endpoints.address(settings, "monitor"),
        )
        del stage, setup  # So that a reload frees them.
        notifier.say(b"READY=1")
        try:
            transport.run()
        except Exception:
            log.exception("failed")
            return False
        log.info("stopped: %s", ", ".join(f"{n} {name}" for name, n in reporter.counts.items()))
        return True
