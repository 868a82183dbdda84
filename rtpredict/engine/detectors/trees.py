"""The operator that sums the leaves of an ensemble of trees.

A walk down one tree waits for memory at every level, so several trees are walked side by side,
with no branch that depends on the inputs. A leaf leads to itself.

Inputs and splits are compared as keys, which is quicker than comparing floats. A key is an
integer in the same order as its float. The arrays hold its bits in a float's place.
"""

from math import isnan, nan
from typing import Any

import numpy as np

from rtpredict.engine.detectors.graph import large_operator
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Integers
from rtpredict.engine.records import Record
from rtpredict.spec.model.steps import LEAF, MAX_TREE_INPUTS, Step, first_children
from rtpredict.spec.shot import Floats

LANES = 8  # Trees that are walked together. The processor has registers for no more.
SHALLOW = 8  # Levels. Below these, it pays to look whether every walk has ended.
GROUP = 1 + 2 * LANES  # Integers: their depth, their roots, and their places in the sum.
FEATURE_BITS = MAX_TREE_INPUTS.bit_length()
LOWEST_KEY = -0.0  # Its bits are those of the lowest integer.


@kernel
def _key(value: Any) -> Any:
    bits = np.float64(abs(value)).view(np.int64)
    return np.int64(bits * (1 - 2 * (value < 0))).view(np.float64)


@kernel
def _child(node: Any, keys: Floats, values: Floats, links: Integers) -> Any:
    link = np.uint32(links[np.uint32(node)])  # Numba tests a signed index for being negative.
    key, split = np.float64(keys[link & MAX_TREE_INPUTS]), np.float64(values[np.uint32(node)])
    return (link >> FEATURE_BITS) + (key.view(np.int64) > split.view(np.int64))


@large_operator
def trees(inputs: Floats, outputs: Floats, values: Floats, links: Integers, _: Record) -> None:
    """The outputs are the sum, the keys of the inputs and of the leaves, and each tree's leaf.

    The integers are a link for each node, and then the groups.
    """
    keys, leaves, total = outputs[1:], outputs[len(inputs) + 2 :], np.float32(0)
    for index, value in enumerate(inputs):
        keys[index] = _key(value)
        if isnan(value):
            total = np.float32(nan)
    keys[len(inputs)] = LOWEST_KEY
    for start in range(len(values), len(links), GROUP):
        group = links[start:]
        a, b, c, d = group[1], group[2], group[3], group[4]
        e, f, g, h = group[5], group[6], group[7], group[8]
        before = -1
        for level in range(group[0]):
            a, b = _child(a, keys, values, links), _child(b, keys, values, links)
            c, d = _child(c, keys, values, links), _child(d, keys, values, links)
            e, f = _child(e, keys, values, links), _child(f, keys, values, links)
            g, h = _child(g, keys, values, links), _child(h, keys, values, links)
            if level >= SHALLOW:
                if a + b + c + d + e + f + g + h == before:  # A step down leads to a later node.
                    break
                before = a + b + c + d + e + f + g + h
        reached = a, b, c, d, e, f, g, h
        for lane in range(LANES):
            leaves[np.uint32(group[1 + LANES + lane])] = values[np.uint32(reached[lane])]
    for leaf in leaves:  # In float32 and in order, so that it rounds as ONNX Runtime's sum does.
        total += np.float32(leaf)
    outputs[0] = total


def _depths(roots: Integers, children: Integers) -> Integers:
    """A tree's nodes are in the order of their levels, so its levels are ranges of them."""
    depths, starts, ends = np.zeros_like(roots), roots, np.append(roots[1:], len(children))
    while (deeper := children[starts] < ends).any():
        depths += deeper
        starts = np.where(deeper, children[starts], starts)
    return depths


def arrays(step: Step) -> tuple[int, Floats, Integers]:
    """How many outputs the operator has, and its weights and integers."""
    children, is_leaf = first_children(step), step.features == LEAF
    targets = np.where(is_leaf, np.arange(len(children), dtype=np.int32), children)
    links = targets << FEATURE_BITS | np.where(is_leaf, len(step.reads), step.features)
    values = step.numbers.astype(np.float64)
    roots = (np.cumsum(step.sizes) - step.sizes).astype(np.int32)
    depths = _depths(roots, children)
    # Trees of a similar depth go together. Lanes that are left over walk the last tree again.
    order = np.argsort(-depths, stable=True)
    order = np.pad(order, (0, -len(order) % LANES), "edge").reshape(-1, LANES)
    groups = np.column_stack([depths[order[:, 0]], roots[order], order])
    integers = np.concatenate([links, groups.ravel()], dtype=np.int32)
    return len(step.reads) + 2 + len(roots), np.where(is_leaf, values, _key(values)), integers
