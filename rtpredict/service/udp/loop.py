"""Runs the compiled loop on a thread of its own, and does everything else on the main thread."""

import logging
import socket
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from functools import partial
from math import inf
from time import monotonic

import numpy as np

from rtpredict.engine.engine import answer_address
from rtpredict.service import realtime
from rtpredict.service.contention import SPIN, Contention
from rtpredict.service.reloading import Loaded, Reloader
from rtpredict.service.reporter import Reporter
from rtpredict.service.udp.compiled import compile_loop
from rtpredict.service.udp.memory import CONTROL
from rtpredict.service.udp.receiver import Receiver
from rtpredict.service.udp.ring import copy_state
from rtpredict.service.udp.stage import Stage
from rtpredict.service.upkeep import Upkeep
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import STALE_TIME
from rtpredict.spec.settings import Settings
from rtpredict.spec.setup import Setup
from rtpredict.wire.udp import sockets
from rtpredict.wire.udp.layout import frame_bytes

log = logging.getLogger(__name__)

# s between reports, and while a subscriber wants each frame's message. Each waking of this thread
# cools the caches of another core.
INTERVAL, SHORT_INTERVAL = 0.04, 0.02
UPKEEP_DELAY = 0.001  # s after the next message is due, so that it has the processors to itself.
STALL_TIME = 0.2  # s without a verdict or a heartbeat, after which the watchdog is not fed.
_ADDRESS_OFFSETS = {socket.AF_INET: 4, socket.AF_INET6: 8}  # In sockaddr_in and sockaddr_in6.


class Loop:
    def __init__(self, settings: Settings, setup: Setup, stack: ExitStack) -> None:
        if sys.platform != "linux":
            raise InputError("frames: serving over UDP needs Linux; use ipc:// or tcp://")
        self._settings = settings
        self._controls = np.zeros(1, CONTROL)
        self._control = control = self._controls[0]
        self.load = partial(Stage, settings, self._controls)
        self._stage = self.load(setup)  # The one that the compiled loop runs.
        self._unreported = deque([self._stage])  # It, and earlier ones with events in their rings.
        self._compiled = compile_loop(*self._stage.arguments)

        frames = sockets.bound(settings, "frames", settings.feed_addresses, "--feed-addresses")
        self._frames = stack.enter_context(frames)
        self._alarms = stack.enter_context(sockets.connected(settings, "alarms"))
        private = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        with suppress(OSError):  # Without a loopback interface, only the warming is lost.
            private.bind(("127.0.0.1", 0))
            private.connect(private.getsockname())
        control.frames_socket, control.alarms_socket = frames.fileno(), self._alarms.fileno()
        control.private_socket = private.fileno()
        control.address_offset = _ADDRESS_OFFSETS[frames.family]
        control.frame_bytes = frame_bytes(settings.signals)
        control.answer = answer_address()
        control.accepted_at = control.published_at = monotonic() - STALE_TIME
        control.refused_at = -inf
        self._receiver = Receiver(self._alarms)
        self._is_behind = False
        self._failure: BaseException | None = None

    @property
    def loaded(self) -> Loaded:
        return self._stage

    def start(self, reporter: Reporter, reloader: Reloader[Stage], upkeep: Upkeep) -> None:
        """Start the loop's thread, which alone has the real-time priority."""
        self._reporter, self._reloader, self._upkeep = reporter, reloader, upkeep
        reporter.follow(self._stage, self._stage.reader.mirror)
        self._thread = threading.Thread(target=self._run_compiled, name="loop", daemon=True)
        with realtime.lending_priority(self._settings.realtime_priority):
            self._contention = Contention(lambda: time.clock_gettime(self._cpu_clock))
            self._thread.start()
        assert self._thread.ident and self._thread.native_id
        self._other_threads = realtime.OtherThreads(self._thread.native_id)
        self._cpu_clock = time.pthread_getcpuclockid(self._thread.ident)

    def _run_compiled(self) -> None:
        try:
            self._compiled(*self._stage.arguments)
            while not self._control.stop:
                self._control.switch = False
                if successor := self._reloader.take(self._stage):
                    copy_state(successor.engine, successor.reader.mirror)
                    self._stage = successor
                    self._unreported.append(successor)
                self._compiled(*self._stage.arguments)
        except BaseException as error:
            self._failure = error

    def run(self) -> None:
        """Until the service is told to stop. An unexpected exception is published, and ends it."""
        try:
            try:
                while not self._upkeep.stopping:
                    self._do_upkeep()
                    if self._failure:
                        raise self._failure
                    self._pause()
            finally:
                self._control.stop = True
                self._thread.join(STALL_TIME)
            deadline = monotonic() + STALL_TIME
            while self._report_events() and monotonic() < deadline:
                pass
        except Exception as error:
            engine, silence = self._stage.engine, monotonic() - self._control.accepted_at
            engine.heartbeat(silence, f"the service failed: {type(error).__name__}")
            with suppress(OSError):
                self._alarms.send(engine.state.verdict.tobytes())
            raise

    def _report_events(self) -> bool:
        """Report a batch of events. Returns True if more are waiting."""
        reporter, control = self._reporter, self._control
        if control.foreign != reporter.counts["foreign"]:
            start, family = control.address_offset, self._frames.family
            source = control.foreign_source[start : start + (4 if family == socket.AF_INET else 16)]
            host = socket.inet_ntop(family, source.tobytes())
            log.warning("frames: dropped a datagram from %s, which is not in feed_addresses", host)
        reporter.counts |= {"foreign": int(control.foreign), "malformed": int(control.malformed)}
        has_ended = len(self._unreported) > 1
        reader = self._unreported[0].reader
        reader.report(reporter)
        if has_ended and not reader.is_behind:
            self._unreported.popleft()
            reporter.follow(self._unreported[0], self._unreported[0].reader.mirror)
            return True
        return reader.is_behind

    def _do_upkeep(self) -> None:
        now, control = monotonic(), self._control
        listeners = self._receiver.count(now, control.refused_at, self._stage.description)
        self._reporter.note_peers(listeners, None)
        self._is_behind = self._report_events()
        self._upkeep.poll(now, loop_is_alive=now - control.published_at < STALL_TIME)
        control.switch = self._reloader.is_waiting
        if self._thread.is_alive():
            in_shot = now - control.accepted_at < STALE_TIME
            control.way = self._contention.way_of_waiting(now, in_shot)
            spins = in_shot and control.way == SPIN
            self._other_threads.keep_off(int(control.core) if spins else None)

    def _pause(self) -> None:
        if self._is_behind:
            return
        interval = INTERVAL if self._reporter.may_send_blocks else SHORT_INTERVAL
        published = monotonic() - self._control.published_at
        time.sleep(interval - published % interval + UPKEEP_DELAY)
