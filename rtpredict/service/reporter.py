"""What follows a verdict: the counters, the log and the monitor endpoint."""

import logging
from collections.abc import Callable
from time import monotonic
from typing import Any

import msgpack

from rtpredict.engine import Engine
from rtpredict.service.deadlines import Deadlines
from rtpredict.service.reloading import Loaded
from rtpredict.spec.messages import Counters, Following, Verdict
from rtpredict.wire.zmq.subscribers import Subscribers

log = logging.getLogger(__name__)

_RISING = {
    "lost": "frames: %d lost in all",
    "ignored": "frames: %d out of place in all, as after a gap; if it goes on, is `time` in s?",
    "missed_deadlines": "%d deadlines missed in all",
    "overruns": "the log and the monitor fell behind, and have missed %d messages in all",
}


class Reporter:
    def __init__(self, monitors: Subscribers) -> None:
        # The transport keeps these counts.
        self.counts = {"malformed": 0, "oversized": 0, "foreign": 0, "overruns": 0}
        self._monitors = monitors
        self._packer = msgpack.Packer()
        self._deadlines = Deadlines()
        self._loaded: Loaded | None = None
        self._messages = self._shots = 0
        self._held: dict[str, Any] | None = None  # A message that frames may still be added to.
        self._logged_state = "idle"
        self._logged_requests: object = {}
        self._logged_counters: Any = dict.fromkeys(_RISING, 0)
        self._listeners: int | None = 0
        self._publishers: int | None = 0

    def follow(self, loaded: Loaded, engine: Engine) -> None:
        """From now on, report on this set-up. `engine` is the one whose verdicts are reported."""
        for caution in loaded.cautions:
            log.warning(f"caution: {caution}")  # The log limits each template, so each is its own.
        if self._loaded:
            # The same goes for this line, which must never be held back.
            log.info(f"reloaded: now on {loaded.summary}; setup_id {loaded.setup_id} is in force")
        self._loaded, self._engine = loaded, engine
        self._deadlines.period = loaded.setup.machine.period
        self._monitors.has_new_subscriber = True  # So that each is sent the set-up.

    @property
    def is_watched(self) -> bool:
        return self._monitors.count > 0

    @property
    def may_send_blocks(self) -> bool:
        return self._monitors.all_take_blocks

    def counters(self) -> Counters:
        accepted, ignored, lost, shots = self._engine.totals()
        counters: Any = {"accepted": accepted, "ignored": ignored, "lost": lost, **self.counts}
        counters["missed_deadlines"], counters["shots"] = self._deadlines.missed, shots
        return counters  # type: ignore[no-any-return]

    def log_dropped(self, cause: object) -> None:
        log.warning("frames: dropped a message: %s", cause)

    def overran(self, events: int) -> None:
        """So many verdicts and heartbeats went out that will never be reported."""
        self.counts["overruns"] += events
        self._messages += events

    def answered(self, frame: Callable[[], bytes], received_at: float, answered_at: float) -> None:
        """Report the engine's latest frame. The monitor's message waits for `release`.

        `frame` gives the frame as msgpack. It is called only if a monitor wants that.
        """
        verdict: Any = self._engine.verdict
        self._shots = self._engine.totals()[3]
        self._deadlines.note(self._shots, verdict["time"], answered_at)
        self._take(verdict, answered_at, frame, answered_at - received_at)

    def followed(self, times: list[float], answered_at: list[float]) -> None:
        """Frames of the same shot came after the one that was reported last."""
        for each in zip(times, answered_at, strict=True):
            self._deadlines.note(self._shots, *each)

    def report_heartbeat(self, heartbeat: Verdict, sent_at: float) -> None:
        self._take(heartbeat, sent_at)
        self.release()

    def _take(
        self,
        verdict: Verdict,
        sent_at: float,
        frame: Callable[[], bytes] | None = None,
        latency: float | None = None,
    ) -> None:
        self._log_verdict(verdict)
        if not self.is_watched:
            return
        self._messages += 1
        self._held = {
            **verdict,
            **self._engine.detail(),
            "frame": frame and frame(),
            "counters": self.counters(),
            "latency": latency,
            "delay": monotonic() - sent_at,
            "listeners": self._listeners,
            "message": self._messages,
        }

    def release(self, following: Following | None = None) -> None:
        """Send the message that is held, if there is one."""
        message, self._held = self._held, None
        if message is None:
            return
        if following:
            message["following"] = following
        if self._monitors.has_new_subscriber and self._loaded:
            self._monitors.has_new_subscriber = False
            # The set-up may be megabytes, so it was packed beforehand. It replaces the final nil.
            packed = self._packer.pack(message | {"setup": None})[:-1] + self._loaded.packed_setup
            self._monitors.link.socket.send(packed, copy=False)
        else:
            self._monitors.link.socket.send(self._packer.pack(message))

    def _log_verdict(self, verdict: Verdict) -> None:
        shot, time, state = verdict["shot"], verdict["time"], verdict["state"]
        if verdict["requests"] != self._logged_requests:
            self._logged_requests = verdict["requests"]
            if names := ", ".join(verdict["requests"]):
                log.warning("shot %s at %.4f s: REQUEST from %s", shot, time, names)
        if state == self._logged_state:
            return
        if time is None:
            log.warning("before any frame: %s: %s", state, verdict["reason"])
        elif alarm := verdict["alarm"]:
            log.warning("shot %s at %.4f s: ALARM from %s", shot, time, alarm["detector"])
        elif state == "invalid" and verdict["heartbeat"]:
            log.warning("shot %s after %.4f s: invalid: %s", shot, time, verdict["reason"])
        elif state == "invalid":
            log.warning("shot %s at %.4f s: invalid: %s", shot, time, verdict["reason"])
        elif self._logged_state == "invalid":
            log.info("shot %s at %.4f s: now %s", shot, time, state)
        self._logged_state = state

    def note_peers(self, listeners: int | None, publishers: int | None) -> None:
        """Log a peer that comes or goes. A number that cannot be known is None."""
        if listeners is not None and listeners != self._listeners:
            if listeners > (self._listeners or 0):
                log.info("alarms: %d listening", listeners)
            else:
                log.warning("alarms: a receiver has gone or stalled; %d listening", listeners)
        if (publishers or 0) < (self._publishers or 0):
            log.warning("frames: the publisher has gone")
        elif (publishers or 0) > (self._publishers or 0):
            log.info("frames: a publisher is connected")
        self._listeners, self._publishers = listeners, publishers

    def poll(self, now: float) -> None:
        """Notice monitors, and log frames that were lost or late."""
        self._monitors.poll(now)
        counters: Any = self.counters()
        for name, words in _RISING.items():
            if counters[name] != self._logged_counters[name]:
                log.warning(words, counters[name])
        self._logged_counters = counters
