"""The shipped MAST models are what their cards say."""

import shlex

import pytest

from rtpredict import evaluate
from rtpredict.analysis.running import run_shots
from rtpredict.analysis.scoring import score_shots
from rtpredict.analysis.studies.faults import without_learnt_limits
from rtpredict.archive import open_archive
from rtpredict.spec.documents import SHIPPED, shipped_names
from rtpredict.spec.machine import load_machine
from rtpredict.spec.model import load_model
from rtpredict.spec.quantities import signals_behind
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
    """The source checks no signal, and so it scores a shot whose density is 100 times too high."""
    setup = without_learnt_limits(load_setup("mast", ["greenwald"]))
    shots = open_archive(measured / "mast.parquet", setup.machine).shots()
    summary = score_shots(run_shots(setup, shots), setup.outline(), setup).summary()
    assert [summary[name] for name in ("disruptive", "quiet", "unarmed")] == [261, 119, 182]
    assert summary["auc"]["value"] == pytest.approx(0.39, abs=0.01)
    assert summary["auc_30ms"]["value"] == pytest.approx(0.35, abs=0.01)


@pytest.mark.parametrize("name", ["mast-perceptron", "mast-network"])
def test_a_mast_model_needs_no_hindsight_and_no_stand_in(name):
    model = load_model(name)
    assert "FAIR-MAST" in model.origin.source and "research" in model.origin.terms
    assert model.conditions.arming == load_machine("mast").arming
    assert not {"wmhd", "p_input"} & {*signals_behind(model.input_names)}


def remade(name, measured, folder, *changes):
    (folder / "mast.parquet").symlink_to(measured / "mast.parquet")
    rtpredict(*shlex.split(load_model(name).origin.command)[1:], *changes, cwd=folder)
    return folder / f"{name}.toml"


def test_the_perceptrons_own_command_makes_it_again(measured, tmp_path):
    shipped = load_model("mast-perceptron")
    again = load_model(remade("mast-perceptron", measured, tmp_path))
    assert (again.inputs, again.conditions) == (shipped.inputs, shipped.conditions)
    # Another processor rounds differently, and a hundred steps of a fit magnify that.
    for figure in ("auc", "auc_30ms", "failure_rate"):
        assert again.origin.scores[figure] == pytest.approx(shipped.origin.scores[figure], abs=0.02)


def test_the_networks_own_command_makes_it_again(measured, tmp_path):
    """Its folds take over a minute, so `make mast-models` checks those."""
    path = remade("mast-network", measured, tmp_path, "--folds", "0")
    again, shipped = load_model(path), load_model("mast-network")
    assert (again.inputs, again.origin.shots) == (shipped.inputs, shipped.origin.shots)
    both = {"again": path, "shipped": "mast-network"}
    scores = evaluate(measured / "mast.parquet", "mast", both, arming="profile").summary[
        "detectors"
    ]
    for figure in ("auc", "auc_30ms"):
        found = scores["again"][figure]["value"]
        assert found == pytest.approx(scores["shipped"][figure]["value"], abs=0.02)
