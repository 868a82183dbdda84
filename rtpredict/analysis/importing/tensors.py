"""Tensors whose elements are units of a classifier, each at one frame.

A graph is traced by running it on these. Arithmetic adds steps to the classifier. Reshaping only
moves elements about, and each keeps its frame. Arithmetic on several frames belongs to the latest
of them, and reads the others from memories. So what a graph does alike in every frame is one step.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rtpredict.analysis.freezing import StepList
from rtpredict.spec.model.steps import Array, check_size

# An element's code is its unit plus this times its frame. Frames count from 1; a constant has 0.
FRAME = 2**32
MAX_ELEMENTS = 1_000_000  # Of one tensor. Arithmetic on it takes some 300 bytes for each.


class Unsupported(ValueError):
    """The graph is valid, but the engine cannot run it."""


class NeedsWindow(Unsupported):
    """The graph cannot run through a whole shot, but it may run on the last few frames."""


class Trace(StepList):
    """The steps of a graph that is being traced, with what is known of their frames.

    If it `streams`, a recurrent layer runs on through the shot, and zeros that pad the first frame
    are taken for memories that are still empty. If not, the steps give just what the graph gives on
    its window of frames.
    """

    def __init__(self, inputs: int, streams: bool) -> None:
        super().__init__(inputs)
        self.streams = streams
        self.zero = self.constants(np.zeros(1))[0]
        self.slides = False  # True once a convolution or a recurrent layer has run along time.
        self.states = np.zeros(0, int)  # The memories that stand for the graph's further inputs.
        self._earlier: dict[tuple[int, int], int] = {}  # For a unit and a lag, its memory.
        self._first_frames: dict[int, int] = {}  # Of each step that reads earlier frames.

    def is_state(self, value: Any) -> bool:
        return isinstance(value, Tensor) and bool(np.isin(value.codes % FRAME, self.states).all())

    def _recall(self, units: list[int], lag: int) -> list[int]:
        """A new memory goes on from the longest that there is, so each frame is held once."""
        known = self._earlier
        if new := [unit for unit in dict.fromkeys(units) if (unit, lag) not in known]:
            held = next((n for n in range(lag, 0, -1) if all((u, n) in known for u in new)), 0)
            reads = np.array([known.get((unit, held), unit) for unit in new])
            made = self.counting("memory", reads, lag - held).tolist()
            known |= {(unit, lag): each for unit, each in zip(new, made, strict=True)}
        return [known[unit, lag] for unit in units]

    def add_lagged(self, add_step: Callable[[Array], Array], lagged: Array, first: int) -> Array:
        """Add a step on codes that hold lags in place of frames. It holds from frame `first` on."""
        lags, units = np.divmod(lagged, FRAME)
        for lag in np.unique(lags[lags > 0]).tolist():
            units[lags == lag] = self._recall(units[lags == lag].tolist(), lag)
        made = add_step(units)
        if lags.any():
            number = bisect_right(self.starts, made[0]) - 1
            self._first_frames[number] = max(self._first_frames.get(number, 1), first)
        return made

    def first_frame(self, unit: int) -> int:
        """The first frame in which this unit has what the graph would give."""
        return max([1, *(self._first_frames.get(number, 1) for number in self.needed(unit))])


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The distinct rows in the order in which they come, and where each row is among them."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, inverse = np.unique(whole, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return rows[first[order]], np.argsort(order)[inverse]


class _Rows(NamedTuple):
    """Rows of codes, less those that differ from another only in their frame."""

    lagged: Array  # Each code has its lag behind its row's frame, in place of its own frame.
    first: Array  # The first and the last frame in which each comes.
    last: Array
    places: Array  # For each row that was given, which of these it is, and its frame.
    frames: Array


def _by_lags(trace: Trace, rows: Array) -> _Rows:
    frames, units = np.divmod(rows, FRAME)
    latest = frames.max(axis=1, keepdims=True)
    lagged = units + np.where(frames > 0, latest - frames, 0) * FRAME
    padded = np.flatnonzero((rows == trace.zero).any(axis=1) & (latest[:, 0] > 0))
    if trace.streams and len(padded):  # Is it a later row, whose start lies before the first frame?
        for later in _distinct(lagged[latest[:, 0] == latest.max()])[0]:
            empty = (rows[padded] == trace.zero) & (later // FRAME >= latest[padded])
            lagged[padded[(empty | (lagged[padded] == later)).all(axis=1)]] = later
    lagged, places = _distinct(lagged)
    first, last = np.full(len(lagged), FRAME), np.zeros(len(lagged), int)
    np.minimum.at(first, places, latest[:, 0])
    np.maximum.at(last, places, latest[:, 0])
    return _Rows(lagged, first, last, places, latest)


@dataclass(frozen=True, eq=False)
class Tensor:
    steps: Trace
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
        values, places = _distinct((np.asarray(other, np.float64) + 0.0).reshape(-1, 1))
        return self.steps.constants(values.ravel())[places].reshape(np.shape(other))

    def by_rows(self, add_step: Callable[[Array], Array]) -> "Tensor":
        """Replace each row along the last axis with the units that `add_step` makes of it."""
        rows = _by_lags(self.steps, self.codes.reshape(-1, self.shape[-1]))
        made = [self.steps.add_lagged(add_step, *each) for each in zip(*rows[:2], strict=True)]
        check_size(len(rows.places) * len(made[0]), MAX_ELEMENTS, "values in a tensor")
        codes = np.array(made)[rows.places] + rows.frames * FRAME
        return self.having(codes.reshape(*self.shape[:-1], -1))

    def apply(self, kind: str, *others: "Tensor | Array | float") -> "Tensor":
        """A function of each element, or of each pair with another tensor's."""
        trace, operands = self.steps, np.broadcast_arrays(self.codes, *map(self.codes_of, others))
        check_size(operands[0].size, MAX_ELEMENTS, "values in a tensor")
        rows = _by_lags(trace, np.column_stack([operand.ravel() for operand in operands]))

        def add_step(units: Array) -> Array:
            made, rounds = trace.apply(kind, *units.T), self.rounds and self.single
            return trace.apply("float32", made) if rounds and kind != "float32" else made

        units, spans = np.zeros(len(rows.lagged), int), rows.first * FRAME + rows.last
        for span in np.unique(spans):  # The ends of a window may turn out not to be needed.
            units[spans == span] = trace.add_lagged(
                add_step, rows.lagged[spans == span], span // FRAME
            )
        codes = units[rows.places] + rows.frames[:, 0] * FRAME
        return self.having(codes.reshape(operands[0].shape))

    def _spans_frames(self) -> bool:
        return bool(np.ptp(self.codes // FRAME, axis=-1).any())

    def dense(self, weights: Array, biases: Array | float = 0.0) -> "Tensor":
        if len(weights) != self.shape[-1]:
            error = NeedsWindow if self._spans_frames() else ValueError
            raise error(f"{self.shape[-1]} values meet {len(weights)} rows of weights")
        made = self.by_rows(lambda row: self.steps.dense(row, weights, biases, self.single))
        return made.apply("float32") if self.rounds and self.single else made

    def choose(self, chosen: Any, other: Any) -> "Tensor":
        """`chosen` where this is 1, and `other` where it is 0. The one left out may be NaN."""
        return self.apply("gate", chosen) + (1 - self).apply("gate", other)

    def along(self, axis: int, function: Callable[["Tensor"], "Tensor"]) -> "Tensor":
        """Apply a function of the last axis to this axis."""
        made = function(self.having(np.moveaxis(self.codes, axis, -1)))
        return self.having(np.moveaxis(made.codes, -1, axis))

    def total(self, weight: float = 1.0) -> "Tensor":
        """This and `reduced` leave one element on the last axis."""
        if self._spans_frames():
            return self.reduced("add") * weight
        return self.dense(np.full((self.shape[-1], 1), weight))

    def reduced(self, kind: str) -> "Tensor":
        """By rounds of pairs. Over a window each round is one step, as all its pairs are alike."""
        if (count := self.shape[-1]) == 1:
            return self
        odd = count % 2
        rest = self[..., odd::2].apply(kind, self[..., odd + 1 :: 2]).reduced(kind)
        return rest.apply(kind, self[..., :1]) if odd else rest

    def softmax(self) -> "Tensor":
        powers = (self - self.reduced("maximum")).apply("exp")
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
