"""The kernels against SciPy, and against the papers' formulas in plain NumPy."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import constants, signal, special

from rtpredict import Engine
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.quantities import signals_behind
from tests.engine import rigs
from tests.support import QUIET

plasmas = st.fixed_dictionaries(
    {name: st.floats(0.5 * value, 2 * value) for name, value in QUIET.items()}
    | {"locked_mode": st.floats(0, 2)}
)


def features(rig, **signals):
    return rig.run(rigs.shot(**signals), features=True).features


def steady(rig, plasma):
    verdict = rigs.play(rig, [plasma] * 3)[-1]
    return verdict["detectors"], rig.detail()


def plain_features(p):
    joules, epsilon = p["t_edge"] * constants.e, p["a_minor"] / p["r_major"]
    q_cyl = (
        (2 * np.pi / constants.mu_0 * p["bt"] * p["a_minor"] ** 2)
        / (p["ip"] * p["r_major"])
        * ((1 + p["kappa"] ** 2) / 2)
    )
    ln_lambda = 24 - np.log(np.sqrt(p["n_edge"] * 1e-6) / p["t_edge"])
    rate = constants.e**4 * ln_lambda / (2 * np.pi * constants.epsilon_0**2)
    area = np.pi * p["a_minor"] ** 2 * p["kappa"]
    mass = constants.value("deuteron mass")
    return {
        "nu_star": rate * p["n_edge"] / joules**2 * q_cyl * p["r_major"] / epsilon**1.5,
        "beta_edge": 2 * p["n_edge"] * joules / (p["bt"] ** 2 / (2 * constants.mu_0)),
        "rho_star": np.sqrt(mass * joules) / (constants.e * p["bt"] * p["a_minor"]),
        "q95": p["q95"],
        "li": p["li"],
        "beta_n": p["beta_n"],
        "density_norm": p["n_e"] / 1e20 / (p["ip"] / 1e6 / area),
        "radiated_fraction": p["p_rad"] / p["p_input"],
        "tau_norm": p["wmhd"] / p["p_input"] / 0.1,
        "locked_mode_norm": p["locked_mode"] / 2,
    }


def plain_logit(scaled, layers, activation):
    for layer in layers[:-1]:
        total = np.array(layer["weights"]) @ scaled + layer["biases"]
        scaled = np.maximum(total, 0) if activation == "relu" else special.expit(total)
    return (np.array(layers[-1]["weights"]) @ scaled + layers[-1]["biases"])[0]


@given(plasmas)
def test_features_and_boundary_agree_with_plain_numpy(plasma):
    detectors, detail = steady(rigs.papers(), plasma)
    plain = plain_features(plasma)
    assert {name: detail["features"][name] for name in plain} == pytest.approx(plain, rel=1e-7)
    limit = 3.0 * plain["beta_edge"] ** -0.41
    assert detectors["limit"]["score"] == pytest.approx(plain["nu_star"] / limit, rel=1e-7)


@given(
    plasmas,
    st.lists(st.integers(1, 20), max_size=3),
    st.sampled_from(["sigmoid", "relu"]),
    st.integers(0, 99),
)
def test_a_network_agrees_with_plain_numpy(plasma, hidden, activation, seed):
    random = np.random.default_rng(seed)
    layers = [
        {
            "weights": (random.normal(size=(width, inputs)) / inputs**0.5).tolist(),
            "biases": random.normal(size=width).tolist(),
        }
        for inputs, width in zip([7, *hidden], [*hidden, 1], strict=True)
    ]
    rig = rigs.engine(other=rigs.perceptron(), net=rigs.perceptron(layers, activation=activation))
    detectors, _ = steady(rig, plasma)
    plain = plain_features(plasma)
    scaled = np.clip(
        [(plain[k] - low) / (high - low) for k, (low, high) in rigs.RANGES.items()], -2, 3
    )
    logit = plain_logit(scaled, layers, activation)
    output = special.expit(logit)
    assert detectors["net"]["time_to_disruption"] == pytest.approx(-0.02 * np.log(output))
    assert detectors["net"]["score"] == pytest.approx(output / np.exp(-0.04 / 0.02))


def test_the_measured_slices_score_as_checked(measured):
    with (measured / "edge_slices.csv").open() as file:
        slices = [
            {k: float(v) for k, v in row.items() if k != "slice"} for row in csv.DictReader(file)
        ]
    scores = [
        steady(Engine.load("diii-d", "collisionality"), each)[0]["collisionality"]["score"]
        for each in slices
    ]
    assert scores == pytest.approx([0.088, 0.160, 0.070, 0.008, 0.840, 0.106], abs=5e-4)


@pytest.mark.parametrize("period", [0.001, 0.01, 0.025])
@pytest.mark.parametrize(
    ("name", "cutoff", "ends"), [("n_edge", 8, (1e19, 9e19)), ("t_edge", 6, (900, 20))]
)
def test_filters_agree_with_scipy_on_a_monotonic_input(period, name, cutoff, ends):
    steps = np.cumsum(np.random.default_rng(0).exponential(size=200) ** 3)
    samples = np.interp(steps, steps[[0, -1]], ends)
    rig = rigs.engine(rigs.machine(period=period))
    ours = features(rig, period=period, **{name: samples})[name]
    b, a = signal.butter(1, cutoff, fs=1 / period)
    theirs, _ = signal.lfilter(b, a, samples[2:], zi=signal.lfilter_zi(b, a) * samples[1])
    assert np.isnan(ours[:2]).all()
    np.testing.assert_allclose(ours[2:], theirs, rtol=1e-12)


def test_a_slow_signal_is_filtered_as_if_held_and_never_overshoots():
    held = np.repeat(np.linspace(400, 50, 20), 5)
    slow = np.where(np.arange(100) % 5 == 0, held, np.nan)
    ours = features(rigs.engine(), t_edge=slow)["t_edge"]
    b, a = signal.butter(1, 6, fs=100)
    theirs, _ = signal.lfilter(b, a, held[10:], zi=signal.lfilter_zi(b, a) * held[5])
    np.testing.assert_allclose(ours[10::5], theirs[::5], rtol=1e-12)
    assert (ours[10:] >= theirs - 1e-9).all()


@pytest.mark.parametrize("every", [1, 3])
def test_a_trend_is_the_slope_of_a_ramp_at_any_sample_rate(every):
    time = np.arange(60) / 100
    ramp = np.where(np.arange(60) % every == 0, 1e6 - 5e5 * time, np.nan)
    trend = features(rigs.engine(extra=["ip_trend_50ms"]), ip=ramp)["ip_trend_50ms"]
    np.testing.assert_allclose(trend[3 * every :], -5e5)


def test_a_feature_has_a_trend_which_is_missing_when_the_feature_is():
    p_rad = np.where(np.arange(40) < 20, 1e6 + 4e4 * np.arange(40), np.nan)
    name = "radiated_fraction_trend_30ms"
    found = features(rigs.engine(extra=[name]), p_rad=p_rad, p_input=2e6)
    np.testing.assert_allclose(found[name][4:20], 2.0)
    assert (np.isnan(found[name]) == np.isnan(found["radiated_fraction"]))[4:].all()


def test_confinement_time_takes_off_the_change_in_stored_energy_and_stays_finite():
    time = np.arange(50) / 100
    found = features(rigs.engine(), wmhd=2e5 + 1e6 * time, p_input=3e6)
    np.testing.assert_allclose(found["tau_e"][2:], (2e5 + 1e6 * time[2:]) / 2e6)
    through_zero = features(rigs.engine(), wmhd=2e5 + 1e6 * time, p_input=np.linspace(2e6, 5e5, 50))
    assert (through_zero["tau_e"][2:] > 0).all()
    assert through_zero["tau_e"][2:].max() < 20


@pytest.mark.parametrize("power", [0.0, -3e5])
def test_no_heating_power_for_a_few_samples_gives_a_finite_score_and_no_alarm(power):
    signals = [QUIET] * 5 + [QUIET | {"p_input": power}] * 8 + [QUIET] * 5
    verdicts = rigs.play(rigs.papers(), signals)[2:]
    assert rigs.states(verdicts) == ["ok"] * 6 + ["invalid"] * 5 + ["ok"] * 5
    assert all(0 < verdict["detectors"]["net"]["score"] < 0.8 for verdict in verdicts)


def test_more_radiation_than_heating_reads_as_danger():
    rig = rigs.engine(limit=rigs.boundary("n_edge", 1e17, p_sol=0.5))
    signals = [QUIET] * 4 + [QUIET | {"p_rad": 5e6}] * 2
    assert rigs.states(rigs.play(rig, signals))[2:] == ["ok", "ok", "warning", "alarm"]


def test_signs_do_not_matter():
    flipped = QUIET | {name: -QUIET[name] for name in ("ip", "bt", "q95")}
    assert steady(rigs.papers(), flipped)[0] == steady(rigs.papers(), QUIET)[0]


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_is_missing_when_any_of_its_signals_is(name):
    assert np.isfinite(steady(rigs.engine(), QUIET)[1]["features"][name])
    for absent in signals_behind([name]):
        detail = steady(rigs.engine(), QUIET | {absent: None})[1]
        assert np.isnan(detail["features"][name]), absent
