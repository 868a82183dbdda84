"""`density_limit` is the density at which the score would be 1, with all else unchanged."""

import pytest

from rtpredict.spec.model import load_model
from tests.engine import rigs
from tests.support import DOOMED, QUIET

ENGINEERING = load_model("engineering").model_copy(update={"prefactor": 1e13})


def entry(model, plasma):
    return rigs.play(rigs.engine(limit=model), [plasma] * 3, armed=False)[-1]["detectors"]["limit"]


@pytest.mark.parametrize("plasma", [QUIET, DOOMED, QUIET | {"t_edge": 1000.0}])
@pytest.mark.parametrize(
    ("model", "density"),
    [
        (load_model("collisionality"), "n_edge"),
        (load_model("edge-greenwald"), "n_edge"),
        (load_model("greenwald"), "n_e"),
        (ENGINEERING, "n_e"),
    ],
)
def test_the_score_is_one_at_the_limit(model, density, plasma):
    limit = entry(model, plasma)["density_limit"]
    assert entry(model, plasma | {density: limit})["score"] == pytest.approx(1, rel=1e-4)


def test_it_is_nil_while_there_is_no_score_and_absent_from_other_models():
    assert entry(load_model("greenwald"), QUIET | {"n_e": None})["density_limit"] is None
    assert "density_limit" not in entry(rigs.boundary("li"), QUIET)
    assert "density_limit" not in entry(rigs.perceptron(), QUIET)
