"""What follows a verdict: the counters, the log and the monitor endpoint."""

import logging
from typing import Any

import msgpack

from rtpredict.engine import Engine
from rtpredict.service.deadlines import Deadlines
from rtpredict.spec.errors import MalformedFrame
from rtpredict.spec.messages import Counters, Verdict
from rtpredict.wire.zmq.codec import OversizedFrame
from rtpredict.wire.zmq.link import Link
from rtpredict.wire.zmq.subscribers import Subscribers

log = logging.getLogger(__name__)


class Reporter:
    def __init__(
        self, engine: Engine, frames: Link, listeners: Subscribers, monitors: Subscribers
    ) -> None:
        self._engine = engine
        self._frames = frames
        self._listeners = listeners
        self._monitors = monitors
        self._pack = msgpack.Packer().pack
        self._setup = engine.setup.model_dump(mode="json")
        self._deadlines = Deadlines(engine.setup.machine.period)
        self._malformed = self._oversized = self._messages = 0
        self._unreported: tuple[bytes, float, float] | None = None
        self._logged_state = "idle"
        self._logged_counters = self.counters()
        self._logged_listeners = self._logged_publishers = 0

    def counters(self) -> Counters:
        accepted, ignored, lost, shots = self._engine.totals()
        return {
            "accepted": accepted,
            "ignored": ignored,
            "lost": lost,
            "malformed": self._malformed,
            "oversized": self._oversized + self._frames.cut_off,
            "missed_deadlines": self._deadlines.missed,
            "shots": shots,
        }

    def dropped(self, error: MalformedFrame) -> None:
        if isinstance(error, OversizedFrame):
            self._oversized += 1
        else:
            self._malformed += 1
        log.warning("frames: dropped a message: %s", error)

    def answered(self, frame: bytes, received_at: float, answered_at: float) -> None:
        self._unreported = frame, received_at, answered_at

    def flush(self) -> None:
        """Report the last frame. This must come before the engine takes another."""
        if self._unreported:
            frame, received_at, answered_at = self._unreported
            self._unreported = None
            verdict: Any = self._engine.verdict
            self._deadlines.note(self._engine.totals()[3], verdict["time"], answered_at)
            self.report(verdict, frame, answered_at - received_at)

    def report(
        self, verdict: Verdict, frame: bytes | None = None, latency: float | None = None
    ) -> None:
        if verdict["state"] != self._logged_state:
            self._log_state(verdict)
        if not self._monitors.count:
            return
        self._messages += 1
        message = {
            **verdict,
            **self._engine.detail(),
            "frame": frame,
            "counters": self.counters(),
            "latency": latency,
            "listeners": self._listeners.count,
            "message": self._messages,
        }
        if self._monitors.has_new_subscriber:
            self._monitors.has_new_subscriber = False
            message["setup"] = self._setup
        self._monitors.link.socket.send(self._pack(message))

    def _log_state(self, verdict: Verdict) -> None:
        shot, time, state = verdict["shot"], verdict["time"], verdict["state"]
        if verdict["alarm"]:
            log.warning(
                "shot %s at %.3f s: ALARM from %s", shot, time, verdict["alarm"]["detector"]
            )
        elif state == "invalid" and verdict["heartbeat"]:
            log.warning("shot %s after %.3f s: invalid: %s", shot, time, verdict["reason"])
        elif state == "invalid":
            log.warning("shot %s at %.3f s: invalid: %s", shot, time, verdict["reason"])
        elif self._logged_state == "invalid":
            log.info("shot %s at %.3f s: %s again", shot, time, state)
        self._logged_state = verdict["state"]

    def log_changes(self) -> None:
        """Say when a peer comes or goes, and when frames are lost or late."""
        listeners, publishers = self._listeners.count, self._frames.peers
        if listeners < self._logged_listeners:
            log.warning("alarms: a receiver has gone or stalled; %d listening", listeners)
        elif listeners > self._logged_listeners:
            log.info("alarms: %d listening", listeners)
        if publishers < self._logged_publishers:
            log.warning("frames: the publisher has gone")
        elif publishers > self._logged_publishers:
            log.info("frames: a publisher is connected")
        self._logged_listeners, self._logged_publishers = listeners, publishers
        counters, before = self.counters(), self._logged_counters
        if counters["lost"] != before["lost"]:
            log.warning("frames: %d lost in all", counters["lost"])
        if counters["ignored"] != before["ignored"]:
            log.warning("frames: %d out of place in all; is `time` in s?", counters["ignored"])
        if counters["missed_deadlines"] != before["missed_deadlines"]:
            log.warning("%d deadlines missed in all", counters["missed_deadlines"])
        self._logged_counters = counters
