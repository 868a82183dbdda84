"""Plays shots into a service, and gathers its verdicts into traces."""

import logging
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from math import inf, nan
from time import monotonic, sleep
from typing import Self

from rtpredict.playback.played import Played
from rtpredict.spec.errors import InputError, RunError
from rtpredict.spec.messages import FAILED, SILENCE_TIME, STALE_TIME, Frame, Verdict
from rtpredict.spec.settings import Settings
from rtpredict.spec.shot import Shot
from rtpredict.wire import FramePublisher, MonitorReceiver, VerdictReceiver
from rtpredict.wire.endpoints import is_udp
from rtpredict.wire.udp.sockets import CannotBind

log = logging.getLogger(__name__)

WINDOW = 512  # Frames in flight: enough to keep both ends busy, and well within every queue.
UDP_WINDOW = 128  # The verdicts of these fit in the socket buffer that Linux grants by default.
ANSWER_TIMEOUT = 5.0  # s without an answer before the replay fails.
START_TIMEOUT = 15.0  # s for a service that was started just before, and may be compiling.
ANOTHER_PUBLISHER = "the service is taking frames from another publisher; stop that"


def favour_throughput() -> None:
    """Stop later threads and processes from pre-empting one another when they wake.

    libzmq's I/O threads then take many frames at a time, which is faster than one by one.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _built_in_bursts(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Frames that are sent in a quick burst share one waking of libzmq's I/O thread."""
    while burst := list(islice(frames, WINDOW)):
        yield from burst


def _real_shot(verdict: Verdict) -> str | None:
    """Why the service ignores test frames, if a real shot is the cause."""
    is_live = not verdict["heartbeat"] or verdict["live"]
    if verdict["test"] or not (is_live or verdict["alarm"] or verdict["requests"]):
        return None
    phase = "live" if is_live else "latched"
    return f"the service ignores test frames while the real shot {verdict['shot']} is {phase}"


def _receiver(settings: Settings) -> VerdictReceiver | MonitorReceiver:
    try:
        return VerdictReceiver.from_settings(settings, every_verdict=True)
    except CannotBind:
        # Only one program gets the datagrams, and here that is the site's own receiver.
        log.info("%s is taken, so the verdicts are read from the monitor endpoint", settings.alarms)
        return MonitorReceiver.from_settings(settings)


