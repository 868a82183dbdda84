"""Inputs that exercise a classifier, found from its own weights.

On inputs of the wrong size a model gives one probability for them all, and a proof would show
nothing. So each input is followed through its scaling to the trees or the layer that first use it.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rtpredict.spec.model.steps import Array, Step

Inverse = Callable[[Array], Array]  # From a unit's values back to those of its input.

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
    spread = random.choice([0.3, 1.0, 3.0], (count, 1))
    values: Array = (centre + spread * random.standard_normal((count, len(sizes)))) / sizes
    return values


def exercising(steps: Sequence[Step], inputs: int, count: int) -> Array:
    """`count` rows of inputs. They are the same at every call."""
    random = np.random.default_rng(0)
    origins: dict[int, tuple[int, Inverse]] = {n: (n, np.asarray) for n in range(inputs)}
    constants: dict[int, float] = {}
    columns: dict[int, Array] = {}
    first = inputs
    for step in steps:
        units, wanted = range(first, first + step.width), {}
        first += step.width
        if step.kind == "dense" and not step.reads.size:
            constants |= dict(zip(units, step.numbers[0].tolist(), strict=True))
        elif step.kind in _UNDO:
            for unit, pair in zip(units, np.atleast_2d(step.reads).T.tolist(), strict=True):
                if pair[0] in constants and step.kind in ("add", "multiply"):
                    pair.reverse()
                if pair[0] in origins and (len(pair) == 1 or pair[1] in constants):
                    column, earlier = origins[pair[0]]
                    constant = constants.get(pair[-1], 0.0)
                    origins[unit] = column, partial(_undone, earlier, step.kind, constant)
        elif step.kind == "trees":
            for feature, unit in enumerate(step.reads.tolist()):
                if (splits := step.numbers[step.features == feature]).size:
                    wanted[unit] = _near_splits(splits, count, random)
        elif step.kind == "dense" and origins.keys() & step.reads.tolist():
            values = _for_layer(step.numbers, count, random).T
            wanted = dict(zip(step.reads.tolist(), values, strict=True))
        for unit in wanted.keys() & origins.keys():
            column, inverse = origins[unit]
            with np.errstate(all="ignore"):
                columns.setdefault(column, inverse(wanted[unit]))
    others = random.lognormal(size=(inputs, count))
    rows = np.column_stack([columns.get(column, others[column]) for column in range(inputs)])
    return np.where(abs(rows) < 1e29, rows, others.T)  # The engine takes no larger sample.
