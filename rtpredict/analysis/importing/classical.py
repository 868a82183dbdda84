"""The operators of ai.onnx.ml, which scikit-learn, XGBoost and LightGBM are exported to."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rtpredict.analysis.freezing import Nodes
from rtpredict.analysis.importing.tensors import Tensor, Unsupported
from rtpredict.spec.model.steps import LEAF, MAX_NODES, MAX_TREES, Array, check_size

_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT")  # In the order of their numbers.
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")


class _Leaves(NamedTuple):
    """Each entry adds a weight to a target, if a walk ends at its node."""

    nodes: Array
    targets: Array
    weights: Array


def _transformed(scores: Tensor, transform: str) -> Tensor:
    if transform not in _TRANSFORMS[:3]:
        raise Unsupported(f"its post_transform {transform} is not supported")
    if transform == "SOFTMAX":
        return scores.softmax()
    return scores.apply("sigmoid") if transform == "LOGISTIC" else scores


def _of_two_classes(score: Tensor, transform: str) -> Tensor:
    """With one score for two classes, it is the second's."""
    chance = _transformed(score, transform)
    return (1 - chance).joined(chance)


def _numbers(attributes: dict[str, Any], name: str) -> Array:
    return np.ravel(attributes.get(f"{name}_as_tensor", attributes.get(name, ()))).astype(float)


def _splits(x: Tensor, modes: Array, values: Array, true: Array, false: Array) -> list[Array]:
    """Each comparison as `above`: its value, and the children for not above and for above."""
    if others := set(modes.tolist()) - {*_MODES, "LEAF"}:
        raise Unsupported(
            f"it has splits on categories ({min(others)}); fit it with numerical features only"
        )
    precision = np.float32 if x.single else np.float64
    with np.errstate(over="ignore"):
        values = values.astype(precision)
    strict = (modes == "BRANCH_LT") | (modes == "BRANCH_GTE")
    values = np.where(strict, np.nextafter(values, precision(-np.inf)), values)
    upwards = (modes == "BRANCH_GT") | (modes == "BRANCH_GTE")
    return [values, np.where(upwards, false, true), np.where(upwards, true, false)]


def _with_base(nodes: Nodes, base: float) -> Nodes:
    """The base value is a last tree of one leaf."""
    return Nodes(*map(np.append, nodes, (len(nodes.values), LEAF, base, 0, 0))) if base else nodes


def _sums(x: Tensor, nodes: Nodes, leaves: _Leaves, bases: Array, mean: bool) -> Tensor:
    """For each target, the sum or the mean over the trees, and then its base value."""
    check_size(len(nodes.roots), MAX_TREES, "trees")
    if not LEAF <= nodes.features.min() <= nodes.features.max() < x.shape[-1]:
        raise ValueError(f"a split reads feature {nodes.features.max()}, of {x.shape[-1]} inputs")
    order, sizes = nodes.by_levels()
    divisor, sums = len(nodes.roots) if mean else 1, []
    for target, base in enumerate(bases):
        own = leaves.targets == target
        totals = np.bincount(leaves.nodes[own], leaves.weights[own], len(nodes.values))
        adds = np.logical_or.reduceat(totals[order] != 0, np.cumsum(sizes) - sizes)
        chosen = nodes._replace(
            roots=nodes.roots[adds] if adds.any() and len(bases) > 1 else nodes.roots,
            values=np.where(nodes.features == LEAF, totals, nodes.values),
        )
        sums.append(x.by_rows(partial(x.steps.trees, nodes=_with_base(chosen, base * divisor))))
    total = sums[0].joined(*sums[1:])
    return total / divisor if mean else total


def _is_mean(aggregate: str) -> bool:
    if aggregate not in _AGGREGATES[:2]:
        raise Unsupported(f"its aggregate_function {aggregate} is not supported")
    return aggregate == "AVERAGE"


