"""The shots that the page can show: those that the monitor has seen, and those that it recorded."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from rtpredict.archive.recording import SUFFIX, RecordedRows
from rtpredict.monitor.record import ShotRecord, from_recording
from rtpredict.monitor.watch import Watch
from rtpredict.report import view
from rtpredict.report.why import explain, explained_request, frames_up_to
from rtpredict.spec.errors import InputError
from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import Shot, Trace

if TYPE_CHECKING:
    from rtpredict.engine import Engine

PAGE_SIZE = 50  # Shots. Only the recordings on one page of the list are read.
MAX_RECORDING_BYTES = 200 * 10**6  # Opening a larger one could take the recorder's memory.
LIVE_HISTORY_FRAMES = 1000  # The latest frame is explained again and again, so from fewer frames.


class Entry(NamedTuple):
    """A shot in the list, as far as its file's name tells. Entries sort by age."""

    started: datetime
    modified: int  # ns. It orders the shots that began within one second.
    name: str
    number: str


def _entry(path: Path) -> Entry:
    modified = path.stat().st_mtime_ns
    if named := re.fullmatch(r"shot(-?\d+)-(\d{8}T\d{6}Z)(_\d+)?", path.stem):
        with suppress(ValueError):
            return Entry(datetime.fromisoformat(named[2]), modified, path.stem, named[1])
    return Entry(datetime.fromtimestamp(modified / 1e9, UTC), modified, path.stem, path.stem)


class Shots:
    """The server's threads use this. It holds the watch's lock only to copy what it needs."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._folder = watch.recorder and watch.recorder.folder
        self._entries: dict[str, Entry] = {}  # Of the folder, by the file's name.
        self._engine: Engine | None = None
        self._engine_lock = threading.Lock()
        # A file's size is part of each key, so that a file which has grown is read again.
        self._opened = lru_cache(2)(lambda entry, size: self._read(entry, drawn=True))
        self._summary = lru_cache(20 * PAGE_SIZE)(lambda entry, size: self._summarise(entry))
        self._seen_summary = lru_cache(4 * PAGE_SIZE)(
            lambda shot, revision: shot.record().summary()
        )

    @contextmanager
    def _engine_for(self, setup: Setup) -> Iterator["Engine"]:
        with self._engine_lock:  # Numba is loaded only once a browser comes.
            from rtpredict.engine import Engine

            if self._engine is None or self._engine.setup is not setup:
                self._engine = Engine(setup)
            yield self._engine

    def _run(self, setup: Setup, shot: Shot) -> Trace:
        with self._engine_for(setup) as engine:
            return engine.run(shot, features=True)

    def _path(self, entry: Entry) -> Path:
        return Path(self._folder or "", entry.name + SUFFIX)

    def _recorded(self) -> list[Entry]:
        known, entries = self._entries, {}
        with suppress(OSError):
            for name in os.listdir(self._folder) if self._folder else ():  # noqa: PTH208
                if name.endswith(SUFFIX) and not name.startswith("."):
                    with suppress(OSError):
                        entries[name] = known.get(name) or _entry(Path(self._folder or "", name))
        self._entries = entries
        return list(entries.values())

    def _read(self, entry: Entry, *, drawn: bool) -> ShotRecord:
        if self._size(entry) > MAX_RECORDING_BYTES:
            raise InputError(
                f"{self._path(entry)} has over {MAX_RECORDING_BYTES // 10**6} MB, which is too "
                "much for the page; see it with `rtpredict evaluate --report`"
            )
        rows = RecordedRows(self._path(entry))
        try:
            return from_recording(rows, entry.started, self._run if drawn else None)
        except (pl.exceptions.PolarsError, ValueError, TypeError, KeyError) as error:
            raise InputError(f"{rows.path}: its verdicts cannot be read: {error}") from None

    def _size(self, entry: Entry) -> int:
        with suppress(OSError):
            return self._path(entry).stat().st_size
        return 0

    def _summarise(self, entry: Entry) -> dict[str, Any]:
        try:
            return self._read(entry, drawn=False).summary()
        except InputError as error:
            known = {"name": entry.name, "shot": entry.number, "started": entry.started.isoformat()}
            return known | {"unreadable": str(error)}

    def page(self, wanted: str, skip: int) -> dict[str, Any]:
        """One page of the shots whose number or UTC date holds `wanted`, newest first."""
        with self._watch.lock:
            seen = {shot.name: shot for shot in reversed(self._watch.shots)}
            entries = [Entry(s.started, 0, s.name, str(s.latest["shot"])) for s in seen.values()]
        entries += sorted(
            (each for each in self._recorded() if each.name not in seen), reverse=True
        )
        if wanted:
            by_date = bool(re.match(r"\d{4}-", wanted))
            entries = [
                each
                for each in entries
                if wanted in (each.started.isoformat() if by_date else each.number)
            ]
        summaries = []
        for entry in entries[skip : skip + PAGE_SIZE]:
            if shot := seen.get(entry.name):
                with self._watch.lock:
                    summaries.append(self._seen_summary(shot, shot.revision))
            else:
                summaries.append(self._summary(entry, self._size(entry)))
        return {"total": len(entries), "page_size": PAGE_SIZE, "shots": summaries}

    def record(self, name: str) -> ShotRecord | None:
        with self._watch.lock:
            for shot in reversed(self._watch.shots):
                if shot.name == name:
                    return shot.record()
        entry = next((each for each in self._recorded() if each.name == name), None)
        return entry and self._opened(entry, self._size(entry))

    def explained(self, record: ShotRecord, *, following: bool) -> dict[str, Any]:
        """The shot's moment, with what lay behind its scores and behind other requests."""
        moment = record.moment(following=following)
        frames = record.frames_up_to(moment["frame"])
        if not len(frames.time):
            return {**moment, "explanation": None}
        if moment["title"] == view.LATEST_FRAME:
            frames = frames_up_to(frames, len(frames.time) - 1, LIVE_HISTORY_FRAMES)
        with self._engine_for(record.setup) as engine:
            requests = [
                explained_request(engine, record.track, record.frames_up_to, *request)
                for request in record.requests
                if request.time != moment["time"]
            ]
            explanation = explain(engine, frames, moment["scores"])
        return {**moment, "explanation": explanation, "requests": requests}
