"""Writes one recording, in the format of archive/recording.py.

Rows are added at the end, and only the last row is ever amended, so the file opens whenever the
monitor stops.
"""

import hashlib
import io
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rtpredict.archive import recording
from rtpredict.archive.writing import inert
from rtpredict.monitor.rows import Columns, Rows
from rtpredict.spec.evidence import NO_EVIDENCE
from rtpredict.spec.files import replacing
from rtpredict.spec.messages import MonitorMessage
from rtpredict.spec.setup import Setup
from rtpredict.wire.blocks import Block

MAX_SETUP_CELL = 1_000_000  # Characters. A larger set-up is written once, in a file of its own.

_ALARM_KEYS = ("delay", *NO_EVIDENCE)  # Their columns are for people, and we never read them back.
_HAS_COLUMN = frozenset(recording.SIGNALS)


class StoredSetup:
    """A set-up, as the recordings in one folder keep it."""

    def __init__(self, setup: Setup, folder: Path) -> None:
        self.setup, self.folder = setup, folder
        self._json = setup.model_dump_json()

    @cached_property
    def _path(self) -> Path:
        digest = hashlib.sha256(self._json.encode()).hexdigest()[:16]
        return self.folder / f"setup-{digest}{recording.SETUP_SUFFIX}"

    def cell(self) -> str:
        """The text of a recording's `setup` cell. This writes the file that it names, if any."""
        if len(self._json) <= MAX_SETUP_CELL:
            return self._json
        if not self._path.exists():
            with replacing(self._path) as draft:
                draft.write_text(self._json, encoding="utf-8")
        return self._path.name


def faults_in(message: MonitorMessage) -> dict[str, str]:
    """The status of each signal that is not good, if the service is not ready."""
    statuses = {} if message["ready"] else message["statuses"]
    return {name: status for name, status in statuses.items() if status != "good"}


def _further(samples: Iterable[tuple[str, float]]) -> str | None:
    """The cell of the signals that have no column."""
    further = {name: x for name, x in samples if name not in _HAS_COLUMN and x == x}
    return json.dumps(further) if further else None


def _csv(table: pl.DataFrame, *, header: bool = False) -> bytes:
    data = io.BytesIO()
    table.write_csv(data, include_header=header)
    return data.getvalue()


