"""The real-time loop over ZeroMQ: answer each frame first, and do the rest between frames."""

from contextlib import ExitStack, closing
from time import monotonic, thread_time
from typing import Any

import numpy as np

from rtpredict.engine.frames.envelope import FrameWriter
from rtpredict.engine.records import FRAME
from rtpredict.service import realtime
from rtpredict.service.contention import SLEEP, Contention
from rtpredict.service.reloading import Loaded, Reloader, starts_next_shot
from rtpredict.service.reporter import Reporter
from rtpredict.service.upkeep import Upkeep
from rtpredict.service.zmq.responder import Responder, Stage
from rtpredict.spec.errors import MalformedFrame
from rtpredict.spec.messages import HEARTBEAT_INTERVAL, IDLE_HEARTBEAT_INTERVAL, STALE_TIME
from rtpredict.spec.settings import Settings
from rtpredict.spec.setup import Setup
from rtpredict.wire.zmq.codec import OversizedFrame
from rtpredict.wire.zmq.link import Context, Link
from rtpredict.wire.zmq.subscribers import Subscribers

UPKEEP_INTERVAL = 0.01  # s, during a shot. Between shots, upkeep is done with the heartbeats.
UPKEEP_DELAY = 0.0005  # s after a verdict, in which it has the processors to itself.
# Messages that may wait for each peer: under 4 MB for a subscriber that has stopped reading.
FRAMES_QUEUE, ALARMS_QUEUE = 1000, 4000


class Loop:
    def __init__(
        self, settings: Settings, setup: Setup, context: Context, stack: ExitStack
    ) -> None:
        self._responder = stack.enter_context(closing(Responder(setup)))
        self.load = self._responder.load
        self._priority = settings.realtime_priority
        alarms = Link(context, settings, "alarms", serving=True, queue=ALARMS_QUEUE)
        self._listeners = Subscribers(stack.enter_context(closing(alarms)))
        frames = Link(context, settings, "frames", serving=True, queue=FRAMES_QUEUE)
        self._frames = stack.enter_context(closing(frames))
        self._responder.attach(context, frames.socket, alarms.socket)
        self._accepted_at = self._published_at = self._upkeep_at = monotonic() - STALE_TIME
        self._next_upkeep = 0.0
        self._oversized = 0
        self._check_frame = FrameWriter(np.zeros(1, FRAME), []).write  # Raises `MalformedFrame`.
        self._way = SLEEP

    @property
    def loaded(self) -> Loaded:
        return self._responder.stage

    def start(self, reporter: Reporter, reloader: Reloader[Stage], upkeep: Upkeep) -> None:
        self._reporter, self._reloader, self._upkeep = reporter, reloader, upkeep
        reporter.follow(self.loaded, self.loaded.engine)
        if self._priority:
            realtime.prioritise(self._priority)
        self._contention = Contention(thread_time)

    def run(self) -> None:
        try:
            while not self._upkeep.stopping:
                self._answer()
                if (now := monotonic()) >= self._next_upkeep:
                    self._do_upkeep(now)
        except Exception as error:
            fault = f"the service failed: {type(error).__name__}"
            verdict = self.loaded.engine.heartbeat(monotonic() - self._accepted_at, fault)
            self._responder.publish(verdict)
            raise

    def _answer(self) -> None:
        linger = 0.0 if self._contention.is_busy else UPKEEP_DELAY
        try:
            answered = self._responder.answer(self._way, self._next_upkeep, linger)
        except MalformedFrame as error:
            if isinstance(error, OversizedFrame):
                self._oversized += 1
            else:
                self._reporter.counts["malformed"] += 1
            self._reporter.log_dropped(error)
            return
        if answered is None:
            return
        message, received_at, now = answered
        self._accepted_at = self._published_at = now
        self._reporter.answered(lambda: message, received_at, now)
        self._reporter.release()
        # A flood must not postpone the upkeep for ever.
        self._next_upkeep = min(now, self._upkeep_at + 3 * UPKEEP_INTERVAL) + UPKEEP_DELAY
        if self._contention.is_busy and now >= self._upkeep_at + UPKEEP_INTERVAL / 2:
            self._next_upkeep = now  # A second waking could still be waiting for a core later on.

    def _switch_at_next_shot(self, frame: Any) -> None:
        self._check_frame(frame)
        if starts_next_shot(self.loaded.engine.state, frame["shot"]):
            self._switch()

    def _switch(self) -> None:
        self._responder.before_step = None
        if successor := self._reloader.take(self.loaded):
            self._responder.stage = successor
            self._reporter.follow(successor, successor.engine)

    def _do_upkeep(self, now: float) -> None:
        if self._reloader.is_waiting:
            self._responder.before_step = self._switch_at_next_shot
            if self.loaded.engine.between_shots:
                self._switch()
        silence, heartbeat = now - self._accepted_at, None
        if now >= self._published_at + HEARTBEAT_INTERVAL:
            heartbeat = self.loaded.engine.heartbeat(silence)
            self._responder.publish(heartbeat)
            self._published_at = now
        self._frames.poll(now)
        self._listeners.poll(now)
        self._reporter.note_peers(self._listeners.count, self._frames.peers)
        self._reporter.counts["oversized"] = self._oversized + self._frames.cut_off
        self._upkeep.poll(now)
        if heartbeat:
            self._reporter.report_heartbeat(heartbeat, now)
        self._upkeep_at = now
        way = self._contention.way_of_waiting(now, in_shot=silence < STALE_TIME)
        if silence < STALE_TIME:
            interval = HEARTBEAT_INTERVAL if way == SLEEP else UPKEEP_INTERVAL
            self._next_upkeep = min(self._published_at + HEARTBEAT_INTERVAL, now + interval)
            self._way = way
        else:
            self._next_upkeep = self._published_at + IDLE_HEARTBEAT_INTERVAL
            self._way = SLEEP
