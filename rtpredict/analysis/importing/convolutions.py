"""ONNX's convolutions and pooling, along any axis: over past frames, or over a profile.

Each only lays out its patches as rows. Rows that differ just in their frame become one step, so a
convolution over time computes only its new column in each frame.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from rtpredict.analysis.importing import networks
from rtpredict.analysis.importing.networks import Value, constant
from rtpredict.analysis.importing.tensors import FRAME, MAX_ELEMENTS, NeedsWindow, Tensor
from rtpredict.spec.model.steps import Array, check_size

_PADDING, _BEYOND = -1, -2  # In place of a code. A pool's `ceil_mode` may run beyond the padding.


def _patches(
    x: Tensor,
    kernel_shape: Sequence[int],
    strides: Any = 1,
    dilations: Any = 1,
    pads: Any = 0,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Array:
    """The codes by batch, by each axis of the output, by place in the kernel, and by channel."""
    lengths, axes = np.array(x.shape[2:]), tuple(range(1, len(x.shape) - 1))
    strides, dilations = (np.broadcast_to(each, len(axes)) for each in (strides, dilations))
    before, after = np.broadcast_to(pads, 2 * len(axes)).reshape(2, -1)
    spans = (np.array(kernel_shape) - 1) * dilations + 1
    if auto_pad.startswith("SAME"):
        total = np.maximum((lengths - 1) // strides * strides + spans - lengths, 0)
        before = (total + (auto_pad == "SAME_LOWER")) // 2
        after = total - before
    room = lengths + before + after - spans
    counts = (room + (strides - 1) * ceil_mode) // strides + 1
    counts -= ceil_mode * ((counts - 1) * strides >= lengths + before)
    if (counts < 1).any():
        raise NeedsWindow(f"its kernel spans {spans.max()} places, and its input has fewer")
    places = max(prod(counts.tolist()) * prod(kernel_shape), prod((room + spans).tolist()))
    check_size(prod(x.shape[:2]) * places, 4 * MAX_ELEMENTS, "values in its patches")
    codes = np.moveaxis(x.codes, 1, -1)
    frames = codes // FRAME
    x.steps.slides |= any(np.ptp(frames, axis=axis).any() for axis in axes)
    beyond = np.maximum((counts - 1) * strides - room, 0)
    for code, ends in (_PADDING, (before, after)), (_BEYOND, (0 * beyond, beyond)):
        codes = np.pad(codes, [(0, 0), *zip(*ends, strict=True), (0, 0)], constant_values=code)
    view = np.lib.stride_tricks.sliding_window_view(codes, spans.tolist(), axes)
    view = view[:, *(slice(None, None, step) for step in (*strides, 1, *dilations))]
    return np.asarray(view).reshape(*view.shape[: len(x.shape)], -1).swapaxes(-1, -2)


def _zero_padded(x: Tensor, patches: Array) -> Tensor:
    return x.having(np.where(patches < 0, x.codes_of(0.0), patches))


def _conv(x: Tensor, weights: Value, biases: Value = None, group: int = 1, **given: Any) -> Tensor:
    weights = constant(weights, "weights")
    biases = np.zeros(len(weights)) if biases is None else constant(biases, "biases")
    patches = _zero_padded(x, _patches(x, **{"kernel_shape": weights.shape[2:]} | given)).codes
    parts = np.split(patches, group, -1), np.split(weights, group), np.split(biases, group)
    made = [
        x.having(rows.reshape(*rows.shape[:-2], -1)).dense(
            np.moveaxis(kernels, 1, -1).reshape(len(kernels), -1).T, own_biases
        )
        for rows, kernels, own_biases in zip(*parts, strict=True)
    ]
    return x.having(np.moveaxis(made[0].joined(*made[1:]).codes, -1, 1))


def _pooled(kind: str, patches: Tensor) -> Tensor:
    """It starts from the newest, so that every step on the way has a sample of this frame."""
    places = (patches[..., place, :] for place in reversed(range(patches.shape[-2])))
    pooled = reduce(lambda so_far, earlier: so_far.apply(kind, earlier), places)
    return pooled.having(np.moveaxis(pooled.codes, -1, 1))


def _max_pool(x: Tensor, **given: Any) -> Tensor:
    patches = _patches(x, **given)
    # Any value of a patch may stand for its padding, since a repeat changes no maximum.
    patches = np.where(patches < 0, patches.max(axis=-2, keepdims=True), patches)
    return _pooled("maximum", x.having(patches))


def _average_pool(x: Tensor, count_include_pad: int = 0, **given: Any) -> Tensor:
    patches = _patches(x, **given)
    counts: Array = (patches >= (_PADDING if count_include_pad else 0)).sum(axis=-2)
    return _pooled("add", _zero_padded(x, patches)).apply("divide", np.moveaxis(counts, -1, 1))


def _global(kind: str, x: Tensor) -> Any:
    return networks.OPERATORS[kind](x, range(2, len(x.shape)))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalMaxPool": partial(_global, "ReduceMax"),
    "GlobalAveragePool": partial(_global, "ReduceMean"),
}
