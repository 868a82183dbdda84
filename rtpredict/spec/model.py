"""Frozen models: everything that defines a detector."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal, Self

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
from rtpredict.spec.errors import InputError
from rtpredict.spec.quantities import Quantity

MAX_WEIGHTS = 50_000  # docs/performance.md has the latency at this size.
MAX_INPUTS = 256
# A scaled input is clipped two whole ranges outside 0…1, since the tails hold the signal.
CLIP_LOW, CLIP_HIGH = -2.0, 3.0

Weight = Annotated[Number, Field(ge=-1e6, le=1e6)]


class Origin(Spec):
    """Where a model came from, and how it scored."""

    source: str  # A paper, or the data with its credit.
    simulated: bool
    terms: str | None = None  # Limits on use that the data brings with it.
    command: str | None = None
    seed: int | None = None
    shots: list[int] = []  # Those that it was fitted to.
    scored_on: str | None = None  # The shots, the split and the event behind `scores`.
    scores: dict[str, Number] = {}


class _Model(Spec):
    format_version: Literal[1]
    description: str
    origin: Origin

    def digest(self) -> str:
        """A hash of the content, which comments, layout and line endings do not change."""
        content = self.model_dump_json(exclude_defaults=True)
        return hashlib.sha256(content.encode()).hexdigest()[:16]


class Layer(Spec):
    weights: Annotated[list[list[Weight]], Field(min_length=1)]  # A row a unit, a column an input.
    biases: list[Weight]


class Perceptron(_Model):
    """A network whose sigmoid output is exp(−time to disruption / `time_constant`)."""

    kind: Literal["perceptron"]
    machine: str  # The name of the profile that it was trained with.
    minor_radius: Positive  # m, of that machine. Both times scale as its square on another.
    time_constant: Positive  # s: Windsor's τ̄ / F.
    threshold: Positive  # s. The score is above 1 when the predicted time is below this.
    activation: Literal["sigmoid", "relu"] = "sigmoid"  # Of the hidden layers.
    # In the order of the first layer's columns, each with the range that it was trained with.
    inputs: Annotated[dict[Quantity, Range], Field(min_length=1, max_length=MAX_INPUTS)]
    layers: Annotated[list[Layer], Field(min_length=1)]

    @model_validator(mode="after")
    def _layers_fit_together(self) -> Self:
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


class Boundary(_Model):
    """A limit on `quantity`: `prefactor` times each of `exponents`' quantities to its power."""

    kind: Literal["boundary"]
    quantity: Quantity
    prefactor: Positive | None = None  # In the signals' units. Some scalings come without one.
    threshold: Positive = 1.0  # The multiple of the limit at which the score is 1.
    exponents: Annotated[
        dict[Quantity, Annotated[Number, Field(ge=-100, le=100)]], Field(max_length=MAX_INPUTS)
    ] = {}

    @model_validator(mode="after")
    def _quantity_is_not_its_own_limit(self) -> Self:
        if self.quantity in self.exponents:
            raise ValueError(f"exponents.{self.quantity}: that is the quantity itself; remove it")
        return self

    @property
    def input_names(self) -> list[str]:
        return [self.quantity, *self.exponents]


Model = Perceptron | Boundary


def load_model(name_or_path: str | Path) -> Model:
    path = locate(name_or_path, SHIPPED, "model")
    fields = read_toml(path)
    if fields.get("kind") == "perceptron":
        return validated(Perceptron, fields, path)
    if fields.get("kind") == "boundary":
        return validated(Boundary, fields, path)
    raise InputError(f'{path}: kind: a model needs kind = "perceptron" or kind = "boundary"')
