import numpy as np
import pytest
from scipy.stats import linregress

from rtpredict.analysis.boundary import BoundaryRecipe, ScalingRecipe, density_limits
from rtpredict.analysis.boundary.power_laws import by_regression, by_svm
from rtpredict.analysis.examples import prepare
from rtpredict.analysis.fitted import traces
from rtpredict.simulator import simulate
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import load_machine
from rtpredict.spec.model import load_model


@pytest.mark.parametrize(("prefactor", "exponent"), [(3.0, -0.41), (0.35, -0.7), (15.0, -0.2)])
def test_a_planted_boundary_is_recovered_and_idle_features_are_dropped(prefactor, exponent):
    planted = load_model("collisionality").model_copy(
        update={"prefactor": prefactor, "exponents": {"beta_edge": exponent}}
    )
    recipe, shots = BoundaryRecipe(), simulate("sim", 600, seed=7, boundary=planted)
    model = recipe.fit(prepare(shots, load_machine("sim"), recipe.quantities, "precursor"))
    assert model.exponents == {"beta_edge": pytest.approx(exponent, abs=0.05)}
    beta = 5e-4
    limit = model.prefactor * beta ** model.exponents["beta_edge"]
    assert limit == pytest.approx(prefactor * beta**exponent, rel=0.15)
    assert model.origin.simulated


def test_the_regression_finds_the_law_and_drops_idle_and_constant_features():
    random = np.random.default_rng(0)
    features = np.column_stack([random.normal(size=(80, 3)), np.ones(80)])
    limit = 2 + 0.8 * features[:, 0] - 1.5 * features[:, 2] + random.normal(0, 0.05, 80)
    offset, powers = by_regression(np.column_stack([limit, features]))
    assert offset == pytest.approx(2, abs=0.03)
    assert powers == pytest.approx({1: 0.8, 3: -1.5}, abs=0.03)


def test_the_regression_prunes_at_scipys_p_value():
    random, kept = np.random.default_rng(0), []
    for _ in range(60):
        feature = random.normal(size=8)
        limit = feature + random.normal(size=8)
        kept.append(bool(by_regression(np.column_stack([limit, feature]))[1]))
        assert kept[-1] == (linregress(feature, limit).pvalue < 0.05)
    assert 10 < sum(kept) < 50


def test_a_limit_from_below_is_refused():
    logs = np.random.default_rng(0).normal(size=(500, 2))
    with pytest.raises(InputError, match="does not rise"):
        by_svm(logs, logs[:, 0] < -1, 100)


@pytest.mark.parametrize("name", ["greenwald", "engineering", "stroth", "giacomin"])
def test_a_scaling_keeps_its_exponents_and_catches_95_percent(name, sim_shots):
    published = load_model(name)
    recipe = ScalingRecipe(published)
    examples = density_limits(
        prepare(sim_shots, load_machine("sim"), recipe.quantities, "precursor")
    )
    model = recipe.fit(examples)
    assert model.exponents == published.exponents
    assert model.prefactor == published.prefactor or model.threshold == 1
    caught = [
        trace.alarm_time is not None and example.truth.event_time - trace.alarm_time > 0.03
        for example, trace in zip(examples.shots, traces(model, examples), strict=True)
        if example.truth.event
    ]
    assert {example.shot.label.cause for example in examples.shots} == {None, "density-limit"}
    assert np.mean(caught) >= 0.95
