"""The operator that sums the leaves of an ensemble of trees.

A walk down one tree waits for memory at every level, so several trees are walked side by side,
with no branch that depends on the inputs. A leaf leads to itself.
"""

from math import inf, isnan, nan

import numpy as np

from rtpredict.engine.detectors.graph import large_operator
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Integers
from rtpredict.engine.records import Record
from rtpredict.spec.model.steps import LEAF, MAX_TREE_INPUTS, Step, first_children
from rtpredict.spec.shot import Floats

LANES = 8  # Trees that are walked together. The processor has registers for no more.
FEATURE_BITS = MAX_TREE_INPUTS.bit_length()


@kernel
def _child(node: np.uint32, features: Floats, values: Floats, links: Integers) -> np.uint32:
    link = np.uint32(links[node])  # With an unsigned index, Numba adds no test for a negative one.
    above = features[link & MAX_TREE_INPUTS] > values[node]
    return np.uint32((link >> FEATURE_BITS) + above)


@large_operator
def trees(inputs: Floats, outputs: Floats, values: Floats, links: Integers, _: Record) -> None:
    """The first output is the sum. The others are a copy of the inputs, and −∞ for the leaves.

    The integers are a link for each node, and then for each group of trees its depth and roots.
    """
    x, total = outputs[1:], np.float32(0)
    for index, value in enumerate(inputs):
        x[index] = value
        if isnan(value):
            total = np.float32(nan)
    x[len(inputs)] = -inf
    for group in range(len(values), len(links), LANES + 1):
        roots = links[group + 1 :]
        a, b, c, d = (
            np.uint32(roots[0]),
            np.uint32(roots[1]),
            np.uint32(roots[2]),
            np.uint32(roots[3]),
        )
        e, f, g, h = (
            np.uint32(roots[4]),
            np.uint32(roots[5]),
            np.uint32(roots[6]),
            np.uint32(roots[7]),
        )
        for _level in range(links[group]):
            a, b = _child(a, x, values, links), _child(b, x, values, links)
            c, d = _child(c, x, values, links), _child(d, x, values, links)
            e, f = _child(e, x, values, links), _child(f, x, values, links)
            g, h = _child(g, x, values, links), _child(h, x, values, links)
        for leaf in (a, b, c, d, e, f, g, h):
            total += np.float32(values[leaf])
    outputs[0] = total


def _depths(roots: Integers, children: Integers) -> Integers:
    """A tree's nodes are in the order of their levels, so its levels are ranges of them."""
    depths, starts, ends = np.zeros_like(roots), roots, np.append(roots[1:], len(children))
    while (deeper := children[starts] < ends).any():
        depths += deeper
        starts = np.where(deeper, children[starts], starts)
    return depths


def arrays(step: Step) -> tuple[Floats, Integers]:
    """The weights and the integers of the operator."""
    children, nodes = first_children(step), len(step.features)
    roots = (np.cumsum(step.sizes) - step.sizes).astype(np.int32)
    # A last leaf of zero fills the lanes that have no tree.
    features = np.append(step.features, LEAF).astype(np.int32)
    leaves = features == LEAF
    targets = np.where(leaves, np.arange(nodes + 1, dtype=np.int32), np.append(children, 0))
    links = targets << FEATURE_BITS | np.where(leaves, len(step.reads), features)
    spare = (0, -len(roots) % LANES)
    depths = np.pad(_depths(roots, children), spare).reshape(-1, LANES).max(axis=1)
    groups = np.column_stack(
        [depths, np.pad(roots, spare, constant_values=nodes).reshape(-1, LANES)]
    )
    return np.append(step.numbers, 0.0), np.append(links, groups).astype(np.int32)
