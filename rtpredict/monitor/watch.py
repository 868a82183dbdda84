"""What the monitor knows of the service. It sorts messages into shots, and notices gaps."""

import logging
import secrets
import threading
from collections import Counter, deque
from collections.abc import Mapping
from datetime import UTC, datetime
from math import inf
from time import monotonic
from typing import Any

from rtpredict.archive.recording import SUFFIX, End
from rtpredict.monitor.history import ShotHistory
from rtpredict.monitor.recorder import Recorder
from rtpredict.report.view import signal_rows
from rtpredict.spec.documents import validated
from rtpredict.spec.messages import LATCH_TIME, MonitorMessage
from rtpredict.spec.setup import Outline, Setup
from rtpredict.wire import decode_frame
from rtpredict.wire.blocks import Block, block_in

log = logging.getLogger(__name__)

MAX_SHOTS = 200  # In memory. The page reads older ones from their recordings.
STALE_AFTER = 0.4  # s. With the page's own delay, silence shows within a second.
LATENCY_FRAMES = 1000
DROP_REASONS = ("lost", "ignored", "malformed", "oversized", "foreign")
SERVICE_SILENT = "the service was silent"


def _samples_in(frame: dict[str, Any]) -> dict[str, float]:
    """The signals of a frame that the engine takes for numbers."""
    return {
        name: sample
        for name, sample in frame["signals"].items()
        if type(sample) in (float, int) and type(name) is str and sample == sample
    }


def _playing(message: MonitorMessage) -> object:
    """What is the same all through one playing of a shot."""
    return message["instance"], message["setup_id"], message["counters"]["shots"]


def dropped_frames(counters: Mapping[str, Any]) -> dict[str, int]:
    """The totals of frames that got no verdict, by the reason."""
    return {reason: counters[reason] for reason in DROP_REASONS if reason in counters}


