"""Follows one playing of one shot as its messages come, in bounded memory."""

from array import array
from datetime import datetime
from itertools import repeat
from math import nan
from typing import Any

import numpy as np
import polars as pl

from rtpredict.archive.recording import End
from rtpredict.monitor.record import THINNED_ROWS, Raised, ShotRecord, requests_in, telling_moment
from rtpredict.monitor.recording_file import faults_in
from rtpredict.monitor.rows import Columns, Rows
from rtpredict.report import track as tracks
from rtpredict.report.why import HISTORY_FRAMES
from rtpredict.spec.messages import INVALID, PLOTTED_FEATURES, STATES, MonitorMessage
from rtpredict.spec.setup import Outline, Setup
from rtpredict.spec.shot import UNSAID, Floats, Shot
from rtpredict.wire.blocks import Block

MAX_ROWS = 3500  # Beyond this, the track is thinned.


class ShotHistory:
    def __init__(
        self, name: str, started: datetime, setup: Setup, outline: Outline, first: MonitorMessage
    ) -> None:
        self.name, self.started, self.setup, self.outline = name, started, setup, outline
        self.latest = first
        self.missed = 0  # Frames that the service accepted and the monitor never saw.
        self.end: End | None = None
        self.revision = 0  # Rises whenever there is something new to draw.
        self._test = False
        self._alarm: Raised | None = None
        self._requests: dict[str, Any] = {}
        self._schema = tracks.schema(len(setup.detectors)) | {"measured": pl.Float64}
        self._track = pl.DataFrame(schema=self._schema)
        self._new_rows = Rows(self._schema)
        self._time = first["time"]  # s, of the latest frame.
        # To explain a score, the engine needs the frames before it, as they were sent.
        self._signals = list(first["ages"])
        self._frame_count = 0
        self._recent = array("d")  # The time, `armed` and the signals of each of the newest frames.
        self._kept: dict[int, Floats] = {}  # The frames up to each telling one, by its index.

    def add(
        self,
        message: MonitorMessage,
        frame: dict[str, Any] | None,
        samples: dict[str, float],
        block: Block | None,
    ) -> None:
        """Without a `frame`, the message is a heartbeat that follows frames which were missed."""
        self.latest, self._time = message, message["time"]
        self._test |= message["test"]
        if (alarm := message["alarm"]) and not self._alarm:
            self._alarm = Raised(alarm["detector"], alarm["time"])
        if message["requests"]:
            self._requests = message["requests"] | self._requests
        if frame:
            armed = frame.get("armed")
            self._recent.extend((frame["time"], UNSAID if armed is None else armed))
            self._recent.extend(map(samples.get, self._signals, repeat(nan)))
            self._frame_count += 1
        verdicts = message["detectors"].values()
        row = (
            *(self._frame_count - 1, self._time),
            *(STATES.index(message["state"]), message["armed"], message["ready"]),
            message["reason"],
            None if message["ready"] else tracks.suspects(faults_in(message), self.outline),
            *map(message["features"].get, PLOTTED_FEATURES),
            *[own["score"] for own in verdicts],
            *[own.get("time_to_disruption") for own in verdicts],
            abs(samples.get("ip", nan)),  # The engine may be holding an older current.
        )
        self._add_rows(row, block and self._follow(block))
        if len(self._recent) >= 2 * (enough := HISTORY_FRAMES * (len(self._signals) + 2)):
            self._keep_telling_frames()
            del self._recent[:-enough]

    def _follow(self, block: Block) -> Columns:
        """Keep the block's frames, and return its columns of the track."""
        rows, first = block.rows, self._frame_count
        frames = np.full((len(rows), len(self._signals) + 2), nan)
        frames[:, 0], frames[:, 1] = rows["time"], self._recent[1 - frames.shape[1]]
        for index, name in enumerate(self._signals, 2):
            frames[:, index] = block.samples.get(name, nan)
        self._recent.frombytes(frames.tobytes())
        self._frame_count, self._time = first + len(rows), float(rows["time"][-1])
        columns = {"frame": np.arange(first, self._frame_count), "time": rows["time"]}
        columns["measured"] = np.abs(block.samples.get("ip", np.full(len(rows), nan)))
        columns |= zip(PLOTTED_FEATURES, rows["features"].T, strict=True)
        for part, field in (("score", "score"), ("remaining", "time_to_disruption")):
            columns |= {f"{part}{index}": each for index, each in enumerate(rows[field].T)}
        return columns

    def add_silence(self, reason: str) -> None:
        """Protection was lost after the latest frame."""
        blank = [None] * (len(self._schema) - 6)
        armed = self.latest["armed"]
        self._add_rows((self._frame_count - 1, self._time, INVALID, armed, None, reason, *blank))

    def reword_silence(self, reason: str) -> None:
        """Of the silence that was added last, while no frame has followed it."""
        track = self._whole_track()
        self._track = pl.concat([track[:-1], track[-1:].with_columns(reason=pl.lit(reason))])
        self.revision += 1

    def _add_rows(self, row: tuple[Any, ...], block: Columns | None = None) -> None:
        self.revision += 1
        self._new_rows.add(row, block)
        if self._new_rows.count >= MAX_ROWS:
            self._whole_track()

    def _whole_track(self) -> tracks.Track:
        if self._new_rows.count:
            self._track = pl.concat([self._track, self._new_rows.take()], rechunk=True)
            if len(self._track) > MAX_ROWS:
                self._track = tracks.thinned(self._track, THINNED_ROWS)
        return self._track

    def _recent_frames(self) -> Floats:
        return np.array(self._recent).reshape(-1, len(self._signals) + 2)

    def _keep_telling_frames(self) -> None:
        track, requests = self._whole_track(), requests_in(self._requests)
        frames = [row["frame"] for each in requests if (row := tracks.row_at(track, each.time))]
        self._kept = {
            frame: self._kept[frame]
            if frame in self._kept
            else _up_to(self._recent_frames(), self._frame_count, frame).copy()
            for frame in [telling_moment(track, self.outline, requests)["frame"], *frames]
        }

    def finish(self, end: End) -> None:
        self.end = end
        self.revision += 1

    def shrink(self) -> None:
        """Call this once no more frames can follow."""
        self._keep_telling_frames()
        self._recent = array("d")

    def record(self) -> ShotRecord:
        """The shot as it is now. Another thread may use this while messages go on coming."""
        recent, count, kept = self._recent_frames(), self._frame_count, self._kept
        number = self.latest["shot"] or 0

        def frames_up_to(frame: int) -> Shot:
            time, armed, *samples = (
                kept[frame] if frame in kept else _up_to(recent, count, frame)
            ).T
            signals = dict(zip(self._signals, samples, strict=True))
            return Shot(number, time, armed.astype(np.int8), signals)

        return ShotRecord(
            name=self.name,
            number=number,
            started=self.started,
            setup=self.setup,
            outline=self.outline,
            track=self._whole_track(),
            frames_up_to=frames_up_to,
            alarm=self._alarm,
            requests=requests_in(self._requests),
            test=self._test,
            missed=self.missed,
            ended=self.end is not None,
            end=self.end,
        )


def _up_to(recent: Floats, count: int, frame: int) -> Floats:
    """The rows up to `frame`, where `recent` holds the last rows of `count` frames."""
    stop = max(len(recent) - (count - 1 - frame), 0)
    return recent[max(stop - HISTORY_FRAMES, 0) : stop]
