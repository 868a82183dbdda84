"""How each shot ended, from an archive's columns or from a shot list."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from rtpredict.archive import cells, formats
from rtpredict.archive.cells import Array
from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.columns import Planner
from rtpredict.archive.formats.table import Source, naming_failures
from rtpredict.archive.names import LABELS, key
from rtpredict.archive.plausibility import listed
from rtpredict.archive.rows import Rows, run_starts
from rtpredict.archive.samples import take
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.shot import Label

DENSITY_LIMIT = "density_limit"
INTENTIONAL = "intentional"
TOLERANCE = 0.005  # s by which two statements of one time may differ, through rounding.

_TIMES = ("disruption_time", "precursor_start", "precursor_end")
_NO_CAUSE = {"clean", "stable", "no", "nodisruption", "nondisruptive", "nondisrupted"}
# A statement is a row about one shot. `timed` says that its table gives times and has no column
# `disrupted`, so that an empty time means that there was no event. `until` is the
# `time_until_disrupt` from which its disruption time came.
_STATEMENT = pl.Schema(
    {"shot": pl.Int64(), "cause": pl.String()}
    | dict.fromkeys([*_TIMES, "until", "phase", "disrupted", "intentional", "timed"], pl.Float64())
)


def cause_key(cause: str) -> str:
    """A cause without its letter case, spaces, underscores, and hyphens between words.

    Other marks count, since `VDE+` is not `VDE-`, nor `q<2` the same as `q=2`.
    """
    text = unicodedata.normalize("NFKC", cause).casefold().strip()
    text = re.sub(r"^'(?=[=+@-])", "", re.sub("[‐−–]", "-", text))  # As a spreadsheet marks text.
    return re.sub(r"(?<=\w)(-|\s+-\s+)(?=\w)|[\s_]", "", text)


def statements(rows: Rows, starts: Array) -> pl.DataFrame | None:
    """The least and the greatest that each run of rows says of its shot."""
    said = {name: rows[name] for name in (*_TIMES, "disrupted", "intentional") if name in rows}
    if "time" in rows and "time_until_disrupt" in rows:
        said["disruption_time"] = np.round(rows["time"] + rows["time_until_disrupt"], 9)
        said["until"] = rows["time_until_disrupt"]
    if "time" in rows and "density_limit_phase" in rows:
        said["phase"] = np.where(rows["density_limit_phase"] == 1, rows["time"], np.nan)
    if not said:
        return None
    columns = {
        name: np.concatenate([np.fmin.reduceat(each, starts), np.fmax.reduceat(each, starts)])
        for name, each in said.items()
    }
    columns["timed"] = np.full(2 * len(starts), float("disrupted" not in said))
    return pl.DataFrame(
        {"shot": np.tile(rows["shot"][starts], 2)}
        | {name: values.astype(float) for name, values in columns.items()},
        nan_to_null=True,
    )


def causes(shot: Array, column: pl.Series) -> pl.DataFrame:
    """The causes that a column gives for each shot."""
    first: Array = np.zeros(0, int)
    if column.null_count() < len(column):
        first = run_starts(shot, column.rle_id().to_numpy())
    stated = [
        (int(number), cause)
        for number, cell in zip(shot[first].tolist(), column.gather(first), strict=True)
        if number == number and (cause := cells.text_or_none(cell))
    ]
    return pl.DataFrame(stated, {"shot": pl.Int64, "cause": pl.String}, orient="row")


def find_list(given: object) -> Source:
    if isinstance(given, str | Path) and not Path(given).is_file():
        raise InputError(f"{option('labels', given)}: no such file")
    (source,), _ = formats.find_sources([given])
    if source.format not in ("text", "parquet", "pandas", "polars"):
        raise InputError(f"{option('labels', source)}: save the shot list as CSV or Parquet")
    return replace(source, is_shot_list=True, name=source.name if source.path else "the shot list")


def read_list(source: Source, column_map: ColumnMap) -> list[pl.DataFrame]:
    """The statements of a shot list."""
    found, count = [], 0
    with naming_failures(source):
        for table in formats.read_tables(source, column_map):
            base = {
                role: reading
                for each in Planner(column_map).plan(table).bases
                for role, reading in each.items()
                if role == "shot" or role in LABELS
            }
            if "shot" not in base or not base.keys() & {*_TIMES, "disrupted", "cause"}:
                raise InputError(
                    f"{source}: a shot list needs the columns shot and disruption_time, and it has "
                    f"{', '.join(each.name for each in table.headings)}; name them, as in "
                    f"{option('column', 'disruption_time=COLUMN')}"
                )
            for piece in table.pieces:
                rows, _ = take(table, piece, base)
                if "cause" in base:
                    found.append(causes(rows["shot"], piece.cells[:, base["cause"].position]))
                numbered = ~np.isnan(rows["shot"])
                rows = {name: values[numbered] for name, values in rows.items()}
                rows["shot"] = rows["shot"].astype(np.int64)
                if (said := statements(rows, np.arange(numbered.sum()))) is not None:
                    found.append(said)
                count += int(numbered.sum())
    if not count:
        raise InputError(f"{source}: the shot list has no rows; add a row for each shot")
    return found


def combine(own: list[pl.DataFrame], listed: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """A shot list replaces the archive's labels, but one of causes alone keeps their times."""
    if any("timed" in said.columns for said in listed):
        return listed
    return [said for said in own if "cause" not in said.columns] + listed


