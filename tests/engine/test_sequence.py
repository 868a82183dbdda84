"""Which frames are accepted, and when the engine arms."""

import math
from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtpredict.spec.errors import MalformedFrame
from rtpredict.wire import decode_frame
from tests.engine import rigs
from tests.engine.rigs import play
from tests.support import DOOMED, QUIET, frame

anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text()
    | st.binary(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text() | st.integers(0, 9), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(anything)
def test_what_is_no_frame_is_refused(junk):
    with pytest.raises(MalformedFrame):
        rigs.engine().step(junk)


def mutated(data):
    message = bytearray(msgpack.packb(frame(4)))
    for _ in range(data.draw(st.integers(1, 3))):
        message[data.draw(st.integers(0, len(message) - 1))] = data.draw(st.integers(0, 255))
    return bytes(message[: data.draw(st.none() | st.integers(0, len(message)))])


@settings(max_examples=400)
@given(st.data(), st.booleans())
def test_no_one_message_asserts_clears_or_shuts_out_good_frames(data, latched):
    rig = rigs.papers()
    alarm = play(rig, [DOOMED if latched else QUIET] * 4)[-1]["alarm"]
    field = data.draw(st.sampled_from(["shot", "seq", "signals", "armed", "other", "raw", "bytes"]))
    if field == "raw":
        message = data.draw(st.binary())
    elif field == "bytes":
        message = mutated(data)
    else:
        message = msgpack.packb(frame(4) | {field: data.draw(anything)})
    with suppress(MalformedFrame):
        rig.step(decode_frame(message))
    after = [rig.step(frame(seq)) for seq in range(5, 20)]
    assert after[-1]["alarm"] == alarm
    assert after[-1]["state"] == ("alarm" if latched else "ok")
    assert all(after) or field == "bytes"  # Which may have made a later frame that is in place.


@pytest.mark.parametrize(
    "change",
    [{"time": bad} for bad in (math.nan, math.inf, 1e300, -2e6, None, "0.1", True, [0.1])]
    + [{"shot": bad} for bad in (1.5, None, "1", True, 2**63, math.nan, math.inf)]
    + [{"seq": None}, {"armed": "false"}, {"armed": 2}, {"last": "no"}, {"signals": [1]}],
)
def test_a_bad_envelope_is_refused_and_starts_no_shot(change):
    rig = rigs.papers()
    with pytest.raises(MalformedFrame, match=next(iter(change))):
        rig.step(frame(0) | change)
    assert rig.totals() == (0, 0, 0, 0)


def test_any_number_is_a_number_and_unknown_keys_are_ignored():
    plain = play(rigs.papers(), [QUIET] * 3)[-1]["detectors"]
    odd = QUIET | {
        "ip": 1_000_000,
        "bt": np.float32(2),
        "t_edge": np.int64(200),
        7: "x",
        "note": [],
    }
    verdict = play(rigs.papers(), [odd] * 3, shot=1.0, armed=1, site={"a": 1})[-1]
    assert (verdict["detectors"], verdict["shot"]) == (plain, 1)


def test_gaps_in_seq_are_counted_as_lost():
    rig = rigs.papers()
    for seq in (10, 11, 14, 15, 40, 41, 42):
        rig.step(frame(seq))
    assert rig.totals() == (5, 2, 2 + 24, 1)


def armed_flags(currents):
    return [v["armed"] for v in play(rigs.engine(), [{"ip": ip} for ip in currents], armed=None)]


@pytest.mark.parametrize("ramp_frames", [10, 100, 300])
@pytest.mark.parametrize("sign", [1, -1])
def test_it_arms_once_the_current_has_levelled_off(ramp_frames, sign):
    currents = np.minimum(np.arange(ramp_frames + 30) / ramp_frames, 1) * 1e6 * sign
    noise = 1 + np.random.default_rng(0).normal(0, 0.002, len(currents))
    armed = armed_flags((currents * noise).tolist())
    assert 0.98 * ramp_frames <= armed.index(True) <= ramp_frames + 8
    assert all(armed[armed.index(True) :])


def test_it_stays_armed_until_two_successive_samples_are_below_the_minimum():
    after = [5e5, 1e5, 1e4, 1e5, None, 1e9, 1e4, None, 1e4, 1e6]
    assert armed_flags([1e6] * 10 + after)[9:] == [True] * 9 + [False] * 2


def test_one_sample_of_current_does_not_arm_it():
    assert not any(armed_flags([1e4] * 20 + [1e6] + [1e4] * 20))


def test_a_frame_that_says_nothing_keeps_the_arming():
    rig = rigs.engine()
    said = [True, None, False, None]
    found = [rig.step(frame(seq, {}, armed=armed))["armed"] for seq, armed in enumerate(said)]
    assert found == [True, True, False, False]


@pytest.mark.parametrize("ahead", range(1, 10))
@pytest.mark.parametrize("signals", [QUIET, DOOMED])
def test_one_frame_that_is_stamped_too_late_neither_clears_nor_disarms(ahead, signals):
    rig = rigs.papers()
    before = play(rig, [signals] * 12, armed=None)[-1]
    rig.step(frame(12, signals, time=(12 + ahead) / 100, armed=None))
    after = [rig.step(frame(seq, signals, armed=None)) for seq in range(13, 30)]
    assert all(after[2:])
    assert all(v["armed"] and v["alarm"] == before["alarm"] for v in after if v)
    assert after[-1]["state"] == before["state"]
    assert rig.totals()[3] == 1


def test_a_short_shot_that_starts_again_is_a_new_shot():
    rig = rigs.papers()
    assert play(rig, [DOOMED] * 5)[-1]["alarm"]
    assert play(rig, [QUIET] * 3)[-1]["alarm"] is None


def test_frames_too_far_apart_ever_to_assert_are_invalid():
    rig = rigs.papers(profile=rigs.machine(period=0.001))
    verdicts = play(rig, [QUIET] * 10)
    assert set(rigs.states(verdicts)) == {"invalid"}
    assert "the profile's period is 0.001 s" in verdicts[-1]["reason"]


def test_time_in_milliseconds_is_invalid_once_the_frames_say_armed():
    rig = rigs.papers()
    for seq in range(8):
        rig.step(frame(seq, time=10.0 * seq, armed=False))
    assert rig.heartbeat(0.07)["state"] == "idle"
    rig.step(frame(8, time=80.0))
    assert rig.heartbeat(0.08)["state"] == "invalid"
