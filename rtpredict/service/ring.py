"""The verdicts and heartbeats that were sent, each with its frame and with what lay behind it.

The loop writes the ring and never waits for its reader: it overwrites the oldest entry.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.records import Records
from rtpredict.engine.state import State
from rtpredict.wire.udp.layout import frame_dtype

BATCH = 512  # Entries that are read at once, after which other work gets a turn.

# No verdict's words or detail are made from these arrays of the state, and some are large.
_UNSEEN = ("frame", "seen", "filters", "activations", "sums")
_SHOWN = [name for name in State._fields if name not in _UNSEEN]
_TIMES = struct.Struct("dd")


def _shown(state: State) -> list[memoryview]:
    return [getattr(state, name).view(np.uint8).data for name in _SHOWN]


class Batch(NamedTuple):
    entries: Records
    messages: list[bytes | None]  # Each frame as it came, if the loop is in Python.
    skipped: int  # Entries that were overwritten before these.


class Ring:
    """An entry is a copy of `parts`, which are views of the live engine's `state`.

    A frame is kept with its first `signals`. The ring takes about `size` bytes, or else has room
    for two batches. `show` writes to the state `view`, which no engine steps.
    """

    def __init__(self, state: State, view: State, signals: Sequence[str], size: int = 0) -> None:
        frame = frame_dtype(signals)
        arrays = [(name, getattr(state, name).dtype, getattr(state, name).shape) for name in _SHOWN]
        self._entry = np.dtype(
            [*arrays, ("frame", frame), ("received_at", "f8"), ("sent_at", "f8")]
        )
        self.times = np.zeros(2)
        others = state.frame.view(np.uint8)[: frame.itemsize], self.times.view(np.uint8)
        self.parts = [*_shown(state), *(each.data for each in others)]
        self.length = size // self._entry.itemsize or 2 * BATCH
        # Each page is touched now, so that the loop meets no page fault.
        self.rows: NDArray[np.uint8] = np.full((self.length, self._entry.itemsize), 0, np.uint8)
        self.counts = np.zeros(1, np.int64)  # Of the entries that have been written whole.
        self._bytes, self._written = self.rows.reshape(-1).data, self.counts.data
        self._messages: list[bytes | None] = [None] * self.length
        self._view = _shown(view)
        self._position = 0

    @property
    def waiting(self) -> int:
        return self._written[0] - self._position

    def write(self, message: bytes | None, received_at: float, sent_at: float) -> None:
        """Compiled code does the same with `times`, `parts`, `rows` and `counts`."""
        row, width = self._written[0] % self.length, self._entry.itemsize
        _TIMES.pack_into(self.parts[-1], 0, received_at, sent_at)
        self._messages[row] = message
        self._bytes[row * width : (row + 1) * width] = b"".join(self.parts)
        self._written[0] += 1

    def read(self) -> Batch:
        """A copy of the oldest entries. If those are overwritten, it skips to the newest."""
        skipped = 0
        while True:
            first = self._position % self.length
            end = min(first + min(self.waiting, BATCH), self.length)
            entries = self.rows[first:end].copy().view(self._entry)[:, 0]
            if (waiting := self.waiting) < self.length:
                break
            skipped, self._position = skipped + waiting - 1, self._position + waiting - 1
        self._position += len(entries)
        messages, self._messages[first:end] = self._messages[first:end], [None] * len(entries)
        return Batch(entries, messages, skipped)

    def show(self, entry: np.void) -> None:
        """Make the view's state what the live one was."""
        data, start = entry.tobytes(), 0
        for part in self._view:
            part[:] = data[start : start + len(part)]
            start += len(part)
