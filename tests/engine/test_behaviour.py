"""The numbered behaviours of docs/protocol.md, on generated streams."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtpredict import InputError
from rtpredict.engine import sustained_scores
from rtpredict.spec.messages import STATES
from rtpredict.spec.shot import Shot
from rtpredict.spec.signals import SIGNALS
from tests.engine import rigs
from tests.engine.rigs import play, states
from tests.support import DOOMED, QUIET, frame


def on_x(**options):
    """Its score is the further signal x, and it is blind where x is not positive."""
    return rigs.engine(limit=rigs.boundary("x"), **options)


def xs(*values):
    return [{"x": value} for value in values]


def asserts(history):
    """Behaviour 1 as worded, over (period number, armed, score): does the last entry assert?"""
    now, armed, score = history[-1]
    if not armed or score is None or score <= 1:
        return False
    for then, was_armed, earlier in reversed(history[:-1]):
        if now - then > 5 or (earlier is not None and earlier < 1):
            return False
        if was_armed and earlier is not None and earlier > 1:
            return True
    return False


steps = st.tuples(
    st.sampled_from([1, 1, 1, 2, 3, 5, 6]),
    st.sampled_from([True, True, True, False]),
    st.sampled_from([0.5, 0.9, 1.0, 1.5, 3.0, -1.0, None]),
)


@given(st.lists(steps, min_size=8, max_size=40))
def test_1_a_detector_asserts_on_the_second_crossing_and_not_otherwise(stream):
    rig, history, now, latched, alarms = on_x(), [], 0, False, []
    for gap, armed, x in stream:
        now += gap
        verdict = rig.step(frame(now, {"x": x}, armed=armed))
        history.append((now, armed, verdict["detectors"]["limit"]["score"]))
        alarms.append(asserts(history))
        if alarms[-1] and not latched:
            assert verdict["alarm"]["time"] == verdict["time"]
            assert 0 < verdict["time"] - verdict["alarm"]["first_crossing"] < 0.0501
        latched |= alarms[-1]
        assert (verdict["state"] == "alarm") == (verdict["alarm"] is not None) == latched
    time, armed, scores = np.array(history, float).T
    assert list(sustained_scores(time / 100, armed == 1, scores, 0.01) > 1) == alarms


def alarmed():
    rig = on_x()
    alarm = play(rig, xs(2, 2, 2, 2))[-1]["alarm"]
    assert alarm
    return rig, alarm


@given(st.lists(steps, max_size=40))
def test_2_an_alarm_stays_as_it_was_until_a_new_shot(stream):
    (rig, alarm), now = alarmed(), 3
    for gap, armed, x in stream:
        now += gap
        assert rig.step(frame(now, {"x": x}, armed=armed))["alarm"] == alarm
    assert rig.step(frame(now + 1, last=True))["alarm"] == alarm
    assert rig.heartbeat(1.0)["alarm"] == alarm
    assert rig.step(frame(0, shot=2))["alarm"] is None


def test_2_an_alarm_ends_five_seconds_after_the_last_armed_frame():
    rig, _ = alarmed()
    assert all(rig.step(frame(seq, {"x": 0.1}))["alarm"] for seq in range(4, 701))
    later = states([rig.step(frame(seq, {"x": 0.1}, armed=False)) for seq in range(701, 1203)])
    assert later == ["alarm"] * 499 + ["idle"] * 3


@pytest.mark.parametrize(("last", "after"), [(True, "idle"), (False, "invalid")])
def test_2_an_alarm_ends_after_five_seconds_without_a_frame(last, after):
    rig, alarm = alarmed()
    rig.step(frame(4, last=last))
    assert rig.heartbeat(4.99)["alarm"] == alarm
    assert (rig.heartbeat(5.0)["state"], rig.heartbeat(5.0)["alarm"]) == (after, None)
    assert rig.step(frame(5))["alarm"] is None


def with_trends():
    inputs = {
        "ip_trend_20ms": (-1e6, 1e6),
        "tau_norm_trend_30ms": (-5, 5),
        "nu_star_trend_20ms": (-9, 9),
    }
    either_way = [
        {"weights": np.vstack([np.eye(3), -np.eye(3)]).tolist(), "biases": [-0.5] * 3 + [0.5] * 3},
        {"weights": [[20] * 6], "biases": [-5]},
    ]
    return rigs.engine(
        limit=rigs.load_model("collisionality"),
        net=rigs.perceptron(),
        trends=rigs.perceptron(either_way, inputs, activation="relu"),
    )


@pytest.mark.parametrize("name", SIGNALS)
@given(data=st.data(), every=st.integers(1, 5), nth=st.integers(0, 6))
def test_3_one_bad_sample_is_at_most_one_crossing(name, data, every, nth):
    known = SIGNALS[name]
    bad = data.draw(
        st.floats(known.low, known.high) | st.floats() | st.sampled_from([known.low, known.high])
    )
    signals = [QUIET | ({name: None} if seq % every else {}) for seq in range(50)]
    signals[nth * every] = QUIET | {name: bad}
    verdicts = play(with_trends(), signals)
    for detector in ("limit", "net", "trends"):
        assert sum((v["detectors"][detector]["score"] or 0) > 1 for v in verdicts) <= 1
    assert verdicts[-1]["state"] == "ok"


@pytest.mark.parametrize(
    ("name", "bad"), [("t_edge", 5.0), ("p_rad", 1e8), ("wmhd", 1e3), ("ip", 2e7)]
)
def test_3_those_bad_samples_do_cross_once_and_a_real_change_is_not_delayed(name, bad):
    changed = QUIET | {name: bad}
    for following, state in [(QUIET, "ok"), (changed, "alarm")]:
        crossing, after = play(with_trends(), [QUIET] * 6 + [changed, following])[-2:]
        assert max(each["score"] for each in crossing["detectors"].values()) > 1
        assert (crossing["alarm"], after["state"]) == (None, state)


def test_3_a_step_in_a_slow_signal_needs_its_second_sample():
    samples = [0.5, None, None] * 3 + [2, None, None] * 2
    assert states(play(on_x(), xs(*samples))).index("alarm") == 13


@given(st.lists(st.booleans(), min_size=5, max_size=60), st.integers(0, 10))
def test_3_and_4_a_signal_is_missing_until_three_samples_and_after_its_maximum_age(sent, gap):
    sent = sent[:20] + [False] * gap + sent[20:]
    verdicts = play(on_x(), xs(*(0.5 if each else None for each in sent)))
    count, last = 0, -math.inf
    for seq, (each, verdict) in enumerate(zip(sent, verdicts, strict=True)):
        count = (count if seq - last <= 6 else 0) + each
        last = seq if each else last
        assert (verdict["detectors"]["limit"]["score"] is not None) == (count >= 3)
        if count < 3 or (seq - last <= 3 and seq < 50):  # Later, such a steady frame is frozen.
            assert verdict["state"] == ("ok" if count >= 3 else "invalid")
        assert verdict["ready"] == (verdict["state"] == "ok")
        assert verdict["ready"] or "x (" in verdict["reason"]


missing = st.sampled_from([None, math.nan, math.inf, -math.inf, "1e6", b"", [1.0], {}, True, 1e31])


@given(st.sampled_from(sorted(set(SIGNALS) - {"ip", "a_minor", "kappa"})), missing)
def test_4_one_blind_detector_is_invalid_and_does_not_blind_another(name, bad):
    verdicts = play(rigs.papers(), [QUIET] * 4 + [QUIET | {name: bad}] * 12 + [QUIET] * 3)
    blind = verdicts[15]
    assert blind["state"] == "invalid"
    assert f"{name} (" in blind["reason"]
    assert sorted(own["state"] for own in blind["detectors"].values()) == ["invalid", "ok"]
    assert verdicts[-1]["state"] == "ok"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ip", 1.0),
        ("n_edge", 2.0),
        ("n_e", 0.3),
        ("t_edge", 1.2),
        ("p_input", 4.0),
        ("p_rad", 1.0),
        ("q95", 0),
    ],
)
def test_4_a_wrong_unit_or_a_failed_fit_is_never_ok(name, value):
    verdicts = play(rigs.papers(), [QUIET | {name: value}] * 20)
    assert set(states(verdicts)) == {"invalid"}
    assert f"{name} (implausible" in verdicts[-1]["reason"]


def test_4_a_constant_never_stands_in_for_a_signal_that_stopped():
    rig = rigs.papers(profile=rigs.machine(constants={"r_major": 1.67}))
    unsent = QUIET | {"r_major": None}
    found = states(play(rig, [unsent] * 5 + [QUIET] * 5 + [unsent] * 10))
    assert (found[4], found[9], found[-1]) == ("ok", "ok", "invalid")


@given(st.booleans(), st.booleans(), st.floats(0.06, 1e6))
def test_5_frames_that_stop_while_armed_are_invalid(armed, last, silence):
    rig = rigs.papers()
    play(rig, [QUIET] * 4)
    rig.step(frame(4, armed=armed, last=last))
    beat = rig.heartbeat(silence)
    assert beat["state"] == ("invalid" if armed and not last else "idle")
    assert (beat["heartbeat"], beat["frame_age"], beat["seq"]) == (True, silence, 4)
    assert states([rig.step(frame(seq)) for seq in range(5, 8)])[-1] == "ok"


def test_5_before_any_frame_the_service_is_idle_with_no_frame_age():
    beat = rigs.papers().heartbeat(9.0)
    assert (beat["state"], beat["frame_age"], beat["shot"]) == ("idle", None, None)


def wandering(seed, length=80):
    random = np.random.default_rng(seed)
    signals = {
        name: np.where(
            random.random(length) < 0.2,
            np.nan,
            (value or 0.1)
            * np.exp(np.cumsum(random.normal(0, 0.01 if name == "ip" else 0.08, length))),
        )
        for name, value in QUIET.items()
    }
    time = np.cumsum(random.choice([0.01, 0.01, 0.01, 0.02, 0.0101], length)) - 0.3
    return Shot(7, time, random.choice([-1, -1, 0, 1, 1], length).astype(np.int8), signals)


@given(st.integers(0, 10**6), st.integers(1, 79))
def test_7_live_and_offline_agree_bit_for_bit_and_use_no_later_sample(seed, cut):
    rig, shot = with_trends(), wandering(seed)
    for each in wandering(seed + 1).frames():  # An earlier shot leaves nothing behind.
        rig.step(each)
    verdicts = [rig.step(each) for each in shot.frames()]
    early = {name: samples[:cut] for name, samples in shot.signals.items()}
    trace = pickle.loads(pickle.dumps(rig)).run(shot)
    short = rig.run(Shot(7, shot.time[:cut], shot.armed[:cut], early))
    assert states(verdicts) == [STATES[state] for state in trace.state]
    assert trace.alarm_time == (verdicts[-1]["alarm"] or {}).get("time")
    assert list(short.state) == list(trace.state[:cut])
    for name, scores in trace.scores.items():
        live = np.array([verdict["detectors"][name]["score"] for verdict in verdicts], float)
        np.testing.assert_array_equal(live, scores)
        np.testing.assert_array_equal(short.scores[name], scores[:cut])


def test_a_shot_whose_times_are_no_numbers_is_refused_offline():
    with pytest.raises(InputError, match=r"shot 1: frame 0 has the time nan"):
        on_x().run(rigs.shot(period=math.nan, x=[1, 1, 1]))


def test_an_adviser_warns_only_in_its_own_entry():
    rig = rigs.papers(advisers=["limit"])
    doomed = QUIET | {name: DOOMED[name] for name in ("n_edge", "t_edge")}
    verdicts = play(rig, [doomed] * 10 + [QUIET | {"t_edge": None}] * 15)
    assert set(states(verdicts)[2:]) == {"ok"}
    assert {each["detectors"]["limit"]["state"] for each in verdicts[2:10]} == {"warning"}
    assert (verdicts[-1]["state"], verdicts[-1]["detectors"]["limit"]["state"]) == ("ok", "invalid")


@pytest.mark.parametrize(("mitigation_time", "in_time"), [(0.001, True), (0.039, False)])
def test_a_perceptrons_alarm_says_when_the_disruption_will_come(mitigation_time, in_time):
    rig = rigs.papers(profile=rigs.machine(mitigation_time=mitigation_time))
    verdict = play(rig, [QUIET | {"locked_mode": 1.0}] * 4)[-1]
    remaining = verdict["detectors"]["net"]["time_to_disruption"]
    assert verdict["alarm"] == {
        "id": f"{rig.instance}-1",
        "detector": "net",
        "model": rigs.perceptron().digest(),
        "first_crossing": 0.02,
        "time": 0.03,
        "mitigation_time": mitigation_time,
        "time_to_disruption": remaining,
        "disruption_time": 0.03 + remaining,
        "delay": 0.0,
        "in_time": in_time,
        **dict.fromkeys(("warning_low", "warning_high", "chance_in_time")),
        "test": False,
        "setup_id": rig.setup.id,
    }


def test_scores_go_on_when_not_armed():
    verdict = play(rigs.papers(), [DOOMED] * 6, armed=False)[-1]
    assert verdict["state"] == "idle"
    assert verdict["detectors"]["limit"] == {
        "state": "idle",
        "score": pytest.approx(3.7169, abs=1e-4),
        "density_limit": pytest.approx(1.5417e19, rel=0.02),
    }
