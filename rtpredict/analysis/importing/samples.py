"""Inputs that exercise a classifier, found from its own weights.

On inputs of the wrong size a model gives one probability for them all, and a proof would show
nothing. So each input is followed through its scaling to the trees or the layer that first use it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rtpredict.spec.model.steps import Array, Step

Inverse = Callable[[Array], Array]  # From a unit's values back to those of its input.
SCALED = np.array([-5.0, 5.0])  # A scaler that centres an input is meant to leave it within these.


class _Origin(NamedTuple):
    """The input of which a unit is a function."""

    column: int
    inverse: Inverse
    centred: bool  # True if a constant is added on the way, after any logarithm or root.


_UNDO: dict[str, Callable[[Array, float], Array]] = {
    "add": lambda y, constant: y - constant,
    "subtract": lambda y, constant: y + constant,
    "multiply": lambda y, constant: y / constant,
    "divide": lambda y, constant: y * constant,
    "log": lambda y, _: np.exp(y),
    "sqrt": lambda y, _: y * y,
    **dict.fromkeys(("float32", "minimum", "maximum"), lambda y, _: y),
}


def _undone(earlier: Inverse, kind: str, constant: float, values: Array) -> Array:
    return earlier(_UNDO[kind](values, constant))


def _near_splits(values: Array, count: int, random: np.random.Generator) -> Array:
    """Half lie between the splits. The others are on one, or the next number either side."""
    first, second = random.choice(values, (2, count)).astype(np.float64)
    between = first + (second - first + 0.1 * first) * random.uniform(-0.2, 1.2, count)
    single = first.astype(np.float32)
    on = np.nextafter(single, single + random.integers(-1, 2, count) * np.float32(1e30))
    return np.asarray(np.where(random.random(count) < 0.5, between, on))


def _for_layer(numbers: Array, count: int, random: np.random.Generator) -> Array:
    """Values round those at which the layer's units are 0, which move each unit by about 1."""
    biases, weights = numbers[0].astype(np.float64), numbers[1:].astype(np.float64)
    sizes = np.sqrt(np.mean(weights**2, axis=1))
    sizes = np.maximum(sizes, 1e-30) * np.sqrt(len(sizes))
    centre = np.linalg.lstsq((weights / sizes[:, None]).T, -biases, rcond=0.05)[0]
    spread = random.choice([0.3, 1.0, 3.0, 10.0], (count, 1), p=[0.3, 0.3, 0.3, 0.1])
    values: Array = (centre + spread * random.standard_normal((count, len(sizes)))) / sizes
    return values


def _first_uses(steps: Sequence[Step], inputs: int) -> Iterator[tuple[Step, dict[int, _Origin]]]:
    """The trees and layers that read scaled inputs, with the origins of those `reads`."""
    origins = {n: _Origin(n, np.asarray, False) for n in range(inputs)}
    constants: dict[int, float] = {}
    first = inputs
    for step in steps:
        units = range(first, first + step.width)
        first += step.width
        if step.kind == "dense" and not step.reads.size:
            constants |= dict(zip(units, step.numbers[0].tolist(), strict=True))
        elif step.kind in _UNDO:
            for unit, pair in zip(units, np.atleast_2d(step.reads).T.tolist(), strict=True):
                if pair[0] in constants and step.kind in ("add", "multiply"):
                    pair.reverse()
                if pair[0] in origins and (len(pair) == 1 or pair[1] in constants):
                    column, earlier, centred = origins[pair[0]]
                    constant = constants.get(pair[-1], 0.0)
                    centred &= step.kind not in ("log", "sqrt")
                    centred |= step.kind in ("add", "subtract") and constant != 0
                    inverse = partial(_undone, earlier, step.kind, constant)
                    origins[unit] = _Origin(column, inverse, centred)
        elif step.kind in ("trees", "dense"):
            read = {n: origins[x] for n, x in enumerate(step.reads.tolist()) if x in origins}
            yield from [(step, read)] if read else []


@np.errstate(all="ignore")
def expected_values(steps: Sequence[Step], inputs: int) -> dict[int, Array]:
    """For each input of which the model says so: its splits, or the span of its scaler."""
    found: dict[int, list[float]] = {}
    for step, origins in _first_uses(steps, inputs):
        for place, (column, inverse, centred) in origins.items():
            if step.kind == "trees":
                values = inverse(step.numbers[step.features == place].astype(np.float64))
            else:
                values = inverse(SCALED) if centred else np.array([-np.inf, np.inf])
            found.setdefault(column, []).extend([values.min(), values.max()] if values.size else [])
    return {column: np.array(ends) for column, ends in found.items() if ends}


@np.errstate(all="ignore")
def exercising(steps: Sequence[Step], inputs: int, count: int) -> Array:
    """`count` rows of inputs, of which the last fifth have zeros and negative values too."""
    random, columns = np.random.default_rng(0), dict[int, Array]()
    for step, origins in _first_uses(steps, inputs):
        new = {place: origin for place, origin in origins.items() if origin.column not in columns}
        layer = _for_layer(step.numbers, count, random) if new and step.kind == "dense" else None
        for place, (column, inverse, _) in new.items():
            if layer is not None:
                columns[column] = inverse(layer[:, place])
            elif (splits := step.numbers[step.features == place]).size:
                columns[column] = inverse(_near_splits(splits, count, random))
    others = random.lognormal(size=(inputs, count))
    rows = np.column_stack([columns.get(column, others[column]) for column in range(inputs)])
    rows = np.where(abs(rows) < 1e29, rows, others.T)  # The engine takes no larger sample.
    edges = rows[-count // 5 :]
    changed = random.random(edges.shape) < random.choice([1 / inputs, 0.5, 1], (len(edges), 1))
    edges *= np.where(changed, random.choice([0, 0, -1], edges.shape), 1)
    return np.asarray(rows + 0.0)  # Adding zero turns −0 into 0.
