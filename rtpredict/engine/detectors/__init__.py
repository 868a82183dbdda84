"""A detector is inputs, operators and an output.

Each kind of model has a module of its name here. Its `build(graph, detector)` adds the operators
that compute the score. It may also have `further_inputs(detector)`, which names quantities to put
after the model's own inputs.
"""

from importlib import import_module
from math import isfinite, nan

from rtpredict.engine.detectors.graph import LAYER, OPERATORS
from rtpredict.engine.detectors.layers import layer
from rtpredict.engine.jit import generated, kernel, span
from rtpredict.engine.program import Program
from rtpredict.engine.records import Record
from rtpredict.engine.state import State
from rtpredict.spec.model import KINDS

MODULES = {kind: import_module(f"{__name__}.{kind}") for kind in KINDS}

_NAMES = [operator.__name__.strip("_") for operator in OPERATORS]
_apply = generated(
    "apply",
    ["def apply(code, inputs, outputs, weights, integers, result):"]
    + [
        f"    if code == OPERATOR_{name.upper()}: "
        f"return {name}(inputs, outputs, weights, integers, result)"
        for name in _NAMES[LAYER + 1 :]
    ],
    dict(zip(_NAMES, OPERATORS, strict=True))
    | {f"OPERATOR_{name.upper()}": code for code, name in enumerate(_NAMES)},
)


@kernel
def evaluate(program: Program, state: State, detector: Record, result: Record, time: float) -> None:
    """Fill in the result, with NaN if an input is missing."""
    activations, complete = state.activations, True
    for index in range(detector.inputs):
        value = state.values[program.integers[detector.first_slot + index]]
        activations[detector.first_activation + index] = value
        complete &= isfinite(value)
    result.time = time
    result.score = result.time_to_disruption = result.density_limit = nan
    if not complete:
        result.evaluations = 0
        return
    for step in span(program.operators, detector.first_operator, detector.end_operator):
        inputs = span(activations, step.first_input, step.end_input)
        outputs = span(activations, step.first_output, step.end_output)
        integers = span(program.integers, step.first_integer, step.end_integer)
        if step.code == LAYER:
            singles = span(program.singles, step.first_weight, step.end_weight)
            layer(inputs, outputs, singles, integers, state.sums)
        else:
            weights = span(program.weights, step.first_weight, step.end_weight)
            _apply(step.code, inputs, outputs, weights, integers, result)
    result.evaluations += 1
