"""What the monitor knows of the service: it sorts messages into shots, and notices gaps."""

import logging
import secrets
import threading
from collections import deque
from math import inf
from time import monotonic
from typing import Any

from rtpredict.monitor.history import ShotHistory
from rtpredict.monitor.recorder import Recorder
from rtpredict.spec.documents import validated
from rtpredict.spec.messages import LATCH_TIME, MonitorMessage
from rtpredict.spec.setup import Setup
from rtpredict.wire import decode_frame

log = logging.getLogger(__name__)

MAX_SHOTS = 200
STALE_AFTER = 0.4  # s. With the page's own delay, silence shows within a second.
LATENCY_FRAMES = 1000


class Watch:
    """Hold `lock` to use it."""

    def __init__(self, recorder: Recorder | None = None) -> None:
        self.lock = threading.Lock()
        self.recorder = recorder
        self.name = secrets.token_hex(4)  # So that a page notices a restart of the monitor.
        self.setup: Setup | None = None
        self.latest: MonitorMessage | None = None
        self.heard_at = -inf  # On the monotonic clock: `latest` is no older than this.
        self.behind = False  # Whether messages are waiting to be read.
        self.refusal: str | None = None
        self.shots: deque[ShotHistory] = deque(maxlen=MAX_SHOTS)
        self.missed = self.alarms = 0
        self._latencies: deque[float] = deque(maxlen=LATENCY_FRAMES)
        self._live: ShotHistory | None = None
        self._alarm_id = ""
        self._accounted = 0  # The service's count of frames at the last one that was seen.
        self._joined_at = 0  # That count before the monitor's first message.

    def take(self, message: MonitorMessage) -> None:
        if self.latest is None or self.latest["instance"] != message["instance"]:
            if "setup" not in message:  # It comes within a few messages of subscribing.
                return
            self._meet(message)
        self.latest = message
        if (alarm := message["alarm"]) and alarm["id"] != self._alarm_id:
            self._alarm_id, self.alarms = alarm["id"], self.alarms + 1
        if message["frame"] is not None:
            self._take_frame(message, decode_frame(message["frame"]))
            return
        if self._live:
            self._live.note(message)
        if (message["frame_age"] or 0.0) >= LATCH_TIME:
            self._account_up_to(message["counters"]["accepted"])
            self.end_shot()

    def _meet(self, message: MonitorMessage) -> None:
        self.end_shot()
        self.setup = validated(Setup, message["setup"], "the service's set-up")
        self._latencies.clear()
        self._accounted = 0
        self._joined_at = message["counters"]["accepted"] - (message["frame"] is not None)
        names = ", ".join(detector.name for detector in self.setup.detectors)
        log.info("watching %s with %s", self.setup.machine.name, names)

    def _take_frame(self, message: MonitorMessage, frame: Any) -> None:
        assert self.setup is not None
        live, earlier = self._live, message["counters"]["accepted"] - 1
        if live is None or live.latest["counters"]["shots"] != message["counters"]["shots"]:
            # Only `seq` can tell how many of the unseen frames were of this shot.
            self._account_up_to(earlier - max(message["seq"] or 0, 0))
            self.end_shot()
            serial = self.shots[-1].serial + 1 if self.shots else 1
            live = self._live = ShotHistory(serial, self.setup, message)
            self.shots.append(live)
        missed = self._account_up_to(earlier)
        self._accounted += 1
        live.add(message)
        self._latencies.append(message["latency"] or 0.0)
        if self.recorder:
            self.recorder.add(message, frame, missed, self.setup)
        if frame.get("last"):
            self.end_shot()

    def _account_up_to(self, accepted: int) -> int:
        """Count as missed, and return, the frames up to that total which were never seen."""
        if self._live is None:  # Whole shots from before the monitor came are no gap.
            self._accounted = max(self._accounted, min(accepted, self._joined_at))
        missed = max(accepted - self._accounted, 0)
        if missed:
            self._accounted, self.missed = accepted, self.missed + missed
            if self._live:
                self._live.missed += missed
            where = (
                f"in or after shot {self._live.latest['shot']}" if self._live else "of new shots"
            )
            log.warning("a gap: the monitor missed %d frames %s", missed, where)
        return missed

    def end_shot(self) -> None:
        if self._live:
            self._live.end()
            self._live = None
            if self.recorder:
                self.recorder.end_shot()

    def state(self) -> str:
        """The service's state, or `silent` unless that is known to be fresh."""
        fresh = monotonic() - self.heard_at < STALE_AFTER
        return self.latest["state"] if self.latest and fresh else "silent"

    def status(self) -> dict[str, Any]:
        """All that the page shows of the present."""
        recorder, newest = self.recorder, self.shots[-1] if self.shots else None
        status = {
            "monitor": self.name,
            "state": self.state(),
            "behind": self.behind,
            "refusal": self.refusal,
            "missed": self.missed,
            "recorder": recorder
            and {name: getattr(recorder, name) for name in ("written", "unwritten", "fault")},
            "newest": newest and newest.summary() | {"time": newest.latest["time"]},
        }
        if self.latest is None or self.setup is None:
            return status
        latest: Any = self.latest
        ordered = sorted(self._latencies)
        shown = ("instance", "time", "armed", "reason", "alarm", "frame_age", "detectors")
        return status | {
            "service": {
                **{name: latest[name] for name in (*shown, "listeners", "counters")},
                "shot": latest["shot"] if latest["shot"] is None else str(latest["shot"]),
                "machine": self.setup.machine.name,
                "simulated": self.setup.machine.simulated,
                "cautions": self.setup.cautions(),
                "latency": [ordered[int(at * (len(ordered) - 1))] for at in (0.5, 0.99) if ordered],
            }
        }
