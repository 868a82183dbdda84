"""A classifier's steps as operators.

A classifier with a memory makes two passes in each frame. The first takes the confirmed inputs,
which on a monotonic signal are those of the frame before, and its results are remembered. The
second takes the newest inputs and gives the score, so one bad sample spoils only one frame.
"""

from collections.abc import Sequence
from math import isfinite, nan

import numpy as np

from rtpredict.engine.detectors import functions, trees
from rtpredict.engine.detectors.graph import Graph, Operator, large_operator, operator
from rtpredict.engine.detectors.layers import LANES
from rtpredict.engine.detectors.perceptron import dense, relu
from rtpredict.engine.program import Integers
from rtpredict.engine.records import Record
from rtpredict.spec.model import Classifier
from rtpredict.spec.model.steps import Step
from rtpredict.spec.setup import Detector
from rtpredict.spec.shot import Floats


@large_operator
def remember(inputs: Floats, outputs: Floats, _: Floats, frames: Integers, result: Record) -> None:
    """The inputs are from one frame ago. The first outputs get them from `frames` ago.

    The other outputs are a ring of the frames between.
    """
    width, seen = len(inputs), result.evaluations
    if frames[0] == 1:
        for unit in range(width):
            outputs[unit] = inputs[unit] if seen else 0.0
        return
    oldest, known = outputs[width * (1 + seen % (frames[0] - 1)) :], seen >= frames[0]
    for unit in range(width):
        outputs[unit], oldest[unit] = oldest[unit] if known else 0.0, inputs[unit]


@large_operator
def dot(inputs: Floats, outputs: Floats, weights: Floats, _: Integers, __: Record) -> None:
    """A dense step of one unit. It keeps four sums, since each addition waits for the last."""
    first, second, third, fourth, whole = weights[0], 0.0, 0.0, 0.0, len(inputs) // 4 * 4
    for start in range(0, whole, 4):
        x, w = inputs[np.uint32(start) :], weights[np.uint32(start + 1) :]
        first, second = first + x[0] * w[0], second + x[1] * w[1]
        third, fourth = third + x[2] * w[2], fourth + x[3] * w[3]
    for index in range(whole, len(inputs)):
        first += inputs[index] * weights[index + 1]
    outputs[0] = (first + second) + (third + fourth)


@operator
def window(inputs: Floats, outputs: Floats, frames: Floats, _: Integers, result: Record) -> None:
    outputs[0] = inputs[0] if result.evaluations + 1 >= frames[0] else nan


@operator
def over_threshold(
    chance: Floats, _: Floats, weights: Floats, __: Integers, result: Record
) -> None:
    if isfinite(chance[0]):  # Rounding may leave a probability just below zero.
        result.score = max(chance[0], 0.0) / weights[0]


# The steps that read units side by side: their operators, with their weights.
_IN_A_ROW: dict[str, tuple[Operator, tuple[float, ...]]] = {
    "relu": (relu, ()),
    "sigmoid": (functions.logistic, (1, 0)),
    "tanh": (functions.logistic, (2, -1)),
    "exp": (functions.exponential, ()),
}


def _is_a_row(places: Integers) -> bool:
    return bool((np.diff(places) == 1).all())


class _Pass:
    """Where each unit of a classifier is among the activations."""

    def __init__(self, graph: Graph, places: Integers) -> None:
        self.graph, self.places = graph, places

    def copy(self, units: Integers) -> range:
        everything = range(self.graph.activations)
        return self.graph.add(functions.gather, everything, len(units), (), self.places[units])

    def side_by_side(self, units: Integers) -> range:
        if not _is_a_row(places := self.places[units]):
            return self.copy(units)
        return range(places[0], places[-1] + 1) if len(places) else range(0)

    def add(self, step: Step) -> range:
        graph, kind, places = self.graph, step.kind, self.places[step.reads]
        if kind == "dense" and step.numbers.dtype == np.float32 and step.width >= LANES:
            return graph.add_layer(places, step.numbers)
        if kind in ("dense", "window"):
            function = window if kind == "window" else dot if step.width == 1 else dense
            return graph.add(function, self.side_by_side(step.reads), step.width, step.numbers)
        if kind == "trees":
            return graph.add(trees.trees, self.side_by_side(step.reads), *trees.arrays(step))[:1]
        if kind in _IN_A_ROW:
            function, weights = _IN_A_ROW[kind]
            return graph.add(function, self.side_by_side(step.reads), step.width, weights)
        code, everything = functions.CODES.index(kind), range(graph.activations)
        if code <= functions.MULTIPLY and _is_a_row(places):
            function, integers = functions.arithmetic, places[:, 0]
        else:
            function, integers = functions.elementwise, np.broadcast_to(places, (2, step.width)).T
        return graph.add(function, everything, step.width, (), np.append(code, integers))


def _leading_to(steps: Sequence[Step], spans: Sequence[slice], units: Integers) -> set[int]:
    """The steps that give these units within one frame."""
    wanted, found = np.zeros(spans[-1].stop, bool), set()
    wanted[units] = True
    for number, step in reversed(list(enumerate(steps))):
        if step.kind != "memory" and wanted[spans[number]].any():
            wanted[step.reads] = True
            found.add(number)
    return found


def build(graph: Graph, detector: Detector) -> None:
    model = detector.model
    assert isinstance(model, Classifier)
    steps, count = model.steps, len(model.inputs)
    ends = np.cumsum([count, *(step.width for step in steps)]).tolist()
    spans = list(map(slice, ends, ends[1:]))
    memories = {
        number: graph.allocate(step.width * step.frames)
        for number, step in enumerate(steps)
        if step.kind == "memory"
    }
    from_inputs = np.ones(ends[-1], bool)
    for step, span in zip(steps, spans, strict=True):
        from_inputs[span] = step.kind != "memory" and from_inputs[step.reads].any()
    # A step that reads only memories and constants is computed once. The newest pass uses its
    # result in this frame, and the confirmed pass in the next.
    once = {number for number, span in enumerate(spans) if not from_inputs[span.start]}

    first_operator = len(graph.operators)
    newest = _Pass(graph, np.zeros(ends[-1], np.int32))
    newest.places[:count] = graph.inputs[:count]
    for number in sorted(once | _leading_to(steps, spans, np.array([-1]))):
        step = steps[number]
        made = memories[number][: step.width] if number in memories else newest.add(step)
        newest.places[spans[number]] = made
    graph.add(over_threshold, newest.side_by_side(np.array([-1])), 0, [detector.threshold])
    if not memories:
        return

    end_operator = len(graph.operators)
    confirmed = _Pass(graph, newest.places.copy())
    confirmed.places[:count] = graph.inputs[count:]
    remembered = np.concatenate([steps[number].reads for number in memories])
    for number in sorted(_leading_to(steps, spans, remembered) - once):
        confirmed.places[spans[number]] = confirmed.add(steps[number])
    # The last memory changes first. So one that reads itself, or a later one, needs a copy.
    sources, changed = {}, np.zeros(ends[-1], bool)
    for number in reversed(memories):
        changed[spans[number]], reads = True, steps[number].reads
        sources[number] = (confirmed.copy if changed[reads].any() else confirmed.side_by_side)(
            reads
        )
    for number, source in sources.items():
        graph.add(remember, source, memories[number], (), [steps[number].frames])
    operators = graph.operators
    operators[first_operator:] = operators[end_operator:] + operators[first_operator:end_operator]
