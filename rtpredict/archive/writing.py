"""Shots and traces as CSV or Parquet, a row a frame, in bounded memory."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rtpredict.spec.errors import InputError
from rtpredict.spec.files import OutputKind, output_file
from rtpredict.spec.messages import NO_REASON, REASONS, STATES, STATUSES
from rtpredict.spec.shot import UNSAID, Label, Shot, Trace

FORMAT_VERSION = 1  # Of a file of shots, in its column `format_version`.
TRACE_VERSION = 1  # Of a trace, in its column `trace_version`.
STATUS_ENDING = ".status"
PART_ROWS = 250_000
TABLE_ENDINGS = (".csv", ".parquet")
SIMULATED_SHOTS = OutputKind("shots from `rtpredict simulate`", endings=TABLE_ENDINGS, tag="shots")
TRACE = OutputKind("a trace", endings=TABLE_ENDINGS, tag="trace")

_ARMED = pl.when(pl.col("armed") != UNSAID).then(pl.col("armed") == 1)
_GENERAL_REASONS = np.array(REASONS, object)

Columns = Mapping[str, NDArray[Any]]


def inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return re.sub(r"^(?=[=+\-@\t\r])", "'", text)


def write_table(table: pl.LazyFrame, draft: Path, mark: str | None) -> None:
    """Parquet has `mark` in its metadata, and CSV in the first row of a last column."""
    if draft.suffix.lower() == ".parquet":
        table.sink_parquet(draft, metadata={"checksum": mark} if mark else None)
        return
    if mark:
        first = pl.when(pl.col("checksum") == 0).then(pl.lit(mark))
        table = table.with_row_index("checksum").select(pl.exclude("checksum"), checksum=first)
    table.rename(inert).sink_csv(draft)


def _table(columns: Columns) -> pl.DataFrame:
    return pl.DataFrame(
        [
            pl.Series(name, values.tolist(), pl.String)
            if values.dtype == object
            else pl.Series(name, values, nan_to_null=True)
            for name, values in columns.items()
        ]
    )


class _Parts:
    """Rows that wait in files beside a draft, until they are joined into it."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._written: list[pl.LazyFrame] = []
        self._waiting: list[Columns] = []
        self._rows = 0

    def _flush(self) -> None:
        part, waiting = Path(self._folder, f"{len(self._written)}.parquet"), self._waiting
        joined = {name: np.concatenate([each[name] for each in waiting]) for name in waiting[0]}
        _table(joined).write_parquet(part, compression="lz4")
        self._written.append(pl.scan_parquet(part, glob=False))
        self._waiting, self._rows = [], 0

    def add(self, columns: Columns) -> None:
        if self._waiting and (self._rows >= PART_ROWS or columns.keys() != self._waiting[0].keys()):
            self._flush()
        self._waiting.append(columns)
        self._rows += len(columns["time"])

    def joined(self) -> pl.LazyFrame:
        if not self._waiting:
            raise InputError("there are no shots to write")
        self._flush()
        return pl.concat(self._written, how="diagonal", parallel=False)


@contextmanager
def _gathering(path: str | Path, kind: OutputKind, force: bool) -> Iterator[tuple[Path, _Parts]]:
    with (
        output_file(path, kind, force=force) as draft,
        TemporaryDirectory(prefix=".", dir=draft.parent) as folder,
    ):
        yield draft, _Parts(folder)


def _frame_columns(shot: Shot) -> Columns:
    """A recorded frame may have carried a signal with the name of one of its own fields."""
    own: dict[str, NDArray[Any]] = {"shot": np.full(len(shot.time), shot.number)}
    own |= {"time": shot.time, "armed": shot.armed}
    return own | {
        f"signals.{name}" if name in own else name: values for name, values in shot.signals.items()
    }


def frame_table(shots: Iterable[Shot]) -> pl.DataFrame:
    """The rows that `write_shots` would write, in memory, and without the labels."""
    parts = [_table(_frame_columns(shot)) for shot in shots]
    return pl.concat(parts, rechunk=True).with_columns(armed=_ARMED)


def write_shots(shots: Iterable[Shot], path: str | Path, *, force: bool = False) -> None:
    """Write shots with their labels, so that `open_archive` gives them back.

    Without `force`, only a file of simulated shots is replaced: others cannot be made again.
    """
    facts: list[dict[str, object]] = []
    schema = {
        "shot": pl.Int64,
        "disrupted": pl.Boolean,
        "disruption_time": pl.Float64,
        "cause": pl.String,
        "precursor_start": pl.Float64,
        "precursor_end": pl.Float64,
        "simulated": pl.Boolean,
    }
    with _gathering(path, SIMULATED_SHOTS, force) as (draft, parts):
        for shot in shots:
            parts.add(_frame_columns(shot))
            label = shot.label or Label()
            facts.append(
                asdict(label)
                | {
                    "shot": shot.number,
                    "disrupted": shot.label and label.disruption_time is not None,
                    "cause": label.cause and inert(label.cause),
                    "simulated": shot.simulated,
                }
            )
        labels = pl.LazyFrame(facts, schema=schema).with_columns(format_version=FORMAT_VERSION)
        table = parts.joined().with_columns(armed=_ARMED)
        is_simulated = all(each["simulated"] for each in facts)
        write_table(
            table.join(labels, on="shot", how="left", maintain_order="left"),
            draft,
            SIMULATED_SHOTS.mark if is_simulated else None,
        )


def reasons_in(trace: Trace) -> NDArray[np.object_]:
    """Each frame's reason as its verdict words it, or failing that as its code does."""
    return trace.reason_words if len(trace.reason_words) else _GENERAL_REASONS[trace.reason]


def _trace_columns(trace: Trace) -> Columns:
    words = reasons_in(trace)
    return {
        "shot": np.full(len(trace.time), trace.shot),
        "time": trace.time,
        "state": trace.state,
        "armed": trace.armed,
        **({"ready": trace.reason == NO_REASON, "reason": words} if len(words) else {}),
        **{f"{name}.score": score for name, score in trace.scores.items()},
        **{
            f"{name}.time_to_disruption": remaining
            for name, remaining in trace.time_to_disruption.items()
        },
        **trace.features,
        **{name + STATUS_ENDING: codes for name, codes in sorted(trace.statuses.items())},
    }


def _with_names(traces: pl.LazyFrame) -> pl.LazyFrame:
    """The table of traces, with a name in place of each code."""
    names = {"state": STATES}
    return traces.with_columns(
        pl.col(column).replace_strict(
            dict(enumerate(names.get(column, STATUSES))), return_dtype=pl.String
        )
        for column in traces.collect_schema()
        if column in names or column.endswith(STATUS_ENDING)
    )


def trace_table(traces: Iterable[Trace]) -> pl.DataFrame:
    """The rows that `trace_writer` would write, in memory."""
    parts = [_table(_trace_columns(trace)) for trace in traces]
    return _with_names(pl.concat(parts, how="diagonal", rechunk=True).lazy()).collect()


@contextmanager
def trace_writer(path: str | Path, *, force: bool = False) -> Iterator[Callable[[Trace], None]]:
    """Yield a function that adds one shot's trace. The file appears when the block succeeds."""
    with _gathering(path, TRACE, force) as (draft, parts):
        yield lambda trace: parts.add(_trace_columns(trace))
        table = _with_names(parts.joined()).with_columns(trace_version=TRACE_VERSION)
        write_table(table, draft, TRACE.mark)
