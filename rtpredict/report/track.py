"""A shot's verdicts as one table, from which the live page and the reports draw and explain it.

A track has a row for each frame that is kept. It may also have a row for a silence after a frame.
"""

from collections.abc import Iterable, Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rtpredict.archive.writing import reasons_in
from rtpredict.spec.messages import ALARM, BLIND, CANNOT_ARM, GOOD, INVALID
from rtpredict.spec.messages import PLOTTED_FEATURES as FEATURES
from rtpredict.spec.setup import Outline, needed_signals
from rtpredict.spec.shot import Trace

FULL_ROWS = 500  # Thinning keeps this many of the newest rows, and of those up to the alarm.
START_UP_FRAMES = 20  # A shot that is armed from its first frame waits for its first samples.

Track = pl.DataFrame


def schema(detectors: int) -> dict[str, Any]:
    """The columns. `frame` counts the frames that are at hand, and `state` indexes `STATES`."""
    own = [f"{part}{index}" for part in ("score", "remaining") for index in range(detectors)]
    return {
        "frame": pl.Int64,
        "time": pl.Float64,
        "state": pl.Int8,
        "armed": pl.Boolean,
        "ready": pl.Boolean,
        "reason": pl.String,
        "suspects": pl.String,
        **dict.fromkeys([*FEATURES, *own], pl.Float64),
    }


def _without_nan(column: pl.Series) -> pl.Series:
    if column.dtype != pl.Float64:
        return column
    return pl.Series(column.name, column.to_numpy(), nan_to_null=True)


def from_columns(columns: Mapping[str, Any], detectors: int) -> Track:
    """A column that is not given is null, and so is NaN."""
    given = pl.DataFrame(dict(columns))
    return pl.DataFrame(
        [
            _without_nan(given[name].cast(kind))
            if name in columns
            else pl.Series(name, dtype=kind).clear(len(given))
            for name, kind in schema(detectors).items()
        ]
    )


def from_trace(trace: Trace, outline: Outline) -> Track:
    columns: dict[str, Any] = {"frame": np.arange(len(trace.time)), "time": trace.time}
    columns |= {"state": trace.state, "armed": trace.armed, **_causes(trace, outline)}
    columns |= {name: trace.features[name] for name in FEATURES if name in trace.features}
    for index, name in enumerate(outline["detectors"]):
        columns[f"score{index}"] = trace.scores[name]
        if name in trace.time_to_disruption:
            columns[f"remaining{index}"] = trace.time_to_disruption[name]
    return from_columns(columns, len(outline["detectors"]))


def suspects(faults: Iterable[str], outline: Outline) -> str | None:
    """Of these signals that are not good, those on which the alarm depends."""
    needed = needed_signals(outline, for_alarm=True)
    return ", ".join(name for name in faults if name in needed) or None


def _causes(trace: Trace, outline: Outline) -> dict[str, pl.Series]:
    """The columns `reason` and `suspects`."""
    if not len(trace.reason):  # The trace was made from scores alone.
        return {}
    named = np.full(len(trace.time), None, object)
    faulty = {name: codes != GOOD for name, codes in trace.statuses.items()}
    for row in np.flatnonzero(np.isin(trace.reason, (BLIND, CANNOT_ARM))).tolist():
        named[row] = suspects([name for name in faulty if faulty[name][row]], outline)
    columns = {"reason": reasons_in(trace), "suspects": named}
    return {name: pl.Series(words.tolist(), dtype=pl.String) for name, words in columns.items()}


def _scores(track: Track) -> list[pl.Expr]:
    return [pl.col(name) for name in track.columns if name.startswith("score")]


def tripping_scores(outline: Outline) -> dict[str, str]:
    """The column of each detector that can raise the alarm, by its name."""
    return {
        name: f"score{index}"
        for index, (name, detector) in enumerate(outline["detectors"].items())
        if detector["role"] == "alarm"
    }


