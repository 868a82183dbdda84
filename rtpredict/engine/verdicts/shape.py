"""The protocol's verdict, as a tree whose leaves are fields of the verdict record.

`dictionaries.py` makes dictionaries by it, and the ZeroMQ loop writes msgpack by it. A part of the
tree is a constant, a dictionary of parts, or one of the classes here.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rtpredict.engine.records import LIMITS_DENSITY, PREDICTS_TIME, VERDICT, Record
from rtpredict.spec.messages import PROTOCOL_VERSION, STATES


class Field(NamedTuple):
    """As a part, a whole number. A float must be within a `Number`."""

    offset: int
    kind: str  # As NumPy names it, such as "u1".


class Number(NamedTuple):
    """The sum of these fields, or nil for NaN."""

    terms: tuple[Field, ...]


class Choice(NamedTuple):
    field: Field
    options: Mapping[int, Any]


class If(NamedTuple):
    field: Field
    then: Any
    if_zero: Any


class Flagged(NamedTuple):
    """A map that has entry n if bit n of the field is set."""

    field: Field
    entries: Mapping[str, Any]


class OfFrame(NamedTuple):
    """Nil before the first frame."""

    part: Any


class Hexadecimal(NamedTuple):
    field: Field


class Instance(NamedTuple):
    """The instance in hexadecimal, and then a hyphen and this number, if there is one."""

    number: Field | None = None


class Words(NamedTuple):
    """A reason's code in words."""

    field: Field


def field(name: str, index: int = 0) -> Field:
    assert VERDICT.fields is not None
    dtype, offset = VERDICT.fields[name][:2]
    return Field(offset + index * dtype.base.itemsize, dtype.base.str[1:])


def _number(name: str, index: int = 0) -> Number:
    return Number((field(name, index),))


def _flag(name: str) -> If:
    return If(field(name), True, False)


def _state(name: str, index: int = 0) -> Choice:
    return Choice(field(name, index), dict(enumerate(STATES)))


def _detector(index: int, flags: int) -> dict[str, Any]:
    entry = {"state": _state("detector_state", index), "score": _number("score", index)}
    for name, flag in (("time_to_disruption", PREDICTS_TIME), ("density_limit", LIMITS_DENSITY)):
        if flags & flag:
            entry[name] = _number(name, index)
    return entry


def _crossings(index: int) -> dict[str, Any]:
    return {
        "first_crossing": _number("first_crossing", index),
        "time": _number("second_crossing", index),
    }


def _alarm(index: int, name: str, setup_id: str) -> dict[str, Any]:
    remaining = field("alarm_time_to_disruption")
    return {
        "id": Instance(field("alarm_number")),
        "detector": name,
        "model": Hexadecimal(field("alarm_model")),
        **_crossings(index),
        "mitigation_time": _number("mitigation_time"),
        "time_to_disruption": Number((remaining,)),
        "disruption_time": Number((field("second_crossing", index), remaining)),
        "in_time": Choice(field("alarm_in_time"), {-1: None, 0: False, 1: True}),
        "test": _flag("alarm_test"),
        "setup_id": setup_id,
    }


def verdict_shape(record: Record, names: Sequence[str]) -> dict[str, Any]:
    """For the set-up that wrote `record`, whose detectors have these names."""
    setup_id, flags = f"{record.setup_id:016x}", record.detector_flags.tolist()
    detectors = list(enumerate(names))
    alarms = {index: _alarm(index, name, setup_id) for index, name in detectors}
    return {
        "v": PROTOCOL_VERSION,
        "instance": Instance(),
        "setup_id": setup_id,
        "shot": OfFrame(field("shot")),
        "seq": OfFrame(field("seq")),
        "time": _number("time"),
        "heartbeat": _flag("heartbeat"),
        "frame_age": OfFrame(_number("frame_age")),
        "test": _flag("test"),
        "armed": _flag("armed"),
        "state": _state("state"),
        "ready": If(field("reason"), False, True),
        "reason": If(field("reason"), Words(field("reason")), None),
        "reason_code": field("reason"),
        "detectors": {name: _detector(index, flags[index]) for index, name in detectors},
        "alarm": If(field("alarm_number"), Choice(field("alarm_detector"), alarms), None),
        "requests": Flagged(field("requests"), {name: _crossings(n) for n, name in detectors}),
    }
