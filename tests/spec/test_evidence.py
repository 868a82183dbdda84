"""The interval of a warning time, and the chance that an alarm is in time."""

import numpy as np
import pytest

from rtpredict.spec.evidence import NO_EVIDENCE, Evidence
from rtpredict.spec.setup import load_setup
from tests.engine import rigs


def evidence(warnings, other_alarms=0, basis=""):
    return Evidence(
        machine="rig", threshold=1.0, basis=basis, warnings=warnings, other_alarms=other_alarms
    )


@pytest.mark.parametrize("count", [9, 14, 19, 60])
def test_the_interval_holds_four_times_in_five_however_few_the_shots_are(count):
    draws = np.random.default_rng(count).lognormal(-3, 1, (2000, count + 1)).tolist()
    found = [(evidence(known).warning(0.03), new) for new, *known in draws]
    held = np.mean([each["warning_low"] <= new <= each["warning_high"] for each, new in found])
    assert 0.78 < held < 0.89


def test_false_and_late_alarms_lower_the_chance_and_too_few_give_none():
    warnings = [n / 100 for n in range(1, 11)]
    assert evidence(warnings, 6).warning(0.03)["chance_in_time"] == 8 / 16
    assert evidence(warnings[:8], 6).warning(0.03) == NO_EVIDENCE


def test_evidence_belongs_to_a_threshold_a_machine_a_model_and_its_formulas():
    profile, bare = rigs.machine(derived={"x": "2 * a"}), rigs.boundary("x")
    model = bare.model_copy(update={"evidence": evidence([0.05] * 9, 0, bare.basis(profile))})

    def known(profile=profile, model=model, **options):
        setup = load_setup(profile, [("x", model)], **options)
        warning = setup.outline()["detectors"]["x"].get("warning")
        assert (warning is None) == any("no warning interval" in c for c in setup.cautions())
        return warning

    assert known()["chance_in_time"] == 1
    assert known(mitigation_time=0.06)["chance_in_time"] == 0
    assert known(rigs.machine(derived={"x": "2*a", "y": "a"})) == known()
    assert known(model=model.model_copy(update={"description": "Reworded."})) == known()
    assert known(thresholds={"x": 0.9}) is None
    assert known(profile.model_copy(update={"name": "other"})) is None
    assert known(rigs.machine(derived={"x": "3 * a"})) is None
    assert known(model=model.model_copy(update={"prefactor": 2.0})) is None
