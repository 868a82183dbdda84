"""Windsor's network: scaled inputs, dense layers, and an output that predicts a time."""

from math import exp, isfinite, log1p

import numpy as np

from rtpredict.engine.detectors.graph import MAX_EXPONENT, Graph, operator
from rtpredict.engine.program import Integers
from rtpredict.engine.records import Record
from rtpredict.spec.model.perceptron import USUAL_CLIP, Perceptron
from rtpredict.spec.setup import Detector
from rtpredict.spec.shot import Floats


@operator
def scale(inputs: Floats, outputs: Floats, weights: Floats, _: Integers, __: Record) -> None:
    """The weights are an offset, a gain and the two limits to clip to, for each input."""
    for index, value in enumerate(inputs):
        scaled = (value - weights[4 * index]) * weights[4 * index + 1]
        outputs[index] = min(max(scaled, weights[4 * index + 2]), weights[4 * index + 3])


@operator
def dense(inputs: Floats, outputs: Floats, weights: Floats, _: Integers, __: Record) -> None:
    """The weights are the biases, and then those from each input in turn."""
    if len(outputs) == 1:  # The same sum, kept in a register.
        total = weights[0]
        for index, value in enumerate(inputs):
            total += weights[index + 1] * value
        outputs[0] = total
        return
    for unit in range(len(outputs)):
        outputs[unit] = weights[unit]
    for value in inputs:  # With units innermost, the loop vectorises and no sum changes order.
        weights = weights[len(outputs) :]
        for unit in range(len(outputs)):
            outputs[unit] += weights[unit] * value


@operator
def sigmoid(inputs: Floats, outputs: Floats, _: Floats, __: Integers, ___: Record) -> None:
    for unit, total in enumerate(inputs):
        outputs[unit] = 1 / (1 + exp(min(-total, MAX_EXPONENT)))


@operator
def relu(inputs: Floats, outputs: Floats, _: Floats, __: Integers, ___: Record) -> None:
    for unit, total in enumerate(inputs):
        outputs[unit] = 0.0 if total < 0 else total


@operator
def predict_time(logit: Floats, _: Floats, weights: Floats, __: Integers, result: Record) -> None:
    """The weights are the time constant, and the logarithm of the output at the threshold."""
    log_output = min(logit[0], 0.0) - log1p(exp(-abs(logit[0])))  # Windsor, equation 3.
    if isfinite(log_output):
        result.time_to_disruption = -log_output * weights[0]  # Windsor, equation 1.
        result.score = exp(min(log_output - weights[1], MAX_EXPONENT))


def build(graph: Graph, detector: Detector) -> None:
    model, time_constant = detector.model, detector.time_constant
    assert isinstance(model, Perceptron) and time_constant is not None
    scales = []
    for name in model.inputs:
        low, high = detector.ranges[name]
        scales.append((low, 1 / (high - low), *model.clips.get(name, USUAL_CLIP)))
    units = graph.add(scale, graph.inputs, len(scales), scales)
    for depth, layer in enumerate(model.layers, 1):
        weights = np.vstack([layer.biases, np.transpose(layer.weights)])
        units = graph.add(dense, units, len(layer.biases), weights)
        if depth < len(model.layers):
            units = graph.add(relu if model.activation == "relu" else sigmoid, units, len(units))
    graph.add(predict_time, units, 0, [time_constant, -detector.threshold / time_constant])
