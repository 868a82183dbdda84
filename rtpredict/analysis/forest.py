"""scikit-learn's trees and its network, fitted to shots and frozen as classifiers."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from rtpredict.analysis.conditions import learn_conditions
from rtpredict.analysis.examples import Examples
from rtpredict.analysis.fitted import CheckedRecipe, Fit
from rtpredict.analysis.freezing import Nodes, StepList, freeze
from rtpredict.analysis.limits import rounded
from rtpredict.analysis.scoring import thresholds
from rtpredict.analysis.scoring.timeline import Flags
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.model import MAX_INPUTS, Model
from rtpredict.spec.model.steps import LEAF, MAX_TREES, Array, Step
from rtpredict.spec.quantities import WINDSOR_INPUTS
from rtpredict.spec.shot import Floats

MAX_FRAMES = 10_000  # Of each class. Neighbouring frames are near repeats.
MAX_DRAWS = 2_500  # Of those, by one tree of a plain random forest. More mostly take longer.
INNER_FOLDS = 3
BOOSTED_DEPTH = 3
EXTRA_INPUT_SHARE = 0.4  # Of the inputs, that each split of an extremely randomised tree tries.
_CAUTIOUS = {"leaf": 4, "quiet_weight": 4.0, "ramp_down_weight": 0.1}
# What `tune` tries. The weights are those that did best on MAST's inner folds.
TUNED: dict[str, list[dict[str, Any]]] = {
    "random": [
        {"share": 0.25},
        {"extra": True},
        {"extra": True, "leaf": 7, "quiet_weight": 2.0, "ramp_down_weight": 0.2},
        {"extra": True, **_CAUTIOUS},
    ],
    "boosted": [{"depth": depth, **weights} for depth in (3, 5) for weights in ({}, _CAUTIOUS)],
}
HIGHEST_THRESHOLD = 0.999999

# The network is only a baseline of the studies.
Method = Literal["random", "boosted", "network"]


def _nodes(trees: list[Any], leaves: list[Floats]) -> Nodes:
    """scikit-learn's trees, with these values for their leaves."""
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum(sizes) - sizes
    left, right, features, splits = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold")
    )
    # It compares a float32 input with a float64 split, which is the same as with that rounded down.
    single = splits.astype(np.float32)
    single = np.where(single > splits, np.nextafter(single, np.float32(-np.inf)), single)
    values = np.where(left < 0, np.concatenate(leaves).astype(np.float32), single)
    offsets = np.repeat(roots, sizes)
    return Nodes(roots, np.where(left < 0, LEAF, features), values, left + offsets, right + offsets)


def _forest(steps: StepList, inputs: Array, forest: Any) -> Array:
    trees = [each.tree_ for each in forest.estimators_]
    shares = [tree.value[:, 0, 1] / len(trees) for tree in trees]
    return steps.trees(steps.apply("float32", inputs), _nodes(trees, shares))


def _boosted(steps: StepList, inputs: Array, boosted: Any) -> Array:
    trees = [each.tree_ for each in boosted.estimators_[:, 0]]
    terms = [tree.value[:, 0, 0] * boosted.learning_rate for tree in trees]
    return steps.apply("sigmoid", steps.trees(steps.apply("float32", inputs), _nodes(trees, terms)))


def _network(steps: StepList, inputs: Array, pipeline: Any) -> Array:
    scaler, network = pipeline
    scaled = steps.dense(inputs, np.diag(1 / scaler.scale_), -scaler.mean_ / scaler.scale_)
    hidden = steps.apply("relu", steps.dense(scaled, network.coefs_[0], network.intercepts_[0]))
    return steps.apply("sigmoid", steps.dense(hidden, network.coefs_[1], network.intercepts_[1]))


