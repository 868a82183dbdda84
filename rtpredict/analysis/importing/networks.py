"""The ONNX operators of dense networks, each as a function of tensors.

A function takes the node's inputs in order, and its attributes by name. An input is a `Tensor`, an
array if it is a constant, or None if it is left out.
"""

from collections.abc import Callable
from functools import partial, reduce
from math import inf, pi, sqrt
from typing import Any

import numpy as np
from onnx import TensorProto

from rtpredict.analysis.importing.tensors import Tensor, Unsupported
from rtpredict.spec.model.steps import Array

Value = Any  # A Tensor or an array.
NO_ATTENTION = "it multiplies two tensors of the inputs, as attention does, which is not supported"


def constant(value: Value, what: str) -> Array:
    if isinstance(value, Tensor):
        raise Unsupported(f"its {what} must be constant, and not depend on the inputs")
    return np.asarray(value, np.float64)


def _as_tensors(*values: Value) -> list[Tensor]:
    known = next(value for value in values if isinstance(value, Tensor))
    return [known.having(known.codes_of(value)) for value in values]


def _pairwise(kind: str, *values: Value) -> Tensor:
    return reduce(lambda left, right: left.apply(kind, right), _as_tensors(*values))


def _matmul(left: Value, right: Value) -> Tensor:
    if isinstance(left, Tensor) and isinstance(right, Tensor):
        raise Unsupported(NO_ATTENTION)
    on_left = not isinstance(left, Tensor)
    x: Tensor = right if on_left else left
    weights = constant(left if on_left else right, "weights")
    axis = -2 if on_left and len(x.shape) > 1 else -1
    if weights.ndim == 1:
        return x.having(x.along(axis, lambda x: x.dense(weights[:, None])).codes.squeeze(axis))
    matrix = weights.reshape(weights.shape[-2:])
    return x.along(axis, lambda x: x.dense(matrix.T if on_left else matrix))


