"""Writes each playing of a shot to a file of its own, and owns up to what it could not write."""

import logging
import tempfile
from pathlib import Path
from typing import Any

from rtpredict.archive.recording import Recording
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import MonitorMessage
from rtpredict.spec.setup import Setup

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(
                f"--record: cannot write in {folder}: {error.strerror}; give another folder"
            ) from None
        self.folder = folder
        self.written = self.unwritten = 0  # Frames.
        self.fault: str | None = None  # Why the last write failed.
        self._recording: Recording | None = None

    def add(self, message: MonitorMessage, frame: Any, missed: int, setup: Setup) -> None:
        if self._recording is None:
            self._recording = Recording(self.folder, int(frame["shot"]), setup)
        self._recording.add(message, frame, missed)

    def flush(self) -> None:
        if not self._recording or not (rows := self._recording.waiting):
            return
        try:
            self._recording.flush()
        except OSError as error:
            if self.fault is None:
                log.error("cannot record in %s: %s; losing frames", self.folder, error.strerror)
            self.fault = error.strerror or "unknown error"
            self.unwritten += rows
        else:
            if self.fault:
                log.warning("recording again; %d frames were lost in all", self.unwritten)
            self.fault = None
            self.written += rows

    def end_shot(self) -> None:
        self.flush()
        if self._recording and self._recording.path:
            log.info("recorded %s", self._recording.path)
        self._recording = None
