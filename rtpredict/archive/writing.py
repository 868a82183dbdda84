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
from rtpredict.spec.files import OutputKind, output_file, reporting_full_disk
from rtpredict.spec.messages import NO_REASON, REASONS, STATES, STATUSES
from rtpredict.spec.shot import UNSAID, Label, Shot, Trace

FORMAT_VERSION = 1  # Of a file of shots, in its column `format_version`.
TRACE_VERSION = 1  # Of a trace, in its column `trace_version`.
STATUS_ENDING = ".status"
PART_ROWS = 250_000

Columns = Mapping[str, NDArray[Any]]


def inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return re.sub(r"^(?=[=+\-@\t\r])", "'", text)


def _table_kind(name: str, mark: pl.Expr) -> OutputKind:
    """A kind of table, each of whose rows has `mark`."""

    def is_marked(path: Path) -> bool:
        scan = pl.scan_parquet if path.suffix.lower() == ".parquet" else pl.scan_csv
        try:
            return bool(scan(path, glob=False).select(mark.fill_null(False).all()).collect().item())
        except pl.exceptions.PolarsError:
            return False

    return OutputKind(name, is_marked, endings=(".csv", ".parquet"))


SIMULATED_SHOTS = _table_kind(
    "shots from `rtpredict simulate`", pl.col("format_version").is_not_null() & pl.col("simulated")
)
TRACE = _table_kind("a trace", pl.col("trace_version").is_not_null())


@contextmanager
def _table_writer(
    path: Path, kind: OutputKind, force: bool, finish: Callable[[pl.LazyFrame], pl.LazyFrame]
) -> Iterator[Callable[[Columns], None]]:
    """Gather rows into parts on disk, and join those into the file when the block succeeds."""
    with (
        output_file(path, kind, force=force) as draft,
        TemporaryDirectory(prefix=".", dir=path.parent) as folder,
    ):
        parts: list[pl.LazyFrame] = []
        waiting: list[Columns] = []
        rows = 0

        def flush() -> None:
            nonlocal rows
            part = Path(folder, f"{len(parts)}.parquet")
            joined = {name: np.concatenate([w[name] for w in waiting]) for name in waiting[0]}
            with reporting_full_disk(path):
                pl.DataFrame(joined, nan_to_null=True).write_parquet(part, compression="lz4")
            parts.append(pl.scan_parquet(part, glob=False))
            waiting.clear()
            rows = 0

        def write(columns: Columns) -> None:
            nonlocal rows
            if waiting and (rows >= PART_ROWS or columns.keys() != waiting[0].keys()):
                flush()
            waiting.append(columns)
            rows += len(columns["time"])

        yield write
        if not waiting:
            raise InputError(f"cannot write {path}: there are no shots")
        flush()
        table = finish(pl.concat(parts, how="diagonal", parallel=False))
        if path.suffix.lower() == ".parquet":
            table.sink_parquet(draft)
        else:
            table.rename(inert).sink_csv(draft)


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

    def finish(table: pl.LazyFrame) -> pl.LazyFrame:
        return table.with_columns(
            armed=pl.when(pl.col("armed") != UNSAID).then(pl.col("armed") == 1)
        ).join(
            pl.LazyFrame(facts, schema=schema).with_columns(format_version=FORMAT_VERSION),
            on="shot",
            how="left",
            maintain_order="left",
        )

    with _table_writer(Path(path), SIMULATED_SHOTS, force, finish) as write:
        for shot in shots:
            number = np.full(len(shot.time), shot.number)
            write({"shot": number, "time": shot.time, "armed": shot.armed, **shot.signals})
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


def _trace_columns(trace: Trace) -> Columns:
    return {
        "shot": np.full(len(trace.time), trace.shot),
        "time": trace.time,
        "state": trace.state,
        "armed": trace.armed,
        **(
            {"ready": trace.reason == NO_REASON, "reason": trace.reason}
            if len(trace.reason)
            else {}
        ),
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
    names = {"state": STATES, "reason": REASONS}
    return traces.with_columns(
        pl.col(column).replace_strict(
            dict(enumerate(names.get(column, STATUSES))), return_dtype=pl.String
        )
        for column in traces.collect_schema()
        if column in names or column.endswith(STATUS_ENDING)
    )


def trace_table(traces: Iterable[Trace]) -> pl.DataFrame:
    """The rows that `trace_writer` would write, in memory."""
    parts = [pl.DataFrame(dict(_trace_columns(trace)), nan_to_null=True) for trace in traces]
    return _with_names(pl.concat(parts, how="diagonal", rechunk=True).lazy()).collect()


@contextmanager
def trace_writer(path: str | Path, *, force: bool = False) -> Iterator[Callable[[Trace], None]]:
    """Yield a function that adds one shot's trace. The file appears when the block succeeds."""

    def finish(table: pl.LazyFrame) -> pl.LazyFrame:
        return _with_names(table).with_columns(trace_version=TRACE_VERSION)

    with _table_writer(Path(path), TRACE, force, finish) as write:
        yield lambda trace: write(_trace_columns(trace))
