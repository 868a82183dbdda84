"""Checks a decoded frame, and writes it into the engine's frame record."""

import struct
from math import nan
from numbers import Real
from operator import countOf
from typing import Any

import numpy as np

from rtpredict.engine.records import Records
from rtpredict.spec.errors import MalformedFrame
from rtpredict.spec.messages import MAX_TIME, UNSAID


def _number(value: object) -> float:
    """NaN for anything but a number."""
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else nan


def _integer(value: Any, field: str) -> int:
    if not _number(value).is_integer():
        raise MalformedFrame(f"`{field}` must be a whole number")
    return int(value)


def _flag(value: object, field: str, absent: int) -> int:
    if value is None:
        return absent
    if not isinstance(value, Real | np.bool_) or value not in (0, 1):
        raise MalformedFrame(f"`{field}` must be true or false")
    return int(bool(value))


class FrameWriter:
    def __init__(self, record: Records, signals: list[str]) -> None:
        self._signals = signals
        self._missing = [nan] * len(signals)
        self._bytes = record.view(np.uint8)[4:].data  # The `layout` stays as it is.
        self._pack = struct.Struct(f"<b??xqqd{len(signals)}d").pack_into  # records.FRAME

    def write(self, frame: Any) -> None:
        """The usual types take no function call."""
        try:
            shot, seq, time = frame["shot"], frame["seq"], frame["time"]
            sample_of = frame["signals"].get
            armed, last = frame.get("armed"), frame.get("last", False)
            test = frame.get("test", False)
        except (KeyError, TypeError, AttributeError):
            raise MalformedFrame(
                "a frame is a map of `shot`, `seq`, `time` and a map of `signals`"
            ) from None
        if type(shot) is not int:
            shot = _integer(shot, "shot")
        if type(seq) is not int:
            seq = _integer(seq, "seq")
        if type(time) is not float:
            time = _number(time)
        if not -MAX_TIME <= time <= MAX_TIME:
            raise MalformedFrame(f"`time` must be a number of seconds within ±{MAX_TIME:g}")
        if type(armed) is not bool:
            armed = _flag(armed, "armed", UNSAID)
        if type(last) is not bool:
            last = _flag(last, "last", False)
        if type(test) is not bool:
            test = _flag(test, "test", False)
        samples = [*map(sample_of, self._signals, self._missing)]
        if countOf(map(type, samples), float) < len(samples):
            samples = [each if type(each) is float else _number(each) for each in samples]
        try:
            self._pack(self._bytes, 0, armed, last, test, shot, seq, time, *samples)
        except struct.error:
            raise MalformedFrame("`shot` and `seq` must fit in a signed 64-bit integer") from None
