"""Limits that are written by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtpredict.engine import Engine
from rtpredict.spec.errors import InputError
from rtpredict.spec.model import Limit, load_model
from rtpredict.spec.setup import Setup, place
from rtpredict.spec.shot import Shot
from tests.engine.rigs import engine, machine, shot


def limit(quantity, **fields):
    return Limit(format_version=2, kind="limit", quantity=quantity, **fields)


def pulse(frames, low, high, start=10):
    values = np.full(40, float(low))
    values[start : start + frames] = high
    return values


def test_a_limit_takes_four_lines(tmp_path):
    path = tmp_path / "low-q.toml"
    path.write_text('format_version = 2\nkind = "limit"\nquantity = "q95"\nbelow = 2\n')
    q95 = np.linspace(3.05, 1.05, 21)
    trace = Engine.load("diii-d", path).run(shot(q95=q95))
    assert trace.scores["low-q"][2:] == pytest.approx(2 / q95[2:])
    assert trace.alarm_time == pytest.approx(0.12)  # The second frame below 2.
    assert not trace.time_to_disruption
    raised = Engine.load("diii-d", path, thresholds={"low-q": 2.5}).run(shot(q95=q95))
    assert raised.alarm_time == pytest.approx(0.07)


@pytest.mark.parametrize("period", [0.01, 0.001])
@pytest.mark.parametrize("periods", [1, 2, 7])
def test_the_alarm_comes_when_the_duration_has_passed(period, periods):
    rig = engine(
        machine(period=period), mode=limit("locked_mode", above=0.5, duration=periods * period)
    )
    assert rig.run(shot(period, locked_mode=pulse(periods, 0.1, 0.9))).alarm_time is None
    long_enough = rig.run(shot(period, locked_mode=pulse(periods + 1, 0.1, 0.9)))
    assert long_enough.alarm_time == pytest.approx((10 + periods) * period)


def test_the_duration_is_a_time_and_not_a_count_of_frames():
    kept = np.delete(np.arange(40), [11, 12])
    signals = {"locked_mode": pulse(20, 0.1, 0.9)[kept]}
    trace = engine(mode=limit("locked_mode", above=0.5, duration=0.05)).run(
        Shot(1, kept * 0.01, np.ones(len(kept), np.int8), signals)
    )
    assert trace.alarm_time == pytest.approx(0.15)


def test_time_from_before_the_shot_or_a_loss_of_the_signal_does_not_count():
    rig = engine(mode=limit("locked_mode", above=0.5, duration=0.2))
    values = np.linspace(0.9, 1, 60)
    assert rig.run(shot(locked_mode=values)).alarm_time == pytest.approx(0.22)
    values[10:30] = np.nan
    assert rig.run(shot(locked_mode=values)).alarm_time == pytest.approx(0.52)


def test_a_fall_of_the_current_trips_and_a_rise_does_not():
    rig = engine(fall=limit("ip_trend_10ms", below=-4e6))
    ramp = np.clip(np.arange(30) - 20, 0, None) * 8e4
    for sign in (1, -1):
        assert rig.run(shot(ip=sign * (1e6 - ramp))).alarm_time == pytest.approx(0.22)
    rising = rig.run(shot(ip=1e6 + ramp))
    assert rising.alarm_time is None and (rising.scores["fall"][2:] == 0).all()


@pytest.mark.parametrize("side", ["above", "below"])
@pytest.mark.parametrize("level", [-2.0, 2.0])
def test_the_score_is_over_one_just_beyond_the_limit(side, level):
    values = np.array([0, 0, -9, -2.1, -1.9, -0.0, 1.9, 2.1, 9])
    model = limit("x", **{side: level})
    scores = engine(x=model).run(shot(x=values)).scores["x"][2:]
    assert (scores >= 0).all()
    assert ((scores > 1) == (values > level if side == "above" else values < level)[2:]).all()
    # The threshold that would give a score of 1 is the value itself.
    near = np.isclose(values[2:] / level, 1, rtol=0.1)
    found = model.threshold_at(place("x", model, machine()), scores[near])
    assert found == pytest.approx(abs(values[2:][near]))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 9), min_size=12, max_size=45), st.integers(1, 9))
def test_the_score_is_the_least_ratio_of_the_last_frames(levels, periods):
    values = np.array(levels) + np.arange(len(levels)) * 1e-6  # So that none is a repeat.
    detector = place("x", limit("x", above=4.0, duration=periods / 100), machine())
    scores = Engine(Setup(machine=machine(), detectors=[detector])).run(shot(x=values)).scores["x"]
    ratios = np.concatenate([np.zeros(periods - 1), values[2:] / 4])
    assert (scores[2:] == np.lib.stride_tricks.sliding_window_view(ratios, periods).min(1)).all()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "give either `above` or `below`"),
        ("above = 1\nbelow = 3", "give either `above` or `below`"),
        ("below = 0", "cannot be 0"),
        ("below = 2\nduration = 20", "duration: it is in seconds"),
        ("below = 2\nthreshold = 1", "threshold: unknown field"),
    ],
)
def test_a_wrong_limit_is_refused_with_the_fix(tmp_path, lines, message):
    path = tmp_path / "limit.toml"
    path.write_text(f'format_version = 2\nkind = "limit"\nquantity = "q95"\n{lines}\n')
    with pytest.raises(InputError, match=message):
        load_model(path)
