"""Models of every kind, and every role. `write_library` raises if any verdict differs."""

import re

import numpy as np
import pytest

from rtpredict.analysis.freezing import StepList
from rtpredict.export import write_library
from rtpredict.spec.messages import CANNOT_ARM, REASONS, SHADOW
from rtpredict.spec.model import KINDS, Limit
from rtpredict.spec.model.steps import FUNCTIONS, PAIR_FUNCTIONS
from rtpredict.spec.setup import load_setup
from tests.classifiers import EVERY_KIND, classifier, forest
from tests.engine import rigs
from tests.export.rigs import COMPILERS, SANITISED, STRICT, build, installed, output_of, self_test


def every_function():
    """A classifier that uses each function there is, on a further signal too."""
    steps = StepList(2)
    mode, spare = steps.inputs[:1], steps.inputs[1:]
    results = [steps.apply(kind, spare) for kind in FUNCTIONS]
    results += [steps.apply(kind, spare, mode) for kind in PAIR_FUNCTIONS]
    total = steps.dense(np.concatenate(results), np.full((len(results), 1), 0.1), -3)
    return classifier(steps, steps.apply("sigmoid", total), ["locked_mode", "spare"])


def limit(quantity, **fields):
    return Limit(format_version=2, kind="limit", quantity=quantity, **fields)


def test_every_kind_and_role_at_once(tmp_path):
    alarms = ["sim-perceptron", *((name, make()) for name, make in EVERY_KIND.items())]
    requests = ["collisionality", ("cold", limit("t_edge", below=30))]
    advisers = [("all", every_function()), ("rise", limit("n_e_trend_30ms", above=1e19))]
    setup = load_setup("sim", alarms, advisers, request=requests)
    assert {detector.model.kind for detector in setup.detectors} == set(KINDS)
    coverage = write_library(setup, tmp_path)
    assert min(coverage.highest_scores.values()) > 1
    assert coverage.requested
    for compiler in filter(installed, COMPILERS):
        output_of(*compiler.split(), *STRICT, "-fsyntax-only", tmp_path / "rtpredict.c")
    assert "bit for bit" in self_test(tmp_path, tmp_path, "cc", *SANITISED).stdout
    header = (tmp_path / "rtpredict.h").read_text()
    for said in "forest raises the alarm", "cold requests", "rise advises", f"0x{setup.id}":
        assert said in header


def test_a_forest_of_a_million_nodes_is_constant_data_and_no_part_of_the_state(
    tmp_path, unoptimised
):
    states = []
    for name, model in {"small": forest(123, 2), "large": forest(123, 12)}.items():
        coverage = write_library(load_setup("diii-d", [(name, model)]), folder := tmp_path / name)
        assert coverage.highest_scores[name] > 1
        assert REASONS[CANNOT_ARM] in coverage.reasons
        states += re.findall(r"RTP_STATE_BYTES (\d+)", (folder / "rtpredict.h").read_text())
    assert sum(step.features.size for step in model.steps) > 1e6
    assert states[0] == states[1]  # It has a number for each tree, and none for a node.
    text, data, bss = map(int, output_of("size", folder / "librtpredict.so").split()[6:9])
    assert (text > 8e6, data < 1000, bss) == (True, True, 0)
    assert "ALARM from large" in output_of(build(folder, folder / "example.c", folder / "example"))


def test_a_set_up_that_only_requests_is_never_ok(tmp_path, unoptimised):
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
def test_other_periods_and_rules_of_arming(profile, tmp_path, unoptimised):
    coverage = write_library(load_setup(rigs.machine(**profile), ["greenwald"]), tmp_path)
    assert {"ok", "alarm"} <= coverage.states