class RecordingFile:
    """Gathers one shot's rows, and adds them to a new file at each `flush`."""

    def __init__(self, name: str, setup: StoredSetup) -> None:
        self.path: Path | None = None  # None until the file holds a row.
        self.waiting = 0  # Frames that have not been written yet.
        self._name, self._setup = name, setup
        self._detectors = [detector.name for detector in setup.setup.detectors]
        own = {
            inert(recording.detector_column(detector, field)): kind
            for detector in self._detectors
            for field, kind in recording.DETECTOR_FIELDS.items()
        }
        last = {f"alarm_{key}": pl.Float64 for key in _ALARM_KEYS}
        self._rows = Rows(recording.FRAME_COLUMNS | own | recording.LATER_COLUMNS | last)
        self._tail = self._rows.take()  # The file's last row, and then rows that it lacks so far.
        self._last_line = b""  # That row, as the file has it.
        self._last_start = 0  # Its offset in the file.
        self._amended = False
        self._lost = 0  # Frames that the file lacks since its last row.

    def add(
        self,
        message: MonitorMessage,
        frame: dict[str, Any] | None,
        samples: dict[str, float],
        block: Block | None,
        missed: int,
    ) -> None:
        """Add a frame, after `missed` frames that the service accepted and the monitor did not see.

        Without a `frame`, the message is a heartbeat, which tells how the last of those was judged.
        """
        armed, last = (frame.get("armed"), frame.get("last")) if frame else (None, False)
        reason, alarm, requests = message["reason"], message["alarm"], message["requests"]
        row: list[Any] = [recording.VERSION, missed, message["shot"], message["seq"]]
        row += [message["time"], None if armed is None else int(armed), int(bool(last))]
        row += [int(message["test"]), *map(samples.get, recording.SIGNALS)]
        row += [_further(samples.items()), int(frame is None)]
        row += [int(message["armed"]), int(message["ready"]), message["state"]]
        row.append(reason and inert(reason))
        for own in message["detectors"].values():
            row += [own["state"], own["score"], own.get("time_to_disruption")]
        row += [alarm["id"], inert(alarm["detector"]), alarm["time"]] if alarm else [None] * 3
        row += [json.dumps(each) if each else None for each in (requests, faults_in(message))]
        row.append(message["latency"])
        row += [message["setup_id"], None, None, None, None]
        row += [alarm and alarm.get(key) for key in _ALARM_KEYS]
        self._rows.add(row, block and self._columns(block))
        self.waiting += (frame is not None) + (len(block.rows) if block else 0)

    def _columns(self, block: Block) -> Columns:
        rows, samples = block
        columns = {name: rows[name] for name in ("seq", "time", "latency")}
        columns["missed"] = np.zeros(len(rows), np.int64)
        columns |= {name: samples[name] for name in samples if name in _HAS_COLUMN}
        if further := {name: samples[name].tolist() for name in samples if name not in _HAS_COLUMN}:
            by_row = zip(*further.values(), strict=True)
            cells = [_further(zip(further, each, strict=True)) for each in by_row]
            columns["further"] = np.array(cells, object)
        for field in ("score", "time_to_disruption"):
            for detector, numbers in zip(self._detectors, rows[field].T, strict=True):
                columns[inert(recording.detector_column(detector, field))] = numbers
        return columns

    def _gathered(self) -> pl.DataFrame:
        if self._rows.count:
            self._tail = self._tail.vstack(self._rows.take())
        return self._tail

    def amend(self, column: str, value: str | int | None) -> None:
        """Say in the newest row what happened after it: `silence`, `missed_after` or `end`."""
        if len(table := self._gathered()):
            table[len(table) - 1, column] = inert(value) if isinstance(value, str) else value
            self._amended = True

    def _create(self) -> Path:
        for copy in count(1):
            name = self._name if copy == 1 else f"{self._name}_{copy}"
            path = self._setup.folder / f"{name}{recording.SUFFIX}"
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
        return path

    def flush(self) -> None:
        """If this raises, the waiting rows are lost, and the next row counts them as missed."""
        table, written = self._gathered(), int(self.path is not None)
        has_rows, frames, self.waiting = len(table) > written, self.waiting, 0
        if not has_rows and not self._amended:
            return
        if has_rows and self._lost:
            table[written, "missed"] += self._lost
        self._tail, self._amended = table[:written], False
        if has_rows:
            self._lost = frames + int(table["missed"][written:].sum())
        if not written:
            table[0, "setup"] = self._setup.cell()
        self._write(table)
        if has_rows:
            self._lost = 0

    def _write(self, table: pl.DataFrame) -> None:
        """Write this in place of the file's last row. A failure leaves the file as it was."""
        data, last_line = _csv(table, header=not self.path), _csv(table[-1:])
        path = self.path or self._create()
        try:
            self._replace_tail(path, data)
        except OSError:
            if self.path:
                self._replace_tail(path, self._last_line)
            else:
                path.unlink()
            raise
        self.path, self._tail, self._last_line = path, table[-1:], last_line
        self._last_start += len(data) - len(last_line)

    def _replace_tail(self, path: Path, data: bytes) -> None:
        with path.open("r+b") as file:
            file.seek(self._last_start)
            file.write(data)
            file.truncate()

    def close(self, end: recording.End, missed: int) -> None:
        """Record how the shot ended, after `missed` more frames that the monitor did not see."""
        if lacking := missed + (0 if self._rows.count else self._lost):
            self.amend("missed_after", lacking)
        self.amend("end", end)
        self.flush()
