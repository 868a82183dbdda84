"""The operators that apply a function to each unit of a classifier, or to each pair of units.

The common functions have a loop of their own over units that lie side by side, which compilers
vectorise. Their exponential is plain arithmetic, so it gives the same bits under every libm.
"""

from math import erf, exp, isnan, log, log1p, nan, sqrt

import numpy as np

from rtpredict.engine.detectors.graph import large_operator
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Integers
from rtpredict.engine.records import Record
from rtpredict.spec.shot import Floats

CODES = (
    *("add", "subtract", "multiply", "divide", "float32", "above", "equal", "gate"),
    *("log", "sqrt", "erf", "softplus", "power", "minimum", "maximum", "greater"),
)
(ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOAT32, ABOVE, EQUAL, GATE) = range(8)
(LOG, SQRT, ERF, SOFTPLUS, POWER, MINIMUM, MAXIMUM, GREATER) = range(8, len(CODES))

SATURATED = 40.0  # Beyond this a sigmoid is within 10⁻¹⁷ of its limit.
OUT_OF_RANGE = 750.0  # Beyond this an exponential is 0 or infinite.


@kernel
def _function(code: int, x: float, y: float) -> float:
    """NaN stays NaN, so that a failed computation gives no score, unless the model tests for it."""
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
    if code == ABOVE:
        return 1.0 if x > y else 0.0
    if code == EQUAL:
        return 1.0 if x == y else 0.0
    if code == GATE:
        return y if x != 0 else 0.0
    if isnan(x) or isnan(y):
        return nan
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
    return 1.0 if x > y else 0.0


@large_operator
def elementwise(inputs: Floats, outputs: Floats, _: Floats, places: Integers, __: Record) -> None:
    """The integers are a function's code, and then where each output's two arguments are."""
    code = places[0]
    for unit in range(len(outputs)):
        x, y = inputs[np.uint32(places[2 * unit + 1])], inputs[np.uint32(places[2 * unit + 2])]
        outputs[unit] = _function(code, x, y)


@large_operator
def gather(inputs: Floats, outputs: Floats, _: Floats, places: Integers, __: Record) -> None:
    for unit in range(len(outputs)):
        outputs[unit] = inputs[np.uint32(places[unit])]


@large_operator
def arithmetic(inputs: Floats, outputs: Floats, _: Floats, given: Integers, __: Record) -> None:
    """The integers are ADD, SUBTRACT or MULTIPLY, and where each of the two arguments starts."""
    code, left, right = given[0], inputs[given[1] :], inputs[given[2] :]
    if code == MULTIPLY:
        for unit in range(len(outputs)):
            outputs[unit] = left[unit] * right[unit]
    else:
        sign = 1.0 if code == ADD else -1.0
        for unit in range(len(outputs)):
            outputs[unit] = left[unit] + sign * right[unit]


@kernel
def _within(x: float, limit: float) -> float:
    """Unlike `min` and `max`, this keeps NaN."""
    x = -limit if x < -limit else x
    return limit if x > limit else x


@kernel
def _ratio(x: float, squarings: int) -> tuple[float, float]:
    """A ratio that is e to the power x·2^squarings: Padé's of order 4, squared so many times."""
    square = x * x
    even = 1 + square * (3 / 28 + square * (1 / 1680))
    odd = x * (1 / 2 + square * (1 / 84))
    upper, lower = even + odd, even - odd
    for _ in range(squarings):
        upper, lower = upper * upper, lower * lower
    return upper, lower


@large_operator
def logistic(inputs: Floats, outputs: Floats, weights: Floats, _: Integers, __: Record) -> None:
    """A curve from the second weight up to 1, whose steepness is the first. It is good to 10⁻¹²."""
    steepness, floor = weights[0] / 16, weights[1]
    for unit in range(len(outputs)):
        upper, lower = _ratio(_within(inputs[unit], SATURATED) * steepness, 4)
        outputs[unit] = (upper + floor * lower) / (upper + lower)


@large_operator
def exponential(inputs: Floats, outputs: Floats, _: Floats, __: Integers, ___: Record) -> None:
    """It is good to 10⁻⁷ of its value at the ends of its range, and to 10⁻¹² up to ±200."""
    for unit in range(len(outputs)):
        upper, lower = _ratio(_within(inputs[unit], OUT_OF_RANGE) * (1 / 2048), 10)
        root = upper / lower
        outputs[unit] = root * root
