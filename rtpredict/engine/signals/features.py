"""One kernel that computes any feature, and any operation in the formula of a derived input.

A missing value is NaN, and gives NaN.
"""

from math import isnan, log, nan, sqrt

from rtpredict.engine.jit import generated, kernel
from rtpredict.physics.formulas import FEATURES, Feature


def add(x: float, y: float) -> float:
    return x + y


def subtract(x: float, y: float) -> float:
    return x - y


def multiply(x: float, y: float) -> float:
    return x * y


def divide(x: float, y: float) -> float:
    return x / y


def power(x: float, y: float) -> float:
    return nan if isnan(x) or isnan(y) else float(x**y)


def minimum(x: float, y: float) -> float:
    return x if x < y or isnan(x) else y


def maximum(x: float, y: float) -> float:
    return x if x > y or isnan(x) else y


def magnitude(x: float) -> float:
    return abs(x)


def logarithm(x: float) -> float:
    return log(x) if x > 0 else nan


def square_root(x: float) -> float:
    return sqrt(x) if x >= 0 else nan


_OF_TWO, _OF_ONE = (
    (add, subtract, multiply, divide, power, minimum, maximum),
    (magnitude, logarithm, square_root),
)

# A feature's record holds an index into this.
FORMULAS = [
    *FEATURES.values(),
    *(Feature(operation, ("x", "y")) for operation in _OF_TWO),
    *(Feature(operation, ("x",)) for operation in _OF_ONE),
]
FORMULA_NAMES = [each.formula.__name__ for each in FORMULAS]


def _lines() -> list[str]:
    """A line for each, which calls it if `feature.formula` is its index, such as `FORMULA_ADD`."""
    lines = ["def derive(feature, values):"]
    for name, feature in zip(FORMULA_NAMES, FORMULAS, strict=True):
        arguments = (f"values[feature.arguments[{n}]]" for n in range(len(feature.arguments)))
        call = f"{name}({', '.join(arguments)})"
        lines.append(f"    if feature.formula == FORMULA_{name.upper()}: return {call}")
    return [*lines, "    return 0.0"]


derive = generated(
    "derive",
    _lines(),
    {each.formula.__name__: kernel(each.formula) for each in FORMULAS}
    | {f"FORMULA_{name.upper()}": index for index, name in enumerate(FORMULA_NAMES)},
)