def thinned(track: Track, points: int, *, frame: int | None = None) -> Track:
    """Fewer rows that tell the same story.

    It keeps the most alarming row in each of `points` equal parts, each detector's peak and its
    first crossings, the first changes of state, and the rows of `frame`.
    """
    if len(track) <= points + FULL_ROWS:
        return track
    row, state, scores = pl.int_range(pl.len()), pl.col("state"), _scores(track)
    alarming = state * 1e3 + pl.max_horizontal(*scores, 0.0).clip(upper_bound=999)
    part = pl.col("frame") * points // (pl.max("frame") + 1)
    changes = pl.struct(state.clip(INVALID - 1), "armed", "ready", "reason").rle_id().diff() != 0
    alarm = row.filter(state == ALARM).first()
    armed = [pl.when("armed").then(score) for score in scores]

    def first_of(rows: pl.Expr) -> pl.Expr:
        return rows & (rows.cum_sum() <= points // 4)

    return track.filter(
        pl.any_horizontal(
            row.over(part) == alarming.arg_max().over(part),
            row == 0,
            row >= pl.len() - FULL_ROWS,
            row.is_between(alarm - FULL_ROWS, alarm),
            pl.col("frame") == (-1 if frame is None else frame),
            first_of(changes),
            first_of(pl.any_horizontal(*(score > 1 for score in armed), False) & (state != ALARM)),
            *(row == score.arg_max() for score in armed),
        )
    )


class Stretch(NamedTuple):
    """A time in which the state was `invalid` for one reason."""

    start: float
    end: float | None  # None if the state was still `invalid` in the last row.
    reason: str | None
    start_up: bool  # True if the shot was only waiting for its first samples.


def invalid_stretches(track: Track) -> list[Stretch]:
    """A stretch lasts while the same signals are at fault, and has the reason that lasted longest.

    So a signal that is late, then stale, and then starting again makes one stretch.
    """
    if INVALID not in track["state"]:
        return []
    invalid = pl.col("state") == INVALID
    cause = pl.coalesce("suspects", pl.col("reason").str.replace_all(r"\b\d[\d.]*", ""))
    time_with_reason = (pl.col("end") - pl.col("time")).sum().over("run", "reason")
    runs = (
        track.with_columns(
            run=pl.struct(invalid, cause).rle_id(),
            end=pl.col("time").shift(-1),
            opening=invalid.cum_min() & (pl.col("frame") < START_UP_FRAMES),
        )
        .filter(invalid)
        .with_columns(lasted=time_with_reason)
        .group_by("run", maintain_order=True)
        .agg(
            pl.first("time"),
            pl.last("end"),
            pl.col("reason").get(pl.col("lasted").arg_max()),
            pl.col("opening").all(),
        )
    )
    return [Stretch(*run) for run in runs.drop("run").rows()]


def row_at(track: Track, time: float) -> dict[str, Any] | None:
    rows = track.filter(pl.col("time") == time)
    return rows.row(0, named=True) if len(rows) else None


def alarm_row(track: Track) -> dict[str, Any] | None:
    alarmed = track.filter(pl.col("state") == ALARM)
    return alarmed.row(0, named=True) if len(alarmed) else None


def highest_row(track: Track, outline: Outline, deadline: float = inf) -> dict[str, Any] | None:
    """The armed row up to `deadline` that came nearest to an alarm, with its `peak`."""
    scores = list(tripping_scores(outline).values()) or _scores(track)
    rows = track.with_columns(peak=pl.max_horizontal(*scores, pl.lit(None, pl.Float64))).filter(
        "armed", pl.col("time") <= deadline, pl.col("peak").is_not_null()
    )
    return rows.row(rows["peak"].arg_max() or 0, named=True) if len(rows) else None


def page_columns(track: Track) -> dict[str, list[Any]]:
    """The columns that the plots draw, as JSON can hold them, and with few digits."""
    numbers = pl.col(pl.Float64).exclude("time")
    return (
        track.drop("ready", "reason", "suspects")
        .with_columns(
            pl.when(numbers.is_finite()).then(numbers.round_sig_figs(5)),
            pl.col("armed").cast(pl.Int8),
        )
        .to_dict(as_series=False)
    )
