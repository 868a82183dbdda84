"""What follows a verdict: the counters, the log and the monitor endpoint. It reads the ring."""

import logging
from collections import deque
from itertools import pairwise
from time import monotonic
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.records import Records
from rtpredict.service import blocks
from rtpredict.service.stage import Stage
from rtpredict.spec.messages import Counters, Verdict
from rtpredict.wire.udp.datagrams import as_frame
from rtpredict.wire.zmq.subscribers import Subscribers

log = logging.getLogger(__name__)

MAX_WAITING = 2000  # Entries, beyond which even a subscriber that did not ask for blocks gets them.

_TOTALS = ["accepted", "ignored", "lost", "shots"]
_RISING = {
    "lost": "frames: %d lost in all",
    "ignored": "frames: %d out of place in all, as after a gap; if it goes on, is `time` in s?",
    "missed_deadlines": "%d deadlines missed in all",
    "overruns": "the log and the monitor fell behind, and have missed %d messages in all",
}


def _are_late(entries: Records, stage: Stage) -> NDArray[np.bool_]:
    """Which verdicts went out over a period late, by the engine's measure of a frame's delay."""
    delay = entries["cadence"]["delay"][:, 0] + entries["sent_at"] - entries["received_at"]
    is_frame = entries["verdict"]["heartbeat"][:, 0] == 0
    late: NDArray[np.bool_] = is_frame & (delay > stage.setup.machine.period)
    return late


class Reporter:
    def __init__(self, monitors: Subscribers, stage: Stage) -> None:
        self.counts = dict.fromkeys(Counters.__annotations__, 0)  # The transport sets some.
        self.receivers: dict[str, bool | None] = {}  # And this: see `MonitorMessage`.
        self._monitors = monitors
        self._pack = msgpack.Packer().pack
        self._stages = deque([stage])  # The last is in force. The others' rings are not empty yet.
        self._messages = 0
        self._logged_state = "idle"
        self._logged_requests: object = {}
        self._logged_counts = dict(self.counts)
        self._listeners: int | None = 0
        self._publishers: int | None = 0
        self._introduce(stage)

    def follow(self, stage: Stage) -> None:
        """Report on this set-up, after all that was sent before. The loop's thread calls this."""
        self._stages.append(stage)

    def _introduce(self, stage: Stage) -> None:
        stage.view.instance = stage.engine.instance
        for caution in stage.cautions:
            log.warning(f"caution: {caution}")  # The log limits each template, so each is its own.
        self._monitors.has_new_subscriber = True  # So that each is sent the set-up.

    def poll(self, now: float) -> bool:
        """Notice monitors, and report a batch of verdicts. Returns True if more are waiting."""
        self._monitors.poll(now)
        stage, has_ended = self._stages[0], len(self._stages) > 1
        is_behind = stage.ring.waiting > 0 and self._report(stage)
        for name, words in _RISING.items():
            if self.counts[name] != self._logged_counts[name]:
                self._logged_counts[name] = self.counts[name]
                log.warning(words, self.counts[name])
        if has_ended and not stage.ring.waiting:
            self._stages.popleft()
            stage = self._stages[0]
            self._introduce(stage)
            # This line too is its own template, since it must never be held back.
            log.info(f"reloaded: now on {stage.summary}; setup_id {stage.setup_id} is in force")
        return has_ended or is_behind

    @property
    def is_watched(self) -> bool:
        return self._monitors.count > 0

    @property
    def may_send_blocks(self) -> bool:
        return self._monitors.all_take_blocks

    def _report(self, stage: Stage) -> bool:
        ring, waiting, is_watched = stage.ring, stage.ring.waiting, self.is_watched
        is_far_behind = waiting > min(MAX_WAITING, ring.length // 2)
        in_blocks = not is_watched or (stage.signals and (self.may_send_blocks or is_far_behind))
        entries, messages, skipped = ring.read()
        self.counts["overruns"] += skipped
        self._messages += skipped
        missed = self.counts["missed_deadlines"] + np.cumsum(_are_late(entries, stage))
        starts = blocks.starts(entries) if in_blocks else range(len(entries))
        for start, end in pairwise([*starts, len(entries)]):
            ring.show(entries[start])
            self._log_verdict(verdict := stage.view.verdict)
            if is_watched:
                self._count(entries[start], missed[start])
                self._send(stage, verdict, entries[start:end], messages[start])
        self._count(entries[-1], missed[-1])
        return skipped + len(entries) < waiting

    def _count(self, entry: Any, missed: int) -> None:
        totals = entry["totals"][0]
        self.counts |= {name: int(totals[name]) for name in _TOTALS}
        self.counts["missed_deadlines"] = int(missed)

    def _send(self, stage: Stage, verdict: Verdict, entries: Records, frame: bytes | None) -> None:
        """The message of the first of these entries, with the others as its block."""
        first = entries[0]
        sent_at, self._messages = float(first["sent_at"]), self._messages + 1
        message = {
            **verdict,
            **stage.view.detail(),
            "frame": None,
            "counters": self.counts,
            "latency": None,
            "delay": monotonic() - sent_at,
            "listeners": self._listeners,
            "message": self._messages,
        }
        if verdict["heartbeat"]:
            message["service"] = stage.outline
        else:
            message["frame"] = frame or self._pack(as_frame(first["frame"].item(), stage.signals))
            message["latency"] = sent_at - float(first["received_at"])
        if self.receivers:
            message["receivers"] = self.receivers
        if len(entries) > 1:
            message["following"] = blocks.following(entries[1:], stage)
        if self._monitors.has_new_subscriber:
            self._monitors.has_new_subscriber = False
            # The set-up may be megabytes, so it was packed beforehand. It replaces the final nil.
            packed = self._pack(message | {"setup": None})[:-1] + stage.packed_setup
            self._monitors.link.socket.send(packed, copy=False)
        else:
            self._monitors.link.socket.send(self._pack(message))

    def log_dropped(self, cause: object) -> None:
        log.warning("frames: dropped a message: %s", cause)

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
