"""The service over UDP. The compiled loop has a thread of its own, and the upkeep the main one."""

import fcntl
import logging
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from rtpredict.engine.engine import answer_address
from rtpredict.engine.jit import entry_point
from rtpredict.engine.records import FRAME, layout_id
from rtpredict.service import realtime
from rtpredict.service.contention import SPIN, Contention
from rtpredict.service.loop import CONTROL, NOTHING, in_shot, loop_over
from rtpredict.service.reporter import Reporter
from rtpredict.service.stage import Stage
from rtpredict.service.transport import Transport
from rtpredict.service.udp import compiled, system
from rtpredict.service.udp.compiled import LINK, OUTLET, Bytes, Port, Side, Spans
from rtpredict.service.udp.receiver import Receiver
from rtpredict.service.upkeep import STALL_TIME, Upkeep
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import MAX_TIME, Verdict
from rtpredict.spec.settings import Settings
from rtpredict.spec.setup import Setup
from rtpredict.wire import endpoints
from rtpredict.wire.udp import sockets
from rtpredict.wire.udp.datagrams import frame_packer, pack_description
from rtpredict.wire.udp.layout import check_carried, frame_bytes

log = logging.getLogger(__name__)

RING_BYTES = 64 * 2**20
# s between reports, and while a subscriber wants each frame's message. Each waking of this thread
# cools the caches of another core.
INTERVAL, SHORT_INTERVAL = 0.04, 0.02
UPKEEP_DELAY = 0.001  # s after the next message is due, so that it has the processors to itself.
_ADDRESSES = {socket.AF_INET: slice(4, 8), socket.AF_INET6: slice(8, 24)}  # Within a `sockaddr`.


def _rows(rows: list[bytes]) -> Bytes:
    joined = np.frombuffer(bytearray(b"".join(rows)), np.uint8)
    return joined.reshape(len(rows), len(rows[0]) if rows else 0)


def _spans(buffers: Iterable[Any]) -> Spans:
    return np.array([(each.ctypes.data, each.nbytes) for each in map(np.asarray, buffers)], np.intp)


def _check_requests_stay(old: Setup, new: Setup) -> None:
    """A receiver knows a request by its bit, and cannot tell that this has moved."""
    bits = [
        {name: bit for bit, (name, each) in enumerate(models.items()) if each["role"] == "request"}
        for models in (old.outline()["detectors"], new.outline()["detectors"])
    ]
    for name, bit in bits[0].items():
        if bits[1].get(name, bit) != bit:
            raise InputError(
                f"the request of {name} would move from bit {bit} to bit {bits[1][name]} of "
                "`requests`; change the receivers, and restart the service"
            )


