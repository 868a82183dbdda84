"""A fitted model carries what it needs, and nothing else changes what it computes at home."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rtpredict
from rtpredict import Engine, InputError
from rtpredict.analysis.conditions import learn_conditions
from rtpredict.analysis.examples import prepare
from rtpredict.analysis.scoring.soundness import InvalidShots
from rtpredict.archive import write_shots
from rtpredict.simulator import simulate
from rtpredict.spec.machine import Machine, load_machine
from rtpredict.spec.messages import INVALID
from rtpredict.spec.setup import load_setup
from tests.analysis.awkward_shots import awkward_shot
from tests.engine import rigs
from tests.engine.rigs import changed, noisy, play
from tests.support import rtpredict as command

RELEASED = Path(__file__).parents[1] / "reference" / "version-2"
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
        learnt={"q95": {"usual": (3.9, 4.0), "interval": 0.05, "calm": 4.0}},
    )
    np.testing.assert_array_equal(scores(other), scores(SIM))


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


def test_a_trusted_signal_that_leaves_its_usual_range_is_in_doubt_and_still_counts():
    signals = changed(noisy(40, calm_mast()), 20, tribot=lambda x: -x)
    verdict = play(mast_network(), signals)[-1]
    assert re.search(
        r"tribot \(implausible: -0.4\d+ is outside its usual range, 0.0", verdict["reason"]
    )
    assert verdict["detectors"]["mast-network"]["score"] is not None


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

    learnt = prepare(map(slowed, SHOTS), SIM, ["ip"]).limits([*SHOTS[0].signals, "gas"])
    intervals = {name: each.interval for name, each in learnt.items() if each.interval > 0.01}
    assert intervals == {"li": 0.05, "n_edge": 0.02, "t_edge": 0.02}


@pytest.mark.parametrize("arming", ["archive", "profile"])
def test_the_fault_study_shows_which_faults_are_caught_and_which_are_not(tmp_path, arming):
    write_shots(SHOTS[:14], tmp_path / "shots.parquet")
    result = rtpredict.study(
        tmp_path / "shots.parquet", "faults", machine="sim", models="sim-perceptron",
        group="q95,li", arming=arming, report=tmp_path / "faults.html",
    )  # fmt: skip
    kinds = result.summary["kinds"]
    for kind in ("frozen", "filled", "dropped", *(k for k in kinds if k.endswith("the start"))):
        assert kinds[kind]["silent_misses"]["share"] <= 0.01
        assert kinds[kind]["false_alarms"]["share"] <= 0.05
    assert kinds["wrong unit in mid-shot"]["false_alarms"]["share"] > 0
    assert kinds["violent precursor"]["hidden_alarms"]["share"] == 0
    assert result.summary["invalid_shots"] == {"share": 0, "by_signal": {}}
    assert kinds["dropped"]["invalid_misses"]["share"] > 0.5
    assert kinds["glitch of one sample"]["false_alarms"]["share"] == 0
    assert kinds["glitch of two samples"]["false_alarms"]["share"] > 0
    assert {"equilibrium", "q95,li", "all signals", "ip"} <= {*result.table["target"]}
    assert "Disruptions missed in silence" in (tmp_path / "faults.html").read_text()
    assert "simulated shots" in repr(result)


def test_a_fitted_model_doubts_a_signal_that_is_repeated_at_a_fifth_of_its_rate():
    shot, engine = next(simulate("sim", 1, kind="stable")), Engine.load("sim", "sim-perceptron")
    q95 = shot.signals["q95"][np.arange(len(shot.time)) // 5 * 5]
    trace = engine.run(replace(shot, signals=shot.signals | {"q95": q95}), features=True)
    assert "q95 (frozen" in trace.reason_words[trace.state == INVALID][0]


@pytest.mark.parametrize("model", ["sim-perceptron", RELEASED / "sim-perceptron.toml"])
@pytest.mark.parametrize(("name", "value"), [("ip", 9e5), ("li", 1.0), ("locked_mode", 0.0)])
def test_a_signal_that_is_stuck_or_dead_from_the_start_is_missing(model, name, value):
    shot = next(simulate("sim", 1, kind="stable"))
    shot = replace(shot, signals=shot.signals | {name: np.full(len(shot.time), value)})
    trace = Engine.load("sim", model).run(shot, features=True)
    assert set(trace.state[trace.armed]) == {INVALID}
    assert all(f"{name} (frozen" in words for words in trace.reason_words[trace.armed])
    assert np.isnan(trace.scores["sim-perceptron"][trace.armed]).all()


def test_limits_that_are_learnt_from_awkward_signals_take_other_such_shots():
    shots, machine = [awkward_shot(number, 10) for number in range(100)], rigs.machine()
    names, found = list(shots[0].signals), InvalidShots()
    conditions = learn_conditions(prepare(shots[:50], machine, names), names)
    layers = [{"weights": [[0] * len(names)], "biases": [-9]}]
    model = rigs.perceptron(layers, dict.fromkeys(names, (0, 1)), conditions=conditions)
    engine = rigs.engine(machine, net=model)
    for trace in engine.run_many(shots[50:]):
        found.add(trace, np.inf, engine.setup.outline())
    assert found.shots == 50 and found.invalid <= 5
    signals = shots[50].signals | {"position": shots[50].signals["position"] / 1e3}
    found.add(engine.run(replace(shots[50], signals=signals)), np.inf, engine.setup.outline())
    assert found.by_signal["position"] == 1


@pytest.mark.parametrize(
    ("limit", "value", "sent", "is_ok"),
    [
        ("usual", False, lambda x: 10 * x, True),
        ("usual", (0.001, 0.002), lambda x: x, False),
        ("starting_size", 100.0, lambda x: x, False),
        ("plausible", (0.001, 0.002), lambda x: x, False),
        ("standstill", False, lambda x: x.round(1), True),
        ("max_age", 0.01, lambda x: np.where(np.arange(len(x)) % 2, x, np.nan), False),
    ],
)
def test_the_site_has_the_last_word_on_each_limit(limit, value, sent, is_ok):
    shot = next(simulate("sim", 1, kind="stable"))
    shot = replace(shot, signals=shot.signals | {"li": sent(shot.signals["li"] / 1.5)})
    profiles = amended(**{limit: {"li": value}}), SIM
    stated, usual = (Engine.load(profile, "sim-perceptron") for profile in profiles)
    assert (INVALID not in stated.run(shot).state) == is_ok
    assert (INVALID not in usual.run(shot).state) != is_ok
    assert stated.setup.id != usual.setup.id


@pytest.mark.parametrize(
    ("stated", "sent", "state"),
    [
        ({}, 7.0, "alarm"),
        ({"fills": {"x": [7]}}, 7.0, "invalid"),
        ({"plausible": {"x": (0, 2)}}, 7.0, "invalid"),
        ({"plausible": {"x": (0, 2)}, "dangerous_side": {"x": "high"}}, 7.0, "alarm"),
    ],
)
def test_a_site_states_the_fills_and_the_dangerous_side_of_its_own_signal(stated, sent, state):
    rig = rigs.engine(rigs.machine(**stated), limit=rigs.boundary("x"))
    assert play(rig, changed(noisy(20, {"x": 0.5}), 10, x=sent))[-1]["state"] == state


def test_one_command_prints_the_limits_in_force_with_their_origins(tmp_path):
    write_shots(SHOTS[:12], shots := tmp_path / "shots.parquet")
    rtpredict.calibrate(shots, "sim", output=(profile := tmp_path / "site.toml"))
    profile.write_text("standstill.li = false\n" + profile.read_text())
    flags = ["limits", "--machine", profile, "--model", "sim-perceptron", "--model", "greenwald"]
    rows = json.loads(command(*flags, "--json").stdout)["rows"]
    found = {(r["user"], r["signal"], r["limit"]): (r["value"], r["origin"]) for r in rows}
    assert found["sim-perceptron", "li", "standstill"] == (False, "profile")
    assert found["sim-perceptron", "n_e", "standstill"] == (0.03, "model")
    assert found["greenwald", "n_e", "standstill"] == (0.03, "calibrated")
    assert found["sim-perceptron", "greenwald_fraction", "plausible"] == ([1e-4, 30], "default")
    assert found["the arming", "ip", "standstill"][1] == "model"
    assert "- [profile]" in command(*flags).stdout


def test_limits_from_a_flat_top_column_take_the_ramps_of_shots_that_the_current_arms(tmp_path):
    write_shots(SHOTS, tmp_path / "shots.parquet")
    engine = Engine.load(rtpredict.calibrate(tmp_path / "shots.parquet", "sim"), "collisionality")
    for shot in simulate("sim", 10, 4, kind="stable"):
        assert INVALID not in engine.run(replace(shot, armed=0 * shot.armed - 1)).state


def test_a_few_faulty_shots_do_not_turn_a_standstill_off_but_a_few_clipped_ones_widen_it():
    def spoiled(shot):
        held = np.minimum(np.arange(len(shot.time)), 80)
        changes = {
            "li": shot.signals["li"][held],
            "p_rad": np.where(shot.time > 0.8, 9e7, 1e6 + held),
        }
        return replace(shot, signals=shot.signals | changes)

    learnt = prepare([*map(spoiled, SHOTS[:5]), *SHOTS[5:]], SIM, ["ip"]).limits(["li", "p_rad"])
    assert (learnt["li"].standstill, learnt["p_rad"].standstill) == (0.03, False)


def test_a_learnt_standstill_of_the_geometry_takes_away_ok_and_not_the_alarm():
    shot, engine = (
        next(simulate("sim", 1, kind="locked-mode")),
        Engine.load("sim", "sim-perceptron"),
    )
    held = shot.signals["kappa"][np.minimum(np.arange(len(shot.time)), 70)]
    trace = engine.run(replace(shot, signals=shot.signals | {"kappa": held}))
    assert trace.state[80] == INVALID and trace.alarm_time == engine.run(shot).alarm_time


def test_a_signal_in_a_larger_unit_earns_no_trust_as_it_crosses_zero():
    def swinging(phase, unit=1):
        position = unit * np.sin(phase + np.arange(3000) / 1000)
        return rigs.shot(position=position)

    calm = prepare(
        [swinging(phase) for phase in np.linspace(0, 6, 10)], rigs.machine(), ["position"]
    )
    conditions = learn_conditions(calm, ["position"])
    limit = rigs.boundary("position", 20).model_copy(update={"conditions": conditions})
    assert rigs.engine(limit=limit).run(swinging(-0.5, 1000)).alarm_time is None


def test_clean_simulated_shots_are_never_invalid_on_their_flat_tops():
    traces = Engine.load("sim", "sim-perceptron").run_many(SHOTS)
    for shot, trace in zip(SHOTS, traces, strict=True):
        assert INVALID not in trace.state[trace.time < (shot.label.disruption_time or np.inf)]
