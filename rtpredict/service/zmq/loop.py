"""The real-time loop: answer each frame first, and do everything else between frames."""

from collections.abc import Callable
from time import monotonic, thread_time

from rtpredict.service.contention import SLEEP, Contention
from rtpredict.service.reporter import Reporter
from rtpredict.service.zmq.responder import Responder
from rtpredict.service.zmq.waiting import Waiter
from rtpredict.spec.errors import MalformedFrame
from rtpredict.spec.messages import HEARTBEAT_INTERVAL, IDLE_HEARTBEAT_INTERVAL, STALE_TIME

UPKEEP_INTERVAL = 0.01  # s, during a shot. Between shots, upkeep is done with the heartbeats.
UPKEEP_DELAY = 0.0005  # s after a verdict, in which it has the processors to itself.


class Loop:
    def __init__(
        self,
        responder: Responder,
        waiter: Waiter,
        reporter: Reporter,
        poll: Callable[[float], None],
    ) -> None:
        self.stopping = False
        self._responder = responder
        self._waiter = waiter
        self._reporter = reporter
        self._poll = poll
        self._accepted_at = self._published_at = self._upkeep_at = monotonic() - STALE_TIME
        self._next_upkeep = 0.0
        self._contention = Contention(thread_time)
        self._way = SLEEP

    def run(self) -> None:
        """Until `stopping` is set. An unexpected exception is published, and ends the loop."""
        try:
            while not self.stopping:
                if self._waiter.wait(self._way, self._next_upkeep):
                    self._answer()
                if (now := monotonic()) >= self._next_upkeep:
                    self._upkeep(now)
            self._reporter.flush()
        except Exception as error:
            fault = f"the service failed: {type(error).__name__}"
            verdict = self._responder.engine.heartbeat(monotonic() - self._accepted_at, fault)
            self._responder.publish(verdict)
            raise

    def _answer(self) -> None:
        self._reporter.flush()  # In a backlog, the last frame's report is still to be made.
        received_at = monotonic()
        try:
            message = self._responder.answer()
        except MalformedFrame as error:
            self._reporter.dropped(error)
            return
        if message is None:
            return
        now = self._accepted_at = self._published_at = monotonic()
        self._reporter.answered(message, received_at, now)
        # A flood must not postpone the upkeep for ever.
        self._next_upkeep = min(now, self._upkeep_at + 3 * UPKEEP_INTERVAL) + UPKEEP_DELAY

    def _upkeep(self, now: float) -> None:
        self._reporter.flush()
        engine, silence = self._responder.engine, now - self._accepted_at
        heartbeat = None
        if now >= self._published_at + HEARTBEAT_INTERVAL:
            heartbeat = engine.heartbeat(silence)
            self._responder.publish(heartbeat)
            self._published_at = now
        self._poll(now)
        if heartbeat:
            self._reporter.report(heartbeat)
        self._upkeep_at = now
        way = self._contention.way_of_waiting(now, in_shot=silence < STALE_TIME)
        if silence < STALE_TIME:
            self._next_upkeep = min(self._published_at + HEARTBEAT_INTERVAL, now + UPKEEP_INTERVAL)
            self._way = way
        else:
            self._next_upkeep = self._published_at + IDLE_HEARTBEAT_INTERVAL
            self._way = SLEEP
