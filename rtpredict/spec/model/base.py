"""What every kind of model holds, and what other code may ask of any model."""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from rtpredict.spec.conditions import Conditions
from rtpredict.spec.documents import Number, Spec
from rtpredict.spec.evidence import Evidence
from rtpredict.spec.formulas import parsed
from rtpredict.spec.limits import MODEL, Limits
from rtpredict.spec.machine import Machine
from rtpredict.spec.quantities import ingredients, signals_behind

if TYPE_CHECKING:
    from rtpredict.spec.setup import Detector
    from rtpredict.spec.shot import Floats

MAX_INPUTS = 256

# The last three are the threshold, and the weights have their own hash.
_NO_BASIS: Any = {"weights": {"content"}} | dict.fromkeys(
    [
        "format_version",
        "description",
        "origin",
        "conditions",
        "evidence",
        "threshold",
        "above",
        "below",
    ],
    True,
)


class Origin(Spec):
    """Where a model came from, and how it scored."""

    source: str  # A paper, or the data with its credit.
    simulated: bool
    terms: str | None = None  # Limits on use that the data brings with it.
    command: str | None = None
    seed: int | None = None
    shots: list[int] = []  # The shots that it was fitted to.
    scored_on: str | None = None  # The shots, the split and the event behind `scores`.
    scores: dict[str, Number] = {}
    # Drift is measured against these two.
    levels: dict[str, Annotated[list[Number], Field(min_length=1)]] = {}  # Quantiles, by signal.
    alarms: tuple[Number, Number] | None = None  # A threshold, and the share of shots that alarmed.


class PowerLaw(NamedTuple):
    """The limit on `quantity` is `prefactor` times each of `exponents`' quantities to its power."""

    quantity: str
    prefactor: float
    exponents: dict[str, float]


class BaseModel(Spec):
    """Each kind adds the fields `kind` and `threshold`."""

    format_version: Literal[1, 2, 3]
    description: str
    origin: Origin
    conditions: Conditions | None = None  # Not in version 1.
    evidence: Evidence | None = None

    predicts_time: ClassVar[bool] = False  # Whether its verdicts have a time to disruption.
    threshold_unit: ClassVar[str]  # Follows a threshold's number in text.

    @property
    def input_names(self) -> list[str]:
        raise NotImplementedError

    @property
    def scaled_inputs(self) -> list[str]:
        """The inputs that another machine's profile must give a range."""
        return []

    @property
    def home(self) -> str | None:
        """The name of the machine that it was fitted on, if that is known."""
        return self.conditions.machine if self.conditions else None

    def profile(self, machine: Machine) -> Machine:
        """The profile as this model sees it. On its own machine, its own values win."""
        if self.conditions and self.conditions.derived:
            machine = machine.model_copy(update={"derived": self.conditions.derived})
        if self.conditions and self.home == machine.name:
            return self.conditions.amend(machine)
        return machine

    def signals(self, machine: Machine) -> list[str]:
        """Those from which its inputs are made."""
        return signals_behind(self.input_names, self.profile(machine).derived)

    def limits(self, machine: Machine, name: str) -> Limits:
        """How a signal or a feature is checked and held for this model."""
        own = self.conditions.limits(name) if self.conditions and self.home == machine.name else {}
        return machine.limits(name, {MODEL: own} if own else None)

    @property
    def density(self) -> str | None:
        """The signal for which its verdicts give a `density_limit`, if they do."""
        return None

    @property
    def has_memory(self) -> bool:
        """Whether it also takes the confirmed value of each input, to remember."""
        return False

    @property
    def window(self) -> int:
        """How many successive frames with all its inputs it needs for its first score."""
        return 1

    @classmethod
    def with_other_files(cls, fields: dict[str, Any], path: Path) -> dict[str, Any]:
        """The fields of the file at `path`, with the content of any file that they name."""
        return fields

    def write_other_files(self, folder: Path, name: str) -> dict[str, Any]:
        """Write what is too large for TOML. Returns the fields that then name it."""
        return {}

    def hashed_text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def digest(self) -> str:
        """A hash of the content, which comments, layout and line endings do not change."""
        return hashlib.sha256(self.hashed_text().encode()).hexdigest()[:16]

    def basis(self, machine: Machine) -> str:
        """A hash of all that sets the score on this machine, but for the threshold."""
        profile, parts = self.profile(machine), self.model_dump(mode="json", exclude=_NO_BASIS)
        used = ingredients(self.input_names, profile.derived)
        stated = profile.parameters() | {name: parsed(x) for name, x in profile.derived.items()}
        content = parts, self.in_words(1.0), {name: stated[name] for name in used if name in stated}
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

    def lacks(self, machine: Machine) -> list[str]:
        """The fields that this machine's profile must gain before the model can run there."""
        return []

    def on_machine(self, machine: Machine) -> dict[str, Any]:
        """The fields of its `Detector` that depend on the machine."""
        return {}

    def refusal(self, detector: "Detector") -> str | None:
        """Why it cannot run as it was placed, with the remedy."""
        return None

    def cautions(self, detector: "Detector", machine: Machine) -> list[str]:
        """What a user should hear of it. Each sentence goes on from the detector's name."""
        return []

    def threshold_at(self, detector: "Detector", score: "Floats") -> "Floats":
        """The threshold that gives a score of 1 where the detector now gives `score`."""
        return detector.threshold * score

    def power_law(self, threshold: float) -> PowerLaw | None:
        """The limit at which it asserts, if its score is one quantity over such a limit."""
        return None

    def in_words(self, threshold: float) -> str:
        """When it asserts, as a short phrase."""
        return f"threshold {threshold:.3g} {self.threshold_unit}"
