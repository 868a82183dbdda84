"""One shot's verdicts from a live service, as the trace that the engine would give offline."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtpredict.spec.messages import STATES, STATUSES, Alarm, MonitorMessage, Verdict
from rtpredict.spec.shot import Floats, Shot, Trace


def _columns(rows: list[dict[str, Any]], dtype: type) -> dict[str, Any]:
    values: Any = np.array([list(row.values()) for row in rows], dtype)
    return dict(zip(rows[0], values.T, strict=True)) if rows else {}


@dataclass
class Played:
    """Its lists grow as the verdicts come in."""

    shot: Shot
    requesters: list[str]  # The models whose role is to request.
    verdicts: list[Verdict] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)  # s from frame sent to verdict received.
    details: list[MonitorMessage] = field(default_factory=list)  # If they are wanted.

    def alarm(self) -> Alarm | None:
        return next((verdict["alarm"] for verdict in self.verdicts if verdict["alarm"]), None)

    def _request_time(self, name: str) -> float | None:
        asking = (each["requests"] for each in self.verdicts if name in each["requests"])
        return next((requests[name]["time"] for requests in asking), None)

    def _by_detector(self, key: str) -> dict[str, Floats]:
        detectors: list[Any] = [verdict["detectors"] for verdict in self.verdicts]
        return {
            name: np.array([row[name][key] for row in detectors], float)
            for name, entry in detectors[0].items()
            if key in entry
        }

    def _reasons(self) -> NDArray[np.object_]:
        """As offline, a cause keeps the words of its first frame, though a value in them moves."""

        def cause(message: MonitorMessage) -> object:
            blind = [each["score"] is None for each in message["detectors"].values()]
            return message["reason_code"], message["armed"], message["statuses"], blind

        runs = (list(run) for _, run in groupby(self.details, cause))
        return np.array([run[0]["reason"] for run in runs for _ in run], object)

    def trace(self) -> Trace:
        alarm, verdicts = self.alarm(), self.verdicts
        codes = {status: code for code, status in enumerate(STATUSES)}
        statuses = _columns([each["statuses"] for each in self.details], object)
        return Trace(
            shot=self.shot.number,
            time=self.shot.time,
            state=np.array([STATES.index(verdict["state"]) for verdict in verdicts], np.int8),
            armed=np.array([verdict["armed"] for verdict in verdicts]),
            scores=self._by_detector("score"),
            time_to_disruption=self._by_detector("time_to_disruption"),
            features=_columns([each["features"] for each in self.details], float),
            alarm_time=alarm["time"] if alarm else None,
            alarm_detector=alarm["detector"] if alarm else None,
            reason=np.array([verdict["reason_code"] for verdict in verdicts], np.uint8),
            reason_words=self._reasons(),
            statuses={
                name: np.array([codes[status] for status in column], np.uint8)
                for name, column in statuses.items()
            },
            request_times={name: self._request_time(name) for name in self.requesters},
        )
