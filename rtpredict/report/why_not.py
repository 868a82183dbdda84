"""Why there was no alarm, or none in time, in words."""

from math import inf

import polars as pl

from rtpredict.report.track import Track, invalid_stretches, tripping_scores
from rtpredict.spec.setup import Outline


def _seconds(time: float) -> str:
    """A small tokamak's whole shot may last 10 ms."""
    return f"{time:.{4 if abs(time) < 0.1 else 3}f} s"


def _not_armed(track: Track, deadline: float) -> str:
    armed = track.filter("armed")
    if len(armed):
        start = armed["time"][0]
        return f"Not armed until {_seconds(start)}; an alarm was due by {_seconds(deadline)}."
    reason = _usual_reason(track)
    return f"Never armed: {reason}." if reason else "Never armed."


def _usual_reason(rows: Track) -> str | None:
    reasons = rows["reason"].drop_nulls().mode().sort()
    return reasons[0] if len(reasons) else None


def _blindness(rows: Track, score: str) -> str | None:
    blind = rows.filter(pl.col(score).is_null())
    if not len(blind):
        return None
    first, last, reason = blind["time"][0], blind["time"][-1], _usual_reason(blind)
    when = (
        f"at {_seconds(first)}"
        if first == last
        else f"between {_seconds(first)} and {_seconds(last)}"
    )
    return f"Blind {when}: {reason}." if reason else f"Blind {when}."


def _crossings(track: Track, score: str, deadline: float) -> str | None:
    """What the score did in the armed frames up to `deadline`, and whether it crossed elsewhere."""
    counts = pl.col("armed") & (pl.col("time") <= deadline)
    watched = track.filter(counts).drop_nulls(score)
    if not len(watched):
        return None
    highest = watched.row(watched[score].arg_max() or 0, named=True)
    peak = f"{highest[score]:.3g} at {_seconds(highest['time'])}"
    frames = (watched[score] > 1).sum()
    elsewhere = track.filter(~counts, pl.col(score) > 1)
    too_late = elsewhere.filter("armed")
    scope = " before it was too late" if len(too_late) else ""
    if frames == 1:
        words = f"Above 1 for one frame only{scope} ({peak}); an alarm needs two."
    elif frames:
        words = (
            f"Above 1 in {frames} frames (up to {peak}), but never in two close frames that had "
            "samples of their own."
        )
    else:
        scope = scope or " while armed" * bool(len(elsewhere))
        words = f"Never above 1{scope}; the highest score was {peak}."
    if len(too_late):
        words += f" It was above 1 at {_seconds(too_late['time'][0])}, which is too late."
    elif not frames and len(elsewhere):
        words += f" It was above 1 at {_seconds(elsewhere['time'][0])}, but not armed."
    return words


def why_no_alarm(
    track: Track, outline: Outline, window: tuple[float, float] = (-inf, inf)
) -> list[tuple[str | None, str]]:
    """Sentences, each with the name of the detector that it is about, if there is one.

    `window` is the time in which an alarm would have been good, where that is known.
    """
    earliest, deadline = window
    armed = track.filter("armed", pl.col("time") <= deadline)
    if not len(armed):
        return [(None, _not_armed(track, deadline))]
    if not (detectors := tripping_scores(outline)):
        return [(None, "No model can raise an alarm.")]
    started = [each.end or earliest for each in invalid_stretches(track) if each.start_up]
    due = armed.filter(pl.col("time") >= max([earliest, *started]))
    found: list[tuple[str | None, str]] = []
    for name, score in detectors.items():
        sentences = [_blindness(due, score), _crossings(track, score, deadline)]
        found.append((name, " ".join(filter(None, sentences)) or "It had no score while armed."))
    return found
