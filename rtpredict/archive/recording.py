"""The recording format: one playing of one shot, as CSV with a row an accepted frame.

Rows are only ever appended, so a file opens whenever its writer stops. Numbers are written with
all their digits, so a replay gives the recorded verdicts exactly.
"""

import csv
import io
import json
import logging
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from math import ceil, isfinite
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rtpredict.spec.documents import validated
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import MonitorMessage
from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import UNSAID, Floats, Shot
from rtpredict.spec.signals import SIGNALS

log = logging.getLogger(__name__)

SUFFIX = ".rtrec"
VERSION = 1
MAX_STEP = 10.049  # Periods that the engine allows between frames, with its slack for jitter.
MAX_FILLERS = 1_000_000  # Empty frames that may bridge the breaks in one shot.

_FRAME = {
    "missed": pl.Int64,
    "shot": pl.Int64,
    "time": pl.Float64,
    "armed": pl.Int8,
    **dict.fromkeys(SIGNALS, pl.Float64),
    "further": pl.String,
}


class Recording:
    """Gathers one shot's rows, and appends them to a new file in `folder` at each `flush`."""

    def __init__(self, folder: Path, shot: int, setup: Setup) -> None:
        self.path: Path | None = None  # Once it holds a row.
        self.waiting = 0  # Rows
        self._stem = folder / f"shot{shot}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        self._setup = setup
        self._rows: list[list[Any]] = []
        self._unwritten = self._size = 0

    def add(self, message: MonitorMessage, frame: dict[str, Any], missed: int) -> None:
        """`missed` is the number of frames that the service accepted unseen before this one."""
        samples = {
            name: sample
            for name, sample in frame["signals"].items()
            if type(name) is str and type(sample) in (float, int) and isfinite(sample)
        }
        armed, alarm = frame.get("armed"), message["alarm"]
        row: list[Any] = [VERSION, missed, message["shot"], message["seq"], message["time"]]
        row += [None if armed is None else int(armed), int(bool(frame.get("last")))]
        row += [samples.pop(name, None) for name in SIGNALS]
        row += [json.dumps(samples) if samples else None, message["state"], message["reason"]]
        for own in message["detectors"].values():
            row += [own["state"], own["score"], own.get("time_to_disruption")]
        row += [alarm and alarm["id"], message["latency"], None]
        self._rows.append(row)
        self.waiting += 1

    def _header(self) -> list[str]:
        return [
            *("recording_version", "missed", "shot", "seq", "time", "armed", "last"),
            *(*SIGNALS, "further", "state", "reason"),
            *(
                f"{detector.name}.{field}"
                for detector in self._setup.detectors
                for field in ("state", "score", "time_to_disruption")
            ),
            *("alarm", "latency", "setup"),
        ]

    def _create(self) -> Path:
        for copy in count(1):
            path = Path(f"{self._stem}{f'_{copy}' if copy > 1 else ''}{SUFFIX}")
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
        return path

    def flush(self) -> None:
        """On `OSError` the waiting rows are lost: the next row counts them as missed."""
        rows, self._rows, self.waiting = self._rows, [], 0
        if not rows:
            return
        rows[0][1] += self._unwritten
        self._unwritten = sum(row[1] + 1 for row in rows)
        if self.path is None:
            rows[0][-1] = self._setup.model_dump_json()
            rows.insert(0, self._header())
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        data = text.getvalue().encode()
        path = self.path or self._create()
        try:
            with path.open("r+b") as file:
                file.seek(self._size)
                file.write(data)
        except OSError:
            if self.path is None:
                path.unlink()
            else:
                with path.open("r+b") as file:
                    file.truncate(self._size)  # Leave no half row.
            raise
        self.path, self._size, self._unwritten = path, self._size + len(data), 0


def _read(path: Path, rows: int | None = None) -> tuple[pl.DataFrame, Setup]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    schema = {"recording_version": pl.Int64, **_FRAME, "setup": pl.String}
    unreadable = f"{path}: not a whole recording; give a file as `rtpredict monitor` wrote it"
    whole_rows = data[: data.rfind(b"\n") + 1]  # A writer may have been stopped within a row.
    if whole_rows and data[len(whole_rows) :].strip() and rows is None:
        log.warning(
            "%s: the last line has no line ending, so it may be cut short, and is left out", path
        )
    try:
        versions = pl.read_csv(whole_rows, columns=["recording_version"], n_rows=1)
        if versions.item() != VERSION:
            raise InputError(
                f"{path}: recording_version: this release reads version {VERSION}; upgrade "
                "rtpredict to read a later one"
            )
        table = pl.read_csv(
            whole_rows,
            columns=list(schema),
            schema_overrides=schema,
            infer_schema=False,
            n_rows=rows,
        ).filter(pl.any_horizontal(pl.all().is_not_null()))  # Blank lines.
        return table, validated(Setup, json.loads(table["setup"][0]), f"{path}: setup")
    except InputError:
        raise
    except (pl.exceptions.PolarsError, ValueError, TypeError):
        raise InputError(unreadable) from None


def recorded_setup(path: str | Path) -> Setup:
    """The machine profile, models and thresholds that were in force."""
    return _read(Path(path), 1)[1]


def _bridged(time: Floats, period: float, path: Path) -> Floats:
    """These times, and more across any break that is too long for the engine.

    The new ones are over five periods from their neighbours, so the two-step rule pairs none.
    """
    steps = np.diff(time) / (MAX_STEP * period)
    if not (np.isfinite(time).all() and (steps > 0).all()) or (
        steps[steps > 1].sum() > MAX_FILLERS
    ):
        raise InputError(f"{path}: time: it must rise, and without breaks of many hours")
    fillers = [
        np.linspace(time[row], time[row + 1], ceil(steps[row]) + 1)[1:-1]
        for row in np.flatnonzero(steps > 1)
    ]
    return np.sort(np.concatenate([time, *fillers]))


def read_recording(path: str | Path) -> Shot:
    """The frames as the service took them. A recording has no label."""
    table, setup = _read(Path(path))
    if missed := table["missed"].sum():
        log.warning(
            "%s lacks %d frames that the service saw, so its verdicts may not replay exactly",
            path,
            missed,
        )
    recorded = table["time"].to_numpy()
    time = _bridged(recorded, setup.machine.period, Path(path))
    rows = time.searchsorted(recorded)
    armed = np.full(len(time), UNSAID, np.int8)
    armed[rows] = table["armed"].fill_null(UNSAID).to_numpy()
    signals: dict[str, Floats] = {}

    def column(name: str) -> Floats:
        if name not in signals:
            signals[name] = np.full(len(time), np.nan)
        return signals[name]

    for name in SIGNALS:
        if table[name].count():
            column(name)[rows] = table[name].to_numpy()
    try:
        for row, further in zip(rows, table["further"], strict=True):
            for name, sample in json.loads(further).items() if further else ():
                column(name)[row] = sample
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{path}: further: each cell must be a JSON map of numbers") from None
    return Shot(table["shot"][0], time, armed, signals, simulated=setup.machine.simulated)
