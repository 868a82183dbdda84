"""Machine profiles."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rtpredict.spec.documents import SHIPPED, Positive, Range, Spec, locate, read_toml, validated
from rtpredict.spec.errors import InputError
from rtpredict.spec.quantities import Quantity
from rtpredict.spec.signals import Signal, signal

MACHINES = SHIPPED / "machines"

Geometry = Literal["a_minor", "r_major", "kappa", "bt"]
Typical = Literal[Geometry, "ip", "n_e", "p_input", "tau_e"]


class Arming(Spec):
    """When to arm if the frames do not say."""

    min_current: Positive = 5e4  # A
    level_time: Annotated[Positive, Field(le=5)] = 0.05  # s without a rise of 1% in the current


class Column(Spec):
    """Where an archive keeps a signal or a label, if not under a known name and unit."""

    name: str | None = None
    unit: str | None = None


class Machine(Spec):
    """What is known of one tokamak. Times are in seconds, and the rest in the signals' units."""

    format_version: Literal[1]
    name: str
    source: str  # Where the values came from.
    simulated: bool = False
    period: Annotated[Positive, Field(ge=0.001, le=0.025)] = 0.01
    # Where a site has not stated them: Maris's 30 ms margin, and Windsor's window for AUG.
    mitigation_time: Annotated[Positive, Field(le=5)] = 0.03
    prediction_time: Annotated[Positive, Field(le=60)] = 0.1
    locked_mode_full_scale: Positive | None = None
    arming: Arming = Arming()
    typical: dict[Typical, Positive] = {}  # On the flat-top. Never stands in for a signal.
    constants: dict[Geometry, Positive] = {}  # Stands in for a signal that a shot never sends.
    ranges: dict[Quantity, Range] = {}  # What a perceptron sees as 0 and 1.
    max_age: dict[Quantity, Annotated[Positive, Field(le=5)]] = {}
    plausible: dict[Quantity, Range] = {}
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
        max_age = self.max_age.get(name, max(usual.max_age, 3 * self.period))
        return usual._replace(low=low, high=high, max_age=max_age)

    def parameters(self) -> dict[str, float | None]:
        """The values of `quantities.PARAMETERS`."""
        return {
            "typical_tau_e": self.typical.get("tau_e"),
            "locked_mode_full_scale": self.locked_mode_full_scale,
        }


def load_machine(name_or_path: str | Path) -> Machine:
    path = locate(name_or_path, MACHINES, "machine")
    fields = read_toml(path)
    if "kind" in fields:
        raise InputError(f"{path}: this is a model; give it with --model, and a profile here")
    return validated(Machine, fields, path)
