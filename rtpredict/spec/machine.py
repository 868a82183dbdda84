"""Machine profiles."""

from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import Field, model_validator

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
from rtpredict.spec.quantities import Quantity
from rtpredict.spec.signals import Signal, signal

MACHINES = SHIPPED / "machines"

Geometry = Literal["a_minor", "r_major", "kappa", "bt"]
Typical = Literal[Geometry, "ip", "n_e", "p_input", "tau_e"]

SHORTEST_PERIOD = 0.0001  # s
Period = Annotated[Positive, Field(ge=SHORTEST_PERIOD, le=0.025)]  # s
Age = Annotated[Positive, Field(le=5)]  # s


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

    format_version: Literal[1, 2]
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
    sample_interval: dict[Quantity, Age] = {}  # Of each signal that is slower than the frames.
    max_age: dict[Quantity, Age] = {}
    plausible: dict[Quantity, Range] = {}
    steady: list[Quantity] = []  # Signals that may rightly stop changing.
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

    def signal(self, name: str) -> Signal:
        """A row of the table of signals, as this profile amends it."""
        usual = signal(name)
        low, high = self.plausible.get(name, (usual.low, usual.high))
        interval = self.sample_interval.get(name, 0.0)
        # The usual ages would outlast a small tokamak's shot, so they shrink with its window.
        shrink = min(self.prediction_time / 0.1, 1.0) if self.period < 0.001 else 1.0
        max_age = self.max_age.get(name, max(shrink * usual.max_age, 3 * self.period, 3 * interval))
        steady = usual.steady or name in self.steady
        if name in self.plausible:  # The site knows its sizes best.
            usual = usual._replace(least_by_current=(0.0, 0.0))
        return usual._replace(low=low, high=high, max_age=max_age, interval=interval, steady=steady)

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
