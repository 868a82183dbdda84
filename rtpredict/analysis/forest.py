"""scikit-learn's forest and network, which the frozen models are compared with."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from rtpredict.analysis.boundary import logarithms
from rtpredict.analysis.examples import Examples
from rtpredict.analysis.fitted import Baseline
from rtpredict.analysis.scoring import thresholds
from rtpredict.analysis.scoring.timeline import Flags
from rtpredict.spec.errors import InputError
from rtpredict.spec.shot import Floats

MAX_FRAMES = 10_000  # Of each class. Neighbouring frames are near repeats.
INNER_FOLDS = 3


def _chances(classifier: Any, inputs: Floats) -> Floats:
    seen = np.isfinite(inputs).all(axis=1)
    chances = np.full(len(inputs), np.nan)
    if seen.any():
        chances[seen] = classifier.predict_proba(inputs[seen])[:, 1]
    return chances


@dataclass(frozen=True)
class BaselineRecipe:
    kind: Literal["forest", "network"]
    quantities: tuple[str, ...]
    # Maris's task has logarithms for inputs, and a threshold that catches 95%. Windsor's has the
    # inputs as they are, and the threshold with the fewest failures.
    task: Literal["maris", "windsor"]
    seed: int = 0

    def inputs(self, examples: Examples) -> Floats:
        values = examples.columns(self.quantities)
        return logarithms(values) if self.task == "maris" else values

    def _classifier(self, inputs: Floats, unstable: Flags, usable: Flags) -> Any:
        random = np.random.default_rng(self.seed)
        classes = [np.flatnonzero(usable & own) for own in (unstable, ~unstable)]
        if not all(map(len, classes)):
            raise InputError(
                f"too few disruptions have all the inputs of the {self.kind}; add shots"
            )
        rows = np.concatenate([random.permutation(own)[:MAX_FRAMES] for own in classes])
        if self.kind == "forest":
            depth = 8 if self.task == "maris" else None  # Maris, table 9.
            classifier = RandomForestClassifier(100, max_depth=depth, random_state=self.seed)
        else:
            network = MLPClassifier((32,), solver="lbfgs", alpha=0.1, random_state=self.seed)
            classifier = make_pipeline(StandardScaler(), network)
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            threadpool_limits(1),
        ):
            return classifier.fit(inputs[rows], unstable[rows])

    def fit(self, examples: Examples) -> Baseline:
        examples = examples.scored()
        line, inputs = examples.timeline(), self.inputs(examples)
        usable, unstable = examples.precursor_frames(line)
        usable &= np.isfinite(inputs).all(axis=1)
        # A forest knows its training frames by heart, so the threshold comes from inner folds.
        groups, chances = line.groups(INNER_FOLDS), np.empty(len(inputs))
        for own in (groups == group for group in range(INNER_FOLDS)):
            chances[own] = _chances(self._classifier(inputs, unstable, usable & ~own), inputs[own])
        choose = thresholds.catching_95 if self.task == "maris" else thresholds.fewest_failures
        level = choose(line.tally(line.levels(chances)))
        return _Fitted(self, self._classifier(inputs, unstable, usable), level)


@dataclass(frozen=True)
class _Fitted(Baseline):
    recipe: BaselineRecipe
    classifier: Any
    level: float

    def scores(self, examples: Examples) -> Floats:
        return _chances(self.classifier, self.recipe.inputs(examples)) / self.level
