"""Shots and traces as CSV or Parquet, a row a frame, in bounded memory."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rtpredict.spec.errors import InputError
from rtpredict.spec.files import replacing
from rtpredict.spec.messages import STATES
from rtpredict.spec.shot import UNSAID, Label, Shot, Trace

FORMAT_VERSION = 1  # Of a file of shots, in its column `format_version`.
PART_ROWS = 250_000

Columns = Mapping[str, NDArray[Any]]


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return re.sub(r"^(?=[=+\-@\t\r])", "'", text)


def _replace_only(path: Path, what: str, mark: pl.Expr) -> None:
    """Measured shots have the same endings as our tables, and cannot be made again."""
    if not path.is_file() or not path.stat().st_size:
        return
    scan = pl.scan_parquet if path.suffix.lower() == ".parquet" else pl.scan_csv
    with suppress(pl.exceptions.PolarsError):
        if scan(path, glob=False).select(mark).collect().item():
            return
    raise InputError(
        f"{path} holds something other than {what}; write to another file, or remove it"
    )


def refuse_replacing_measured(path: Path) -> None:
    """Refuse a file that exists, unless all its shots are simulated."""
    _replace_only(path, "simulated shots", pl.col("simulated").all())


@contextmanager
def _table_writer(
    path: Path, finish: Callable[[pl.LazyFrame], pl.LazyFrame]
) -> Iterator[Callable[[Columns], None]]:
    """Gather rows into parts on disk, and join those into the file when the block succeeds."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"cannot write {path}: end its name with .csv or .parquet")
    with replacing(path) as draft, TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        parts: list[pl.LazyFrame] = []
        waiting: list[Columns] = []
        rows = 0

        def flush() -> None:
            nonlocal rows
            part = Path(folder, f"{len(parts)}.parquet")
            joined = {name: np.concatenate([w[name] for w in waiting]) for name in waiting[0]}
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
        if suffix == ".parquet":
            table.sink_parquet(draft)
        else:
            table.rename(_inert).sink_csv(draft)


def write_shots(shots: Iterable[Shot], path: str | Path) -> None:
    """Write shots with their labels, so that `open_archive` gives them back."""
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

    with _table_writer(Path(path), finish) as write:
        for shot in shots:
            number = np.full(len(shot.time), shot.number)
            write({"shot": number, "time": shot.time, "armed": shot.armed, **shot.signals})
            label = shot.label or Label()
            facts.append(
                asdict(label)
                | {
                    "shot": shot.number,
                    "disrupted": shot.label and label.disruption_time is not None,
                    "cause": label.cause and _inert(label.cause),
                    "simulated": shot.simulated,
                }
            )


@contextmanager
def trace_writer(path: str | Path) -> Iterator[Callable[[Trace], None]]:
    """Yield a function that adds one shot's trace. The file appears when the block succeeds."""

    def finish(table: pl.LazyFrame) -> pl.LazyFrame:
        states = dict(enumerate(STATES))
        return table.with_columns(pl.col("state").replace_strict(states, return_dtype=pl.String))

    _replace_only(Path(path), "a trace", pl.col("state").first().is_in(STATES))
    with _table_writer(Path(path), finish) as write:
        yield lambda trace: write(
            {
                "shot": np.full(len(trace.time), trace.shot),
                "time": trace.time,
                "state": trace.state,
                "armed": trace.armed,
                **{f"{name}.score": score for name, score in trace.scores.items()},
                **{
                    f"{name}.time_to_disruption": remaining
                    for name, remaining in trace.time_to_disruption.items()
                },
                **trace.features,
            }
        )