@dataclass(frozen=True)
class ForestRecipe(CheckedRecipe):
    """It learns to tell the frames of a precursor from the others."""

    quantities: tuple[str, ...] = WINDSOR_INPUTS
    method: Method = "random"
    trees: int = 100
    depth: int | None = None  # By default a random forest has no limit.
    aim: thresholds.Aim = thresholds.NO_AIM
    seed: int = 0
    # Maris's task has logarithms for inputs, and a threshold that catches 95%. Windsor's has the
    # inputs as they are, and the threshold with the fewest failures.
    task: Literal["maris", "windsor"] = "windsor"
    tune: bool = False  # Whether to choose the depth and the next five in the training shots.
    extra: bool = False  # Whether a random forest's trees are extremely randomised.
    share: float | None = None  # Of the frames, that each tree of a random forest draws.
    leaf: int = 1  # The fewest frames in a leaf.
    quiet_weight: float = 1.0  # Of a frame of a quiet shot.
    ramp_down_weight: float = 1.0  # Of a frame of a shot that disrupts in the ramp-down.

    def __post_init__(self) -> None:
        if not 0 < len(self.quantities) <= MAX_INPUTS:
            raise InputError(f"{option('inputs')}: give 1 to {MAX_INPUTS}")
        if not 0 < self.trees <= MAX_TREES:
            raise InputError(f"{option('trees', self.trees)}: give 1 to {MAX_TREES}")
        if self.depth is not None and self.tune:
            raise InputError(f"{option('tune', True)} chooses the depth; leave one of the two out")

    def __str__(self) -> str:
        extra = " extremely randomised" if self.extra else ""
        what = {
            "random": f"A random forest of {self.trees}{extra} trees",
            "boosted": f"{self.trees} boosted trees",
            "network": "A neural network",
        }
        depth = f" of depth {self.depth}" if self.depth else ""
        weights = ", with more weight on quiet shots" if self.quiet_weight > 1 else ""
        return f"{what[self.method]}{depth} on {len(self.quantities)} inputs{weights}"

    def threshold_in_words(self, model: Model) -> str:
        return f"It alarms at a {model.in_words(model.threshold)}."

    def variants(self) -> list[Self]:
        if not self.tune:
            return [self]
        return [replace(self, tune=False, **settings) for settings in TUNED[self.method]]

    def estimator(self) -> Any:
        # These take a second to load, which `train` spends only for this kind.
        from sklearn.ensemble import (
            ExtraTreesClassifier,
            GradientBoostingClassifier,
            RandomForestClassifier,
        )
        from sklearn.neural_network import MLPClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        if self.method == "random":
            kind = ExtraTreesClassifier if self.extra else RandomForestClassifier
            return kind(
                self.trees,
                max_depth=self.depth,
                min_samples_leaf=self.leaf,
                max_features=EXTRA_INPUT_SHARE if self.extra else "sqrt",
                max_samples=self.share,
                random_state=self.seed,
            )
        if self.method == "boosted":
            return GradientBoostingClassifier(
                n_estimators=self.trees,
                max_depth=self.depth or BOOSTED_DEPTH,
                min_samples_leaf=self.leaf,
                max_features="sqrt",
                subsample=0.5,
                init="zero",
                random_state=self.seed,
            )
        network = MLPClassifier((32,), solver="lbfgs", alpha=0.1, random_state=self.seed)
        return make_pipeline(StandardScaler(), network)

    def steps(self, fitted: Any) -> list[Step]:
        """What the fitted `estimator` computes, from the quantities as they are."""
        steps = StepList(len(self.quantities))
        inputs = steps.apply("log", steps.inputs) if self.task == "maris" else steps.inputs
        convert = {"random": _forest, "boosted": _boosted, "network": _network}[self.method]
        return steps.leading_to(convert(steps, inputs, fitted)[0])

    def _fitted(self, inputs: Floats, unstable: Flags, usable: Flags, weights: Floats) -> Any:
        random = np.random.default_rng(self.seed)
        classes = [np.flatnonzero(usable & side) for side in (unstable, ~unstable)]
        if not all(map(len, classes)):
            raise InputError(
                "too few training shots have all the inputs, both shortly before a disruption and "
                "far from one; add shots, or leave out inputs that `rtpredict inspect` shows to be "
                "missing"
            )
        rows = np.concatenate([random.permutation(side)[:MAX_FRAMES] for side in classes])
        weighted = {"sample_weight": weights[rows]} if (weights != 1).any() else {}
        recipe = self
        if self.method == "random" and not (self.extra or self.share) and len(rows) > MAX_DRAWS:
            recipe = replace(self, share=MAX_DRAWS / len(rows))
        return recipe.estimator().fit(inputs[rows], unstable[rows], **weighted)

    def fit_and_check(self, examples: Examples) -> Fit:
        from sklearn.exceptions import ConvergenceWarning

        self.estimator()  # Its libraries load now, so that the limit on their threads reaches them.
        examples = examples.scored()
        line, inputs = examples.timeline(), examples.columns(self.quantities)
        if self.task == "maris":
            inputs = np.log(np.where(inputs > 0, inputs, np.nan))
        complete = (abs(inputs) <= np.finfo(np.float32).max).all(axis=1)
        usable, unstable = examples.precursor_frames(line)
        usable &= complete
        weights = line.spread(examples.shot_weights(self.ramp_down_weight))
        weights[np.isinf(line.lead)] = self.quiet_weight
        # A forest knows its training frames by heart, so the threshold comes from inner folds.
        groups, chances = line.groups(INNER_FOLDS), np.full(len(inputs), np.nan)

        def fitted_without(left_out: Flags) -> Any:
            fitted = self._fitted(inputs, unstable, usable & ~left_out, weights)
            if (scored := left_out & complete).any():
                chances[scored] = fitted.predict_proba(inputs[scored])[:, 1]
            return fitted

        folds = [np.zeros_like(usable), *(groups == group for group in range(INNER_FOLDS))]
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            threadpool_limits(1),
            ThreadPoolExecutor(cpu_count()) as pool,  # Trees grow without the GIL.
        ):
            on_all_shots, *_ = pool.map(fitted_without, folds)
        usual = thresholds.catching_95 if self.task == "maris" else thresholds.fewest_failures
        tally = line.tally(line.levels(chances))
        level = min(rounded(self.aim.level(tally, usual), 6), HIGHEST_THRESHOLD)
        model = freeze(
            self.steps(on_all_shots),
            self.quantities,
            "the fitted model",
            description=f"{self}.",
            origin=examples.origin(self.seed),
            conditions=learn_conditions(examples, self.quantities),
            threshold=level,
        )
        return Fit(model, tally, level)
