"""Machine profiles."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import Field, StrictBool, model_validator

from rtpredict.spec.documents import (
    SHIPPED,
    Number,
    Positive,
    Range,
    Spec,
    locate,
    read_toml,
    validated,
)
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.limits import (
    CALIBRATED,
    MAX_FILLS,
    PROFILE,
    TURNED_OFF,
    Age,
    Learnt,
    Limits,
    Off,
    Side,
    Size,
    in_force,
)
from rtpredict.spec.quantities import Derived, Quantity
from rtpredict.spec.signals import Signal, signal

MACHINES = SHIPPED / "machines"

Geometry = Literal["a_minor", "r_major", "kappa", "bt"]
Typical = Literal[Geometry, "ip", "n_e", "p_input", "tau_e"]

SHORTEST_PERIOD = 0.0001  # s
Period = Annotated[Positive, Field(ge=SHORTEST_PERIOD, le=0.025)]  # s
LEAST_ARMING = 100.0  # A or J. No tokamak is armed at less, so such a number has lost its exponent.


class Arming(Spec):
    """When to arm if the frames do not say. docs/protocol.md gives each method's rule."""

    method: Literal["current", "window", "reference", "energy"] = "current"
    min_current: Positive = 5e4  # A
    level_time: Annotated[Positive, Field(le=5)] = 0.05  # s for which the current must be level
    start: Number | None = None  # s, of the window.
    end: Number | None = None
    min_energy: Positive | None = None  # J

    @model_validator(mode="after")
    def _fields_suit_the_method(self) -> Self:
        for field, method in [("start", "window"), ("end", "window"), ("min_energy", "energy")]:
            if self.method == method and getattr(self, field) is None:
                raise ValueError(f'method = "{method}" needs {field}; add it')
            if self.method != method and getattr(self, field) is not None:
                raise ValueError(f'{field} acts only with method = "{method}"; set that')
        if self.start is not None and self.end is not None and self.start >= self.end:
            raise ValueError("give a start that is before the end")
        return self

    @property
    def signals(self) -> tuple[str, ...]:
        """Those that it reads."""
        return {"window": (), "reference": ("ip_reference",), "energy": ("ip", "wmhd")}.get(
            self.method, ("ip",)
        )

    def __str__(self) -> str:
        if self.method == "window":
            return f"by the window from {self.start:g} to {self.end:g} s"
        if self.method == "energy":
            return f"by a current of {self.min_current:g} A and an energy of {self.min_energy:g} J"
        which = "programmed" if self.method == "reference" else "measured"
        return (
            f"by the {which} current, above {self.min_current:g} A and level for "
            f"{self.level_time * 1e3:g} ms"
        )


class Column(Spec):
    """Where an archive keeps a signal or a label, if not under a known name and unit."""

    name: str | None = None
    unit: str | None = None


class Machine(Spec):
    """What is known of one tokamak. Times are in seconds, and the rest in the signals' units."""

    format_version: Literal[1, 2, 3]
    name: str
    source: str  # Where the values came from.
    simulated: bool = False
    period: Period = 0.01
    # Where a site has not stated them: Maris's 30 ms margin, and Windsor's window for AUG.
    mitigation_time: Annotated[Positive, Field(le=5)] = 0.03
    prediction_time: Annotated[Positive, Field(le=60)] = 0.1
    locked_mode_full_scale: Positive | None = None
    arming: Arming = Arming()
    typical: dict[Typical, Positive] = {}  # On the flat-top. Never stands in for a signal.
    constants: dict[Geometry, Positive] = {}  # Stands in for a signal that a shot never sends.
    ranges: dict[Quantity, Range] = {}  # What a perceptron sees as 0 and 1.
    derived: Derived = {}  # The formula of each input that the engine computes from others.
    # The site's own limits, which have the last word.
    plausible: dict[Quantity, Range | Off] = {}
    fills: dict[Quantity, Annotated[list[Number], Field(max_length=MAX_FILLS)] | Off] = {}
    dangerous_side: dict[Quantity, Side | Off] = {}
    bridge_dips: dict[Quantity, StrictBool] = {}
    sample_interval: dict[Quantity, Age] = {}
    max_age: dict[Quantity, Age] = {}
    usual: dict[Quantity, Range | Off] = {}
    starting_size: dict[Quantity, Size | Off] = {}
    standstill: dict[Quantity, Positive | Off] = {}
    steady: list[Quantity] = []  # Signals that have no longest standstill.
    learnt: dict[Quantity, Learnt] = {}  # By `calibrate`.
    columns: dict[str, Column] = {}

    @model_validator(mode="after")
    def _constants_are_plausible(self) -> Self:
        for name, value in self.constants.items():
            known = self.signal(name)
            if not known.low <= value <= known.high:
                raise ValueError(
                    f"constants.{name}: give {known.low:g} to {known.high:g} {known.unit}, "
                    f"not {value:g}"
                )
        return self

    def limits(self, name: str, own: Mapping[str, Mapping[str, Any]] | None = None) -> Limits:
        """The limits in force. A fitted model's `own` take the place of those from `calibrate`."""
        learnt = {CALIBRATED: self.learnt[name].limits()} if name in self.learnt else {}
        stated: dict[str, Any] = {"standstill": False} if name in self.steady else {}
        stated |= {
            limit: values[name] for limit in TURNED_OFF if name in (values := getattr(self, limit))
        }
        # The usual times would outlast a small tokamak's shot, so they shrink with its window.
        shrink = min(self.prediction_time / 0.1, 1.0) if self.period < 0.001 else 1.0
        return in_force(name, {**(own or learnt), PROFILE: stated}, self.period, shrink)

    def signal(self, name: str) -> Signal:
        """A row of the table of signals, as this profile amends it."""
        limits = self.limits(name)
        low, high = limits.plausible
        return signal(name)._replace(low=low, high=high, max_age=limits.max_age)

    def parameters(self) -> dict[str, float | None]:
        """The values of `quantities.PARAMETERS`."""
        return {
            "typical_tau_e": self.typical.get("tau_e"),
            "locked_mode_full_scale": self.locked_mode_full_scale,
        }


def new_machine(fields: dict[str, Any], source: object) -> Machine:
    """A profile as a user states it. A recording's may lack a name, and must still open."""
    machine = validated(Machine, fields, source)
    if not machine.name.strip():
        raise InputError(f"{source}: name: it is empty; models know their own machine by its name")
    for field, unit in (("min_current", "A"), ("min_energy", "J")):
        if (value := getattr(machine.arming, field) or LEAST_ARMING) < LEAST_ARMING:
            raise InputError(
                f"{source}: arming.{field}: it is in {unit}; give at least {LEAST_ARMING:g}, not "
                f"{value:g}"
            )
    return machine


def load_machine(name_or_path: str | Path) -> Machine:
    path = locate(name_or_path, MACHINES, "machine")
    fields = read_toml(path)
    if "kind" in fields:
        raise InputError(f"{path}: this is a model; give it with --model, and a profile here")
    return new_machine(fields, path)


class HasProfile(Protocol):
    """What `calibrate` returns."""

    @property
    def machine(self) -> Machine: ...


Profile = str | Path | Machine | HasProfile  # A text is a shipped machine's name, or a path.


def profile_of(machine: Profile) -> Machine:
    if isinstance(machine, str | Path):
        return load_machine(machine)
    profile = getattr(machine, "machine", machine)
    if not isinstance(profile, Machine):
        raise InputError(
            f"{option('machine')}: give a shipped machine's name, a profile's path, or the result "
            "of `calibrate`"
        )
    return profile
