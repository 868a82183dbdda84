"""scikit-learn's trees and network, frozen."""

from dataclasses import replace

import numpy as np
import pytest

import rtpredict
from rtpredict.analysis.forest import ForestRecipe
from rtpredict.analysis.freezing import freeze
from rtpredict.analysis.perceptron import PerceptronRecipe
from rtpredict.analysis.validation import Folds
from rtpredict.archive.writing import write_shots
from rtpredict.spec.errors import InputError
from rtpredict.spec.model import load_model
from tests.engine.rigs import ORIGIN, engine, shot


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("task", ["windsor", "maris"])
@pytest.mark.parametrize("method", ["random", "boosted", "network"])
def test_the_engine_gives_what_scikit_learn_gives(method, task):
    random, recipe = np.random.default_rng(0), ForestRecipe(("a", "b"), method, 20, task=task)
    rows = random.lognormal(size=(300, 2)) * [1, 1e19]
    seen = np.log if task == "maris" else np.asarray
    fitted = recipe.estimator().fit(seen(rows), rows[:, 0] * random.random(300) > rows[:, 1] / 1e19)
    if method == "random" and task == "windsor":  # Inputs on its splits, which are no float32.
        tree = fitted.estimators_[0].tree_
        splits = tree.threshold[tree.feature == 0]
        rows[: len(splits), 0] = splits
    fields = {"description": "", "origin": ORIGIN, "threshold": 0.5}
    model = freeze(recipe.steps(fitted), recipe.quantities, "test", **fields)
    found = engine(model=model).run(shot(a=rows[:, 0], b=rows[:, 1])).scores["model"] * 0.5
    assert found[2:] == pytest.approx(fitted.predict_proba(seen(rows))[2:, 1], abs=1e-6)


@pytest.fixture(scope="module")
def archive(tmp_path_factory, sim_shots):
    path = tmp_path_factory.mktemp("forest") / "shots.parquet"
    write_shots(sim_shots[:60], path)
    return path


@pytest.mark.parametrize("method", ["random", "boosted"])
def test_a_trained_forest_is_frozen_with_its_conditions(tmp_path, archive, method):
    settings = {"machine": "sim", "method": method, "trees": 15, "depth": 5, "folds": 2, "block": 1}
    trained = rtpredict.train(archive, "forest", output=tmp_path / "trees.toml", **settings)
    model = load_model(tmp_path / "trees.toml")
    assert model == trained.model and model.origin.simulated
    assert model.conditions.period == 0.01 and "q95" in model.conditions.signals
    assert model.origin.scores["auc"] > 0.85
    again = rtpredict.train(archive, "forest", **settings | {"folds": 0}).model
    assert (again.weights, again.threshold) == (model.weights, model.threshold)


def test_tuning_chooses_a_depth(sim_examples):
    recipe = ForestRecipe(method="boosted", trees=3, tune=True)
    assert "of depth" in recipe.fit(sim_examples.having(sim_examples.shots[:30])).description
    with pytest.raises(InputError, match="chooses the depth"):
        replace(recipe, depth=3)


def test_each_fold_runs_again_on_its_own_shots_at_another_threshold(sim_examples):
    (held,) = Folds(3, 1).hold_out([PerceptronRecipe()], sim_examples)
    assert len(held.models) == 3
    for example, model in zip(held.examples.shots, held.scorers, strict=True):
        assert example.shot.number not in model.origin.shots
    alarms = [held.at_threshold(seconds).summary()["alarms"] for seconds in (1e-4, 1.0)]
    assert alarms[0] < held.evaluation().summary()["alarms"] < alarms[1]
