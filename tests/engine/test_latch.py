"""The latch survives any loss, duplication or reordering of its shot's frames."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtpredict import Engine
from tests.engine import rigs
from tests.engine.rigs import changed, collisionality, noisy, play, states
from tests.support import DOOMED, frame

LENGTH, COLLAPSE = 60, 45


def doomed_shot(armed):
    """It is at the limit from the start, and its current collapses before its last frame."""
    signals = changed(noisy(LENGTH, DOOMED), COLLAPSE, ip=2e4)
    return [
        frame(seq, each, armed=armed and seq < COLLAPSE, last=seq == LENGTH - 1)
        for seq, each in enumerate(signals)
    ]


mishaps = st.lists(
    st.tuples(
        st.sampled_from(["lose", "copy", "delay", "other source", "restart", "pause"]),
        st.integers(0, LENGTH + 10),
        st.integers(0, LENGTH),
        st.integers(1, 15),
    ),
    max_size=8,
)


def spoiled(frames, mishaps):
    stream = list(frames)
    for kind, at, start, count in mishaps:
        if kind == "lose":
            del stream[at : at + count]
        elif kind == "copy":  # Of frames that have been sent.
            stream[at:at] = stream[:at][start : start + count]
        elif kind == "delay":
            stream[at : at + count + start] = (
                stream[at + count : at + count + start] + stream[at : at + count]
            )
        elif kind == "other source":
            for step in range(count):
                stream.insert(at + 2 * step, frame(start + step, shot=2, armed=None))
        else:
            stream.insert(at, kind)
    return stream


@settings(max_examples=400)
@given(st.sampled_from([True, None]), mishaps)
def test_no_mishap_of_the_network_clears_an_alarm(armed, mishaps):
    rig, alarm, ended, others = collisionality(), None, False, 0
    for event in spoiled(doomed_shot(armed), mishaps):
        if event == "restart":  # The receiver carries an alarm across this; see its own tests.
            rig, alarm, ended = collisionality(), None, False
            assert not rig.heartbeat(0.1)["ready"]
            continue
        verdict = rig.heartbeat(1.0) if event == "pause" else rig.step(event)
        if event != "pause":
            others = 0 if event["shot"] == 1 and verdict else others + (event["shot"] == 2)
            # The protocol's two ways to a new shot: a start after `last`, or three in a row.
            if others >= 3 or (ended and (event["shot"] == 2 or event["seq"] == 0)):
                return
            ended |= bool(verdict and event.get("last"))
        shown = (verdict or rig.heartbeat(0.01))["alarm"]
        assert shown == alarm or alarm is None
        alarm = shown


@given(st.lists(st.integers(1, LENGTH - 1), max_size=30))
def test_copies_of_a_shots_frames_after_its_last_are_ignored(copies):
    rig, frames = collisionality(), doomed_shot(True)
    alarm = [rig.step(each) for each in frames][-1]["alarm"]
    assert not any(rig.step(frames[seq]) for seq in [LENGTH - 1, *copies])
    assert alarm and rig.heartbeat(0.1)["alarm"] == alarm
    assert rig.totals()[3] == 1


@pytest.mark.parametrize("first", [0, 1])
def test_the_same_shot_from_its_start_is_a_new_shot_with_the_same_verdicts(first):
    rig = collisionality()
    frames = [each | {"seq": each["seq"] + first} for each in doomed_shot(True)]
    once, again = ([rig.step(each) for each in frames] for _ in range(2))
    assert states(again) == states(once)
    assert again[-1]["alarm"]["id"] != once[-1]["alarm"]["id"]


@pytest.mark.parametrize("start", [0, 5])
def test_old_frames_that_are_sent_again_while_armed_keep_the_latch(start):
    rig, frames = collisionality(), doomed_shot(True)
    verdicts = [rig.step(each) for each in frames[:20] + frames[start:12] + frames[20:]]
    assert [verdict["seq"] for verdict in verdicts if verdict] == list(range(LENGTH))
    assert len({verdict["alarm"]["id"] for verdict in verdicts[3:] if verdict}) == 1


def test_old_frames_do_not_restart_a_quiet_shot_either():
    rig, signals = collisionality(), noisy(40)
    order = [*range(30), *range(10, 20), *range(30, 40)]
    verdicts = [rig.step(frame(seq, signals[seq], armed=None)) for seq in order]
    assert states(verdicts[-10:]) == ["ok"] * 10


def test_the_next_shot_takes_over_from_a_latched_one_that_never_said_last():
    rig = collisionality()
    assert [rig.step(each) for each in doomed_shot(None)[:-1]][-1]["alarm"]
    verdicts = play(rig, noisy(3), shot=2)
    assert verdicts[:2] == [None, None]
    assert (verdicts[2]["shot"], verdicts[2]["alarm"]) == (2, None)


@pytest.mark.parametrize("armed", [True, None])
def test_two_sources_are_invalid_and_both_are_named(armed):
    rig, verdicts = collisionality(), []
    for seq, each in enumerate(changed(noisy(50), 30, **DOOMED)):
        verdicts += [rig.step(frame(seq, each, shot=shot, armed=armed)) for shot in (501, 777)]
    answered = [verdict for verdict in verdicts[8:60] if verdict]
    assert set(states(answered)) == {"invalid"}
    assert "501" in answered[-1]["reason"] and "777" in answered[-1]["reason"]
    assert rig.heartbeat(0.01)["state"] == "alarm"


def test_once_the_second_source_stops_the_first_is_ok_again():
    rig = collisionality()
    for seq, each in enumerate(noisy(40)):
        verdict = rig.step(frame(seq, each))
        if seq < 20:
            rig.step(frame(seq, each, shot=2))
    assert verdict["state"] == "ok"


def test_a_caller_that_edits_a_verdict_changes_nothing():
    rig = collisionality()
    for make in (
        lambda: play(rig, [DOOMED] * 4, shot=rig.totals()[3])[-1],
        lambda: rig.heartbeat(0.01),
    ):
        verdict = make()
        before = copy.deepcopy(rig.heartbeat(0.01))
        for part in (verdict["alarm"], verdict["detectors"], verdict.get("service", {}), verdict):
            part.clear()
        assert before["alarm"] and rig.heartbeat(0.01) == before


def test_the_frames_that_were_accepted_replay_to_the_same_verdicts_whatever_their_times():
    times = [seq / 100 for seq in range(80)]
    times[20] += 0.05
    times[50:] = [time + 3 for time in times[50:]]
    frames = [
        frame(n, each, time=times[n]) for n, each in enumerate(changed(noisy(80), 60, ip=1e5))
    ]
    live = collisionality()
    accepted = [(each, verdict) for each in frames if (verdict := live.step(each))]
    replay = Engine(live.setup)
    for seq, (each, verdict) in enumerate(accepted):
        again = replay.step(each | {"seq": seq, "test": True})
        assert (again["state"], again["detectors"]) == (verdict["state"], verdict["detectors"])
    assert len(accepted) == 76


def test_a_request_latches_as_an_alarm_does_but_the_alarm_can_still_follow():
    rig = rigs.engine(requesters=["soft"], soft=rigs.boundary("x", 0.5), hard=rigs.boundary("x"))
    verdicts = play(rig, [{"x": x} for x in [0.1] * 4 + [0.6, 0.1, 0.6, 0.6, 0.1, 0.1, 2, 2]])
    assert states(verdicts)[3:] == ["ok", "warning", "ok"] + ["warning"] * 5 + ["alarm"]
    request = {"soft": {"first_crossing": 0.06, "time": 0.07}}
    assert [verdict["requests"] for verdict in verdicts] == [{}] * 7 + [request] * 5
    assert verdicts[-1]["alarm"]["detector"] == "hard"
    assert rig.heartbeat(4.9)["requests"] == request
    assert rig.heartbeat(5.0)["requests"] == {}


def test_a_request_ends_five_seconds_after_the_last_armed_frame_and_no_stray_ends_it():
    rig = rigs.engine(requesters=["soft"], soft=rigs.boundary("x", 0.5), hard=rigs.boundary("x"))
    play(rig, [{"x": 0.6}] * 4)
    rig.step(frame(4, armed=False))
    assert rig.step(frame(0, shot=2)) is None
    later = [bool(rig.step(frame(seq, armed=False))["requests"]) for seq in range(5, 505)]
    assert later == [True] * 498 + [False] * 2


def test_a_warning_does_not_chatter():
    scores = [0.5] * 3 + [0.81, 0.79, 0.81, 0.72, 0.69, 0.79]
    verdicts = play(rigs.engine(limit=rigs.boundary("x")), [{"x": x} for x in scores])
    assert states(verdicts)[2:] == ["ok"] + ["warning"] * 4 + ["ok"] * 2


def test_a_service_with_only_advisers_is_never_ready_or_ok():
    rig = Engine.load("diii-d", advise=["collisionality"])
    verdicts = play(rig, noisy(20) + noisy(20, DOOMED))
    assert set(states(verdicts)) == {"invalid"}
    assert all("no model can raise the alarm" in verdict["reason"] for verdict in verdicts)
    assert verdicts[-1]["detectors"]["collisionality"]["state"] == "warning"


def test_a_replay_never_displaces_a_real_shot():
    rig = collisionality()
    alarm = play(rig, noisy(10, DOOMED))[-1]["alarm"]
    assert not any(play(rig, noisy(50), shot=2, test=True))
    assert rig.step(frame(10))["alarm"] == alarm


def test_a_first_frame_that_comes_late_in_a_shot_from_a_negative_time_keeps_the_latch():
    rig = collisionality()
    frames = [each | {"time": each["time"] - 0.5} for each in doomed_shot(True)]
    verdicts = [rig.step(each) for each in frames[1:20] + frames[:3] + frames[20:] + frames[1:2]]
    assert all(verdict["alarm"] for verdict in verdicts[3:] if verdict)


def test_two_sources_are_invalid_even_if_the_one_that_is_followed_has_no_plasma():
    rig, verdict = collisionality(), None
    for seq, each in enumerate(noisy(30)):
        verdict = rig.step(frame(seq, dict.fromkeys(each, 0.0), shot=7, armed=False)) or verdict
        verdict = rig.step(frame(seq, each, armed=None)) or verdict
    assert verdict["state"] == "invalid"
    assert not rig.between_shots


def sent(rig, frames):
    """Whether any is answered, and the alarm afterwards."""
    verdicts = [rig.step(each) for each in frames]
    return any(verdicts), rig.heartbeat(0.01)["alarm"]


def calm_shot(number=2, **fields):
    return [frame(n, each, shot=number, **fields) for n, each in enumerate(noisy(30, seed=number))]


def test_copies_of_the_last_shot_raise_no_alarm_and_clear_none():
    rig, doomed, calm = collisionality(), doomed_shot(True), calm_shot()
    sent(rig, doomed + calm[:10])
    assert sent(rig, doomed[30:40]) == (False, None)
    assert states(map(rig.step, calm[10:])) == ["ok"] * 20
    alarm = sent(rig, [each | {"shot": 3} for each in doomed[:20]])[1]
    assert alarm and sent(rig, calm[5:]) == sent(rig, calm) == (False, alarm)


def test_test_frames_change_nothing_of_a_real_shot_and_a_real_frame_displaces_them():
    rig, real = collisionality(), doomed_shot(True)
    assert sent(rig, [each | {"test": True} for each in real[:20]])[1]["test"]
    assert rig.step(frame(0, armed=False))["alarm"] is None
    assert sent(rig, [each | {"test": True} for each in real[1:]]) == (False, None)
    alarm = sent(rig, real[1:])[1]
    assert not alarm["test"]
    assert sent(rig, calm_shot(1, test=True)) == (False, alarm)


@pytest.mark.parametrize(("lost", "seq", "time"), [(1, 0, 0), (0, 1, 40), (3, 1, 40)])
def test_a_shot_number_that_is_used_again_gets_its_alarm(lost, seq, time):
    def shifted(frames):
        return [each | {"seq": each["seq"] + seq, "time": each["time"] + time} for each in frames]

    rig = collisionality()
    sent(rig, shifted([*calm_shot(1), frame(30, last=True)]))
    assert sent(rig, shifted(doomed_shot(True))[lost : lost + 4])[1]


def test_it_does_so_even_if_the_engine_saw_only_the_end_of_the_first_use():
    rig = collisionality()
    sent(rig, [frame(200 + n, each, last=n == 29) for n, each in enumerate(noisy(30))])
    assert sent(rig, doomed_shot(True)[:4])[1]


def test_frames_that_count_on_after_last_are_answered_and_keep_the_alarm():
    rig = collisionality()
    alarm = sent(rig, doomed_shot(True))[1]
    later = [rig.step(frame(seq, armed=False))["alarm"] for seq in range(LENGTH, 600)]
    assert later.index(None) == COLLAPSE - 1 + 500 - LENGTH and later[0] == alarm
    assert rig.totals()[3] == 1


def test_a_source_that_sends_every_frame_twice_can_take_over():
    rig = collisionality()
    sent(rig, calm_shot(7))
    assert sent(rig, [each for each in doomed_shot(True)[:9] for _ in range(2)])[1]


@pytest.mark.parametrize("seconds", [-0.01, float("nan")])
def test_a_silence_of_no_possible_length_is_invalid(seconds):
    rig = collisionality()
    sent(rig, calm_shot())
    assert rig.heartbeat(seconds)["state"] == "invalid"
