"""The default limits of a signal, under models that have learnt none."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtpredict.spec.messages import STATUSES
from rtpredict.spec.shot import Shot
from tests.engine import rigs
from tests.engine.rigs import changed, collisionality, noisy, play, states
from tests.support import DOOMED, QUIET, frame

EQUILIBRIUM = ("q95", "li", "beta_n", "a_minor", "kappa", "wmhd")


def scores(verdicts, name):
    return [verdict["detectors"][name]["score"] for verdict in verdicts]


def slow(signals, names, every, repeat):
    """Those signals measured in every so many frames, and either repeated or left out between."""
    return [
        each
        | {n: signals[seq - seq % every][n] if repeat or not seq % every else None for n in names}
        for seq, each in enumerate(signals)
    ]


def test_a_sound_plasma_is_ok_and_ready_from_its_third_frame():
    verdicts = play(rigs.papers(), noisy(200))
    assert states(verdicts) == ["invalid"] * 2 + ["ok"] * 198
    assert [verdict["ready"] for verdict in verdicts] == [False] * 2 + [True] * 198
    assert "starting" in verdicts[0]["reason"]


def test_a_frozen_producer_is_invalid_once_its_signals_may_no_longer_be_held():
    signals = noisy(20)
    verdicts = play(rigs.papers(), signals + [signals[-1]] * 15)
    assert states(verdicts)[20:] == ["ok"] * 6 + ["invalid"] * 9
    assert all(name in verdicts[-1]["reason"] for name in ("ip", "t_edge", "li", "frozen"))


@pytest.mark.parametrize("name", ["ip", "li", "n_e", "t_edge", "p_input", "locked_mode"])
def test_a_frozen_signal_is_named_and_then_expires_as_a_missing_one_does(name):
    rig, signals = rigs.papers(), noisy(60, seed=1)
    verdicts = play(rig, changed(signals[:50], 20, **{name: QUIET[name] or 1e-3}) + signals[50:])
    held = round(rigs.machine().signal(name).max_age * 100)
    assert states(verdicts)[20:] == ["ok"] * (held + 1) + ["invalid"] * (29 - held) + ["ok"] * 10
    assert f"{name} (frozen: it has stood at {QUIET[name] or 1e-3:.3g}" in verdicts[49]["reason"]
    assert f"longest standstill, {held}0 ms" in verdicts[49]["reason"]
    assert scores(verdicts, "limit" if name == "t_edge" else "net").index(None, 2) == 21 + 2 * held


@pytest.mark.parametrize(("name", "rail"), [("locked_mode", 0.3), ("q95", 3.5), ("ip", 1.1e6)])
def test_a_signal_that_stops_at_its_most_dangerous_value_stays_in_use(name, rail):
    signals = changed(changed(noisy(80), 20, **{name: rail}), 70, li=lambda li: 3 * li)
    assert states(play(rigs.papers(), signals))[69:72] == ["invalid", "invalid", "alarm"]


@pytest.mark.parametrize("stuck", [["ip"], ["n_edge"], ["n_edge", "t_edge"]])
def test_a_boundary_with_only_its_own_signals_names_those_that_are_stuck_from_the_start(stuck):
    own = {n: QUIET[n] for n in ("ip", "bt", "a_minor", "r_major", "kappa", "n_edge", "t_edge")}
    verdicts = play(collisionality(), changed(noisy(70, own), 0, **{n: QUIET[n] for n in stuck}))
    assert states(verdicts)[2:] == ["ok"] * 49 + ["invalid"] * 19
    assert all(f"{name} (frozen" in verdicts[-1]["reason"] for name in stuck)
    assert scores(verdicts, "limit")[-1] is None


def test_a_dead_coil_is_invalid_unless_the_profile_says_that_it_may_rest():
    def found(**profile):
        rig = rigs.engine(rigs.machine(**profile), limit=rigs.boundary("locked_mode", 0.5))
        return play(rig, changed(noisy(80), 0, locked_mode=0.0))[-1]

    assert "locked_mode (frozen: it has stood at 0" in found()["reason"]
    for profile in ({"steady": ["locked_mode"]}, {"standstill": {"locked_mode": False}}):
        assert (found(**profile)["state"], scores([found(**profile)], "limit")) == ("ok", [0])


def test_a_short_made_up_shot_needs_no_noise():
    assert play(collisionality(), [QUIET] * 40 + [DOOMED] * 20)[-1]["state"] == "alarm"


def test_a_spike_in_the_current_and_a_constant_radius_hide_no_alarm():
    signals = changed(changed(noisy(200), 100, a_minor=0.6), 180, n_e=lambda n_e: 4 * n_e)
    signals[20]["ip"] *= 1.3
    verdicts = play(rigs.engine(limit=rigs.load_model("greenwald")), signals)
    assert states(verdicts)[2:182] == ["ok"] * 178 + ["warning", "alarm"]


def test_some_values_are_rightly_constant():
    profile = rigs.machine(steady=["gas"])
    rig = rigs.engine(profile, limit=rigs.boundary("p_nbi", 1e9, bt=1, r_major=1, gas=1))
    signals = changed(noisy(100, QUIET | {"p_nbi": 2e6, "gas": 3}), 0, r_major=1.67)
    assert set(states(play(rig, changed(signals, 20, p_nbi=0.0, bt=2.0, gas=3)))[2:]) == {"ok"}


@pytest.mark.parametrize("glitch", [11, 12, 13, 15])
def test_an_equal_pair_of_slow_samples_does_not_make_a_later_glitch_two_crossings(glitch):
    signals = noisy(100)
    signals[50]["n_e"] = signals[45]["n_e"]
    signals[5 * glitch]["n_e"] *= 4
    rig = rigs.engine(limit=rigs.load_model("greenwald"))
    verdicts = play(rig, slow(signals, ["n_e"], 5, repeat=True))
    assert sum((score or 0) > 1 for score in scores(verdicts, "limit")) == 1
    assert verdicts[-1]["state"] == "ok"


@pytest.mark.parametrize("lives", [[5, 4, 6, 7, 3, 6], [7, 7, 6], [5, 10, 5, 15]])
@pytest.mark.parametrize("glitch", range(6, 12))
def test_nor_do_jitter_or_a_coarse_converter(lives, glitch):
    measured = [each["n_e"] for each in noisy(14)]
    measured[glitch] *= 4
    counts = np.resize(lives, len(measured))
    counts[glitch] = min(counts[glitch], 7)
    repeated = np.repeat(measured, counts)
    signals = [each | {"n_e": x} for each, x in zip(noisy(len(repeated)), repeated, strict=True)]
    assert not play(rigs.engine(limit=rigs.load_model("greenwald")), signals)[-1]["alarm"]


@pytest.mark.parametrize("stated", [{"ip": 0.05}, {}])
def test_one_bad_sample_that_is_repeated_at_20_hz_is_still_one_crossing(stated):
    rig = rigs.papers(profile=rigs.machine(sample_interval=stated))
    signals = noisy(80)
    signals[40]["ip"] = 1e5
    verdicts = play(rig, slow(signals, ["ip"], 5, repeat=True))
    assert verdicts[-1]["state"] == "ok"
    assert [seq for seq, x in enumerate(scores(verdicts, "limit")) if x and x > 1] == [40]


@given(st.integers(0, 10**6), st.integers(2, 10))
def test_with_its_interval_stated_a_slow_signal_gives_the_same_verdicts_repeated_or_not(
    seed, every
):
    profile = rigs.machine(sample_interval=dict.fromkeys(EQUILIBRIUM, every / 100))
    signals = noisy(90, seed=seed)
    for seq in range(40, 90):
        signals[seq]["li"] *= 1 + (seq - 40) / 10
    repeated, sparse = (
        [(v["state"], v["detectors"]) for v in play(rigs.papers(profile=profile), each)]
        for each in (slow(signals, EQUILIBRIUM, every, repeat) for repeat in (True, False))
    )
    assert repeated == sparse
    assert (repeated[39][0], repeated[-1][0]) == ("ok", "alarm")


@pytest.mark.parametrize("fill", [0.0, -999.0, 1e30, float(np.float32(1e30)), -9999.0])
def test_an_equilibrium_that_is_filled_is_missing(fill):
    verdicts = play(rigs.papers(), changed(noisy(40), 20, **dict.fromkeys(EQUILIBRIUM, fill)))
    assert states(verdicts)[20:] == ["ok"] * 3 + ["invalid"] * 17
    assert "(implausible" in verdicts[-1]["reason"]


@pytest.mark.parametrize("name", ["locked_mode", "tritop"])
@pytest.mark.parametrize("fill", [-999.0, 1e30])
def test_a_fill_is_missing_in_a_signal_that_has_no_range(name, fill):
    rig = rigs.engine(net=rigs.perceptron([{"weights": [[9]], "biases": [-9]}], {name: (0, 1)}))
    verdicts = play(rig, changed(noisy(30, {name: 0.3}), 10, **{name: fill}))
    assert (verdicts[9]["state"], verdicts[-1]["state"]) == ("ok", "invalid")


@pytest.mark.parametrize(("name", "since"), [("ip", 0), ("p_input", 0), ("wmhd", 20)])
def test_a_slip_to_kilo_that_stays_in_range_is_invalid_and_raises_no_alarm(name, since):
    signals = changed(noisy(60, QUIET | {"ip": 1.2e6}), since, **{name: lambda x: x / 1000})
    verdicts = play(rigs.papers(), signals)
    assert set(states(verdicts)[since + 3 :]) == {"invalid"}
    assert name in verdicts[-1]["reason"]


@pytest.mark.parametrize("ramp", [1, 30])
@pytest.mark.parametrize(("name", "size"), [("p_input", 1e7), ("p_rad", 3e6), ("wmhd", 1e6)])
def test_kilo_from_the_first_frame_is_invalid_for_a_model_that_knows_no_sizes(name, size, ramp):
    """The current shows it, though the model does not use the current."""

    def verdicts(unit, **profile):
        signals = noisy(60, QUIET | {name: size / unit})
        for seq in range(ramp):
            signals[seq]["ip"] *= (seq + 1) / ramp
        rig = rigs.engine(rigs.machine(**profile), limit=rigs.boundary(name, 2 * size))
        return play(rig, signals)[ramp + 3 :]

    assert set(states(verdicts(1))) == {"ok"}
    assert set(states(verdicts(1000))) == {"invalid"}
    assert f"check the units of {name}, ip" in verdicts(1000)[-1]["reason"]
    assert set(states(verdicts(1000, plausible={name: (100, 1e9)}))) == {"ok"}


@pytest.mark.parametrize("every", [1, 2])
def test_a_signal_that_drops_out_is_invalid_after_three_intervals_and_can_still_alarm(every):
    rig, signals = collisionality(), slow(noisy(40), ["t_edge"], every, repeat=False)
    verdicts = play(rig, changed(signals, 21, t_edge=None)[:29])
    assert states(verdicts).index("invalid", 6) == 21 + 3 * every
    assert "t_edge (stale" in verdicts[-1]["reason"]
    falling = QUIET | {"t_edge": None, "ip": 1e5}
    assert states([rig.step(frame(seq, falling)) for seq in (29, 30)]) == ["invalid", "alarm"]


@pytest.mark.parametrize(
    ("cold", "state"), [(6, "alarm"), (4, "alarm"), (1, "alarm"), (0.2, "alarm"), (0, "invalid")]
)
def test_an_edge_that_collapses_below_its_range_alarms_but_a_failed_fit_does_not(cold, state):
    verdicts = play(collisionality(), changed(noisy(45), 20, t_edge=cold))
    assert verdicts[-1]["state"] == state
    assert "ok" not in states(verdicts)[24:]


def test_a_limit_of_zero_is_no_alarm():
    rig = rigs.engine(limit=rigs.boundary("li", 1.0, locked_mode=1))
    assert set(states(play(rig, [QUIET] * 9))) == {"invalid"}


def test_the_sign_of_beta_n_does_not_matter_if_it_is_that_of_the_whole_shot():
    signals = noisy(30)
    negative = play(rigs.papers(), changed(signals, 0, beta_n=lambda x: -x))
    assert scores(negative, "net") == scores(play(rigs.papers(), signals), "net")


@pytest.mark.parametrize("sign", [1, -1])
def test_beta_n_of_the_other_sign_is_a_failed_fit(sign):
    signals = changed(noisy(50, QUIET | {"beta_n": sign * 1.5}), 20, beta_n=lambda x: -x)
    assert set(states(play(rigs.papers(), signals))[23:]) == {"invalid"}


def test_failed_fits_of_beta_n_in_the_ramp_up_do_not_set_its_sign():
    rig, signals = rigs.papers(), noisy(30)
    for seq in range(10):
        rig.step(frame(seq, signals[seq] | {"beta_n": -0.3}, armed=False))
    verdicts = [rig.step(frame(seq, signals[seq], armed=seq > 15)) for seq in range(10, 30)]
    assert set(states(verdicts)[6:]) == {"ok"}


@pytest.mark.parametrize("dip", [2e3, 1e5, 9e5])
@pytest.mark.parametrize("samples", [2, 3])
def test_a_dip_in_the_heating_power_raises_no_alarm_but_its_loss_does(dip, samples):
    def verdicts(length):
        signals = changed(changed(noisy(40), 20, p_input=dip), 20 + length, p_input=4e6)
        return play(rigs.engine(limit=rigs.boundary("n_edge", 1e17, p_sol=0.5)), signals[:28])

    assert set(states(verdicts(samples))[2:]) == {"ok"}
    assert verdicts(8)[-1]["state"] == "alarm"


def test_each_status_and_reason_is_the_same_live_and_offline():
    signals = changed(noisy(60), 15, li=1.0, q95=None, kappa=0.0)
    columns = {name: np.array([each[name] for each in signals], float) for name in QUIET}
    del columns["p_rad"]
    shot, rig = Shot(1, np.arange(60) / 100, np.ones(60, np.int8), columns), rigs.papers()
    trace, seen = rig.run(shot, features=True), set()
    for row, each in enumerate(shot.frames()):
        verdict, live = rig.step(each), rig.detail()["statuses"]
        assert live == {name: STATUSES[codes[row]] for name, codes in trace.statuses.items()}
        assert verdict["ready"] == (trace.reason[row] == 0)
        assert verdict["reason"] == trace.reason_words[row]
        seen |= set(live.values())
    assert seen == set(STATUSES)


@pytest.mark.parametrize("stated", [{"n_e": 0.033}, {}])
@pytest.mark.parametrize("bad", range(12, 18))
def test_one_bad_sample_at_30_hz_is_one_crossing_however_long_it_is_repeated(stated, bad):
    measured = noisy(40)
    measured[bad]["n_e"] *= 4
    signals = [
        each | {"n_e": measured[int(seq * 0.3)]["n_e"]} for seq, each in enumerate(noisy(90))
    ]
    rig = rigs.engine(rigs.machine(sample_interval=stated), limit=rigs.load_model("greenwald"))
    verdicts = play(rig, signals)
    assert sum((score or 0) > 1 for score in scores(verdicts, "limit")) == 1
    assert verdicts[-1]["state"] == "ok"


def test_good_data_count_again_after_a_slip_to_a_larger_unit():
    signals = changed(noisy(90, QUIET | {"wmhd": 4e5}), 20, wmhd=lambda x: 1000 * x)
    rig = rigs.engine(limit=rigs.boundary("wmhd", 1e12))
    assert play(rig, signals[:50] + noisy(20, seed=1))[-1]["state"] == "ok"
