"""How a kind of detector describes its computation, as a list of operators."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rtpredict.engine.detectors import layers
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Integers, Singles
from rtpredict.engine.records import Record
from rtpredict.spec.shot import Floats

MAX_EXPONENT = 700.0  # exp() of more would overflow.

# Its arguments are its inputs, outputs, weights and integers, and the detector's DETECTOR_STATE.
# Outputs keep their values from one frame to the next, so an operator can remember things there;
# it must start afresh when `evaluations` is 0. The last operator writes the score.
Operator = Callable[[Floats, Floats, Floats, Integers, Record], None]

# An operator's code is its index here. The first takes other arrays, since it runs in float32.
OPERATORS: list[Callable[..., None]] = [layers.layer]
LAYER = 0


def operator(function: Operator) -> Operator:
    OPERATORS.append(kernel(function))
    return function


def large_operator(function: Operator) -> Operator:
    """It stays a call, so that it does not slow the step of a set-up that never uses it."""
    OPERATORS.append(kernel(function, inlined=False))
    return function


class Graph:
    """The operators of all the detectors, laid end to end. A `range` names some activations."""

    def __init__(self, first_weights: ArrayLike, period: float) -> None:
        self.period = period  # s
        # Of the detector that is being built. If it has a memory, their confirmed values follow.
        self.inputs = range(0)
        self.operators: list[tuple[int, ...]] = []
        self.weights: list[Floats] = [np.array(first_weights, np.float64)]
        self.integers: list[Integers] = [np.zeros(0, np.int32)]
        self.singles: list[Singles] = [np.zeros(layers.LANES, np.float32)]
        self.activations, self.sums = 0, 1
        self._ends = {"weights": len(self.weights[0]), "integers": 0, "singles": layers.LANES}
        self._stored: dict[tuple[str, bytes], tuple[int, int]] = {}

    def allocate(self, width: int) -> range:
        self.activations += width
        return range(self.activations - width, self.activations)

    def _store(self, name: str, numbers: NDArray[Any]) -> tuple[int, int]:
        """Operators with the same numbers share them, as the positions of a convolution do."""
        key = name, hashlib.sha256(numbers.tobytes()).digest()
        if key not in self._stored:
            getattr(self, name).append(numbers.ravel())
            self._stored[key] = self._ends[name], self._ends[name] + numbers.size
            self._ends[name] += numbers.size
        return self._stored[key]

    def store(self, weights: ArrayLike, integers: ArrayLike) -> tuple[int, int, int, int]:
        """Returns where the weights start and end, and where the integers do."""
        return (
            *self._store("weights", np.asarray(weights, np.float64)),
            *self._store("integers", np.asarray(integers, np.int32)),
        )

    def add(
        self,
        function: Operator,
        inputs: range,
        outputs: int | range,
        weights: ArrayLike = (),
        integers: ArrayLike = (),
    ) -> range:
        """Add an operator, and return its outputs: those given, or so many new ones."""
        if not isinstance(outputs, range):
            outputs = self.allocate(outputs)
        spans = inputs.start, inputs.stop, outputs.start, outputs.stop
        self.operators.append((OPERATORS.index(function), *spans, *self.store(weights, integers)))
        return outputs

    def add_layer(self, places: Integers, numbers: Singles) -> range:
        """A dense layer in float32, on the activations at these places."""
        weights, sums = layers.arrays(numbers)
        self.sums, outputs = max(self.sums, sums), self.allocate(numbers.shape[1])
        spans = 0, self.activations, outputs.start, outputs.stop, *self._store("singles", weights)
        self.operators.append((LAYER, *spans, *self._store("integers", places.astype(np.int32))))
        return outputs
