"""Records each playing of a shot in a file of its own, and counts what it could not write."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

from rtpredict.archive.recording import End
from rtpredict.monitor.recording_file import RecordingFile, StoredSetup
from rtpredict.spec.errors import InputError
from rtpredict.spec.files import DiskFull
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
        self.file: RecordingFile | None = None  # Of the shot that is under way.
        self._ended: RecordingFile | None = None
        self._stored: StoredSetup | None = None

    def start_shot(self, name: str, setup: Setup) -> None:
        if self._stored is None or self._stored.setup is not setup:
            self._stored = StoredSetup(setup, self.folder)
        self.file = RecordingFile(name, self._stored)

    def resume_shot(self) -> None:
        """Go on with the file that ended last."""
        self.file = self._ended
        if self.file:
            self.file.amend("end", None)

    def _attempt(self, write: Callable[[], None], frames: int) -> None:
        try:
            write()
        except (OSError, DiskFull, InputError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            if self.fault is None:
                log.error("cannot record in %s: %s; losing frames", self.folder, reason)
            self.fault = reason
            self.unwritten += frames
            return
        self.written += frames
        if self.fault and frames:
            log.warning("recording again; %d frames were lost in all", self.unwritten)
            self.fault = None

    def flush(self) -> None:
        if self.file:
            self._attempt(self.file.flush, self.file.waiting)

    def end_shot(self, end: End, missed: int) -> None:
        if not (file := self.file):
            return
        self.flush()  # If the disk is full, the end may still fit where these rows did not.
        self._attempt(lambda: file.close(end, missed), 0)
        if file.path:
            log.info("recorded %s", file.path)
        self.file, self._ended = None, file
