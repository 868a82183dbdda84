"""A fitted model carries what it needs, and nothing else changes what it computes at home."""

from dataclasses import replace

import numpy as np
import pytest

import rtpredict
from rtpredict import Engine, InputError
from rtpredict.analysis.conditions import sample_intervals
from rtpredict.analysis.examples import prepare
from rtpredict.archive import write_shots
from rtpredict.simulator import simulate
from rtpredict.spec.machine import Machine, load_machine
from rtpredict.spec.messages import INVALID
from rtpredict.spec.setup import load_setup
from tests.engine.rigs import changed, noisy, play

SIM = load_machine("sim")
SHOTS = list(simulate("sim", 40, 3))


def amended(**fields):
    return Machine(**dict(SIM) | fields)


def mast_network():
    return Engine.load("mast", "mast-network")


def calm_mast():
    signals = mast_network().setup.detectors[0].model.conditions.signals
    return {name: fitted.calm for name, fitted in signals.items()}


def scores(machine, model="sim-perceptron"):
    engine = Engine(load_setup(machine, [model]))
    return np.concatenate([engine.run(shot).scores[model] for shot in SHOTS[:5]])


def test_a_profile_that_is_calibrated_again_changes_no_score_at_home():
    other = amended(
        ranges={"q95": (1, 20), "li": (0, 5)},
        typical=SIM.typical | {"tau_e": 0.5, "a_minor": 2.0},
        locked_mode_full_scale=7.0,
        plausible={"q95": (3.9, 4.0)},
        max_age={"li": 1.0},
    )
    np.testing.assert_array_equal(scores(other), scores(SIM))
    assert any(
        "keeps its own max_age.li, plausible.q95" in c
        for c in load_setup(other, ["sim-perceptron"]).cautions()
    )


def test_a_model_gives_the_same_scores_beside_any_other():
    shot = replace(SHOTS[0], signals=SHOTS[0].signals | {"ip": SHOTS[0].signals["ip"] * 10})
    both = Engine.load("sim", "sim-perceptron", "collisionality").run(shot)
    for name in both.scores:
        np.testing.assert_array_equal(
            both.scores[name], Engine.load("sim", name).run(shot).scores[name]
        )
    assert np.isfinite(both.scores["collisionality"][both.armed]).all()


def test_another_machines_model_is_rescaled_and_says_so():
    ranges = load_setup("sim", ["sim-perceptron"]).detectors[0].ranges
    setup = load_setup(amended(name="other", ranges=ranges | {"li": (0, 5)}), ["sim-perceptron"])
    assert setup.detectors[0].ranges["li"] == (0, 5)
    assert any("is rescaled" in caution for caution in setup.cautions())


def test_a_model_is_refused_at_another_period():
    with pytest.raises(InputError, match=r"fitted to frames every 10 ms.* every 5 ms"):
        load_setup(amended(period=0.005), ["sim-perceptron"])


def test_a_model_says_when_the_rate_of_a_signal_or_the_arming_is_not_that_of_its_fit():
    machine = amended(
        sample_interval={"li": 0.05}, arming={"method": "window", "start": 0, "end": 1}
    )
    cautions = " ".join(load_setup(machine, ["sim-perceptron"]).cautions())
    assert "li every 10 ms, and the profile has it every 50 ms" in cautions
    assert "by the window from 0 to 1 s" in cautions


@pytest.mark.parametrize(
    ("name", "factor"),
    [("beta_n", 0.01), ("wmhd", 1e-3), ("p_input", 1e-3), ("p_rad", 1e-3), ("locked_mode", 1e-3)],
)
def test_a_fitted_model_knows_the_sizes_of_its_signals(name, factor):
    shot, engine = next(simulate("sim", 1, kind="stable")), Engine.load("sim", "sim-perceptron")
    slipped = replace(shot, signals=shot.signals | {name: factor * shot.signals[name]})
    armed = [verdict for verdict in map(engine.step, slipped.frames()) if verdict["armed"]]
    assert all(v["state"] == "invalid" and f"{name} (implausible" in v["reason"] for v in armed)
    assert INVALID not in engine.run(shot).state


@pytest.mark.parametrize(("frames", "scored"), [(1, False), (40, True)])
def test_a_signal_of_one_sign_may_cross_zero_but_not_jump_over_it(frames, scored):
    signals = noisy(70, calm_mast())
    for seq in range(20, 70):
        signals[seq]["tribot"] *= 1 - 2.03 * min((seq - 19) / frames, 1)
    verdict = play(mast_network(), signals)[-1]
    assert "tribot (implausible" in verdict["reason"]
    assert (verdict["detectors"]["mast-network"]["score"] is not None) == scored


def test_a_percentage_that_may_be_near_zero_is_in_doubt_as_a_fraction():
    calm = calm_mast()
    verdicts = play(mast_network(), noisy(20, calm | {"beta_t": 3 * calm["beta_t"] / 100}))
    assert all("beta_t (implausible" in verdict["reason"] for verdict in verdicts[3:])


