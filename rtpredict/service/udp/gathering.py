"""Steps through the frames that change only a verdict's numbers, so that they share one message.

A message with all its detail takes longer to make and to read than a period of 0.1 ms.
"""

from collections.abc import Callable, Iterable
from math import isnan
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine import Engine
from rtpredict.engine.engine import ON_FRAME, answer_address
from rtpredict.engine.jit import entry_point, kernel
from rtpredict.engine.program import Program
from rtpredict.engine.records import Records
from rtpredict.engine.state import State
from rtpredict.service import system
from rtpredict.service.udp.memory import ACCEPTED, EVENT, Bytes
from rtpredict.spec.messages import PLOTTED_FEATURES
from rtpredict.wire.blocks import row_dtype

_CODES = ("state", "armed", "test", "reason", "requests", "alarm_number", "detector_state")


class _Shared(NamedTuple):
    """What the frames of a block have in common."""

    addresses: NDArray[np.intp]  # Of bytes in the engine's state.
    if_ready: int  # How many of those count in a verdict that has no reason to put in words.
    before: Bytes  # Their values.


def _addresses(arrays: Iterable[NDArray[Any]]) -> list[int]:
    """Of each byte of these arrays, which have one dimension."""
    return [
        array.ctypes.data + index * array.strides[0] + byte
        for array in arrays
        for index in range(len(array))
        for byte in range(array.itemsize)
    ]


@kernel
def _blind(state: State) -> int:
    bits = 0
    for result in state.detectors:
        bits = bits << 1 | isnan(result.score)
    return bits


@kernel
def _write_row(row: NDArray[np.float64], state: State, slots: NDArray[np.intp]) -> None:
    """The features, the scores and the times to disruption."""
    verdict, count = state.verdict[0], len(state.detectors)
    for index, slot in enumerate(slots):
        row[index] = state.values[slot]
    for index in range(count):
        row[len(slots) + index] = verdict.score[index]
        row[len(slots) + count + index] = verdict.time_to_disruption[index]


def _compile(*examples: object) -> Callable[..., Any]:
    digest = system.source_digest()

    def follow(
        answer: int,
        program: Program,
        state: State,
        shared: _Shared,
        slots: NDArray[np.intp],
        numbers: NDArray[np.float64],
        events: Records,
        frames: Bytes,
    ) -> int:
        _ = digest
        addresses, blind = shared.addresses, _blind(state)
        count = len(addresses) if state.verdict[0].reason else shared.if_ready
        for index in range(count):
            shared.before[index] = system.read_byte(addresses[index])
        for row, event in enumerate(events):
            if event.kind != ACCEPTED:
                return row
            system.memcpy(state.frame.ctypes.data, frames[row].ctypes.data, frames.shape[1])
            system.answer(answer, program, state, ON_FRAME, event.clock, 0.0)
            same = _blind(state) == blind
            for index in range(count):
                same &= shared.before[index] == system.read_byte(addresses[index])
            if not same:
                return row
            _write_row(numbers[row], state, slots)
        return len(events)

    return entry_point(follow, *examples)


class Gatherer:
    """It takes up to `limit` events at a time."""

    _compiled: ClassVar[list[Callable[..., Any]]] = []  # So that a reload compiles nothing.

    def __init__(self, engine: Engine, frame: np.dtype[Any], limit: int) -> None:
        state, count = engine.state, len(engine.setup.detectors)
        always = _addresses(state.verdict[name].reshape(-1) for name in _CODES)
        always += _addresses([state.frame["armed"], state.frame["last"], state.totals["shots"]])
        statuses = state.verdict["signal_status"][0, : len(engine.signals)]
        addresses = np.array(always + _addresses([statuses, *engine.causes]), np.intp)
        shared = _Shared(addresses, len(always), np.zeros(len(addresses), np.uint8))
        self._frame, self._row = frame, row_dtype(count, frame["samples"].shape[0])
        self._numbers = np.zeros((limit, len(PLOTTED_FEATURES) + 2 * count))
        self._bounds = len(PLOTTED_FEATURES), len(PLOTTED_FEATURES) + count
        slots = np.array(engine.slots(PLOTTED_FEATURES), np.intp)
        self._arguments = answer_address(), engine.program, state, shared, slots, self._numbers
        if not self._compiled:
            examples = np.zeros(2, EVENT), np.zeros((2, 2), np.uint8)
            self._compiled.append(_compile(*self._arguments, *examples))

    def follow(self, events: Records, frames: Bytes) -> NDArray[Any]:
        """The rows of the first of these events that are like the engine's latest frame.

        If the event after those is an accepted frame, the engine has taken that too.
        """
        count = self._compiled[0](*self._arguments, events, frames)
        events, sent = events[:count], frames[:count].view(self._frame)[:, 0]
        rows = np.empty(count, self._row)
        rows["seq"], rows["time"], rows["samples"] = sent["seq"], sent["time"], sent["samples"]
        rows["latency"] = events["answered_at"] - events["clock"]
        parts = np.split(self._numbers[:count], self._bounds, axis=1)
        rows["features"], rows["score"], rows["time_to_disruption"] = parts
        return rows