class Player:
    """Both clients, connected to one service. With `features`, its monitor endpoint too."""

    def __init__(self, settings: Settings, *, features: bool = False) -> None:
        if is_udp(settings.frames) != is_udp(settings.alarms):
            raise InputError("frames and alarms must both use udp://, or neither")
        with ExitStack() as stack:
            self._receiver = _receiver(settings)
            stack.enter_context(self._receiver)
            self._window = UDP_WINDOW if is_udp(settings.frames) else WINDOW
            self._publisher = stack.enter_context(FramePublisher.from_settings(settings))
            self._monitor = None
            if features:
                self._monitor = stack.enter_context(MonitorReceiver.from_settings(settings))
            beat = self._first_heartbeat()
            self.outline = beat["service"]
            self._publisher.wait_for_service(ANSWER_TIMEOUT)
            if self._monitor:
                message = self._monitor.receive(ANSWER_TIMEOUT)
                if message is None or message["instance"] != beat["instance"]:
                    raise RunError(
                        f"the features come from the service's monitor endpoint, which is not "
                        f"{self._monitor.endpoint}; give --monitor"
                    )
            self._close = stack.pop_all().close
        # Each frame that awaits its verdict: its shot, its seq, and when it was sent.
        self._in_flight: deque[tuple[Played, int, float]] = deque()
        self._finished: deque[Played] = deque()
        self._awaiting_features: deque[Played] = deque()  # One entry for each such verdict.
        self._late = False
        self.lost = 0  # Frames that got no verdict.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def _first_heartbeat(self) -> Verdict:
        """Wait until the service has no shot under way, as after a replay that was cut short."""
        deadline = monotonic() + START_TIMEOUT + 2 * ANSWER_TIMEOUT
        if not self._receiver.receive(1.0):
            log.info("waiting for a service on %s", self._receiver.endpoint)
        said = None
        while verdict := self._receiver.receive(START_TIMEOUT):
            if real := _real_shot(verdict):
                if real != said:
                    log.info("waiting, since %s", said := real)
            # Over UDP, only a heartbeat that follows the service's description has `service`.
            elif verdict["heartbeat"] and not verdict["live"] and "service" in verdict:
                return verdict
            if monotonic() > deadline:
                raise RunError(real or ANOTHER_PUBLISHER)
        cause = self._receiver.refusal or "start `rtpredict serve`, or give --machine and --model"
        raise RunError(f"no service answers on {self._receiver.endpoint}: {cause}")

    def play(self, shots: Iterable[Shot], speed: float = 1.0) -> Iterator[Played]:
        """Yield each shot once it is answered. `speed` is a multiple of real time, or infinite."""
        slowest = self.outline["period"] / (0.5 * STALE_TIME)
        if not speed >= slowest:
            raise InputError(
                f"--speed: give at least {slowest:.2g}, or frames would count as stopped"
            )
        detectors = self.outline["detectors"]
        requesters = [name for name in detectors if detectors[name]["role"] == "request"]
        for shot in shots:
            played, start = Played(shot, requesters), nan
            for frame in _built_in_bursts(shot.frames()):
                if speed < inf:
                    # On an absolute schedule, so that no delay adds up.
                    start = start if frame["seq"] else monotonic() - frame["time"] / speed
                    self._collect_until(start + frame["time"] / speed)
                if len(self._in_flight) >= self._window:
                    self._collect_down_to(self._window // 2)
                self._in_flight.append((played, frame["seq"], monotonic()))
                self._publisher.send(frame)
            if speed < inf:
                self._collect_down_to(0)
            yield from self._take_finished()
        self._collect_down_to(0)
        yield from self._take_finished()

    def pause(self, seconds: float) -> None:
        """Between shots. It reads on, so that the service still counts it as a receiver."""
        end = monotonic() + seconds
        while monotonic() < end:
            self._receiver.receive(SILENCE_TIME)

    def _take_finished(self) -> Iterator[Played]:
        while self._finished:
            played = self._finished.popleft()
            while self._monitor and len(played.details) < len(played.verdicts):
                self._collect_features()
            yield played

    def _collect_features(self) -> None:
        """Read the monitor's message of the oldest verdict that is still without its features."""
        assert self._monitor
        played, deadline = self._awaiting_features.popleft(), monotonic() + ANSWER_TIMEOUT
        message = self._monitor.receive(ANSWER_TIMEOUT)
        while message and message["heartbeat"] and monotonic() < deadline:
            message = self._monitor.receive(ANSWER_TIMEOUT)
        if not message or message["heartbeat"] or message["seq"] != len(played.details):
            raise RunError(f"shot {played.shot.number}: a monitor message was lost")
        played.details.append(message)

    def _collect_until(self, due: float) -> None:
        # A wait on the socket is rounded up to a millisecond, so it ends that much early.
        while self._in_flight and (left := due - monotonic()) > 0:
            self._collect(max(left - 0.001, 0))
        sleep(max(due - monotonic(), 0))

    def _collect_down_to(self, count: int) -> None:
        while len(self._in_flight) > count:
            self._collect(SILENCE_TIME)

    def _collect(self, timeout: float) -> None:
        verdict = self._receiver.receive(timeout)
        played, seq, sent_at = self._in_flight[0]
        if verdict and (real := _real_shot(verdict)):
            raise RunError(f"shot {played.shot.number}: frame {seq} got no verdict: {real}")
        if verdict is None or verdict["heartbeat"]:
            waited, number = monotonic() - sent_at, played.shot.number
            if waited > ANSWER_TIMEOUT:
                raise RunError(f"shot {number}: the service did not answer frame {seq}")
            if waited > STALE_TIME and not self._late:
                self._late = True
                log.warning("shot %d: the service has not answered frame %d", number, seq)
            return
        self._late = False
        if verdict["seq"] != seq or verdict["shot"] != played.shot.number:
            self._skip_to(verdict)
        self._store(verdict)

    def _skip_to(self, verdict: Verdict) -> None:
        """Frames before this one went unanswered, as in a restart. They stand as `invalid`."""
        awaited = [(played.shot.number, seq) for played, seq, _ in self._in_flight]
        if (verdict["shot"], verdict["seq"]) not in awaited:
            raise RunError(ANOTHER_PUBLISHER)
        stand_in = verdict.copy()
        stand_in["state"], stand_in["alarm"] = "invalid", None
        stand_in["reason_code"], stand_in["requests"] = FAILED, {}
        stand_in["detectors"] = {
            name: dict.fromkeys(entry)  # type: ignore[misc]
            for name, entry in verdict["detectors"].items()
        }
        while awaited.pop(0) != (verdict["shot"], verdict["seq"]):
            self.lost += 1
            self._store(stand_in)

    def _store(self, verdict: Verdict) -> None:
        played, seq, sent_at = self._in_flight.popleft()
        played.latencies.append(monotonic() - sent_at)
        played.verdicts.append(verdict)
        if self._monitor:
            self._awaiting_features.append(played)
            if len(self._awaiting_features) > WINDOW:  # So that the monitor's queue never fills.
                self._collect_features()
        if seq == len(played.shot.time) - 1:
            self._finished.append(played)
