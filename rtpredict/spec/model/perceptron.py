"""A network that predicts the time to disruption, as in Windsor et al. 2005."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rtpredict.spec.documents import Number, Positive, Range, Spec
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.model.base import MAX_INPUTS, BaseModel
from rtpredict.spec.quantities import Quantity

if TYPE_CHECKING:
    from rtpredict.spec.setup import Detector
    from rtpredict.spec.shot import Floats

MAX_WEIGHTS = 50_000  # docs/performance.md has the latency at this size.
# A scaled input is clipped two whole ranges outside 0…1, since the tails hold the signal.
USUAL_CLIP = CLIP_LOW, CLIP_HIGH = -2.0, 3.0
# Beyond this many time constants, the output at the threshold is too small for a float.
MAX_THRESHOLD_RATIO = 500

Weight = Annotated[Number, Field(ge=-1e6, le=1e6)]


class Layer(Spec):
    weights: Annotated[list[list[Weight]], Field(min_length=1)]  # A row a unit, a column an input.
    biases: list[Weight]


class Perceptron(BaseModel):
    """A network whose sigmoid output is exp(−time to disruption / `time_constant`)."""

    kind: Literal["perceptron"]
    machine: str  # The name of the profile that it was trained with.
    # m, of that machine. Both times scale as its square on another. Without it, it runs only there.
    minor_radius: Positive | None = None
    time_constant: Positive  # s: Windsor's τ̄ / F.
    threshold: Positive  # s. The score is above 1 when the predicted time is below this.
    activation: Literal["sigmoid", "relu"] = "sigmoid"  # Of the hidden layers.
    # In the order of the first layer's columns, each with the range that it was trained with.
    inputs: Annotated[dict[Quantity, Range], Field(min_length=1, max_length=MAX_INPUTS)]
    clips: dict[Quantity, Range] = {}  # Of a scaled input, in place of the usual limits.
    layers: Annotated[list[Layer], Field(min_length=1)]

    predicts_time: ClassVar[bool] = True
    threshold_unit: ClassVar[str] = "s"

    @model_validator(mode="after")
    def _layers_fit_together(self) -> Self:
        if unknown := self.clips.keys() - self.inputs.keys():
            raise ValueError(f"clips: {min(unknown)} is not one of the inputs")
        width, weights = len(self.inputs), 0
        for index, layer in enumerate(self.layers):
            if any(len(row) != width for row in layer.weights):
                raise ValueError(f"layers.{index}.weights: give each row {width} weights")
            if len(layer.biases) != len(layer.weights):
                raise ValueError(f"layers.{index}.biases: give {len(layer.weights)}, one a row")
            weights += (width + 1) * len(layer.biases)
            width = len(layer.biases)
        if width != 1:
            raise ValueError("layers: give the last layer one row, which is the output")
        if weights > MAX_WEIGHTS:
            raise ValueError(f"layers: {weights} weights; use at most {MAX_WEIGHTS}")
        return self

    @property
    def input_names(self) -> list[str]:
        return list(self.inputs)

    @property
    def scaled_inputs(self) -> list[str]:
        return list(self.inputs)

    @property
    def home(self) -> str:
        return self.machine

    def lacks(self, machine: Machine) -> list[str]:
        if machine.name == self.machine:
            return []
        if self.minor_radius is None:
            raise InputError(
                f"this model runs only on {self.machine}, since its training shots gave no minor "
                f"radius; to move it to {machine.name}, add minor_radius, in m, to its file"
            )
        ranges = [f"ranges.{name}" for name in self.inputs if name not in machine.ranges]
        return ranges + ([] if "a_minor" in machine.typical else ["typical.a_minor"])

    def on_machine(self, machine: Machine) -> dict[str, Any]:
        ranges, stretch = self.inputs, 1.0
        if machine.name != self.machine and self.minor_radius:
            ranges = machine.ranges
            stretch = (machine.typical["a_minor"] / self.minor_radius) ** 2  # Windsor, section 6.
        return {
            "threshold": self.threshold * stretch,
            "time_constant": self.time_constant * stretch,
            "ranges": {name: ranges[name] for name in self.inputs},
        }

    def refusal(self, detector: "Detector") -> str | None:
        assert detector.time_constant is not None
        if detector.threshold <= (longest := MAX_THRESHOLD_RATIO * detector.time_constant):
            return None
        return (
            f"threshold: a perceptron's is in seconds; give at most {longest:.3g}, not "
            f"{detector.threshold:g}"
        )

    def cautions(self, detector: "Detector", machine: Machine) -> list[str]:
        rescaled = f"is rescaled by the ranges and minor radius in the profile of {machine.name}"
        return [rescaled] * (machine.name != self.machine) + self._timing(detector, machine)

    def _timing(self, detector: "Detector", machine: Machine) -> list[str]:
        if detector.threshold <= machine.mitigation_time:
            return [
                f"alarms at a predicted {detector.threshold * 1e3:.3g} ms, so it can never be in "
                f"time for a mitigation time of {machine.mitigation_time * 1e3:.3g} ms"
            ]
        if detector.threshold > machine.prediction_time:
            return [
                f"alarms at a predicted {detector.threshold:.3g} s, beyond the prediction time of "
                f"{machine.prediction_time:.3g} s, and may trip every shot; the threshold is in "
                "seconds"
            ]
        return []

    def threshold_at(self, detector: "Detector", score: "Floats") -> "Floats":
        import numpy as np  # A client that only loads its settings does without NumPy.

        assert detector.time_constant is not None
        with np.errstate(divide="ignore"):
            return detector.threshold - detector.time_constant * np.log(score)

    def in_words(self, threshold: float) -> str:
        return f"threshold {threshold * 1e3:.3g} ms"
