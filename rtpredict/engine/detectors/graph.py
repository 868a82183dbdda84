"""How a kind of detector describes its computation, as a list of operators."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Integers
from rtpredict.engine.records import Record
from rtpredict.spec.shot import Floats

MAX_EXPONENT = 700.0  # exp() of more would overflow.

# Its arguments are its inputs, outputs, weights and integers, and the detector's DETECTOR_STATE.
# Outputs keep their values from one frame to the next, so an operator can remember things there;
# it must start afresh when `evaluations` is 0. The last operator writes the score.
Operator = Callable[[Floats, Floats, Floats, Integers, Record], None]

OPERATORS: list[Operator] = []  # An operator's code is its index here.


def operator(function: Operator) -> Operator:
    OPERATORS.append(kernel(function))
    return function


def large_operator(function: Operator) -> Operator:
    """It stays a call, so that it does not slow the step of a set-up that never uses it."""
    OPERATORS.append(kernel(function, inlined=False))
    return function


class Arrays(NamedTuple):
    """One operator's part of an engine, as views."""

    outputs: Floats
    weights: Floats


class Graph:
    """The operators of all the detectors, laid end to end. A `range` names some activations."""

    def __init__(self, first_weights: ArrayLike, period: float) -> None:
        self.period = period  # s
        # Of the detector that is being built. If it has a memory, their confirmed values follow.
        self.inputs = range(0)
        self.operators: list[tuple[int, ...]] = []
        self.weights: list[Floats] = [np.array(first_weights, np.float64)]
        self.integers: list[Integers] = [np.zeros(0, np.int32)]
        self.singles = [np.zeros(16, np.float32)]
        self.activations, self.sums = 0, 1

    def allocate(self, width: int) -> range:
        self.activations += width
        return range(self.activations - width, self.activations)

    def store(self, weights: ArrayLike, integers: ArrayLike) -> tuple[int, int, int, int]:
        """Returns where the weights start and end, and where the integers do."""
        first_weight, first_integer = sum(map(len, self.weights)), sum(map(len, self.integers))
        self.weights.append(np.asarray(weights, np.float64).ravel())
        self.integers.append(np.asarray(integers, np.int32).ravel())
        return (
            *(first_weight, first_weight + len(self.weights[-1])),
            *(first_integer, first_integer + len(self.integers[-1])),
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