def settle(
    said: list[pl.DataFrame], spans: pl.DataFrame, source: Callable[[int], object]
) -> tuple[dict[int, Label], list[str]]:
    """The label of each shot that has one, and warnings about those that are in doubt.

    `spans` has each shot's `start` and `end`.
    """
    every = pl.concat([pl.DataFrame(schema=_STATEMENT), *said], how="diagonal")
    stated = sorted(every["cause"].unique().drop_nulls(), reverse=True)
    spellings = {
        cause_key(cause): unicodedata.normalize("NFC", " ".join(cause.split())) for cause in stated
    }  # One for each cause.
    named = {cause: spellings[cause_key(cause)] for cause in stated if key(cause) not in _NO_CAUSE}
    cause = pl.col("cause").replace_strict(named, default=None, return_dtype=pl.String)
    middle = (pl.col("start") + pl.col("end")) / 2
    # 0 and -1 are common marks for "none", but time may also count down to the disruption.
    real = {name: (pl.col(name) > 0) | (pl.col(name) > middle) for name in _TIMES}
    # As a time until the disruption, a mark is the same in every row of its shot.
    until = pl.col("until")
    counts = ((until.min() < until.max()) | (until.max() > 0)).over("shot")
    real["disruption_time"] = (
        pl.when(until.is_null()).then(real["disruption_time"]).otherwise(counts)
    )
    shots = (
        every.join(spans, on="shot")
        .with_columns(cause, *(pl.when(kept).then(name) for name, kept in real.items()))
        .group_by("shot")
        .agg(
            pl.col(*_TIMES, "phase", "cause").min(),
            pl.col(*_TIMES, "phase", "cause").max().name.suffix("_max"),
            pl.col("disrupted", "intentional", "timed", "start", "end").max(),
        )
        .sort("shot")
    )
    _check(shots, source)
    labels: dict[int, Label] = {}
    untimed: dict[str | None, list[int]] = {}  # By the cause, where only that says it disrupts.
    for number, time, first, last, why, disrupted, intentional, timed in shots.select(
        "shot",
        "disruption_time",
        pl.coalesce("precursor_start", "phase"),
        pl.coalesce("precursor_end", "phase_max"),
        pl.coalesce("cause", pl.when(pl.col("phase").is_not_null()).then(pl.lit(DENSITY_LIMIT))),
        "disrupted",
        "intentional",
        "timed",
    ).iter_rows():
        if intentional == 1 and time is not None and INTENTIONAL not in (why or ""):
            why = f"{why} ({INTENTIONAL})" if why else INTENTIONAL
        if time is not None or last is not None or disrupted == 0:
            labels[number] = Label(time, why, first, last)
        elif disrupted or why or first is not None:
            untimed.setdefault(None if disrupted else why, []).append(number)
        elif timed:
            labels[number] = Label()
    return labels, [*_untimed(untimed, source), *_outside_record(shots, source)]