def test_setup_id_changes_with_all_that_decides_a_verdict():
    setups = [
        load_setup("sim", ["collisionality"]),
        load_setup("sim", ["collisionality"], thresholds={"collisionality": 0.9}),
        load_setup("sim", ["collisionality"], mitigation_time=0.05),
        load_setup("sim", ["collisionality"], ["greenwald"]),
        load_setup("sim", ["collisionality"], request=["greenwald"]),
        load_setup("sim", ["collisionality", "greenwald"]),
        load_setup(amended(max_age={"ip": 0.2}), ["collisionality"]),
    ]
    assert len({setup.id for setup in setups}) == len(setups)
    assert load_setup(amended(source="Reworded."), ["collisionality"]).id == setups[0].id


@pytest.mark.parametrize(
    ("fields", "nearest"),
    [
        ({"max_age": {"n_egde": 0.2}}, "n_edge"),
        ({"sample_interval": {"kapa": 0.05}}, "kappa"),
        ({"plausible": {"ip_trend_20ms": (0, 1)}}, "[a-z_]+"),
        ({"max_age": {"nu_star": 0.2}}, "[a-z_]+"),
        ({"steady": ["r_mayor"]}, "r_major"),
    ],
)
def test_a_name_that_nothing_applies_is_refused(fields, nearest):
    with pytest.raises(InputError, match=f"nothing applies it.*nearest name is {nearest}"):
        load_setup(amended(**fields), ["collisionality"])


def test_a_plausible_range_for_a_feature_acts():
    trace = Engine.load(amended(plausible={"q_cyl": (50, 60)}), "collisionality").run(SHOTS[0])
    assert (trace.state[trace.armed] == INVALID).all()


def test_the_rate_of_a_repeated_signal_is_learnt_but_a_programmed_one_has_none():
    def slowed(shot):
        rows = np.arange(len(shot.time))
        steps = np.cumsum(np.random.default_rng(shot.number).random(len(rows)) < 0.03)
        return replace(
            shot,
            signals=shot.signals | {"li": shot.signals["li"][rows // 5 * 5], "gas": 1.0 + steps},
        )

    intervals = sample_intervals(prepare(map(slowed, SHOTS), SIM, ["ip"]))
    assert intervals == {"li": 0.05, "n_edge": 0.02, "t_edge": 0.02}


@pytest.mark.parametrize("arming", ["archive", "profile"])
def test_the_fault_study_shows_which_faults_are_caught_and_which_are_not(tmp_path, arming):
    write_shots(SHOTS[:14], tmp_path / "shots.parquet")
    result = rtpredict.study(
        tmp_path / "shots.parquet", "faults", machine="sim", models="sim-perceptron",
        group="q95,li", arming=arming, report=tmp_path / "faults.html",
    )  # fmt: skip
    kinds = result.summary["kinds"]
    for kind in ("frozen", "filled", "dropped", "wrong unit"):
        assert kinds[kind]["silent_misses"]["share"] <= 0.05
        assert kinds[kind]["false_alarms"]["share"] <= 0.05
    assert kinds["dropped"]["invalid_misses"]["share"] > 0.5
    assert kinds["glitch of one sample"]["false_alarms"]["share"] == 0
    assert kinds["glitch of two samples"]["false_alarms"]["share"] > 0
    assert {"equilibrium", "q95,li", "all signals", "ip"} <= {*result.table["target"]}
    assert "Disruptions missed in silence" in (tmp_path / "faults.html").read_text()
    assert "simulated shots" in repr(result)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (lambda rows: 0 * rows + len(rows) // 2, "q95 (frozen"),
        (lambda rows: rows // 5 * 5, "it comes every 50 ms, not 10 ms"),
    ],
)
def test_a_fitted_model_doubts_a_signal_that_is_stuck_from_the_start_or_slow(rows, words):
    shot, engine = next(simulate("sim", 1, kind="stable")), Engine.load("sim", "sim-perceptron")
    q95 = shot.signals["q95"][rows(np.arange(len(shot.time)))]
    frames = replace(shot, signals=shot.signals | {"q95": q95}).frames()
    armed = [verdict for verdict in map(engine.step, frames) if verdict["armed"]]
    assert all(v["state"] == "invalid" and words in v["reason"] for v in armed[10:])


@pytest.mark.parametrize("name", ["ip", "li"])
def test_a_signal_that_is_stuck_from_the_start_is_missing_while_the_others_change(name):
    shot = next(simulate("sim", 1, kind="stable"))
    stuck = np.full(len(shot.time), np.median(shot.signals[name]))
    trace = Engine.load("sim", "sim-perceptron").run(
        replace(shot, signals=shot.signals | {name: stuck})
    )
    assert set(trace.state[trace.armed]) == {INVALID}
    assert np.isnan(trace.scores["sim-perceptron"][trace.armed]).all()


@pytest.mark.parametrize(("name", "frames"), [("ip", 7), ("tribot", 12)])
def test_a_fitted_model_gives_up_a_frozen_current_sooner_than_another_signal(name, frames):
    signals = noisy(40, calm_mast())
    signals = changed(signals, 19, **{name: 0.99 * signals[0][name]})
    scores = [v["detectors"]["mast-network"]["score"] for v in play(mast_network(), signals)]
    assert scores.index(None, 19) == 20 + frames


def test_clean_simulated_shots_are_never_invalid_on_their_flat_tops():
    traces = Engine.load("sim", "sim-perceptron").run_many(SHOTS)
    for shot, trace in zip(SHOTS, traces, strict=True):
        assert INVALID not in trace.state[trace.time < (shot.label.disruption_time or np.inf)]
