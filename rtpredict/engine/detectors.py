"""The two kinds of score, and each input's part in them."""

from math import exp, isfinite, log, log1p, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.layout import Core, Record
from rtpredict.spec.model import CLIP_HIGH, CLIP_LOW
from rtpredict.spec.shot import Floats

MAX_EXPONENT = 700.0  # exp() of more would overflow.


@kernel
def _boundary(core: Core, detector: Record) -> float:
    """The logarithm of the quantity over the product of powers."""
    units = core.units[detector.first_unit :]
    total = 0.0
    for index, term in enumerate(core.terms[detector.first_term : detector.end_term]):
        value = core.values[term.slot]
        units[index] = term.scale * log(value) if value > 0 and isfinite(value) else nan
        total += units[index]
    return total


@kernel
def _apply(core: Core, layer: Record) -> None:
    inputs = core.units[layer.reads : layer.writes]
    outputs = core.units[layer.writes : layer.writes + layer.width]
    weights = core.weights[layer.weights :]
    for unit in range(len(outputs)):
        outputs[unit] = weights[unit]
    for value in inputs:  # With units innermost, the loop vectorises and no sum changes order.
        weights = weights[len(outputs) :]
        for unit in range(len(outputs)):
            outputs[unit] += weights[unit] * value


@kernel
def _perceptron(core: Core, detector: Record) -> float:
    """The logarithm of the sigmoid output. Windsor, equation 3."""
    units = core.units[detector.first_unit :]
    blind = False
    for index, term in enumerate(core.terms[detector.first_term : detector.end_term]):
        value = core.values[term.slot]
        blind |= not isfinite(value)
        units[index] = min(max((value - term.offset) * term.scale, CLIP_LOW), CLIP_HIGH)
    if blind:
        return nan
    layers = core.layers[detector.first_layer : detector.end_layer]
    for layer in layers[:-1]:
        _apply(core, layer)
        hidden = core.units[layer.writes : layer.writes + layer.width]
        for unit, total in enumerate(hidden):
            hidden[unit] = (
                max(total, 0.0) if detector.relu else 1 / (1 + exp(min(-total, MAX_EXPONENT)))
            )
    _apply(core, layers[-1])
    logit: float = core.units[layers[-1].writes]
    return min(logit, 0.0) - log1p(exp(-abs(logit)))


@kernel
def evaluate(core: Core, detector: Record, evaluation: Record) -> None:
    """Fill in the score and the time to disruption, with NaN if an input is missing."""
    if detector.perceptron:
        log_output = _perceptron(core, detector)
        evaluation.time_to_disruption = -log_output * detector.time_constant  # Windsor, equation 1.
    else:
        log_output = _boundary(core, detector)
        evaluation.time_to_disruption = nan
    if isfinite(log_output):
        evaluation.score = exp(min(log_output - detector.log_threshold, MAX_EXPONENT))
    else:
        evaluation.score = evaluation.time_to_disruption = nan


@kernel
def attribute(core: Core, detector: Record, shares: Floats) -> None:
    """Leave each input's part in the last score where its term stands in `core.units`.

    For a boundary that is its term in the logarithm of the score. For a perceptron it is the
    gradient of the logit times the input's distance from the middle of its range.
    """
    start = detector.first_unit
    end = start + detector.end_term - detector.first_term
    if not detector.perceptron:
        for unit in range(start, end):
            shares[unit] = core.units[unit]
        return
    layers = core.layers[detector.first_layer : detector.end_layer]
    shares[layers[-1].writes] = 1.0
    for layer in layers[::-1]:
        weights = core.weights[layer.weights :]
        above = shares[layer.writes : layer.writes + layer.width]
        for unit in range(layer.reads, layer.writes):
            weights = weights[len(above) :]
            gradient = 0.0
            for index in range(len(above)):
                gradient += weights[index] * above[index]
            value = core.units[unit]
            if unit < end:
                shares[unit] = gradient * (value - 0.5)
            elif detector.relu:
                shares[unit] = gradient if value > 0 else 0.0
            else:
                shares[unit] = gradient * value * (1 - value)
