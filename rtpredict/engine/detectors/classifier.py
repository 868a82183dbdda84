"""A classifier's steps as operators.

A classifier with a memory runs twice in each frame. The first pass takes the confirmed inputs,
which on a monotonic signal are those of the frame before, and its results are remembered. The
second takes the newest inputs and gives the score, so one bad sample spoils only one frame.
"""

from collections.abc import Sequence
from math import erf, exp, isfinite, isnan, log, log1p, nan, sqrt

import numpy as np

from rtpredict.engine.detectors import trees
from rtpredict.engine.detectors.graph import MAX_EXPONENT, Graph, large_operator, operator
from rtpredict.engine.detectors.perceptron import dense, relu, sigmoid
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Integers
from rtpredict.engine.records import Record
from rtpredict.spec.model import Classifier
from rtpredict.spec.model.steps import Step
from rtpredict.spec.setup import Detector
from rtpredict.spec.shot import Floats

_CODES = (
    *("copy", "remember", "add", "subtract", "multiply", "divide", "float32", "tanh"),
    *("exp", "log", "sqrt", "erf", "softplus", "power", "minimum", "maximum", "greater"),
)
(COPY, REMEMBER, ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOAT32, TANH) = range(8)
(EXP, LOG, SQRT, ERF, SOFTPLUS, POWER, MINIMUM, MAXIMUM, GREATER) = range(8, len(_CODES))


@kernel
def _function(code: int, x: float, y: float) -> float:
    """NaN stays NaN in each, so that a failed computation never gives a score."""
    if code == ADD:
        return x + y
    if code == SUBTRACT:
        return x - y
    if code == MULTIPLY:
        return x * y
    if code == DIVIDE:
        return x / y
    if code == FLOAT32:
        return np.float64(np.float32(x))
    if isnan(x) or isnan(y):
        return nan
    if code == TANH:  # The libm function is slower.
        return 1 - 2 / (exp(min(2 * x, MAX_EXPONENT)) + 1)
    if code == EXP:
        return exp(x)
    if code == LOG:
        return log(x)
    if code == SQRT:
        return sqrt(x)
    if code == ERF:
        return erf(x)
    if code == SOFTPLUS:
        return max(x, 0.0) + log1p(exp(-abs(x)))
    if code == POWER:
        return float(x**y)
    if code == MINIMUM:
        return min(x, y)
    if code == MAXIMUM:
        return max(x, y)
    return 1.0 * (x > y) if code == GREATER else x


@large_operator
def elementwise(
    inputs: Floats, outputs: Floats, _: Floats, places: Integers, result: Record
) -> None:
    """The integers are a function's code, and then where each output's two arguments are."""
    code = places[0]
    forgets = code == REMEMBER and result.evaluations == 0
    for unit in range(len(outputs)):
        x, y = inputs[np.uint32(places[2 * unit + 1])], inputs[np.uint32(places[2 * unit + 2])]
        outputs[unit] = 0.0 if forgets else _function(code, x, y)


@operator
def over_threshold(
    chance: Floats, _: Floats, weights: Floats, __: Integers, result: Record
) -> None:
    if isfinite(chance[0]):  # Rounding may leave a probability just below zero.
        result.score = max(chance[0], 0.0) / weights[0]


class _Pass:
    """Where each unit of a classifier is among the activations."""

    def __init__(self, graph: Graph, places: Integers) -> None:
        self.graph, self.places = graph, places

    def apply(self, kind: str, places: Integers, outputs: range | None = None) -> range:
        pairs = np.broadcast_to(places, (2, places.shape[-1])).T
        integers = np.append(_CODES.index(kind), pairs)
        everything = range(int(places.max()) + 1)
        return self.graph.add(elementwise, everything, outputs or len(pairs), (), integers)

    def side_by_side(self, units: Integers) -> range:
        places = self.places[units]
        if (np.diff(places) != 1).any():
            return self.apply("copy", places)
        return range(places[0], places[-1] + 1) if len(places) else range(0)

    def add(self, step: Step) -> range:
        graph, kind = self.graph, step.kind
        if kind == "dense":
            return graph.add(dense, self.side_by_side(step.reads), step.width, step.numbers)
        if kind == "trees":
            return graph.add(trees.trees, self.side_by_side(step.reads), *trees.arrays(step))[:1]
        if kind in ("sigmoid", "relu"):
            activation = sigmoid if kind == "sigmoid" else relu
            return graph.add(activation, self.side_by_side(step.reads), step.width)
        return self.apply(kind, self.places[step.reads])


def _for_confirmed_pass(steps: Sequence[Step], spans: Sequence[slice]) -> list[int]:
    """The steps between the inputs and the memories.

    A step that reads only memories and constants is left out: the last frame has computed it.
    """
    from_inputs, wanted = np.ones(spans[-1].stop, bool), np.zeros(spans[-1].stop, bool)
    for step, span in zip(steps, spans, strict=True):
        from_inputs[span] = step.kind != "memory" and from_inputs[step.reads].any()
        wanted[step.reads] |= step.kind == "memory"
    chosen = []
    for number in reversed(range(len(steps))):
        if (wanted & from_inputs)[spans[number]].any():
            wanted[steps[number].reads] = True
            chosen.append(number)
    return chosen[::-1]


def build(graph: Graph, detector: Detector) -> None:
    model = detector.model
    assert isinstance(model, Classifier)
    steps, count = model.steps, len(model.inputs)
    ends = np.cumsum([count, *(step.width for step in steps)]).tolist()
    spans = list(map(slice, ends, ends[1:]))
    memories = [number for number, step in enumerate(steps) if step.kind == "memory"]

    first_operator = len(graph.operators)
    newest = _Pass(graph, np.zeros(ends[-1], np.int32))
    newest.places[:count] = graph.inputs[:count]
    memory = graph.allocate(sum(steps[number].width for number in memories))
    unused = memory
    for step, span in zip(steps, spans, strict=True):
        if step.kind == "memory":
            newest.places[span], unused = unused[: step.width], unused[step.width :]
        else:
            newest.places[span] = newest.add(step)
    graph.add(over_threshold, newest.side_by_side(np.array([-1])), 0, [detector.threshold])
    if not memories:
        return

    end_operator = len(graph.operators)
    confirmed = _Pass(graph, newest.places.copy())
    confirmed.places[:count] = graph.inputs[count:]
    for number in _for_confirmed_pass(steps, spans):
        confirmed.places[spans[number]] = confirmed.add(steps[number])
    sources = confirmed.places[np.concatenate([steps[number].reads for number in memories])]
    if np.isin(sources, memory).any():  # A memory of a memory must be read before it changes.
        sources = np.array(confirmed.apply("copy", sources))
    confirmed.apply("remember", sources, memory)
    operators = graph.operators
    operators[first_operator:] = operators[end_operator:] + operators[first_operator:end_operator]
