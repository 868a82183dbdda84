"""Gathers the frames that change only a verdict's numbers, so that they share one message.

A message with all its detail takes longer to make and to read than a period of 0.1 ms.
"""

from typing import Any

import numpy as np

from rtpredict.engine import Engine
from rtpredict.engine.dictionaries import unpacker
from rtpredict.engine.records import FRAME, VERDICT, Records
from rtpredict.engine.shape import field
from rtpredict.spec.messages import PLOTTED_FEATURES, Following
from rtpredict.wire import blocks

_FLAGS = slice(FRAME.fields["armed"][1], FRAME.fields["shot"][1])  # type: ignore[index]


class Gatherer:
    def __init__(self, engine: Engine, signals: list[str]) -> None:
        self._engine, self._signals, state = engine, signals, engine.state
        self._detectors = count = len(engine.setup.detectors)
        self._verdict, self._values = state.verdict.view(np.uint8).data, state.values.data
        self._flags = state.frame.view(np.uint8)[_FLAGS].data
        self._statuses = state.verdict["signal_status"][0, : len(engine.signals)].data
        codes = map(field, ("state", "armed", "test", "reason", "requests", "alarm_number"))
        self._codes = unpacker([*codes, *(field("detector_state", n) for n in range(count))])
        self._slots = engine.slots(PLOTTED_FEATURES)
        self._shared: object = None  # What the gathered frames have in common.
        self.indices: list[int] = []  # Of the gathered frames, as the caller gave them.
        self._verdict_bytes, self._value_bytes = bytearray(), bytearray()

    def takes(self, index: int, shots: int) -> bool:
        """Add the engine's latest frame, if it is like the one before. `shots` is their total."""
        codes = self._codes(self._verdict)
        shared: tuple[Any, ...] = codes, shots, self._flags.tobytes()
        if reason := codes[3]:
            shared += self._engine.reason(reason), self._statuses.tobytes()
        if shared != self._shared:
            self._shared = shared
            return False
        self.indices.append(index)
        self._verdict_bytes += self._verdict
        self._value_bytes += self._values
        return True

    def following(self, events: Records, frames: Records) -> Following:
        """`indices` point into these two."""
        events, verdicts = events[self.indices], np.frombuffer(self._verdict_bytes, VERDICT)
        rows = np.empty(len(events), blocks.row_dtype(self._detectors, len(self._signals)))
        rows["seq"], rows["time"] = verdicts["seq"], verdicts["time"]
        rows["latency"] = events["answered_at"] - events["clock"]
        rows["features"] = np.frombuffer(self._value_bytes).reshape(len(rows), -1)[:, self._slots]
        for name in ("score", "time_to_disruption"):
            rows[name] = verdicts[name][:, : self._detectors]
        rows["samples"] = frames["samples"][self.indices]
        return {"signals": self._signals, "rows": rows.tobytes()}

    def clear(self) -> None:
        self.indices, self._verdict_bytes, self._value_bytes = [], bytearray(), bytearray()

    def forget(self) -> None:
        """The next frame is not taken, whatever it is like."""
        self._shared = None
