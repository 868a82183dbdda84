"""A log that can neither flood nor hold up the loop."""

import logging
import os
import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

BURST = 5  # Lines of one kind in a window.
WINDOW = 10.0  # s
ALWAYS = {"always": True}  # As `extra`, for the answer to an operator's own action.
BACKLOG = 1000  # Lines that wait for a blocked standard error. Later ones are dropped.


class _Handler(logging.Handler):
    def __init__(self, lines: queue.Queue[bytes]) -> None:
        super().__init__()
        self._lines = lines
        self._windows: dict[object, tuple[float, int]] = {}  # By kind: its start, and its count.

    def emit(self, record: logging.LogRecord) -> None:
        now, note = monotonic(), ""
        start, count = self._windows.get(record.msg, (now, 0))
        if now - start >= WINDOW:
            note = f" ({count - BURST} like this were not logged)" if count > BURST else ""
            start, count = now, 0
        self._windows[record.msg] = start, count + ("always" not in record.__dict__)
        if count < BURST:
            with suppress(queue.Full):
                self._lines.put_nowait(f"{self.format(record)}{note}\n".encode())


def _write(lines: queue.Queue[bytes], descriptor: int) -> None:
    while line := lines.get():
        with suppress(OSError):  # A full disk or a closed pipe costs only the line.
            os.write(descriptor, line)


@contextmanager
def detached_log(command: str = "serve") -> Iterator[None]:
    """Hand the package's log to a thread, which alone ever waits for standard error."""
    lines: queue.Queue[bytes] = queue.Queue(BACKLOG)
    descriptor = sys.stderr.fileno() if sys.stderr else -1
    writer = threading.Thread(target=_write, args=(lines, descriptor), daemon=True)
    writer.start()
    logger, handler = logging.getLogger("rtpredict"), _Handler(lines)
    handler.setFormatter(logging.Formatter(f"rtpredict {command}: %(message)s"))
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
        with suppress(queue.Full):
            lines.put_nowait(b"")
        writer.join(0.2)
