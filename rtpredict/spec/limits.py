"""The limits of a signal, and where each comes from. docs/health.md says what each one does."""

from collections.abc import Mapping
from math import inf
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from rtpredict.spec.documents import Number, Positive, Range, Spec
from rtpredict.spec.signals import FURTHER_SIGNAL, signal

Age = Annotated[Positive, Field(le=5)]  # s
Size = Annotated[Number, Field(ge=0)]
Side = Literal["low", "high", "both"]
Off = Literal[False]

HUGE = 9.9e29  # No larger number is a measurement. It is under the fill 1e30 in float32.
FILLS = (-999.0, -9999.0, -99999.0)  # What programs write where a measurement or a fit has failed.
MAX_FILLS = 8
LATE_INTERVALS = 3  # A signal is stale once its newest sample is older than this.
RATE_TOLERANCE = 1.5  # Sample intervals that differ by less than this factor count as the same.
FIRST_STANDSTILL = 0.5  # s. With the default limit, a short made-up shot needs no noise.
LEAST_SHARE = 0.05  # Of the calm value: the starting size that a model of version 2 stands for.

# From the weakest to the strongest.
DEFAULT, CALIBRATED, MODEL, PROFILE = "default", "calibrated", "model", "profile"

# The profile's fields that state a limit, each with the value that `false` stands for.
TURNED_OFF: dict[str, Any] = {
    "plausible": (-HUGE, HUGE),
    "fills": (),
    "dangerous_side": None,
    "bridge_dips": False,
    "sample_interval": None,
    "max_age": None,
    "usual": (-inf, inf),
    "starting_size": 0.0,
    "standstill": inf,
}
_SIZES = ("usual", "starting_size")


class Learnt(Spec):
    """What the armed frames of a machine's shots have shown of one signal."""

    usual: Range
    interval: Age  # s between samples.
    calm: Number  # The median, far from any disruption.
    starting_size: Size | None = None
    standstill: Positive | Off | None = None  # s
    # Version 2 has these in place of the two above.
    steady: bool = False  # It often stopped changing, other than at zero.
    never_zero: bool = False  # Its range takes in zero, but it never was exactly that.

    def limits(self) -> dict[str, Any]:
        found: dict[str, Any] = {"usual": self.usual, "sample_interval": self.interval}
        if self.standstill is not None:
            found |= {"starting_size": self.starting_size or 0.0, "standstill": self.standstill}
        elif self.steady:
            found["standstill"] = False
        elif self.never_zero or not self.usual[0] <= 0 <= self.usual[1]:
            found["starting_size"] = LEAST_SHARE * abs(self.calm) * self.never_zero
            found["standstill"] = LATE_INTERVALS * self.interval
        return found


class Limits(NamedTuple):
    """One row of the table in force. Times are in seconds."""

    # These say which numbers are samples, and how those are held.
    plausible: tuple[float, float]
    fills: tuple[float, ...]
    dangerous_side: Side | None
    bridge_dips: bool
    sample_interval: float | None
    max_age: float
    # These say how far the samples are trusted.
    usual: tuple[float, float]
    starting_size: float
    standstill: float
    first_standstill: float  # Before its first change in a shot.
    rests_at_zero: bool  # Whether it may stay at exactly 0 for any time.
    expires: bool  # Whether it is missing once it has moved and is then frozen.
    origins: dict[str, str]  # Of each limit that is not the default.

    def as_stated(self) -> dict[str, Any]:
        """Each limit as a profile would state it."""
        row = self._asdict()
        return {limit: row[limit] != off and row[limit] for limit, off in TURNED_OFF.items()}

    def for_arming(self) -> "Limits":
        """The arming must follow a signal up from zero, so no size is too small for it."""
        origins = {limit: x for limit, x in self.origins.items() if limit not in _SIZES}
        return self._replace(**{limit: TURNED_OFF[limit] for limit in _SIZES}, origins=origins)

    def in_words(self, limit: str) -> str:
        """With its origin, unless it is the default. A dash is a limit that is off."""
        value, origin = self.as_stated()[limit], self.origins.get(limit)
        if isinstance(value, tuple):
            value = (", " if limit == "fills" else " to ").join(f"{each:g}" for each in value)
        switches = {False: "-", True: "yes"}
        text = f"{value:.4g}" if isinstance(value, float) else switches.get(value, value)
        return f"{text} [{origin}]" if origin else str(text)

    def of_feature(self) -> "Limits":
        """A feature has only a plausible range."""
        return self._replace(**TURNED_OFF)._replace(plausible=self.plausible)


def guard_of(name: str, limits: Limits) -> str | None:
    """The feature that guards a signal, unless its range has been learnt or stated."""
    return None if {"plausible", "usual"} & limits.origins.keys() else signal(name).guard


def in_force(
    name: str, layers: Mapping[str, Mapping[str, Any]], period: float, shrink: float
) -> Limits:
    """`layers` has the limits of each origin, the strongest last. `shrink` scales default times."""
    known = signal(name)
    row: dict[str, Any] = TURNED_OFF | {
        "plausible": (known.low, known.high),
        # A failed fit often gives 0, which must not pass for a collapse.
        "fills": FILLS + (0.0,) * (known.danger == "low"),
        "dangerous_side": known.danger,
        "bridge_dips": known.dips,
    }
    origins: dict[str, str] = {}
    for origin, stated in layers.items():
        row |= {limit: TURNED_OFF[limit] if x is False else x for limit, x in stated.items()}
        origins |= dict.fromkeys(stated, origin)

    late = LATE_INTERVALS * max(row["sample_interval"] or 0.0, period)
    row["max_age"] = row["max_age"] or max(shrink * known.max_age, late)
    row["plausible"] = max(row["plausible"][0], -HUGE), min(row["plausible"][1], HUGE)
    row["fills"] = tuple(row["fills"])
    # An old value of the geometry is still of use, so no learnt limit takes it away.
    row["expires"] = known.moves or origins.get("standstill") == PROFILE
    if "standstill" not in origins:
        row["standstill"] = row["max_age"] if known.moves else inf
        first = max(row["standstill"], shrink * FIRST_STANDSTILL)
        # Of a further signal nobody knows whether it can be switched off, as a beam can.
        at_zero = known is FURTHER_SIGNAL
        return Limits(**row, first_standstill=first, rests_at_zero=at_zero, origins=origins)
    if origins["standstill"] != PROFILE:  # The signal may be slower today than in those shots.
        row["standstill"] = max(row["standstill"], late)
    return Limits(**row, first_standstill=row["standstill"], rests_at_zero=False, origins=origins)