class UdpTransport(Transport):
    def __init__(self, settings: Settings, setup: Setup, stack: ExitStack) -> None:
        self._settings = settings
        self.control = np.zeros(1, CONTROL)[0]
        self._links, self._inbox = np.zeros(1, LINK), np.zeros(1, FRAME)
        self._link = link = self._links[0]
        self._failure: BaseException | None = None
        self._receivers = {}
        for endpoint in (endpoints.address(settings, "alarms"), *settings.further_alarms):
            alarms = sockets.connected(settings.model_copy(update={"alarms": endpoint}), "alarms")
            self._receivers[endpoint] = Receiver(stack.enter_context(alarms))
        outlets = [(each.socket.fileno(), -inf) for each in self._receivers.values()]
        self._outlets = np.array(outlets, OUTLET)
        private = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        with suppress(OSError):  # Without a loopback interface, only the warming is lost.
            private.bind(("127.0.0.1", 0))
            private.connect(private.getsockname())
        self._private = np.array([(private.fileno(), -inf)], OUTLET)
        self._inlet = np.zeros(1, np.int32)

        self.stage = self._staged(setup)
        examples = self.control, *self.stage.arguments, NOTHING
        self._loop = entry_point(loop_over(compiled, system.source_digest()), *examples)

        # Only now, or frames would wait for the compiler.
        frames = sockets.bound(settings, "frames", settings.feed_addresses, "--feed-addresses")
        self._family = stack.enter_context(frames).family
        with suppress(OSError):  # The first question has no answer, but it starts the stamping.
            fcntl.ioctl(frames, system.SIOCGSTAMPNS, bytes(16))
        link.frames_socket = self._inlet[0] = frames.fileno()
        link.address_offset = _ADDRESSES[self._family].start
        link.frame_bytes, link.answer = frame_bytes(settings.signals), answer_address()

    def _staged(self, setup: Setup) -> Stage:
        check_carried(setup, self._settings.signals)
        stage = Stage(setup, self._settings.signals, RING_BYTES)
        ring, live, warmup = stage.ring, stage.engine, stage.warmup_engine
        description = pack_description({"signals": stage.signals, "service": stage.outline})
        port = Port(
            link=self._links,
            inbox=self._inbox,
            allowed=_rows([address.packed for address in self._settings.feed_addresses]),
            description=_rows([description])[0],
            made_up=_rows(list(map(frame_packer(stage.signals), stage.warmup_frames))),
            hot=_spans([*stage.hot, self._outlets]),
            times=ring.times,
            parts=_spans(ring.parts),
            rows=ring.rows,
            counts=ring.counts,
        )
        stage.arguments = (
            port,
            Side(live.program, live.state, self._inlet, self._outlets),
            Side(warmup.program, warmup.state, self._private["socket"].copy(), self._private),
        )
        return stage

    def load(self, setup: Setup) -> Stage:
        _check_requests_stay(self.stage.setup, setup)
        return self._staged(setup)

    def start(self, upkeep: Upkeep) -> None:
        """Start the loop's thread, which alone has the real-time priority."""
        super().start(upkeep)
        self._thread = threading.Thread(target=self._run_compiled, name="loop", daemon=True)
        with realtime.lending_priority(self._settings.realtime_priority):
            self._contention = Contention(self._loop_time)
            self._thread.start()
        assert self._thread.ident and self._thread.native_id
        self._other_threads = realtime.OtherThreads(self._thread.native_id)
        self._cpu_clock = time.pthread_getcpuclockid(self._thread.ident)

    def _loop_time(self) -> float:
        with suppress(OSError):  # The thread has ended.
            return time.clock_gettime(self._cpu_clock)
        return 0.0

    def _run_compiled(self) -> None:
        try:
            self._turn()
        except BaseException as error:
            self._failure, self.control.stop = error, True

    def _serve(self) -> None:
        control = self.control
        try:
            while not control.stop:
                is_behind, now = self._upkeep.poll(self._contention), monotonic()
                spins = control.way == SPIN and in_shot(control, now)
                self._other_threads.keep_off(int(self._link.core) if spins else None)
                if not is_behind:
                    interval = INTERVAL if self._upkeep.reporter.may_send_blocks else SHORT_INTERVAL
                    time.sleep(interval - (now - control.published_at) % interval + UPKEEP_DELAY)
        finally:
            control.stop = True
            self._thread.join(STALL_TIME)
        if self._failure:
            raise self._failure

    def poll(self, now: float, reporter: Reporter) -> None:
        link, description = self._link, self.stage.arguments[0].description.tobytes()
        reporter.receivers = {
            endpoint: receiver.is_reading(now, outlet.refused_at, description)
            for (endpoint, receiver), outlet in zip(
                self._receivers.items(), self._outlets, strict=True
            )
        }
        reading = list(reporter.receivers.values())
        reporter.note_peers(reading.count(True) or (None if None in reading else 0), None)
        if link.foreign != reporter.counts["foreign"]:
            reporter.counts["foreign"] = int(link.foreign)
            host = socket.inet_ntop(self._family, link.foreign_source[_ADDRESSES[self._family]])
            log.warning("frames: dropped a datagram from %s, which is not in feed_addresses", host)
        if link.malformed != reporter.counts["malformed"]:
            reporter.counts["malformed"] = int(link.malformed)
            reporter.log_dropped(self._fault(link.malformed_size, link.malformed_layout))

    def _fault(self, size: int, layout: int) -> str:
        names, expected = ",".join(self.stage.signals), self._link.frame_bytes
        if size != expected:
            return f"it has {size} bytes, and a frame of {names} has {expected}"
        if layout != (right := layout_id(self.stage.signals)):
            return f"its `layout` is {layout}, and that of {names} is {right}"
        return f"its `time` is not within ±{MAX_TIME:g} s, or a flag has no allowed value"

    def _publish(self, verdict: Verdict) -> None:
        for receiver in self._receivers.values():
            with suppress(OSError):
                receiver.socket.send(self.stage.engine.state.verdict.tobytes())