def _gemm(
    x: Value,
    weights: Value,
    biases: Value = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    weights = constant(weights, "weights")
    x, weights = x.having(x.codes.T) if transA else x, alpha * (weights.T if transB else weights)
    if isinstance(biases, Tensor) or np.size(biases) > weights.shape[1]:
        made: Tensor = x.dense(weights) + beta * biases
    else:
        made = x.dense(weights, 0.0 if biases is None else beta * np.ravel(biases))
    return made


def _clip(x: Tensor, low: Value = None, high: Value = None, **limits: float) -> Tensor:
    for kind, limit in ("maximum", limits.get("min", low)), ("minimum", limits.get("max", high)):
        x = x if limit is None else x.apply(kind, limit)
    return x


def _leaky_relu(x: Tensor, alpha: Value = 0.01) -> Tensor:
    return x.apply("relu") + x.apply("minimum", 0.0).apply("multiply", alpha)


def _elu(x: Tensor, alpha: float = 1.0, width: float = 1.0) -> Tensor:
    return x.apply("relu") + ((x.apply("minimum", 0.0) / width).apply("exp") - 1) * alpha


def _hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return _clip(x * alpha + beta, 0.0, 1.0)


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return x * ((x + x * x * x * 0.044715) * (2 * sqrt(2 / pi))).apply("sigmoid")
    return x * ((x / sqrt(2)).apply("erf") + 1) * 0.5


def _log_softmax(x: Tensor) -> Tensor:
    shifted = x - x.reduced("maximum")
    return shifted - shifted.apply("exp").total().apply("log")


def _batch_normalization(
    x: Tensor, *numbers: Value, epsilon: float = 1e-5, training_mode: int = 0, **_: Any
) -> Tensor:
    if training_mode:
        raise Unsupported("it is in training mode; call `eval()` on the model before the export")
    scale, bias, mean, variance = (constant(each, "statistics") for each in numbers)
    return x.along(1, lambda x: (x - mean) * (scale / np.sqrt(variance + epsilon)) + bias)


def _layer_normalization(
    x: Tensor, scale: Value, bias: Value = None, *, axis: int = -1, epsilon: float = 1e-5, **_: Any
) -> Tensor:
    rows = x.having(x.codes.reshape(*x.shape[:axis], -1))
    centred = rows - rows.total(1 / rows.shape[-1])
    spread = ((centred * centred).total(1 / rows.shape[-1]) + epsilon).apply("sqrt")
    scaled: Tensor = x.having((centred / spread).codes.reshape(x.shape)) * scale
    return scaled if bias is None else scaled.apply("add", bias)


def _reduce(
    function: Callable[[Tensor], Tensor],
    x: Tensor,
    axes: Value = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    if axes is None or not np.size(axes):
        axes = [] if noop_with_empty_axes else range(len(x.shape))
    axes = tuple(map(int, np.ravel(axes)))
    for axis in axes:
        x = x.along(axis, function)
    return x if keepdims else x.having(x.codes.squeeze(axes))


def _where(condition: Value, chosen: Value, other: Value) -> Tensor:
    if isinstance(condition, Tensor):
        return condition.choose(chosen, other)
    first, second = _as_tensors(chosen, other)
    return first.having(np.where(condition, first.codes, second.codes))


def _at_least(left: Value, right: Value) -> Tensor:
    return _pairwise("above", left, right) + _pairwise("equal", left, right)


def _is_infinite(x: Tensor, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return x.apply("equal", -inf) * detect_negative + x.apply("equal", inf) * detect_positive


def _place_of(
    kind: str, x: Tensor, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    """Where the maximum or the minimum is."""

    def place(x: Tensor) -> Tensor:
        missed = (1 - x.apply("equal", x.reduced(kind))) * x.shape[-1]
        if select_last_index:
            return (np.arange(x.shape[-1]) - missed).reduced("maximum")
        return (missed + np.arange(x.shape[-1])).reduced("minimum")

    return _reduce(place, x, axis, keepdims)


def look_up(table: Array, places: Tensor) -> Tensor:
    """The entries of a constant table, as isotonic calibration takes them."""
    if table.ndim != 1:
        raise Unsupported("what it picks depends on the inputs, and is not from a plain table")
    return places[..., None].apply("equal", np.arange(len(table))).dense(table[:, None])[..., 0]


def _cast(x: Tensor, to: int, **_: Any) -> Tensor:
    if to == TensorProto.BOOL:
        return 1 - x.apply("equal", 0.0)
    if to not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise Unsupported(
            f"it casts to {TensorProto.DataType.Name(to)}; keep to float32 or float64"
        )
    single = to == TensorProto.FLOAT
    rounded = x.apply("float32") if single and not x.single else x
    return Tensor(x.steps, rounded.codes, single)


def _dropout(x: Tensor, _ratio: Value = None, training_mode: Value = False, **_: Any) -> Tensor:
    if training_mode:
        raise Unsupported("it is in training mode; call `eval()` on the model before the export")
    return x


_FUNCTIONS = ("Sigmoid", "Relu", "Tanh", "Exp", "Log", "Sqrt", "Erf", "Softplus")
_PAIRS = {
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Pow": "power",
    "Min": "minimum",
    "Max": "maximum",
    "Greater": "above",
    "Equal": "equal",
    "And": "multiply",
    "Or": "maximum",
}
_REDUCTIONS = {"ReduceProd": "multiply", "ReduceMax": "maximum", "ReduceMin": "minimum"}

OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: partial(Tensor.apply, kind=name.lower()) for name in _FUNCTIONS},
    **{name: partial(_pairwise, kind) for name, kind in _PAIRS.items()},
    "Less": lambda left, right: _pairwise("above", right, left),
    "GreaterOrEqual": _at_least,
    "LessOrEqual": lambda left, right: _at_least(right, left),
    "Not": lambda x: 1 - x,
    "Xor": lambda left, right: 1 - _pairwise("equal", left, right),
    "IsNaN": lambda x: 1 - x.apply("equal", x),
    "IsInf": _is_infinite,
    "ArgMax": partial(_place_of, "maximum"),
    "ArgMin": partial(_place_of, "minimum"),
    "Mean": lambda *values: _pairwise("add", *values) / len(values),
    "Neg": lambda x: x * -1,
    "Abs": abs,
    "Sign": lambda x: _pairwise("greater", x, 0.0) - _pairwise("greater", 0.0, x),
    "Reciprocal": lambda x: _pairwise("divide", 1.0, x),
    "Where": _where,
    "Cast": _cast,
    "Dropout": _dropout,
    "MatMul": _matmul,
    "Gemm": _gemm,
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "ReduceSum": partial(_reduce, Tensor.total),
    "ReduceMean": partial(_reduce, lambda x: x.total(1 / x.shape[-1])),
    **{
        name: partial(_reduce, partial(Tensor.reduced, kind=kind))
        for name, kind in _REDUCTIONS.items()
    },
    "Clip": _clip,
    "LeakyRelu": _leaky_relu,
    "PRelu": _leaky_relu,
    "Elu": _elu,
    "Celu": lambda x, alpha=1.0: _elu(x, alpha, alpha),
    "Selu": lambda x, alpha=1.67326319217681885, gamma=1.05070102214813232: _elu(x, alpha) * gamma,
    "Gelu": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "Swish": lambda x, alpha=1.0: x * (x * alpha).apply("sigmoid"),
    "Mish": lambda x: x * x.apply("softplus").apply("tanh"),
    "Softsign": lambda x: x / (abs(x) + 1),
    "Softmax": lambda x, axis=-1: x.along(axis, Tensor.softmax),
    "LogSoftmax": lambda x, axis=-1: x.along(axis, _log_softmax),
}
