"""Importing tree ensembles."""

import numpy as np
import pytest
from onnx import numpy_helper

from rtpredict.analysis.importing import classical
from rtpredict.spec.errors import InputError
from tests.analysis.importing.graphs import Graph, imported, proved, tree_attributes
from tests.engine.rigs import engine, shot

BINARY = {"classlabels_int64s": [0, 1], "outputs": 2}


@pytest.mark.parametrize("mode", ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT"])
def test_each_comparison_of_a_forest(tmp_path, mode):
    g = Graph()
    _, chances = g.TreeEnsembleClassifier(g.x, **BINARY, **tree_attributes(mode))
    proved(g.save(tmp_path, g.ZipMap(chances, classlabels_int64s=[0, 1])))


@pytest.mark.parametrize(
    ("targets", "attributes"),
    [
        ((0,), {"post_transform": "LOGISTIC"}),
        ((0,), {"post_transform": "LOGISTIC", "base_values": [-0.4]}),
        ((0, 1), {"post_transform": "SOFTMAX"}),
        ((0, 1), {"post_transform": "SOFTMAX", "base_values": [0.4, -0.4]}),  # As CatBoost has.
    ],
)
def test_boosted_trees(tmp_path, targets, attributes):
    g, trees = Graph(), tree_attributes(targets=targets, low=-0.5)
    proved(g.save(tmp_path, g.TreeEnsembleClassifier(g.x, **BINARY, **trees, **attributes)[1]))


def test_a_regressor_that_averages(tmp_path):
    g, trees = Graph(), tree_attributes(prefix="target", trees=2)
    mean = g.TreeEnsembleRegressor(g.x, n_targets=1, aggregate_function="AVERAGE", **trees)
    proved(g.save(tmp_path, mean))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_newer_operator(tmp_path, dtype):
    g = Graph(dtype=dtype, ml_version=5)
    total = g.TreeEnsemble(
        g.x,
        n_targets=1,
        tree_roots=[0, 2],
        nodes_featureids=[0, 1, 2],
        nodes_modes=numpy_helper.from_array(np.array([1, 1, 1], np.uint8)),
        nodes_splits=numpy_helper.from_array(np.array([0.1, 0.7, 1.3], dtype)),
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0] * 5,
        leaf_weights=numpy_helper.from_array(np.array([0.1, 0.2, 0.4, 0.0, 0.5], dtype)),
    )
    proved(g.save(tmp_path, total))


def test_a_scaler_before_trees_rounds_as_float32_does(tmp_path):
    g = Graph()
    scaled = g.Scaler(g.x, offset=[1e6, 0.3, 3e19], scale=[1.7e-5, 3.3, 1.1e-19])
    proved(g.save(tmp_path, g.TreeEnsembleClassifier(scaled, **BINARY, **tree_attributes())[1]))


def test_the_proof_tries_inputs_on_the_splits(tmp_path, monkeypatch):
    """With `<` read as `≤`, only an input that is exactly on a split goes wrong."""
    splits = classical._splits
    monkeypatch.setattr(
        classical,
        "_splits",
        lambda x, modes, *rest: splits(x, np.full(len(modes), "BRANCH_LEQ"), *rest),
    )
    g = Graph()
    path = g.save(
        tmp_path, g.TreeEnsembleClassifier(g.x, **BINARY, **tree_attributes("BRANCH_LT"))[1]
    )
    with pytest.raises(InputError, match=r"differ by up to .* the limit is 1e-05"):
        imported(path, output=tmp_path / "model.toml")
    assert list(tmp_path.iterdir()) == [path]


def test_classes_with_names_need_the_disruptive_one_named(tmp_path):
    g, labels = Graph(), {"classlabels_strings": ["disrupts", "safe"], "outputs": 2}
    path = g.save(tmp_path, g.TreeEnsembleClassifier(g.x, **labels, **tree_attributes())[1])
    with pytest.raises(InputError, match="its classes are disrupts, safe; say which"):
        imported(path)
    models = {name: proved(path, disruptive_class=name).model for name in ("disrupts", "safe")}
    scores = engine(**models).run(shot(a=[1.0] * 3, b=1.0, c=1.0)).scores
    assert (scores["disrupts"][2] + scores["safe"][2]) * 0.5 == pytest.approx(1)


def test_one_of_three_classes(tmp_path):
    g, trees = Graph(), tree_attributes(targets=(0, 1, 2))
    _, chances = g.TreeEnsembleClassifier(g.x, classlabels_int64s=[0, 1, 2], outputs=2, **trees)
    with pytest.raises(InputError, match="its classes are 0, 1, 2"):
        imported(path := g.save(tmp_path, chances))
    proved(path, disruptive_class=2)


def test_a_logistic_regression(tmp_path):
    g = Graph()
    line = {"coefficients": [-1.0, 2.0, -0.5, 1.0, -2.0, 0.5], "intercepts": [0.2, -0.2]}
    _, chances = g.LinearClassifier(
        g.x, classlabels_ints=[0, 1], outputs=2, post_transform="LOGISTIC", **line
    )
    proved(g.save(tmp_path, g.Normalizer(chances, norm="L1")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (tree_attributes("BRANCH_EQ"), r"splits on categories \(BRANCH_EQ\)"),
        ({"post_transform": "PROBIT"}, "post_transform PROBIT"),
        ({"nodes_featureids": [3] * 45}, "reads feature 3, of 3 inputs"),
        ({"nodes_truenodeids": [2, 0, 0, 0, 0] * 9}, "levels or more in a tree"),
        (tree_attributes(trees=10_001), "10,001 trees, and the limit is 10,000"),
    ],
)
def test_trees_that_cannot_run_are_refused_by_name(tmp_path, change, message):
    g = Graph()
    _, chances = g.TreeEnsembleClassifier(g.x, **BINARY, **tree_attributes() | change)
    with pytest.raises(InputError, match=message):
        imported(g.save(tmp_path, chances))
