"""Reads the verdict record as the protocol's dictionary."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rtpredict.engine.records import NAME_BYTES, PREDICTS_TIME, VERDICT, Records
from rtpredict.spec.messages import PROTOCOL_VERSION, STATES, Alarm, DetectorVerdict, Verdict


def _unpacker(names: str, detectors: int) -> Callable[[memoryview], tuple[Any, ...]]:
    """Reads these fields in one call. They must be in the record's order. Arrays are cut short."""
    assert VERDICT.fields is not None
    layout = "<"
    for name in names.split():
        dtype, offset = VERDICT.fields[name][:2]
        code = {"u1": "B", "i1": "b", "u2": "H", "i8": "q", "u8": "Q", "f8": "d"}
        layout += f"{offset - struct.calcsize(layout)}x{detectors if dtype.shape else 1}"
        layout += "?" if name in ("heartbeat", "armed") else code[dtype.base.str[1:]]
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
        # For each detector: its name, and where its three results are in what `_results` gives.
        self._detectors = [
            (name, flags[index] & PREDICTS_TIME, index, count + index, 2 * count + index)
            for index, name in enumerate(names)
        ]
        self._header = _unpacker(
            "state heartbeat armed shot seq time frame_age reason alarm_number", count
        )
        self._results = _unpacker("score time_to_disruption detector_state", count)
        self._latched = _unpacker(
            "mitigation_time alarm_detector alarm_in_time alarm_model alarm_time_to_disruption "
            "first_crossing second_crossing",
            count,
        )

    def read(self, instance: str) -> Verdict:
        state, heartbeat, armed, shot, seq, time, age, reason, alarm = self._header(self._bytes)
        results = self._results(self._bytes)
        detectors: dict[str, DetectorVerdict] = {}
        for name, predicts_time, score_at, remaining_at, state_at in self._detectors:
            score, remaining = results[score_at], results[remaining_at]
            if score != score:
                score = remaining = None
            detector_state = STATES[results[state_at]]
            detectors[name] = (
                {"state": detector_state, "score": score, "time_to_disruption": remaining}
                if predicts_time
                else {"state": detector_state, "score": score}
            )
        if time != time:
            shot = seq = time = age = None
        return {
            "v": PROTOCOL_VERSION,
            "instance": instance,
            "shot": shot,
            "seq": seq,
            "time": time,
            "heartbeat": heartbeat,
            "frame_age": age,
            "armed": armed,
            "state": STATES[state],
            "reason": self._reason(reason) if reason else None,
            "detectors": detectors,
            "alarm": self._alarm(f"{instance}-{alarm}") if alarm else None,
        }

    def _alarm(self, identity: str) -> Alarm:
        mitigation_time, index, in_time, model, remaining, *crossings = self._latched(self._bytes)
        time = crossings[len(self._detectors) + index]
        predicted = in_time >= 0
        return {
            "id": identity,
            "detector": self._detectors[index][0],
            "model": f"{model:016x}",
            "first_crossing": crossings[index],
            "time": time,
            "mitigation_time": mitigation_time,
            "time_to_disruption": remaining if predicted else None,
            "disruption_time": time + remaining if predicted else None,
            "in_time": bool(in_time) if predicted else None,
        }
