"""What is known of one playing of a shot, whether it was just seen or is read from a recording."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from math import isclose
from typing import Any, NamedTuple

import polars as pl

from rtpredict.archive.recording import UNSEEN_ENDS, End, RecordedRows, detector_column
from rtpredict.report import track as tracks
from rtpredict.report import view
from rtpredict.report.why import frames_up_to
from rtpredict.spec.messages import INVALID, PLOTTED_FEATURES, STATES
from rtpredict.spec.setup import Outline, Setup
from rtpredict.spec.shot import Shot, Trace

THINNED_ROWS = 1000


class Raised(NamedTuple):
    """An alarm or a request."""

    detector: str
    time: float


def requests_in(requests: Mapping[str, Any]) -> list[Raised]:
    return [Raised(name, request["time"]) for name, request in requests.items()]


def telling_moment(track: tracks.Track, outline: Outline, requests: list[Raised]) -> view.Moment:
    """The alarm, or else the first request, or else the row that came nearest to an alarm."""
    moment = view.telling_moment(track, outline)
    first = tracks.row_at(track, min(request.time for request in requests)) if requests else None
    if first and not tracks.alarm_row(track):
        at_request = view.moment_at(first, "At the request", outline)
        at_request["why_not"] = moment["why_not"]
        return at_request
    return moment


@dataclass(frozen=True)
class ShotRecord:
    name: str  # Of its recording, without the ending. The page's URL holds it.
    number: int
    started: datetime
    setup: Setup
    outline: Outline  # Of that set-up.
    track: tracks.Track
    frames_up_to: Callable[
        [int], Shot
    ]  # It can give the frames up to `moment` and to each request.
    alarm: Raised | None
    requests: list[Raised]
    test: bool  # True if any frame was marked as a test.
    missed: int  # Frames that the service accepted and the monitor never saw.
    ended: bool
    end: End | None

    def summary(self) -> dict[str, Any]:
        """The shot's line in the list."""
        track, stretches = self.track, tracks.invalid_stretches(self.track)
        highest = tracks.highest_row(track, self.outline)
        raiser = self.outline["detectors"].get(self.alarm.detector) if self.alarm else None
        return {
            "name": self.name,
            "shot": str(self.number),  # JavaScript would round a large number.
            "started": self.started.isoformat(),
            "setup_id": self.outline["setup_id"],
            "ended": self.ended,
            "armed": track["armed"].any(),
            "peak": highest and view.number(highest["peak"]),
            "alarm": self.alarm and self.alarm._asdict(),
            "warning": raiser.get("warning") if raiser else None,
            "requests": [request._asdict() for request in self.requests],
            "test": self.test,
            "protection_lost": any(not stretch.start_up for stretch in stretches),
            "never_ready": self.ended and track["ready"].max() is False,
            "cut_short": self.end == "frames_stopped" and not track["armed"].any(),
            "end_unseen": UNSEEN_ENDS.get(self.end) if self.ended else None,
            "missed": self.missed,
        }

    def moment(self, *, following: bool) -> view.Moment:
        """The frame that explains the shot best."""
        if following and not (self.ended or self.alarm or self.requests):
            newest = self.track.filter(pl.col("frame") == pl.max("frame")).row(0, named=True)
            return view.moment_at(newest, view.LATEST_FRAME, self.outline)
        found = telling_moment(self.track, self.outline, self.requests)
        if self.alarm and not isclose(found["time"], self.alarm.time):
            found["title"] = "The first word after the alarm"
        return found

    def view(self, first_frame: int, *, following: bool) -> dict[str, Any]:
        """All that the page draws, with the track's rows from `first_frame` on."""
        stretches = tracks.invalid_stretches(self.track)
        return self.summary() | {
            "track": tracks.page_columns(self.track.filter(pl.col("frame") >= first_frame)),
            "alarm_time": self.alarm and self.alarm.time,
            **view.stretch_list(stretches),
            "moment": self.moment(following=following),
        }


def _track_of(rows: RecordedRows, trace: Trace | None) -> tracks.Track:
    """The recorded verdicts. The features, which a recording lacks, come from `trace`."""
    table, detectors = rows.table, rows.setup.detectors
    is_frame = table["heartbeat"] != 1
    columns: dict[str, Any] = {
        "frame": is_frame.cast(pl.Int64).cum_sum() - 1,
        "state": table["state"].replace_strict(STATES, range(len(STATES))),
        "armed": table["service_armed"],
        **{name: table[name] for name in ("time", "ready", "reason")},
    }
    if cells := table["faults"].drop_nulls().unique().to_list():
        named = {cell: tracks.suspects(json.loads(cell), rows.outline) for cell in cells}
        columns["suspects"] = table["faults"].replace(named)
    for index, detector in enumerate(detectors):
        columns[f"score{index}"] = table[detector_column(detector.name, "score")]
        columns[f"remaining{index}"] = table[detector_column(detector.name, "time_to_disruption")]
    for name in PLOTTED_FEATURES:
        if trace and name in trace.features:
            columns[name] = trace.features[name][columns["frame"].clip(0).to_numpy()]
    track = tracks.from_columns(columns, len(detectors)).with_columns(measured=table["ip"].abs())
    if not table["silence"].count():
        return track
    silences = (
        track.select("frame", "time", "armed", state=pl.lit(INVALID, pl.Int8))
        .with_columns(reason=table["silence"])
        .drop_nulls("reason")
    )
    return pl.concat([track, silences], how="diagonal").sort("frame", maintain_order=True)


def from_recording(
    rows: RecordedRows, started: datetime, run: Callable[[Setup, Shot], Trace] | None = None
) -> ShotRecord:
    """`run` gives a trace with features. Without it, the record serves only for a summary."""
    table, frames = rows.table, cache(rows.frames)
    alarms = table.drop_nulls("alarm").select("alarm_detector", "alarm_time")
    requests: dict[str, Any] = {}
    for cell in table["requests"].drop_nulls().unique(maintain_order=True):
        requests = json.loads(cell) | requests
    record = ShotRecord(
        name=rows.path.stem,
        number=rows.shot,
        started=started,
        setup=rows.setup,
        outline=rows.outline,
        track=_track_of(rows, run(rows.setup, frames()) if run and len(frames().time) else None),
        frames_up_to=lambda frame: frames_up_to(frames(), frame),
        alarm=Raised(*alarms.row(0)) if len(alarms) else None,
        requests=requests_in(requests),
        test=bool(table["test"].max()),
        missed=rows.missed,
        ended=True,
        end=rows.end,
    )
    return replace(record, track=tracks.thinned(record.track, THINNED_ROWS)) if run else record
