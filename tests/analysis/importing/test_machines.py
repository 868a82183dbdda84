"""Importing support-vector machines and calibrations, as skl2onnx writes them."""

import numpy as np
import pytest
from sklearn.svm import SVC

from rtpredict.spec.errors import InputError
from tests.analysis.importing.graphs import NAMES, Graph, chances, imported, proved

ROWS = np.random.default_rng(0).normal(size=(400, 3)).astype(np.float32)
DISRUPTS = ROWS[:, 0] ** 2 + ROWS[:, 1] + np.random.default_rng(1).normal(size=400) > 1


def machine(g, penalty=1.0, kernel="rbf", **more):
    """A fitted machine, and the scores of its operator, whose margin has the other sign."""
    fitted = SVC(C=penalty, kernel=kernel, gamma=0.3, degree=2).fit(ROWS, DISRUPTS)
    return fitted, g.SVMClassifier(
        g.x,
        outputs=2,
        classlabels_ints=[0, 1],
        kernel_type=kernel.upper(),
        kernel_params=[0.3, 0.0, 2.0],
        support_vectors=fitted.support_vectors_.ravel().tolist(),
        vectors_per_class=fitted.n_support_.tolist(),
        coefficients=(-fitted.dual_coef_).ravel().tolist(),
        rho=(-fitted.intercept_).tolist(),
        **more,
    )[1]


def on_rows(model):
    return chances(model, **dict(zip(NAMES, ROWS.T.astype(float), strict=True)))[2:]


@pytest.mark.parametrize(("penalty", "kernel"), [(1, "rbf"), (3000, "rbf"), (0.01, "poly")])
def test_platts_probability(tmp_path, penalty, kernel):
    fitted, scores = machine(g := Graph(), penalty, kernel, prob_a=[-1.5], prob_b=[0.0])
    found = on_rows(imported(g.save(tmp_path, scores)).model)
    expected = 1 / (1 + np.exp(-1.5 * fitted.decision_function(ROWS[2:])))
    assert found == pytest.approx(expected, abs=0.006)  # libsvm stops that near to it.


def test_a_bare_margin_alarms_where_the_machine_predicts_a_disruption(tmp_path):
    fitted, scores = machine(g := Graph())
    with pytest.raises(InputError, match="no probability"):
        imported(path := g.save(tmp_path, scores))
    assert ((on_rows(proved(path, logits=True).model) > 0.5) == fitted.predict(ROWS[2:])).all()


def test_a_calibration_that_was_exported_with_the_wrong_sign_is_refused(tmp_path):
    margin = (g := Graph()).ArrayFeatureExtractor(machine(g)[1], [1])
    with pytest.raises(InputError, match="the export is inverted"):
        imported(g.save(tmp_path, g.Sigmoid(margin)))
    proved(g.save(tmp_path, g.Sigmoid(g.Neg(margin))))


def test_isotonic_calibration(tmp_path):
    g, knots, table = Graph(), np.linspace(-2, 2, 301), np.linspace(0, 1, 301) ** 2
    distances = g.Abs(g.Sub(g.MatMul(g.x, [[1.0], [0.5], [0.0]]), knots))
    looked_up = g.ArrayFeatureExtractor(table, g.ArgMin(distances, axis=1))
    found = on_rows(proved(g.save(tmp_path, g.Reshape(looked_up, [-1, 1]))).model)
    nearest = abs((ROWS[2:] @ [1, 0.5, 0])[:, None] - knots).argmin(axis=1)
    assert found == pytest.approx(table[nearest], abs=1e-6)
