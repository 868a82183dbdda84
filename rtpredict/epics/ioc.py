"""The records, on softioc, which serves them over Channel Access and pvAccess. One a process."""

from math import nan
from pathlib import Path
from typing import Any

from epicscorelibs.ioc import dbCore
from softioc import builder, softioc

from rtpredict.epics.variables import CHOICES, SILENT, Reading, Readings, Variable, Variables

TEXT_BYTES = 2048
_ABSENT = {"state": SILENT, "flag": 0, "integer": 0, "number": nan, "word": "", "text": ""}


def _record(name: str, variable: Variable) -> Any:
    # `write` processes a record itself, so that no value is overtaken by the next. That needs DISP
    # off, which any client could switch off anyway. The access file is what refuses clients.
    fields = {"DESC": variable.description, "SCAN": "Passive", "PINI": "NO", "DISP": 0}
    match variable.kind:
        case "state":
            return builder.mbbIn(name, *CHOICES, **fields)
        case "flag":
            return builder.boolIn(name, "no", "yes", **fields)
        case "integer":
            return builder.int64In(name, EGU=variable.unit, **fields)
        case "number":
            return builder.aIn(name, EGU=variable.unit, PREC=4, **fields)
        case "word":
            return builder.stringIn(name, **fields)
        case "text":
            return builder.longStringIn(name, length=TEXT_BYTES, **fields)


class Ioc:
    """Every variable is INVALID until it is first written."""

    def __init__(self, variables: Variables) -> None:
        self._table = variables.table
        builder.SetRecordNames(str)  # Each name is given whole.
        self._records = {
            name: _record(variables.prefix + name, variable)
            for name, variable in self._table.items()
        }
        self._written: dict[str, Reading] = {}
        builder.LoadDatabase()
        dbCore.asSetFilename(bytes(Path(__file__).with_name("read-only.acf")))
        softioc.iocInit(dispatcher=lambda *_, **__: None)  # It would only carry clients' writes.

    def write(self, readings: Readings) -> None:
        """Clients get an update of each variable whose value or severity has changed."""
        for name, reading in readings.items():
            if self._written.get(name) == reading:
                continue
            self._written[name], kind = reading, self._table[name].kind
            value: Any = _ABSENT[kind] if reading.value is None else reading.value
            if kind == "state":
                value = CHOICES.index(value)
            elif kind == "text":
                value = value.encode()[: TEXT_BYTES - 1].decode(errors="ignore")
            record = self._records[name]
            record.set(value, severity=reading.severity, alarm=reading.status)
            record.set_field("PROC", 1)
