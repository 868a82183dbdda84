"""One playing of one shot, kept for the page in bounded memory."""

from bisect import bisect_right
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

import numpy as np

from rtpredict.report import view
from rtpredict.spec.messages import STATES, Alarm, MonitorMessage
from rtpredict.spec.setup import Setup

MAX_ROWS = 3000  # Beyond this, older rows are thinned.
RECENT_ROWS = 500  # Kept in full: the newest, and those that led up to the alarm.
THINNED_ROWS = 1000

_STATE_INDEX = {state: index for index, state in enumerate(STATES)}
_features = itemgetter(*view.TRACK_FEATURES)


class ShotHistory:
    def __init__(self, serial: int, setup: Setup, first: MonitorMessage) -> None:
        self.serial = serial  # Counts playings since the monitor started.
        self.setup = setup
        self.instance = first["instance"]
        self.latest = first
        self.missed = 0  # Frames that the service took and the monitor never saw.
        self.ended = False
        self._started = datetime.now(UTC)
        self._rows: Any = []  # Of a track, and an array once the shot has ended.
        self._alarm: Alarm | None = None
        self._armed = False
        self._invalid: str | None = None  # When and why it was first so.
        self._peak = 0.0  # The highest score while armed.
        self._telling = first  # The frame of the alarm, or else of that peak.

    def add(self, message: MonitorMessage) -> None:
        self.latest = message
        verdicts = message["detectors"].values()
        scores = [own["score"] for own in verdicts]
        self._rows.append(
            (
                *(message["time"], _STATE_INDEX[message["state"]], message["armed"]),
                *_features(message["features"]),
                *scores,
                *[own.get("time_to_disruption") for own in verdicts],
            )
        )
        self._armed |= message["armed"]
        self.note(message)
        if self._alarm is None:
            peak = max([score or 0.0 for score in scores]) if message["armed"] else 0.0
            if message["alarm"] or peak > self._peak:
                self._alarm, self._peak, self._telling = message["alarm"], peak, message
        if len(self._rows) > MAX_ROWS:
            self._thin()

    def note(self, message: MonitorMessage) -> None:
        """Take in a state, which may be a heartbeat's."""
        if message["state"] == "invalid" and not self._invalid:
            self._invalid = f"Invalid at {message['time']:.3f} s: {message['reason']}"

    def _thin(self) -> None:
        track = np.array(self._rows, float)
        kept = np.zeros(len(track), bool)
        kept[view.thinned(track[:-RECENT_ROWS], THINNED_ROWS)] = kept[-RECENT_ROWS:] = True
        telling = bisect_right(track[:, view.TIME], self._telling["time"] or 0.0)
        kept[max(telling - (RECENT_ROWS if self._alarm else 1), 0) : telling] = True
        self._rows = [self._rows[row] for row in np.flatnonzero(kept)]

    def end(self) -> None:
        self.ended, self._rows = True, np.array(self._rows, float)

    def summary(self) -> dict[str, Any]:
        return {
            "serial": self.serial,
            "shot": str(self.latest["shot"]),  # JavaScript would round a large number.
            "started": self._started.isoformat(),
            "ended": self.ended,
            "armed": self._armed,
            "invalid": self._invalid,
            "peak": self._peak,
            "alarm": self._alarm,
            "missed": self.missed,
        }

    def view(self, after: float, *, following: bool) -> dict[str, Any]:
        """The rows later than `after`, and the frame that explains the shot best."""
        message, title = self._telling, "At the highest score"
        if self._alarm:
            exact = message["time"] == self._alarm["time"]
            title = "At the alarm" if exact else "First frame seen after the alarm"
        elif following and not self.ended:
            message, title = self.latest, "Latest frame"
        elif not self._peak:
            message, title = self.latest, "Last frame"
        start = bisect_right(self._rows, after, key=itemgetter(view.TIME))
        track = np.array(self._rows[start:], float).reshape(-1, len(self._rows[0]))
        return {
            **self.summary(),
            "instance": self.instance,
            "track": view.track_columns(track),
            "alarm_time": self._alarm and self._alarm["time"],
            "moment": {
                "title": title,
                "time": message["time"],
                "changing": title == "Latest frame",
                "detectors": view.explanation(self.setup, message["detectors"], message),
                "signals": signal_health(self.setup, message),
            },
        }


def signal_health(setup: Setup, message: MonitorMessage) -> list[dict[str, Any]]:
    """Each signal in one frame. Faults that blind a detector come first, and the unused last."""
    needed = {name for each in setup.outline()["detectors"].values() for name in each["signals"]}
    faults = message["faults"]
    return [
        {
            "name": name,
            "unit": setup.machine.signal(name).unit,
            "value": view.number(message["features"][name]),
            "age": view.number(message["ages"][name]),
            "fault": faults.get(name),
            "needed": name in needed,
        }
        for name in sorted(
            message["ages"], key=lambda name: (name in faults) * (-1 if name in needed else 1)
        )
    ]
