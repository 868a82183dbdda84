"""The table of limits that is in force, with the origin of each."""

from dataclasses import dataclass
from typing import Any

from rtpredict.api.display import Block, Result
from rtpredict.spec.limits import DEFAULT, TURNED_OFF
from rtpredict.spec.setup import Setup


@dataclass(frozen=True, repr=False)
class LimitsInForce(Result):
    setup: Setup

    def as_json(self) -> dict[str, Any]:
        rows = [
            {"user": user, "signal": name, "limit": limit, "value": value}
            | {"origin": row.origins.get(limit, DEFAULT)}
            for user, signals in self.setup.limits().items()
            for name, row in signals.items()
            for limit, value in row.as_stated().items()
        ]
        return {"summary": {"setup_id": self.setup.id}, "rows": rows}

    def blocks(self) -> list[Block]:
        found: list[Block] = [
            f"The limits in force on {self.setup.machine.name}, in the set-up {self.setup.id}.\n"
            "Each is the default, unless its origin follows in brackets. A dash is a limit that "
            "is off. Times are in seconds."
        ]
        for user, signals in self.setup.limits().items():
            rows = [[name, *(row.in_words(x) for x in TURNED_OFF)] for name, row in signals.items()]
            found += [f"For {user}:", [["Signal", *TURNED_OFF], *rows]]
        return found
