"""Reads the verdict record as the protocol's dictionary."""

import struct
from collections.abc import Callable, Sequence
from math import isnan
from typing import Any

import numpy as np

from rtpredict.engine.records import (
    LIMITS_DENSITY,
    NAME_BYTES,
    PREDICTS_TIME,
    VERDICT,
    Records,
)
from rtpredict.spec.evidence import NO_EVIDENCE, WarningTime
from rtpredict.spec.messages import PROTOCOL_VERSION, STATES, Alarm, Request, Verdict

_CODES = {"u1": "B", "i1": "b", "u2": "H", "u4": "I", "i8": "q", "u8": "Q", "f8": "d"}
_IN_TIME = {-1: None, 0: False, 1: True}


def _unpacker(names: str, index: int = 0) -> Callable[[memoryview], tuple[Any, ...]]:
    """Reads these fields, which must be in the record's order, many times faster than NumPy does.

    Of a field that has an entry for each detector, it reads the one at `index`.
    """
    assert VERDICT.fields is not None
    layout = "<"
    for name in names.split():
        dtype, offset = VERDICT.fields[name][:2]
        skipped = offset + index * dtype.base.itemsize - struct.calcsize(layout)
        layout += f"{skipped}x{_CODES[dtype.base.str[1:]]}"
    return struct.Struct(layout).unpack_from


_head = _unpacker(
    "state heartbeat armed test shot seq time frame_age live reason requests alarm_number"
)
_alarm = _unpacker(
    "mitigation_time alarm_detector alarm_in_time alarm_test alarm_model "
    "alarm_time_to_disruption reason_time"
)


def verdict_reader(
    record: Records,
    reason: Callable[[int], str],
    names: Sequence[str] = (),
    warnings: Sequence[WarningTime] = (),
) -> Callable[[str], Verdict]:
    """A function of the `instance`, which gives a new dictionary each time.

    `reason` puts a code in words. Without `names`, the record's own are used, and without
    `warnings` no detector has evidence. A record that is no verdict raises `LookupError`.
    """
    fixed, data = record[0], record.view(np.uint8).data
    names = names or [
        bytes(name).rstrip(b"\0").decode(errors="ignore")
        for name in fixed.detector_name.reshape(-1, NAME_BYTES)[: fixed.detectors]
    ]
    setup_id, flags = f"{fixed.setup_id:016x}", fixed.detector_flags.tolist()
    detectors = [
        (name, flags[n], _unpacker("score time_to_disruption density_limit detector_state", n))
        for n, name in enumerate(names)
    ]
    crossings = [_unpacker("first_crossing second_crossing", n) for n in range(len(names))]

    def latched(index: int) -> Request:
        first, second = crossings[index](data)
        return {"first_crossing": first, "time": second}

    def alarm(instance: str, number: int) -> Alarm:
        mitigation_time, index, in_time, test, model, remaining, delay = _alarm(data)
        first, second = crossings[index](data)
        warning = warnings[index] if warnings else NO_EVIDENCE
        return {
            "id": f"{instance}-{number}",
            "detector": names[index],
            "model": f"{model:016x}",
            "first_crossing": first,
            "time": second,
            "mitigation_time": mitigation_time,
            "time_to_disruption": None if isnan(remaining) else remaining,
            "disruption_time": None if isnan(remaining) else second + remaining,
            "delay": delay,
            "in_time": _IN_TIME[in_time],
            "warning_low": warning["warning_low"],
            "warning_high": warning["warning_high"],
            # The evidence is of alarms that were prompt.
            "chance_in_time": None if delay else warning["chance_in_time"],
            "test": test != 0,
            "setup_id": setup_id,
        }

    def read(instance: str) -> Verdict:
        state, beat, armed, test, shot, seq, time, age, live, code, requests, number = _head(data)
        entries: dict[str, Any] = {}
        for name, outputs, results in detectors:
            score, remaining, limit, own = results(data)
            entry = entries[name] = {"state": STATES[own], "score": None if isnan(score) else score}
            if outputs & PREDICTS_TIME:
                entry["time_to_disruption"] = None if isnan(remaining) else remaining
            if outputs & LIMITS_DENSITY:
                entry["density_limit"] = None if isnan(limit) else limit
        if isnan(time):  # There has been no frame yet.
            shot = seq = time = age = None
        verdict: Verdict = {
            "v": PROTOCOL_VERSION,
            "instance": instance,
            "setup_id": setup_id,
            "shot": shot,
            "seq": seq,
            "time": time,
            "heartbeat": beat != 0,
            "frame_age": age,
            "test": test != 0,
            "armed": armed != 0,
            "state": STATES[state],
            "ready": not code,
            "reason": reason(code) if code else None,
            "reason_code": code,
            "detectors": entries,
            "alarm": alarm(instance, number) if number else None,
            "requests": {},
        }
        if requests:
            verdict["requests"] = {
                name: latched(bit) for bit, name in enumerate(names) if requests >> bit & 1
            }
        if beat:
            verdict["live"] = live != 0
        return verdict

    return read