class Watch:
    """Hold `lock` to use it."""

    def __init__(self, recorder: Recorder | None = None) -> None:
        self.lock = threading.Lock()
        self.recorder = recorder
        self.name = secrets.token_hex(4)  # So that a page notices a restart of the monitor.
        self.setup: Setup | None = None
        self._outline: Outline | None = None
        self.lacks_setup = False  # True if the message that carried the present set-up was lost.
        self.latest: MonitorMessage | None = None
        self.heard_at = -inf  # On the monotonic clock: `latest` is no older than this.
        self.behind = False  # True if messages are waiting to be read.
        self.refusal: str | None = None
        self.shots: deque[ShotHistory] = deque(maxlen=MAX_SHOTS)
        self.missed = self.alarms = self.test_frames = 0
        self.requests: Counter[str] = Counter()  # By model.
        self._latencies: deque[float] = deque(maxlen=LATENCY_FRAMES)
        self._live: ShotHistory | None = None
        self._silence: str | None = None  # Why protection has been lost since the latest frame.
        self._silent_for = 0.0  # s
        self._seq = 0  # Of the latest frame.
        self._accounted = 0  # The service's count of frames, at the last one seen or missed.
        self._joined_at = 0  # That count before the monitor's first message.

    def take(self, message: MonitorMessage) -> list[float]:
        """Returns the latency of each frame in the message, in seconds."""
        before = self.latest
        restarted = before is None or before["instance"] != message["instance"]
        if before is None or restarted or before["setup_id"] != message["setup_id"]:
            self.lacks_setup = "setup" not in message
            if self.lacks_setup:
                return []
            self._adopt_setup(message, restarted)
        self._count_responses(message, None if restarted else before)
        self.latest = message
        if message["frame"] is None:
            self._take_heartbeat(message)
            return []
        block = block_in(message)
        latencies = [message["latency"] or 0.0, *(block.rows["latency"].tolist() if block else ())]
        self.test_frames += message["test"] * len(latencies)
        self._latencies.extend(latencies)
        self._take_verdict(message, decode_frame(message["frame"]), block)
        return latencies

    def _adopt_setup(self, message: MonitorMessage, restarted: bool) -> None:
        if restarted:
            self.end_shot("service_lost")
            self._latencies.clear()
            self._accounted = 0
            self._joined_at = message["counters"]["accepted"] - (message["frame"] is not None)
        self.setup = validated(Setup, message["setup"], "the service's set-up")
        self._outline = self.setup.outline()
        names = ", ".join(detector.name for detector in self.setup.detectors)
        machine = self.setup.machine.name
        log.info("watching %s with %s; setup_id %s", machine, names, message["setup_id"])

    def _count_responses(self, message: MonitorMessage, before: MonitorMessage | None) -> None:
        if message["alarm"] and not (before and before["alarm"] == message["alarm"]):
            self.alarms += 1
        for name, request in message["requests"].items():
            if not before or before["requests"].get(name) != request:
                self.requests[name] += 1

    def _take_heartbeat(self, message: MonitorMessage) -> None:
        if message["counters"]["accepted"] > max(self._accounted, self._joined_at):
            self._take_verdict(message, None)  # It is the only word on the frames that were missed.
        elif message["state"] == "invalid":
            self._note_silence(message["reason"] or "", message["frame_age"] or 0.0)
        if not message["live"]:
            self.end_shot("frames_stopped" if (message["frame_age"] or 0) >= LATCH_TIME else "last")

    def _take_verdict(
        self, message: MonitorMessage, frame: Any, block: Block | None = None
    ) -> None:
        earlier, unanswered = message["counters"]["accepted"] - 1, 0
        self._end_silence()
        live = self.shots[-1] if self.shots else None
        if live and _playing(live.latest) == _playing(message) and live.end in (None, "last"):
            if live.end:  # Frames count on after `last`.
                live.end, self._live = None, live
                if self.recorder:
                    self.recorder.resume_shot()
        else:
            if live and live.end == "service_lost" and live.latest["shot"] == message["shot"]:
                unanswered = max((message["seq"] or 0) - self._seq - 1 - earlier, 0)
            # Only `seq` can tell how many of the unseen frames were of this shot.
            missed = self._count_missed(earlier - max(message["seq"] or 0, 0))
            self.end_shot("next_shot", missed)
            live = self._start_shot(message)
        missed = self._count_missed(earlier + (frame is None)) + unanswered
        live.missed += unanswered
        self._accounted = earlier + 1 + (len(block.rows) if block else 0)
        self._seq = int(block.rows["seq"][-1]) if block else message["seq"] or 0
        samples = _samples_in(frame) if frame else {}
        live.add(message, frame, samples, block)
        if self.recorder and self.recorder.file:
            self.recorder.file.add(message, frame, samples, block, missed)
        if frame and frame.get("last"):
            self.end_shot("last")

    def _start_shot(self, message: MonitorMessage) -> ShotHistory:
        assert self.setup and self._outline
        started, recorder = datetime.now(UTC), self.recorder
        name = stem = f"shot{message['shot']}-{started:%Y%m%dT%H%M%SZ}"
        taken, copy = {shot.name for shot in self.shots}, 1
        while name in taken or (recorder and (recorder.folder / (name + SUFFIX)).exists()):
            copy += 1
            name = f"{stem}_{copy}"
        if self.shots:
            self.shots[-1].shrink()
        self._live = ShotHistory(name, started, self.setup, self._outline, message)
        self.shots.append(self._live)
        if recorder:
            recorder.start_shot(name, self.setup)
        return self._live

    def _count_missed(self, accepted: int) -> int:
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

    def _note_silence(self, reason: str, seconds: float) -> None:
        """Keep the first reason for which protection was lost after the latest frame."""
        self._silent_for = seconds
        if self._live and self._silence is None:
            self._silence = reason
            self._live.add_silence(reason)
            if self.recorder and self.recorder.file:
                self.recorder.file.amend("silence", reason)

    def _end_silence(self) -> None:
        """Say how long it lasted by the clock, since plasma time may have stood still."""
        reason, self._silence = self._silence, None
        if self._live and reason is not None:
            reason += f", for {self._silent_for:.1f} s"
            self._live.reword_silence(reason)
            if self.recorder and self.recorder.file:
                self.recorder.file.amend("silence", reason)

    def hear_nothing(self, seconds: float) -> None:
        """The monitor has been reading for this long, and the service has sent nothing."""
        live = self._live
        if live and seconds > STALE_AFTER and live.latest["armed"] and not live.latest["alarm"]:
            self._note_silence(SERVICE_SILENT, seconds)
        if seconds > LATCH_TIME:
            self.end_shot("service_lost")

    def end_shot(self, end: End, missed: int = 0) -> None:
        """`missed` frames came after the last one that the monitor saw."""
        self._end_silence()
        if self._live:
            self._live.finish(end)
            self._live = None
            if self.recorder:
                self.recorder.end_shot(end, missed)

    def state(self) -> str:
        """The service's state, or `silent` unless that is known to be fresh."""
        fresh = monotonic() - self.heard_at < STALE_AFTER and not self.lacks_setup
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
            "newest": newest and {"name": newest.name, "revision": newest.revision},
        }
        if not (self.latest and self.setup and self._outline):
            return status
        latest: Any = self.latest
        ordered = sorted(self._latencies)
        shown = (
            *("time", "armed", "reason", "ready", "test", "setup_id", "alarm", "requests"),
            *("frame_age", "detectors", "listeners", "counters"),
        )
        return status | {
            "service": {
                **{name: latest[name] for name in shown},
                "shot": latest["shot"] if latest["shot"] is None else str(latest["shot"]),
                "receivers": latest.get("receivers", {}),
                "dropped": dropped_frames(latest["counters"]),
                "signals": signal_rows(self.setup.machine, self._outline, self.latest),
                "machine": self.setup.machine.name,
                "simulated": self.setup.machine.simulated,
                "cautions": self.setup.cautions(),
                "latency": [ordered[int(at * (len(ordered) - 1))] for at in (0.5, 0.99) if ordered],
            }
        }
