"""Tensors whose elements are units of a classifier, each at one frame.

A graph is traced by running it on these. Arithmetic adds steps to the classifier. Reshaping only
moves elements about, and each keeps its frame, so a graph that mixes frames is found out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rtpredict.analysis.freezing import StepList
from rtpredict.spec.model.steps import Array

# An element's code is its unit plus this times its frame. Frames count from 1; a constant has 0.
FRAME = 2**32


class Unsupported(ValueError):
    """The graph is valid, but the engine cannot run it."""


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The distinct rows in the order in which they come, and where each row is among them."""
    _, first, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return rows[first[order]], np.argsort(order)[inverse.ravel()]


def _frames_of(rows: Array) -> Array:
    """The one frame that the elements of each row are from."""
    if (rows < 0).any():
        raise Unsupported("it reads a second input, which can only be a GRU's or an LSTM's state")
    frames = rows // FRAME
    latest: Array = frames.max(axis=1, keepdims=True)
    if ((frames != latest) & (frames != 0)).any():
        raise Unsupported(
            "it mixes several frames, so it looks ahead or needs a window of them. Only a one-way "
            "GRU or LSTM may carry anything from one frame to the next"
        )
    return latest


@dataclass(frozen=True, eq=False)
class Tensor:
    steps: StepList
    codes: Array
    single: bool  # True if the graph holds it in float32.
    rounds: bool = False  # True to round each result as float32 does, which a tree's inputs need.

    __array_ufunc__ = None  # So `array + tensor` comes to `__radd__`.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.codes.shape)

    def having(self, codes: Array) -> "Tensor":
        return replace(self, codes=np.asarray(codes))

    def __getitem__(self, index: Any) -> "Tensor":
        return self.having(self.codes[index])

    def codes_of(self, other: "Tensor | Array | float") -> Array:
        """Constants become units too."""
        if isinstance(other, Tensor):
            return other.codes
        values, places = _distinct(np.asarray(other, np.float64).reshape(-1, 1))
        return self.steps.constants(values.ravel())[places].reshape(np.shape(other))

    def by_rows(self, add_step: Callable[[Array], Array]) -> "Tensor":
        """Replace each row along the last axis with the units that `add_step` makes of it."""
        rows = self.codes.reshape(-1, self.shape[-1])
        frames = _frames_of(rows)
        units, places = _distinct(rows % FRAME)
        made = np.array([add_step(row) for row in units])[places] + frames * FRAME
        return self.having(made.reshape(*self.shape[:-1], -1))

    def apply(self, kind: str, *others: "Tensor | Array | float") -> "Tensor":
        """A function of each element, or of each pair with another tensor's."""
        operands = np.broadcast_arrays(self.codes, *map(self.codes_of, others))
        rows = np.column_stack([operand.ravel() for operand in operands])
        frames = _frames_of(rows)[:, 0]
        units, places = _distinct(rows % FRAME)
        made = self.steps.apply(kind, *units.T)
        if self.rounds and self.single and kind != "float32":
            made = self.steps.apply("float32", made)
        return self.having((made[places] + frames * FRAME).reshape(operands[0].shape))

    def dense(self, weights: Array, biases: Array | float = 0.0) -> "Tensor":
        if len(weights) != self.shape[-1]:
            raise ValueError(f"{self.shape[-1]} values meet {len(weights)} rows of weights")
        made = self.by_rows(lambda row: self.steps.dense(row, weights, biases))
        return made.apply("float32") if self.rounds and self.single else made

    def along(self, axis: int, function: Callable[["Tensor"], "Tensor"]) -> "Tensor":
        """Apply a function of the last axis to this axis."""
        made = function(self.having(np.moveaxis(self.codes, axis, -1)))
        return self.having(np.moveaxis(made.codes, -1, axis))

    def total(self, weight: float = 1.0) -> "Tensor":
        """This and `greatest` reduce the last axis to one element."""
        return self.dense(np.full((self.shape[-1], 1), weight))

    def greatest(self) -> "Tensor":
        if (half := (self.shape[-1] + 1) // 2) == self.shape[-1]:
            return self
        return self[..., :half].apply("maximum", self[..., -half:]).greatest()

    def softmax(self) -> "Tensor":
        powers = (self - self.greatest()).apply("exp")
        return powers / powers.total()

    def joined(self, *others: "Tensor") -> "Tensor":
        return self.having(np.concatenate([part.codes for part in (self, *others)], axis=-1))

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("subtract", other)

    def __rsub__(self, other: Any) -> "Tensor":
        return self.having(self.codes_of(other)) - self

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("multiply", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.apply("divide", other)

    def __abs__(self) -> "Tensor":
        return self.apply("maximum", self * -1)

    __radd__, __rmul__ = __add__, __mul__
