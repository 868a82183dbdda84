"""Reads the verdict record as the protocol's dictionary."""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from rtpredict.engine.records import NAME_BYTES, Records
from rtpredict.engine.verdicts import shape
from rtpredict.engine.verdicts.shape import Field
from rtpredict.spec.messages import Verdict

_CODES = {"u1": "B", "i1": "b", "u2": "H", "u4": "I", "i8": "q", "u8": "Q", "f8": "d"}
_compiled = lru_cache(32)(compile)


def _unpacker(fields: Iterable[Field]) -> Callable[[memoryview], tuple[Any, ...]]:
    """Reads these fields in one call. They must be in the record's order."""
    layout = "<"
    for offset, kind in fields:
        layout += f"{offset - struct.calcsize(layout)}x{_CODES[kind]}"
    return struct.Struct(layout).unpack_from


class _Source:
    """Writes a shape as one Python expression. Walking the tree for each verdict is far slower.

    The text holds no model's name or other constant, but only variables that stand for them.
    """

    def __init__(self) -> None:
        self.fields: set[Field] = set()
        self.constants: dict[str, Any] = {}

    def _constant(self, value: object) -> str:
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def of(self, part: Any) -> str:
        of = self.of
        match part:
            case Field(offset, _):
                self.fields.add(part)
                return f"f{offset}"
            case shape.Number(terms):
                return f"(x if (x := {' + '.join(map(of, terms))}) == x else None)"
            case shape.Choice(field, options) if dict not in map(type, options.values()):
                return f"{self._constant(options)}[{of(field)}]"
            case shape.Choice(field, options):
                cases = (f"{of(each)} if {of(field)} == {n} else " for n, each in options.items())
                return f"({''.join(cases)}()[0])"  # Any other value raises `IndexError`.
            case shape.If(field, then, if_zero):
                return f"({of(then)} if {of(field)} else {of(if_zero)})"
            case shape.Flagged(field, entries):
                maps = (
                    f"**({of({name: entry})} if {of(field)} >> {bit} & 1 else {{}})"
                    for bit, (name, entry) in enumerate(entries.items())
                )
                return f"({{{', '.join(maps)}}} if {of(field)} else {{}})"
            case shape.OfFrame(inner):
                time = of(shape.field("time"))
                return f"({of(inner)} if {time} == {time} else None)"
            case shape.Hexadecimal(field):
                return f"format({of(field)}, '016x')"
            case shape.Instance(number):
                return f"instance + '-' + str({of(number)})" if number else "instance"
            case shape.Words(field):
                return f"reason({of(field)})"
            case dict():
                return f"{{{', '.join(f'{of(key)}: {of(each)}' for key, each in part.items())}}}"
        return self._constant(part)


def verdict_reader(
    record: Records, reason: Callable[[int], str], names: Sequence[str] = ()
) -> Callable[[str], Verdict]:
    """A function of the `instance`, which gives a new dictionary each time.

    `reason` puts a code in words. Without `names`, the record's own are used. A record that is no
    verdict raises `LookupError`.
    """
    names = names or [
        bytes(name).rstrip(b"\0").decode(errors="ignore")
        for name in record[0].detector_name.reshape(-1, NAME_BYTES)[: record[0].detectors]
    ]
    source = _Source()
    verdict, fields = source.of(shape.verdict_shape(record[0], names)), sorted(source.fields)
    lines = [
        "def read(instance):",
        f"    {', '.join(map(source.of, fields))} = unpack(record)",
        f"    return {verdict}",
    ]
    scope: dict[str, Any] = source.constants | {"reason": reason, "unpack": _unpacker(fields)}
    scope["record"] = record.view(np.uint8).data
    exec(_compiled("\n".join(lines), "<verdict>", "exec"), scope)
    read: Callable[[str], Verdict] = scope["read"]
    return read
