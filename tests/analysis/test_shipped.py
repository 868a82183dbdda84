"""The shipped MAST models are what their cards say."""

import shlex

import pytest

from rtpredict.analysis.running import run_shots
from rtpredict.analysis.scoring import score_shots
from rtpredict.archive import open_archive
from rtpredict.spec.documents import SHIPPED, shipped_names
from rtpredict.spec.model import load_model
from rtpredict.spec.setup import load_setup
from tests.support import rtpredict

CARDS = (SHIPPED.parent / "docs" / "models.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", shipped_names(SHIPPED))
def test_each_shipped_model_has_a_card_with_its_scores(name):
    assert f"### `{name}`" in CARDS
    scores = load_model(name).origin.scores
    for figure in {"auc", "auc_30ms", "failure_rate"} & set(scores):
        value, low, high = (scores[figure + part] for part in ("", "_low", "_high"))
        assert f"{value:.3f} [{low:.3f}, {high:.3f}]" in CARDS


def test_the_measured_shots_divide_and_score_as_their_source_says(measured):
    setup = load_setup("mast", ["greenwald"])
    shots = open_archive(measured / "mast.parquet", setup.machine).shots()
    summary = score_shots(run_shots(setup, shots), setup.outline(), setup).summary()
    assert [summary[name] for name in ("disruptive", "quiet", "unarmed")] == [261, 119, 182]
    assert summary["auc"]["value"] == pytest.approx(0.39, abs=0.01)
    assert summary["auc_30ms"]["value"] == pytest.approx(0.35, abs=0.01)


@pytest.mark.parametrize("name", ["mast-perceptron", "mast-network"])
def test_a_models_own_command_makes_it_again(name, measured, tmp_path):
    shipped = load_model(name)
    assert "FAIR-MAST" in shipped.origin.source and "research" in shipped.origin.terms
    (tmp_path / "mast.parquet").symlink_to(measured / "mast.parquet")
    rtpredict(*shlex.split(shipped.origin.command)[1:], cwd=tmp_path)
    again = load_model(tmp_path / f"{name}.toml")
    assert (again.inputs, again.origin.shots) == (shipped.inputs, shipped.origin.shots)
    # Another processor rounds differently, and a hundred steps of a fit magnify that.
    for figure in ("auc", "auc_30ms", "failure_rate"):
        assert again.origin.scores[figure] == pytest.approx(shipped.origin.scores[figure], abs=0.02)
