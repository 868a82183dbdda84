"""Reads a plain frame from msgpack straight into the frame record, in compiled code.

A frame is plain if its values, and those of its signals, are numbers, booleans, nil or short text.
This refuses nothing: it leaves every other message to `engine/envelope.py`, which has the rules.
"""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record
from rtpredict.spec.messages import UNSAID

Bytes = NDArray[np.uint8]

_KEYS = ("shot", "seq", "time", "signals", "armed", "last", "test")
_SHOT, _SEQ, _TIME, _SIGNALS, _ARMED, _LAST, _TEST, _FIRST_SIGNAL = range(len(_KEYS) + 1)
_REQUIRED = 0b1111  # A bit for each of the first four.
_OTHER, _NIL, _BOOLEAN, _INTEGER, _FLOAT, _TEXT, _MAP = range(7)


def key_table(signals: Sequence[str]) -> Bytes:
    """A row for each key and then each signal: its length, and its bytes."""
    names = [name.encode() for name in (*_KEYS, *signals)]
    width = max(map(len, names))
    # A name of over 255 bytes is in no plain frame, and 0 bytes are never compared.
    return np.array([[len(n) * (len(n) < 256), *n.ljust(width)] for n in names], np.uint8)


def _token(data: Bytes, at: int, end: int) -> tuple[int, int, float, int]:
    """Its kind, its value as both types of number, and where the next token starts.

    The value of a text or a map is its length.
    """
    if at >= end:
        return _OTHER, 0, nan, end
    head: Any = np.int64(data[at])
    value: Any = 0
    kind, width = _OTHER, 0
    if head < 0x80 or head >= 0xE0:
        kind, value = _INTEGER, head if head < 0x80 else head - 256
    elif head < 0x90 or head == 0xDE:
        kind, value, width = _MAP, head & 15 if head < 0x90 else 0, 0 if head < 0x90 else 2
    elif 0xA0 <= head < 0xC0 or head == 0xD9:
        kind, value, width = _TEXT, head & 31 if head < 0xC0 else 0, 0 if head < 0xC0 else 1
    elif head in (0xC0, 0xC2, 0xC3):
        kind, value = _NIL if head == 0xC0 else _BOOLEAN, head & 1
    elif 0xCA <= head <= 0xD3:
        kind, width = _FLOAT if head < 0xCC else _INTEGER, 1 << (head & 3)
    following = at + 1 + width
    if following > end:
        return _OTHER, 0, nan, end
    if 0xD0 <= head <= 0xD3 and data[at + 1] >= 0x80:  # A negative number.
        value = -1
    for index in range(at + 1, following):
        value = value << 8 | np.int64(data[index])
    number = float(value) if kind == _INTEGER else nan
    if head == 0xCB:
        number = np.int64(value).view(np.float64)
    elif head == 0xCA:
        number = np.float64(np.uint32(value).view(np.float32))
    elif kind == _TEXT:
        following += value
    if following > end or (head == 0xCF and value < 0):
        return _OTHER, 0, nan, end
    return kind, value, number, following


kernel(_token, inlined=False)


@kernel
def _find(keys: Bytes, first: int, end: int, hint: int, data: Bytes, stop: int, length: int) -> int:
    """Which of these rows is the text that ends at `stop`, or −1. `hint` is tried first."""
    row = hint
    for _ in range(first, end if length else first):
        row = row if row < end else first
        if keys[row, 0] == length:
            same = True
            for index in range(length):
                same &= keys[row, 1 + index] == data[stop - length + index]
            if same:
                return row
        row += 1
    return -1


@kernel
def _read_signals(keys: Bytes, data: Bytes, at: int, end: int, count: int, frame: Record) -> int:
    """Returns where the next token starts, or −1."""
    for index in range(len(keys) - _FIRST_SIGNAL):
        frame.samples[index] = nan
    hint = _FIRST_SIGNAL
    for _ in range(count):
        key_kind, length, _number, stop = _token(data, at, end)
        kind, _value, number, at = _token(data, stop, end)
        if key_kind != _TEXT or kind in (_OTHER, _MAP):
            return -1
        row = _find(keys, _FIRST_SIGNAL, len(keys), hint, data, stop, length)
        if row >= 0:
            frame.samples[row - _FIRST_SIGNAL], hint = number, row + 1
    return at


@kernel
def decode(keys: Bytes, data: Bytes, end: int, frame: Record) -> bool:
    """False if the message is no plain frame. Then the record holds nothing of use."""
    kind, count, _number, at = _token(data, 0, end)
    if kind != _MAP:
        return False
    frame.armed, frame.last, frame.test, seen = UNSAID, 0, 0, 0
    for _ in range(count):
        key_kind, length, _number, stop = _token(data, at, end)
        kind, value, number, at = _token(data, stop, end)
        if key_kind != _TEXT or kind == _OTHER:
            return False
        key = _find(keys, 0, _FIRST_SIGNAL, 0, data, stop, length)
        is_flag = kind in (_NIL, _BOOLEAN) or (kind == _INTEGER and 0 <= value <= 1)
        if key == _SHOT and kind == _INTEGER:
            frame.shot = value
        elif key == _SEQ and kind == _INTEGER:
            frame.seq = value
        elif key == _TIME and kind in (_INTEGER, _FLOAT):
            frame.time = number
        elif key == _SIGNALS and kind == _MAP:
            at = _read_signals(keys, data, at, end, value, frame)
        elif key == _ARMED and is_flag:
            frame.armed = UNSAID if kind == _NIL else value
        elif key == _LAST and is_flag:
            frame.last = value
        elif key == _TEST and is_flag:
            frame.test = value
        elif key >= 0 or kind == _MAP:
            return False
        if at < 0:
            return False
        seen |= 1 << key if key >= 0 else 0
    return at == end and seen & _REQUIRED == _REQUIRED
