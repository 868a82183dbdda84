"""Starts the service, in the order that its parts need, and stops it."""

import gc
import logging
import os
import signal
from contextlib import ExitStack, closing

import zmq

from rtpredict.engine import Engine
from rtpredict.service import realtime
from rtpredict.service.logs import detached_log
from rtpredict.service.reporter import Reporter
from rtpredict.service.systemd import Notifier
from rtpredict.service.zmq.loop import Loop
from rtpredict.service.zmq.responder import Responder
from rtpredict.service.zmq.waiting import Waiter
from rtpredict.service.zmq.warmup import WarmUp
from rtpredict.spec.errors import InputError
from rtpredict.spec.settings import ROLES, Role, Settings
from rtpredict.spec.setup import Setup
from rtpredict.wire import endpoints
from rtpredict.wire.zmq.authenticator import KeyAuthenticator
from rtpredict.wire.zmq.link import Link
from rtpredict.wire.zmq.subscribers import Subscribers

log = logging.getLogger(__name__)

# Messages that may wait for each peer: under 4 MB for a subscriber that has stopped reading.
QUEUES: dict[Role, int] = {"frames": 1000, "alarms": 4000, "monitor": 1500}


def serve(settings: Settings, setup: Setup, parent: int | None = None) -> bool:
    """Run until SIGTERM or SIGINT, or until the process `parent` is gone. False if it failed."""
    if len({endpoints.address(settings, role) for role in ROLES}) < len(ROLES):
        raise InputError("frames, alarms and monitor must be three different endpoints")
    realtime.pin(settings.cpus)
    engine = Engine(setup)
    engine.detail()  # With that, every kernel is compiled.

    with ExitStack() as stack:
        if settings.realtime_priority:
            # libzmq's threads start with its first socket, one level above the loop.
            realtime.prioritise(settings.realtime_priority + 1)
        stack.enter_context(detached_log())
        context = stack.enter_context(zmq.Context())
        authenticator = stack.enter_context(closing(KeyAuthenticator(context, settings)))
        if settings.realtime_priority:
            realtime.prioritise(settings.realtime_priority)
        if settings.lock_memory:
            realtime.lock_memory()
        alarms, monitor, frames = (
            stack.enter_context(
                closing(Link(context, settings, role, serving=True, queue=QUEUES[role]))
            )
            for role in (*ROLES[1:], ROLES[0])
        )
        listeners, monitors = Subscribers(alarms), Subscribers(monitor)
        reporter = Reporter(engine, frames, listeners, monitors)
        notifier = stack.enter_context(closing(Notifier()))

        def poll(now: float) -> None:
            authenticator.poll()
            frames.poll(now)
            listeners.poll(now)
            monitors.poll(now)
            reporter.log_changes()
            notifier.feed_watchdog(now)
            if parent and os.getppid() != parent:
                stop()

        def stop(*_: object) -> None:
            loop.stopping = True

        warmup = stack.enter_context(closing(WarmUp(engine, context)))
        waiter = Waiter(frames.socket, warmup)
        loop = Loop(Responder(engine, frames.socket, alarms.socket), waiter, reporter, poll)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, stop)
        gc.freeze()  # A collection then has next to nothing to look through.

        for caution in setup.cautions():
            log.warning(f"caution: {caution}")  # Each its own kind of line, so none is held back.
        log.info(
            "ready on %s with %s; frames from %s, alarms on %s, monitor on %s",
            setup.machine.name,
            ", ".join(detector.name for detector in setup.detectors),
            *(link.address for link in (frames, alarms, monitor)),
        )
        notifier.say(b"READY=1")
        try:
            loop.run()
        except Exception:
            log.exception("failed")
            return False
        log.info("stopped: %s", ", ".join(f"{n} {name}" for name, n in reporter.counters().items()))
        return True
