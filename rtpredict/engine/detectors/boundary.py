"""A quantity over a limit that is a power law."""

from math import exp, isfinite, log, nan

from rtpredict.engine.detectors.graph import MAX_EXPONENT, Arrays, Graph, operator
from rtpredict.engine.program import Integers
from rtpredict.engine.records import Record
from rtpredict.spec.model import Boundary
from rtpredict.spec.setup import Detector
from rtpredict.spec.shot import Floats


@operator
def power_law(inputs: Floats, terms: Floats, weights: Floats, _: Integers, result: Record) -> None:
    """The weights are each input's exponent, and then the logarithm of the threshold."""
    total = 0.0
    for index, value in enumerate(inputs):
        terms[index] = weights[index] * log(value) if value > 0 else nan
        total += terms[index]
    if isfinite(total):
        result.score = exp(min(total - weights[len(inputs)], MAX_EXPONENT))


def build(graph: Graph, detector: Detector) -> None:
    model = detector.model
    assert isinstance(model, Boundary) and model.prefactor is not None
    exponents = [1.0, *(-exponent for exponent in model.exponents.values())]
    log_threshold = log(model.prefactor) + log(detector.threshold)
    graph.add(power_law, graph.inputs, len(exponents), [*exponents, log_threshold])


def contributions(detector: Detector, operators: list[Arrays]) -> Floats:
    """Each input's term in the logarithm of the score."""
    return operators[0].outputs
