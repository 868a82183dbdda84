"""Writes one recording, in the format of archive/recording.py.

Rows are added at the end, and only the last row is ever amended, so the file opens whenever the
monitor stops.
"""

import csv
import hashlib
import io
import json
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from rtpredict.archive import recording
from rtpredict.archive.writing import inert
from rtpredict.spec.files import replacing
from rtpredict.spec.messages import MonitorMessage
from rtpredict.spec.setup import Setup

MAX_SETUP_CELL = 1_000_000  # Characters. A larger set-up is written once, in a file of its own.

# Counted from a row's end, since the number of columns before them depends on the set-up.
_PLACES = {
    name: index for index, name in enumerate(recording.LATER_COLUMNS, -len(recording.LATER_COLUMNS))
}
_HAS_COLUMN = frozenset(recording.SIGNALS)
_MISSED = list(recording.FRAME_COLUMNS).index("missed")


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


def _csv(rows: list[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


class RecordingFile:
    """Gathers one shot's rows, and adds them to a new file at each `flush`."""

    def __init__(self, name: str, setup: StoredSetup) -> None:
        self.path: Path | None = None  # None until the file holds a row.
        self.waiting = 0  # Frames that have not been written yet.
        self._name, self._setup = name, setup
        self._rows: list[list[Any]] = []
        self._last_row: list[Any] | None = None  # Of those in the file.
        self._last_line = b""  # That row, as the file has it.
        self._last_start = 0  # Its offset in the file.
        self._amended = False
        self._lost = 0  # Frames that the file lacks since its last row.

    def add(
        self,
        message: MonitorMessage,
        frame: dict[str, Any] | None,
        samples: dict[str, float],
        missed: int,
    ) -> None:
        """Add a frame, after `missed` frames that the service accepted and the monitor did not see.

        Without a `frame`, the message is a heartbeat, which tells how the last of those was judged.
        """
        further = {name: samples[name] for name in samples if name not in _HAS_COLUMN}
        armed, last = (frame.get("armed"), frame.get("last")) if frame else (None, False)
        reason, alarm, requests = message["reason"], message["alarm"], message["requests"]
        row: list[Any] = [recording.VERSION, missed, message["shot"], message["seq"]]
        row += [message["time"], None if armed is None else int(armed), int(bool(last))]
        row += [int(message["test"]), *map(samples.get, recording.SIGNALS)]
        row += [json.dumps(further) if further else None, int(frame is None)]
        row += [int(message["armed"]), int(message["ready"]), message["state"]]
        row.append(reason and inert(reason))
        for own in message["detectors"].values():
            row += [own["state"], own["score"], own.get("time_to_disruption")]
        row += [alarm["id"], inert(alarm["detector"]), alarm["time"]] if alarm else [None] * 3
        row += [json.dumps(each) if each else None for each in (requests, faults_in(message))]
        row.append(message["latency"])
        row += [message["setup_id"], None, None, None, None]
        self._rows.append(row)
        self.waiting += frame is not None

    def amend(self, column: str, value: str | int) -> None:
        """Say in the newest row what happened after it: `silence`, `missed_after` or `end`."""
        if row := self._rows[-1] if self._rows else self._last_row:
            row[_PLACES[column]] = inert(value) if isinstance(value, str) else value
            self._amended = True

    def _header(self) -> list[str]:
        own = [
            inert(recording.detector_column(detector.name, field))
            for detector in self._setup.setup.detectors
            for field in recording.DETECTOR_FIELDS
        ]
        return [*recording.FRAME_COLUMNS, *own, *recording.LATER_COLUMNS]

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
        rows, frames, self._rows, self.waiting = self._rows, self.waiting, [], 0
        if not rows and not self._amended:
            return
        lost = self._lost + frames + sum(row[_MISSED] for row in rows)
        if rows:
            rows[0][_MISSED] += self._lost
        self._lost, self._amended = lost, False
        if self._last_row is not None:
            self._write([self._last_row, *rows])
        elif rows:
            rows[0][_PLACES["setup"]] = self._setup.cell()
            self._write([self._header(), *rows])
        if rows:
            self._lost = 0

    def _write(self, rows: list[list[Any]]) -> None:
        """Write these in place of the file's last row. A failure leaves the file as it was."""
        earlier, last_line = _csv(rows[:-1]), _csv(rows[-1:])
        path = self.path or self._create()
        try:
            self._replace_tail(path, earlier + last_line)
        except OSError:
            if self.path:
                self._replace_tail(path, self._last_line)
            else:
                path.unlink()
            raise
        self.path, self._last_row, self._last_line = path, rows[-1], last_line
        self._last_start += len(earlier)

    def _replace_tail(self, path: Path, data: bytes) -> None:
        with path.open("r+b") as file:
            file.seek(self._last_start)
            file.write(data)
            file.truncate()

    def close(self, end: recording.End, missed: int) -> None:
        """Record how the shot ended, after `missed` more frames that the monitor did not see."""
        if lacking := missed + (0 if self._rows else self._lost):
            self.amend("missed_after", lacking)
        self.amend("end", end)
        self.flush()
