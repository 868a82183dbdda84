"""Small classifiers of each form, on the simulator's signals."""

import numpy as np

from rtpredict.analysis.freezing import Nodes, StepList, freeze
from rtpredict.spec.model import Limit
from rtpredict.spec.model.steps import LEAF

INPUTS = ("q95", "li", "beta_n", "locked_mode")


def classifier(steps, probability, inputs=INPUTS, threshold=0.5):
    origin = {"source": "Made up for a test.", "simulated": False}
    found = steps.leading_to(probability[0])
    return freeze(found, inputs, "test", description="", origin=origin, threshold=threshold)


def full_trees(count, depth, features, splits, leaves):
    """Each function is given how many values to return."""
    size = 2 ** (depth + 1) - 1
    within, roots = np.tile(np.arange(size), count), np.arange(count) * size
    is_leaf, first = within >= size // 2, np.repeat(roots, size) + 2 * within + 1
    chosen = np.where(is_leaf, LEAF, features(len(within)))
    values = np.where(is_leaf, leaves(within), splits(chosen)).astype(np.float32)
    return Nodes(roots, chosen, values, first, first + 1)


def forest(count=11, depth=3):
    """Its probability grows with the locked mode, and is 0 while that is below 0.1."""
    random, steps = np.random.default_rng(0), StepList(len(INPUTS))
    nodes = full_trees(
        count,
        depth,
        lambda size: np.full(size, INPUTS.index("locked_mode")),
        lambda features: random.uniform(0.1, 0.4, len(features)),
        lambda within: (within > 2**depth - 1) / count,
    )
    return classifier(steps, steps.trees(steps.apply("float32", steps.inputs), nodes))


def network():
    steps = StepList(len(INPUTS))
    hidden = steps.apply("tanh", steps.dense(steps.inputs, np.array([[0.01], [0.1], [0.1], [3]])))
    return classifier(steps, steps.apply("sigmoid", steps.dense(hidden, np.array([[20.0]]), -16)))


def recurrent(inputs=INPUTS, gain=4.0):
    """Its probability is a leaky sum of its last input."""
    steps = StepList(len(inputs))
    memory = steps.memory(1)
    weights = np.array([[gain], [0.5]])
    total = steps.dense(np.append(steps.inputs[-1], memory), weights)
    steps.remember(memory, total)
    return classifier(steps, steps.dense(total, np.array([[0.25]])), inputs)


def mode_limit():
    return Limit(format_version=2, kind="limit", quantity="locked_mode", above=0.2, duration=0.02)


EVERY_KIND = {"forest": forest, "network": network, "recurrent": recurrent, "limit": mode_limit}