def _listed_sums(
    x: Tensor, given: dict[str, Any], prefix: str, targets: Array, count: int
) -> Tensor:
    """For the older operators, whose nodes are known by the numbers of their tree and their own."""
    trees = given["nodes_treeids"]
    check_size(len(trees), MAX_NODES, "nodes")
    keys = trees << 32 | given["nodes_nodeids"]
    order = np.argsort(keys)

    def places(trees: Array, numbers: Array) -> Array:
        found: Array = order[keys[order].searchsorted(trees << 32 | numbers) % len(keys)]
        return found

    modes = np.array(given["nodes_modes"])
    children = (places(trees, given[f"nodes_{side}nodeids"]) for side in ("true", "false"))
    nodes = Nodes(
        np.sort(np.unique(trees, return_index=True)[1]),
        np.where(modes == "LEAF", LEAF, given["nodes_featureids"]),
        *_splits(x, modes, _numbers(given, "nodes_values"), *children),
    )
    places_of_leaves = places(given[f"{prefix}_treeids"], given[f"{prefix}_nodeids"])
    leaves = _Leaves(places_of_leaves, targets, _numbers(given, f"{prefix}_weights"))
    bases = np.resize(_numbers(given, "base_values")[-count:], count)  # Zeros, if there are none.
    return _sums(x, nodes, leaves, bases, _is_mean(given.get("aggregate_function", "SUM")))


def class_labels(attributes: dict[str, Any]) -> list[Any] | None:
    for name in ("classlabels_int64s", "classlabels_ints", "classlabels_strings"):
        if len(attributes.get(name, ())):
            labels: list[Any] = np.asarray(attributes[name]).tolist()
            return labels
    return None


def _tree_classifier(x: Tensor, post_transform: str = "NONE", **given: Any) -> tuple[Any, Tensor]:
    count, classes = len(class_labels(given) or ()), given["class_ids"]
    if count == 2 and classes.min() == classes.max():
        score = _listed_sums(x, given, "class", 0 * classes, 1)
        return None, _of_two_classes(score, post_transform)
    return None, _transformed(_listed_sums(x, given, "class", classes, count), post_transform)


def _tree_regressor(x: Tensor, post_transform: str = "NONE", **given: Any) -> Tensor:
    sums = _listed_sums(x, given, "target", given["target_ids"], given.get("n_targets", 1))
    return _transformed(sums, post_transform)


def _tree_ensemble(
    x: Tensor, aggregate_function: int = 1, post_transform: int = 0, **given: Any
) -> Tensor:
    """The newer operator, which lists its leaves apart from its splits."""
    weights, splits = _numbers(given, "leaf_weights"), len(given["nodes_featureids"])
    check_size(splits + len(weights), MAX_NODES, "nodes")
    modes = np.array([*_MODES, "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER"])[given["nodes_modes"]]
    children = (
        given[f"nodes_{side}nodeids"] + splits * given[f"nodes_{side}leafs"]
        for side in ("true", "false")
    )
    columns = [given["nodes_featureids"], *_splits(x, modes, given["nodes_splits"], *children)]
    padded = (np.pad(each, (0, len(weights)), constant_values=LEAF) for each in columns)
    sums = _sums(
        x,
        Nodes(given["tree_roots"], *padded),
        _Leaves(splits + np.arange(len(weights)), given["leaf_targetids"], weights),
        np.zeros(given.get("n_targets", 1)),
        _is_mean(_AGGREGATES[aggregate_function]),
    )
    return _transformed(sums, _TRANSFORMS[post_transform])


def _linear(x: Tensor, coefficients: Array, intercepts: Any = 0.0, **_: Any) -> Tensor:
    return x.dense(coefficients.reshape(-1, x.shape[-1]).T, intercepts)


def _linear_classifier(x: Tensor, post_transform: str = "NONE", **given: Any) -> tuple[Any, Tensor]:
    scores = _linear(x, **given)
    transform = _of_two_classes if scores.shape[-1] == 1 else _transformed
    return None, transform(scores, post_transform)


