"""Models of every kind, and every role. `write_library` raises if any verdict differs."""

import re

import numpy as np
import pytest

from rtpredict.export import write_library
from rtpredict.spec.messages import CANNOT_ARM, REASONS, SHADOW
from rtpredict.spec.model import KINDS, Classifier, Limit
from rtpredict.spec.model.classifier import Weights
from rtpredict.spec.model.steps import FUNCTIONS, LEAF, PAIR_FUNCTIONS, Step
from rtpredict.spec.setup import load_setup
from tests.engine import rigs
from tests.export.rigs import build, output_of

INPUTS = ["q95", "li", "beta_n", "spare"]


def classifier(*steps):
    fields = {"format_version": 2, "kind": "classifier", "description": "", "origin": rigs.ORIGIN}
    weights = Weights.of(steps, len(INPUTS))
    return Classifier(**fields, threshold=0.55, inputs=INPUTS, weights=weights)


def forest(trees, depth):
    """Full trees with random splits. The first split of each is on beta_n, which is the danger."""
    generator, nodes = np.random.default_rng(0), 2 ** (depth + 1) - 1
    features = generator.integers(len(INPUTS), size=(trees, nodes), dtype=np.int16)
    numbers = generator.uniform(0, 5, (trees, nodes)).astype(np.float32)
    features[:, 0], features[:, -(2**depth) :] = INPUTS.index("beta_n"), LEAF
    numbers[:, -(2**depth) :] /= 25 * trees
    numbers[:, -(2 ** (depth - 1)) :] += 0.8 / trees
    step = Step("trees", np.arange(4), numbers.ravel(), features.ravel(), np.full(trees, nodes))
    return classifier(step)


def recurrent():
    """A memory of one unit, which is fed by every function that a classifier may use."""
    steps = [Step("memory", np.array([6 + len(FUNCTIONS) + len(PAIR_FUNCTIONS)]))]
    steps += [Step("dense", np.arange(5), np.array([[0.1], [0], [0], [0.3], [0], [0.5]]))]
    steps += [Step(kind, np.array([5])) for kind in FUNCTIONS]
    steps += [Step(kind, np.array([[5], [1]])) for kind in PAIR_FUNCTIONS]
    results = np.arange(6, 4 + len(steps))
    weights = np.append(-3, np.full(len(results), 0.1))[:, None]
    last = np.array([4 + len(steps)])
    return classifier(*steps, Step("dense", results, weights), Step("sigmoid", last))


def limit(quantity, **fields):
    return Limit(format_version=2, kind="limit", quantity=quantity, **fields)


def test_every_kind_and_role_at_once(tmp_path):
    alarms = [("mode", limit("locked_mode", above=0.5, duration=0.03)), "sim-perceptron"]
    requests = ["collisionality", ("cell", recurrent()), ("cold", limit("t_edge", below=30))]
    advisers = [("forest", forest(11, 4)), ("rise", limit("n_e_trend_30ms", above=1e19))]
    setup = load_setup("sim", alarms, advisers, request=requests)
    assert {detector.model.kind for detector in setup.detectors} == set(KINDS)
    coverage = write_library(setup, tmp_path)
    assert min(coverage.highest_scores.values()) > 1
    assert coverage.requested
    header = (tmp_path / "rtpredict.h").read_text()
    for said in "mode raises the alarm", "cell requests", "forest advises", f"0x{setup.id}":
        assert said in header


def test_a_forest_of_a_million_nodes_is_constant_data_and_no_part_of_the_state(tmp_path):
    states = []
    for name, model in {"small": forest(8, 2), "large": forest(123, 12)}.items():
        coverage = write_library(load_setup("diii-d", [(name, model)]), folder := tmp_path / name)
        assert coverage.highest_scores[name] > 1
        assert REASONS[CANNOT_ARM] in coverage.reasons
        states += re.findall(r"RTP_STATE_BYTES (\d+)", (folder / "rtpredict.h").read_text())
    assert model.steps[0].features.size > 1e6
    assert states[0] == states[1]
    text, data, bss = map(int, output_of("size", folder / "librtpredict.so").split()[6:9])
    assert (text > 8e6, data < 1000, bss) == (True, True, 0)
    assert "ALARM from large" in output_of(build(folder, folder / "example.c", folder / "example"))


def test_a_set_up_that_only_requests_is_never_ok(tmp_path):
    coverage = write_library(load_setup("diii-d", [], request=["greenwald"]), tmp_path)
    assert REASONS[SHADOW] in coverage.reasons
    assert not coverage.states & {"ok", "alarm"}
    said = output_of(build(tmp_path, tmp_path / "example.c", tmp_path / "example"))
    assert "request from greenwald" in said


@pytest.mark.parametrize(
    "profile",
    [
        {"period": 0.0001, "arming": {"method": "window", "start": 0.05, "end": 0.7}},
        {"arming": {"method": "reference"}, "sample_interval": {"n_e": 0.05}},
    ],
)
def test_other_periods_and_rules_of_arming(profile, tmp_path):
    coverage = write_library(load_setup(rigs.machine(**profile), ["greenwald"]), tmp_path)
    assert {"ok", "alarm"} <= coverage.states
