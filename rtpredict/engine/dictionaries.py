"""Reads the verdict record as the protocol's dictionary."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rtpredict.engine.records import LIMITS_DENSITY, NAME_BYTES, PREDICTS_TIME, VERDICT, Records
from rtpredict.spec.messages import (
    PROTOCOL_VERSION,
    STATES,
    Alarm,
    DetectorVerdict,
    Request,
    Verdict,
)


def unpacker(names: str, detectors: int) -> Callable[[memoryview], tuple[Any, ...]]:
    """Reads these fields in one call. They must be in the record's order. Arrays are cut short."""
    assert VERDICT.fields is not None
    layout = "<"
    for name in names.split():
        dtype, offset = VERDICT.fields[name][:2]
        code = {"u1": "B", "i1": "b", "u2": "H", "u4": "I", "i8": "q", "u8": "Q", "f8": "d"}
        layout += f"{offset - struct.calcsize(layout)}x{detectors if dtype.shape else 1}"
        layout += "?" if name in ("heartbeat", "armed", "test") else code[dtype.base.str[1:]]
    return struct.Struct(layout).unpack_from


class VerdictReader:
    """Each dictionary is new, so its caller may change it."""

    def __init__(
        self, record: Records, reason: Callable[[int], str], names: Sequence[str] = ()
    ) -> None:
        """`reason` puts a code in words. Without `names`, the record's own are used."""
        self._record, self._reason = record[0], reason
        self._bytes = record.view(np.uint8).data
        count = int(self._record.detectors)
        flags = self._record.detector_flags.tolist()
        names = names or [
            bytes(name).rstrip(b"\0").decode(errors="ignore")
            for name in self._record.detector_name.reshape(-1, NAME_BYTES)[:count]
        ]
        self._setup_id = f"{self._record.setup_id:016x}"
        self._detectors = [
            (name, flags[index] & PREDICTS_TIME, flags[index] & LIMITS_DENSITY)
            for index, name in enumerate(names)
        ]
        self._header = unpacker(
            "state heartbeat armed test shot seq time frame_age reason requests alarm_number", count
        )
        self._results = unpacker("score time_to_disruption density_limit detector_state", count)
        self._crossings = unpacker("first_crossing second_crossing", count)
        self._raised = unpacker(
            "mitigation_time alarm_detector alarm_in_time alarm_test alarm_model "
            "alarm_time_to_disruption",
            count,
        )

    def read(self, instance: str) -> Verdict:
        header, results = self._header(self._bytes), self._results(self._bytes)
        state, heartbeat, armed, test, shot, seq, time, age, reason, requests, alarm = header
        detectors: dict[str, DetectorVerdict] = {}
        count = len(self._detectors)
        for index, (name, predicts_time, limits_density) in enumerate(self._detectors):
            score, remaining, limit, detector_state = results[index::count]
            entry: DetectorVerdict = {
                "state": STATES[detector_state],
                "score": score if score == score else None,
            }
            detectors[name] = entry
            if predicts_time:
                entry["time_to_disruption"] = remaining if remaining == remaining else None
            if limits_density:
                entry["density_limit"] = limit if limit == limit else None
        if time != time:
            shot = seq = time = age = None
        return {
            "v": PROTOCOL_VERSION,
            "instance": instance,
            "setup_id": self._setup_id,
            "shot": shot,
            "seq": seq,
            "time": time,
            "heartbeat": heartbeat,
            "frame_age": age,
            "test": test,
            "armed": armed,
            "state": STATES[state],
            "ready": not reason,
            "reason": self._reason(reason) if reason else None,
            "reason_code": reason,
            "detectors": detectors,
            "alarm": self._alarm(f"{instance}-{alarm}") if alarm else None,
            "requests": self._requests(requests) if requests else {},
        }

    def _requests(self, latched: int) -> dict[str, Request]:
        crossings, count = self._crossings(self._bytes), len(self._detectors)
        return {
            name: {"first_crossing": crossings[index], "time": crossings[count + index]}
            for index, (name, _, _) in enumerate(self._detectors)
            if latched >> index & 1
        }

    def _alarm(self, identity: str) -> Alarm:
        mitigation_time, index, in_time, test, model, remaining = self._raised(self._bytes)
        first_crossing, time = self._crossings(self._bytes)[index :: len(self._detectors)]
        predicted = in_time >= 0
        return {
            "id": identity,
            "detector": self._detectors[index][0],
            "model": f"{model:016x}",
            "first_crossing": first_crossing,
            "time": time,
            "mitigation_time": mitigation_time,
            "time_to_disruption": remaining if predicted else None,
            "disruption_time": time + remaining if predicted else None,
            "in_time": bool(in_time) if predicted else None,
            "test": bool(test),
            "setup_id": self._setup_id,
        }
