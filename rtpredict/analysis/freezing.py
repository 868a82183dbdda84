"""Builds the steps of a classifier, from another library's network or trees."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtpredict.spec.documents import validated
from rtpredict.spec.errors import InputError
from rtpredict.spec.model.classifier import Classifier, Weights
from rtpredict.spec.model.steps import (
    LEAF,
    MAX_NODES,
    MAX_PRODUCTS,
    MAX_STEPS,
    MAX_UNITS,
    Array,
    Step,
    check,
    check_size,
)

MAX_DEPTH = 1_000  # Of a tree. It also ends the walk through nodes that form a ring.
SLACK = 2  # Times the limits. A list may hold steps that the probability will not depend on.


class Nodes(NamedTuple):
    """Trees as most libraries hold them: arrays with an entry a node, in any order."""

    roots: Array
    features: Array  # LEAF for a leaf.
    values: Array  # Of a split or a leaf.
    not_above: Array  # The child for a feature that is at most the split's value.
    above: Array

    def by_levels(self) -> tuple[Array, Array]:
        """The nodes in the order of a step, and how many each tree has."""
        levels, trees, count = [self.roots], [np.arange(len(self.roots))], len(self.roots)
        while (splits := self.features[levels[-1]] != LEAF).any():
            parents = levels[-1][splits]
            levels.append(np.column_stack([self.not_above[parents], self.above[parents]]).ravel())
            trees.append(np.repeat(trees[-1][splits], 2))
            count += 2 * len(parents)
            check_size(count, MAX_NODES, "nodes or more")
            check_size(len(levels) - 1, MAX_DEPTH, "levels or more in a tree")
        tree = np.concatenate(trees)
        return np.concatenate(levels)[np.argsort(tree, stable=True)], np.bincount(tree)


def _compact(numbers: Array) -> Array:
    """In float32 if that loses nothing."""
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
    return single if np.array_equal(single, numbers) else numbers.astype(np.float64)


class StepList:
    """Each method that adds a step returns the numbers of its units. No step is added twice."""

    def __init__(self, inputs: int) -> None:
        self.inputs = np.arange(inputs)
        self.steps: list[Step] = []
        self.starts = [inputs]  # The first unit of each step, and then the count of all units.
        self._known: dict[object, Array] = {}  # The units of each step.
        self._numbers: dict[object, Array] = {}  # Of the dense steps, which share equal ones.
        self._products = 0

    def _add(self, step: Step, key: object = None) -> Array:
        if key in self._known:
            return self._known[key]
        self.steps.append(step)
        self.starts.append(self.starts[-1] + step.width)
        self._products += step.numbers.size * (step.kind == "dense")
        for count, limit, what in (
            (len(self.steps), MAX_STEPS, "steps"),
            (self.starts[-1], MAX_UNITS, "units"),
            (self._products, MAX_PRODUCTS, "multiplications in a frame"),
        ):
            if count > SLACK * limit:
                check_size(count, limit, f"or more {what}")
        units = np.arange(*self.starts[-2:])
        return units if key is None else self._known.setdefault(key, units)

    def apply(self, kind: str, *reads: Array) -> Array:
        """A function of each unit, or of each pair of units."""
        units = np.array(reads[0] if len(reads) == 1 else reads)
        return self._add(Step(kind, units), (kind, units.tobytes()))

    def dense(
        self, reads: Array, weights: Array, biases: Array | float = 0.0, single: bool = False
    ) -> Array:
        """`weights` has a row for each unit that is read. If `single`, it may run in float32."""
        numbers = np.vstack([np.broadcast_to(biases, weights.shape[1:]), weights], dtype=float)
        numbers = np.ascontiguousarray(_compact(numbers) if single else numbers)
        key = numbers.shape, hashlib.sha256(numbers.tobytes()).digest()
        shared = self._numbers.setdefault(key, numbers)
        return self._add(Step("dense", reads, shared), (key, reads.tobytes()))

    def constants(self, values: Array) -> Array:
        return self.dense(np.zeros(0, int), np.zeros((0, len(values))), values)

    def trees(self, reads: Array, nodes: Nodes) -> Array:
        order, sizes = nodes.by_levels()
        features = nodes.features[order].astype(np.int16)
        return self._add(Step("trees", reads, _compact(nodes.values[order]), features, sizes))

    def memory(self, width: int) -> Array:
        """Units that start at zero. `remember` says what they hold in the next frame."""
        return self._add(Step("memory", np.zeros(width, int)))

    def counting(self, kind: str, reads: Array, frames: int) -> Array:
        """A memory of these units, or a window, of so many frames."""
        return self._add(Step(kind, reads, np.array([frames])))

    def remember(self, memory: Array, units: Array) -> None:
        self.steps[self.starts.index(memory[0])].reads[:] = units

    def leading_to(self, probability: int) -> list[Step]:
        """The steps that this unit depends on, with units numbered anew so that it is last."""
        last = self.needed(probability)[-1:]
        if not last or self.starts[last[0] + 1] != probability + 1:
            probability = self.dense(np.array([probability]), np.ones((1, 1)))[0]
        kept = self.needed(probability)
        units = np.concatenate([self.inputs, *(np.arange(*self.starts[n : n + 2]) for n in kept)])
        steps = [self.steps[number] for number in kept]
        return [s._replace(reads=units.searchsorted(s.reads).astype(np.int32)) for s in steps]

    def needed(self, unit: int) -> list[int]:
        """The numbers of the steps that this unit depends on."""
        found: set[int] = set()
        waiting = [np.array([unit])]
        while waiting:
            makers = np.searchsorted(self.starts, waiting.pop().ravel(), "right") - 1
            new = set(makers[makers >= 0].tolist()) - found
            found |= new
            waiting += [self.steps[number].reads for number in new]
        return sorted(found)


def freeze(
    steps: Sequence[Step], inputs: Sequence[str], source: object, **fields: Any
) -> Classifier:
    """A classifier of these steps. An error names `source`."""
    try:
        check(steps, len(inputs))
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
    fields |= {"format_version": 3, "kind": "classifier", "inputs": list(inputs)}
    return validated(Classifier, fields | {"weights": Weights.of(steps, len(inputs))}, source)