def _untimed(
    untimed: Mapping[str | None, list[int]], source: Callable[[int], object]
) -> Iterator[str]:
    if marked := untimed.get(None):
        yield (
            f"{source(marked[0])}: no label for {listed(marked)}, marked as disrupting at a time "
            "that is not given; add the disruption_time"
        )
    if words := [cause for cause in untimed if cause]:
        shots = [shot for cause in words for shot in untimed[cause]]
        yield (
            f"{source(shots[0])}: no label for {listed(shots)}, with a cause "
            f"({', '.join(map(repr, words[:10]))}) but no disruption time. If that word stands for "
            "a quiet ending, empty it, or add a column `disrupted` with 0 in those rows"
        )


def _outside_record(shots: pl.DataFrame, source: Callable[[int], object]) -> Iterator[str]:
    time, start, end = pl.col("disruption_time"), pl.col("start"), pl.col("end")
    for outside, where in (
        (time < start, "before"),
        (time > end + 20 * (end - start), "long after"),
    ):
        found = shots.filter(outside & (end > start))
        for row in found.head(1).iter_rows(named=True):
            others = f", and so in {listed(found['shot'][1:].to_list())}" * (len(found) > 1)
            yield (
                f"{source(row['shot'])}: the disruption time of shot {row['shot']} "
                f"({row['disruption_time']:g} s) is {where} its record ({row['start']:g} to "
                f"{row['end']:g} s){others}; check that both count from the same zero, in one unit"
            )


def _check(shots: pl.DataFrame, source: Callable[[int], object]) -> None:
    def refuse(wrong: pl.Expr, message: str) -> None:
        for row in shots.filter(wrong).head(1).iter_rows(named=True):
            raise InputError(f"{source(row['shot'])}: shot {row['shot']}: {message.format(**row)}")

    for name in _TIMES:
        time = pl.col(name)
        refuse(
            pl.col(f"{name}_max") - time
            > ((pl.col("end") - pl.col("start")) / 20).clip(1e-4, TOLERANCE),
            f"{name} is given as both {{{name}:g}} and {{{name}_max:g}} s; give a shot one"
            + (
                ". If it comes from time_until_disrupt, state that column's unit, check that "
                f"its sign is positive before the disruption, or use {option('labels')}"
                if name == "disruption_time"
                else ""
            ),
        )
        reach = pl.max_horizontal(pl.col("start").abs(), pl.col("end").abs(), 0.1)
        for far, likely in (
            (time > 20 * reach, "ms"),
            (time.is_between(0, reach / 200, "none"), "s"),
        ):
            refuse(
                far & (far.mean() > 0.5),
                f"{name} is read as {{{name}:g}} s, but the shot runs from {{start:g}} to "
                f"{{end:g}} s. Is it in {likely}? State its unit, as in "
                + option("column", f"{name}=[{likely}]"),
            )
    refuse(
        pl.col("cause") != pl.col("cause_max"),
        "its cause is given as both {cause!r} and {cause_max!r}; give a shot one",
    )
    refuse(
        (pl.col("disrupted") == 0) & pl.col("disruption_time").is_not_null(),
        "it is marked as not disrupted, but has a disruption time; empty one of the two",
    )
    refuse(
        pl.col("precursor_start") > pl.col("precursor_end"),
        "precursor_start is after precursor_end; swap them",
    )


def with_cause(labels: Mapping[int, Label], wanted: list[str], source: object) -> set[int]:
    """The shots with one of these causes, and those that end without an event."""
    known = {cause_key(label.cause): label.cause for label in labels.values() if label.cause}
    for cause in wanted:
        if cause_key(cause) not in known:
            choice = ", ".join(sorted(known.values()))
            fix = f"choose from {choice}" if known else f"give causes with {option('labels')}"
            raise InputError(f"{option('cause', cause)}: no shot of {source} has that cause; {fix}")
    keys = set(map(cause_key, wanted))
    return {
        number
        for number, label in labels.items()
        if (label.disruption_time is None and label.precursor_end is None)
        or cause_key(label.cause or "") in keys
    }
