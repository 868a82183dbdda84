"""Frames at the wrong rate, or behind the clock, are never `ok`."""

import random

import pytest

from tests.engine.rigs import changed, collisionality, noisy, states
from tests.support import frame


def paced(signals, step, wall_step=None, **fields):
    rig = collisionality()
    return [
        rig.step(frame(seq, each, time=seq * step, **fields), seq * (wall_step or step))
        for seq, each in enumerate(signals)
    ]


@pytest.mark.parametrize("start", range(100, 110))
def test_a_glitch_of_3_ms_in_frames_at_1_khz_raises_no_alarm(start):
    signals = changed(changed(noisy(150), start, ip=1e5), start + 3, ip=1e6)
    verdicts = paced(signals, 0.001)
    assert set(states(verdicts)) == {"invalid"}
    assert "every 0.001 s" in verdicts[-1]["reason"]
    assert "period is 0.01 s" in verdicts[-1]["reason"]


@pytest.mark.parametrize("step", [0.001, 0.005, 0.015, 0.02, 0.05])
def test_frames_at_another_rate_are_invalid_but_can_still_alarm(step):
    verdicts = paced(changed(noisy(130), 100, ip=1e5), step)
    assert set(states(verdicts)[8:100]) == {"invalid"}
    assert verdicts[-1]["state"] == "alarm"


def test_jitter_and_a_few_lost_frames_are_no_fault():
    rig, jitter = collisionality(), random.Random(0)
    verdicts = [
        rig.step(frame(seq, each, time=(seq + jitter.uniform(-0.2, 0.2)) / 100))
        for seq, each in enumerate(noisy(300))
        if seq % 20 not in (17, 18)
    ]
    assert set(states(verdicts)[2:]) == {"ok"}


@pytest.mark.parametrize("armed", [True, None])
def test_time_that_advances_a_thousand_times_too_slowly_is_invalid(armed):
    assert set(states(paced(noisy(100), 1e-5, 0.01, armed=armed))[2:]) == {"invalid"}


@pytest.mark.parametrize("wall_step", [0.04, 0.014])
def test_frames_that_fall_behind_the_clock_are_invalid_within_a_second(wall_step):
    signals = changed(noisy(120), 100, ip=1e5)
    late, timely = paced(signals, 0.01, wall_step), paced(signals, 0.01)
    assert set(states(late)[round(0.5 / wall_step) : 100]) == {"invalid"}
    assert "behind the clock" in late[99]["reason"]
    assert [v["detectors"]["limit"]["score"] for v in late] == [
        v["detectors"]["limit"]["score"] for v in timely
    ]
    assert late[-1]["alarm"]["time"] == timely[-1]["alarm"]["time"]


def test_test_frames_may_come_at_any_pace():
    verdicts = paced(changed(noisy(50), 40, ip=1e5), 0.01, 0.04, test=True)
    assert set(states(verdicts)[2:40]) == {"ok"}
    assert verdicts[-1]["test"] and verdicts[-1]["alarm"]["test"]


@pytest.mark.parametrize("wall_step", [0.010005, 0.002])
def test_a_clock_that_drifts_or_frames_that_come_early_are_no_fault(wall_step):
    assert set(states(paced(noisy(2000), 0.01, wall_step))[2:]) == {"ok"}


def test_a_source_that_is_only_a_little_slow_is_invalid_once_it_is_far_behind():
    assert states(paced(noisy(600), 0.01, 0.0102))[2:] == ["ok"] * 525 + ["invalid"] * 73


@pytest.mark.parametrize(("lag", "state"), [(0.08, "ok"), (0.11, "invalid")])
def test_a_lag_counts_for_as_long_as_it_lasts(lag, state):
    rig = collisionality()
    verdicts = [
        rig.step(frame(seq, each), seq / 100 + lag * (seq >= 20))
        for seq, each in enumerate(noisy(2000))
    ]
    assert set(states(verdicts)[20:]) == {state}


def test_frames_that_are_stamped_late_add_up_to_no_lag():
    rig = collisionality()
    verdicts = [
        rig.step(frame(seq, each, time=seq / 100 + 0.05 * (seq % 20 == 5)), seq / 100)
        for seq, each in enumerate(noisy(400))
    ]
    assert not any("behind" in (verdict["reason"] or "") for verdict in verdicts if verdict)


def test_a_backlog_is_invalid_until_it_is_nearly_worked_off():
    rig = collisionality()
    verdicts = [
        rig.step(frame(seq, each), seq / 100 if seq < 20 else max(seq / 100, 0.495))
        for seq, each in enumerate(noisy(60))
    ]
    assert states(verdicts)[19:] == ["ok"] + ["invalid"] * 20 + ["ok"] * 20


def test_frames_that_come_in_pairs_are_ok_again_once_they_have_caught_up():
    rig = collisionality()
    verdicts = [
        rig.step(frame(seq, each), max(seq // 2 * 0.02, 0.35 * (seq >= 20)))
        for seq, each in enumerate(noisy(50))
    ]
    assert (verdicts[20]["state"], verdicts[-1]["state"]) == ("invalid", "ok")
