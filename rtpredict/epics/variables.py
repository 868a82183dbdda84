"""Which variables there are, and what each reads for a message of the service."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from rtpredict.spec.errors import InputError, option
from rtpredict.spec.evidence import NO_EVIDENCE
from rtpredict.spec.messages import MAX_DETECTORS, STATES, Counters, MonitorMessage

# Severities and statuses, numbered as in alarm.h of EPICS.
NO_ALARM, MINOR, MAJOR, INVALID = range(4)
STATE_ALARM, COMM_ALARM, UDF_ALARM = 7, 9, 17

SILENT = "silent"
CHOICES = (*STATES, SILENT)
SEVERITIES = {"warning": MINOR, "alarm": MAJOR, "invalid": INVALID}
MAX_NAME = 60  # Characters in the name of an EPICS record.


class Variable(NamedTuple):
    kind: Literal["state", "flag", "integer", "number", "word", "text"]
    description: str  # Of at most 40 characters.
    unit: str | None = None


class Reading(NamedTuple):
    value: Any  # None if there is none.
    severity: int = NO_ALARM
    status: int = NO_ALARM


Readings = dict[str, Reading]

# They are written in this order. So when a client sees the alarm, its details are there already.
DETECTOR_VARIABLES = {
    "NAME": Variable("text", "The model's name"),
    "SCORE": Variable("number", "Score: 1 at the threshold"),
    "TIME_LEFT": Variable("number", "Predicted time to the disruption", "s"),
    "DENSITY_LIMIT": Variable("number", "Density at which the score is 1", "m^-3"),
    "REQUEST": Variable("flag", "Its request is latched"),
    "STATE": Variable("state", "The detector's own state"),
}
SERVICE_VARIABLES = {
    **{
        f"COUNT:{name.upper()}": Variable("integer", "Total since the service started")
        for name in Counters.__annotations__
    },
    "LISTENERS": Variable("integer", "Receivers of the verdicts"),
    "INSTANCE": Variable("word", "Changes when the service restarts"),
    "SETUP_ID": Variable("word", "Hash of the profile and the models"),
    "SHOT": Variable("integer", "Shot of the last frame"),
    "TIME": Variable("number", "Plasma time of the last frame", "s"),
    "TEST": Variable("flag", "The frames are not from a plasma"),
    "ARMED": Variable("flag", "Alarms are wanted"),
    "REASON": Variable("text", "Why the service is not ready"),
    "READY": Variable("flag", "Frames and signals are arriving"),
    "REQUEST:DETECTORS": Variable("text", "Models with a latched request"),
    "REQUEST": Variable("flag", "A request is latched"),
    "LAST_ALARM:SHOT": Variable("integer", "Shot of the latest alarm"),
    "LAST_ALARM:DETECTOR": Variable("text", "Model that raised the latest alarm"),
    "LAST_ALARM:TIME": Variable("number", "Plasma time of the latest alarm", "s"),
    "LAST_ALARM:DELAY": Variable("number", "How late the latest alarm was sent", "s"),
    "LAST_ALARM:TEST": Variable("flag", "The latest alarm was from test frames"),
    "ALARM:DETECTOR": Variable("text", "Model that raised the alarm"),
    "ALARM:TIME": Variable("number", "Plasma time of the alarm", "s"),
    "ALARM:WARNING_LOW": Variable("number", "Shortest usual warning of such alarms", "s"),
    "ALARM:WARNING_HIGH": Variable("number", "Longest usual warning of such alarms", "s"),
    "ALARM:CHANCE_IN_TIME": Variable("number", "Share of such alarms that were in time"),
    "ALARM": Variable("flag", "The alarm is latched"),
    "STATE": Variable("state", "The service's state"),
}
HEARTBEAT = "HEARTBEAT"


def _known(value: Any, severity: int = NO_ALARM) -> Reading:
    if value is None:
        return Reading(None, INVALID, UDF_ALARM)
    return Reading(value, severity, STATE_ALARM if severity else NO_ALARM)


def _latch(latched: bool, severity: int, state: str) -> Reading:
    """While the state is `invalid`, a latch that is not set says nothing of the plasma."""
    return _known(latched, severity if latched else INVALID * (state == "invalid"))


def _detector_readings(message: MonitorMessage, name: str) -> Readings:
    detector, requested = message["detectors"][name], name in message["requests"]
    # The service's `invalid` puts every score in doubt, also one that can still be computed.
    state = "invalid" if message["state"] == "invalid" else detector["state"]
    severity = SEVERITIES.get(state, NO_ALARM)
    return {
        "NAME": _known(name),
        "SCORE": _known(detector["score"], severity),
        "TIME_LEFT": _known(detector.get("time_to_disruption"), severity),
        "DENSITY_LIMIT": _known(detector.get("density_limit"), INVALID * (state == "invalid")),
        "REQUEST": _latch(requested, MINOR, state),
        "STATE": _known(detector["state"], severity),
    }


def _service_readings(message: MonitorMessage) -> Readings:
    state, alarm, requests = message["state"], message["alarm"], message["requests"]
    readiness = INVALID if state == "invalid" else MINOR * (not message["ready"])
    plain = ("listeners", "instance", "setup_id", "shot", "time", "test", "armed")
    fields: Mapping[str, Any] = message
    return {
        **{f"COUNT:{name.upper()}": _known(count) for name, count in message["counters"].items()},
        **{name.upper(): _known(fields[name]) for name in plain},
        "REASON": _known(message["reason"] or "", readiness),
        "READY": _known(message["ready"], readiness),
        "REQUEST:DETECTORS": _known(",".join(requests), MINOR * bool(requests)),
        "REQUEST": _latch(bool(requests), MINOR, state),
        "ALARM:DETECTOR": _known(alarm["detector"], MAJOR) if alarm else _known(""),
        **{
            f"ALARM:{name.upper()}": _known(alarm and alarm.get(name), MAJOR)
            for name in ("time", *NO_EVIDENCE)
        },
        "ALARM": _latch(bool(alarm), MAJOR, state),
        "STATE": _known(state, SEVERITIES.get(state, NO_ALARM)),
    }


def _last_alarm_readings(message: MonitorMessage, alarm: Mapping[str, Any]) -> Readings:
    fields = {"shot": message["shot"], **alarm}
    names = "shot", "detector", "time", "delay", "test"
    return {f"LAST_ALARM:{name.upper()}": _known(fields.get(name)) for name in names}


class Variables:
    """An IOC cannot add a variable once it runs, and the service's detectors can change.

    So each place in a set-up has numbered variables, and `models` have them by name as well.
    """

    def __init__(self, prefix: str, models: Sequence[str] = ()) -> None:
        self._models = models
        self._alarm_id, self._last_alarm = "", Readings()
        self.prefix = f"{prefix}:" if prefix[-1:].isalnum() else prefix
        self.table = {
            f"{group}:{name}": variable
            for group, _ in self._groups([])
            for name, variable in DETECTOR_VARIABLES.items()
        }
        self.table |= SERVICE_VARIABLES
        self.table[HEARTBEAT] = Variable("integer", "Seconds that this gateway has run", "s")
        for flag, text in [("prefix", prefix), *(("name", model) for model in models)]:
            if not re.fullmatch(r"\w[\w:;<>+\-\[\]{}]*", text, re.ASCII):
                raise InputError(
                    f"{option(flag, text)}: in an EPICS name, use a letter, a digit or _, and then "
                    "also : ; < > + - [ ] { }"
                )
        if len(longest := self.prefix + max(self.table, key=len)) > MAX_NAME:
            raise InputError(
                f"{longest} has {len(longest)} characters, and EPICS allows {MAX_NAME}; shorten "
                "the prefix, or the model's name"
            )

    def _groups(self, running: Sequence[str]) -> Iterator[tuple[str, str | None]]:
        """Each group of a detector's variables, and the running model that it shows, if any."""
        for index in range(MAX_DETECTORS):
            yield f"DET{index + 1}", running[index] if index < len(running) else None
        for model in self._models:
            yield f"MODEL:{model}", model if model in running else None

    def readings(self, message: MonitorMessage | None, silence: str | None = None) -> Readings:
        """Of all but the heartbeat. `silence` says why the last message is not fresh.

        The latest alarm is remembered, and stays good also in a silence.
        """
        found = {}
        if message is not None:
            for group, model in self._groups(list(message["detectors"])):
                for name, reading in (_detector_readings(message, model) if model else {}).items():
                    found[f"{group}:{name}"] = reading
            found |= _service_readings(message)
            if (alarm := message["alarm"]) and alarm["id"] != self._alarm_id:
                self._alarm_id, self._last_alarm = alarm["id"], _last_alarm_readings(message, alarm)
        readings = {name: found.get(name, _known(None)) for name in self.table if name != HEARTBEAT}
        if silence is None:
            return readings | self._last_alarm
        # For a client that ignores severities, nothing may still look good. The latches stay.
        values = {name: reading.value for name, reading in readings.items()}
        for name in values:
            if name.endswith((":SCORE", ":TIME_LEFT", ":DENSITY_LIMIT", "STATE", "LISTENERS")):
                values[name] = None
        values |= {"READY": False, "REASON": silence}
        stale = {name: Reading(value, INVALID, COMM_ALARM) for name, value in values.items()}
        return stale | self._last_alarm