def _margin(
    x: Tensor,
    coefficients: Array,
    rho: Array,
    support_vectors: Array,
    kernel_type: str = "LINEAR",
    kernel_params: Any = (0.0, 0.0, 0.0),
    **_: Any,
) -> Tensor:
    """A support-vector machine's sum. It is in float64, since its terms nearly cancel."""
    x, (gamma, offset, degree) = replace(x, single=False, rounds=False), kernel_params
    vectors = support_vectors.reshape(-1, x.shape[-1]).T
    if kernel_type == "RBF":  # The square of a distance, multiplied out.
        weights = np.vstack([2 * vectors, -np.ones(vectors.shape[1])]) * gamma
        exponents = x.joined((x * x).total()).dense(weights, -gamma * (vectors**2).sum(axis=0))
        kernels = exponents.apply("exp")
    elif kernel_type == "LINEAR":
        kernels = x.dense(vectors)
    else:
        kernels = x.dense(gamma * vectors, offset)
        kernels = kernels.apply("power", degree) if kernel_type == "POLY" else kernels.apply("tanh")
    return kernels.dense(coefficients[:, None], rho)


def _coupled(aim: Tensor) -> Tensor:
    """libsvm moves a probability from 0.5 towards Platt's, and stops once it is near.

    With two classes that takes at most two rounds, and leaves it up to 0.005 away.
    """
    aim = aim.apply("maximum", 1e-7).apply("minimum", 1 - 1e-7)
    rest, chance = 1 - aim, aim * 0 + 0.5
    for _ in range(2):
        gap = chance - aim
        error = abs(gap * (rest - gap)).apply("maximum", abs(gap * (aim + gap)))
        step = gap * (gap - rest) / (rest * rest)
        moved = (chance + step) / (step + 1)
        moved = moved / ((moved - aim) * moved / (aim * aim) + 1)
        chance = error.apply("above", 0.0025).choose(moved, chance)
    return chance


def _svm_classifier(x: Tensor, post_transform: str = "NONE", **given: Any) -> tuple[Any, Tensor]:
    if len(class_labels(given) or ()) != 2:
        raise Unsupported("it has more than two classes; fit it to disruptions against the rest")
    margin = _margin(x, **given)
    if len(given.get("prob_a", ())):
        first = _coupled((margin * -given["prob_a"] - given["prob_b"]).apply("sigmoid"))
        scores = first.joined(1 - first)
    else:
        scores = (margin * -1).joined(margin)
    return None, _transformed(replace(scores, single=x.single), post_transform)


def _normalizer(x: Tensor, norm: str = "MAX") -> Tensor:
    if norm == "L2":
        return x / (x * x).total().apply("sqrt")
    return x / (abs(x).total() if norm == "L1" else x.reduced("maximum"))


def _imputer(x: Tensor, replaced_value_float: float = 0.0, **_: Any) -> Tensor:
    """A model with a missing input has no score, so nothing is ever imputed."""
    if not np.isnan(replaced_value_float):
        raise Unsupported(f"it replaces {replaced_value_float:g}; only NaN may mean missing")
    return x


OPERATORS: dict[str, Callable[..., Any]] = {
    "TreeEnsembleClassifier": _tree_classifier,
    "TreeEnsembleRegressor": _tree_regressor,
    "TreeEnsemble": _tree_ensemble,
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": lambda x, post_transform="NONE", **given: _transformed(
        _linear(x, **given), post_transform
    ),
    "SVMClassifier": _svm_classifier,
    "Scaler": lambda x, offset=0.0, scale=1.0: (x - offset) * scale,
    "Normalizer": _normalizer,
    "Imputer": _imputer,
    "FeatureVectorizer": lambda x, *others, **_: x.joined(*others),
    "ZipMap": lambda x, **_: x,
}
