import json
import shutil
import sys
from itertools import islice

import pandas as pd
import pytest

from rtpredict.archive.recording import read_recording, recorded_setup
from rtpredict.engine import Engine
from rtpredict.monitor.history import MAX_ROWS
from rtpredict.monitor.recorder import Recorder
from rtpredict.monitor.shots import Shots
from rtpredict.monitor.watch import MAX_SHOTS, Watch
from rtpredict.spec.setup import load_setup
from tests.monitor.rigs import LOCKED, alive, messages, network, played, watched
from tests.reference.streams import RELEASE
from tests.support import DOOMED, QUIET, frame


@pytest.fixture
def setup(tmp_path):
    return load_setup("sim", ["collisionality", network(tmp_path)])


def shots(*numbers, length=10):
    return [
        frame(seq, shot=number, last=seq == length - 1)
        for number in numbers
        for seq in range(length)
    ]


def listed(watch):
    """The list of shots, oldest first. A monitor that starts on the same folder must agree."""
    seen = Shots(watch).page("", 0)["shots"]
    recorded = Shots(Watch(Recorder(watch.recorder.folder))).page("", 0)["shots"]
    undated = [
        {each["name"]: each | {"started": None} for each in found} for found in (seen, recorded)
    ]
    assert undated[0] == undated[1]
    return seen[::-1]


@pytest.mark.parametrize(
    ("lost", "missed"),
    [
        (range(0), [0, 0, 0]),
        (range(13, 16), [0, 3, 0]),
        (range(10, 12), [0, 2, 0]),
        (range(7, 14), [3, 4, 0]),
        (range(10, 20), [0, 0]),
    ],
)
def test_a_gap_is_counted_against_its_own_shot(setup, tmp_path, caplog, lost, missed):
    stream = enumerate(messages(setup, shots(1, 2, 3)))
    watch = watched((message for index, message in stream if index not in lost), tmp_path / "shots")
    assert [shot["missed"] for shot in listed(watch)] == missed
    assert watch.missed == len(lost)
    assert ("a gap" in caplog.text) == bool(lost)


def test_joining_late_is_a_gap_only_in_the_shot_under_way(setup, tmp_path):
    stream = list(messages(setup, shots(1, 2, 3)))
    stream[14]["setup"] = stream[0]["setup"]
    watch = watched(stream[13:], tmp_path / "shots")
    assert [shot.missed for shot in watch.shots] == [4, 0]
    assert watch.missed == 4
    table = pd.read_csv(next(tmp_path.glob("shots/shot2-*")))
    assert table["missed"].tolist() == [4, 0, 0, 0, 0, 0]


def test_a_restarted_service_starts_a_new_recording_with_its_own_models(setup, tmp_path):
    other = load_setup("sim", ["greenwald"])
    frames = shots(1)
    watch = watched(
        [*messages(setup, frames[:5]), *messages(other, frames[5:])], tmp_path / "shots"
    )
    tables = [pd.read_csv(path) for path in tmp_path.glob("shots/*")]
    assert sorted("greenwald.score" in table for table in tables) == [False, True]
    assert [shot.setup for shot in watch.shots] == [setup, other]
    assert [shot["end_unseen"] for shot in listed(watch)] == [
        "the service stopped or restarted",
        None,
    ]


def test_a_reload_changes_the_set_up_of_the_next_recording(setup, tmp_path):
    other = load_setup("sim", ["greenwald"])
    before, after = list(messages(setup, shots(1))), list(messages(other, shots(2, 3)))
    for message in after:
        counters = message["counters"]
        counters |= {"accepted": counters["accepted"] + 10, "shots": counters["shots"] + 1}
        message["instance"] = before[0]["instance"]
    watch = watched([*before, *after], tmp_path / "shots")
    assert [shot["setup_id"] for shot in listed(watch)] == [setup.id, other.id, other.id]
    assert [recorded_setup(path) for path in sorted(tmp_path.glob("shots/*"))] == [
        setup,
        other,
        other,
    ]
    assert watch.missed == 0

    unaware = watched([*before, *after[1:]])  # The message with the new set-up was lost.
    assert unaware.lacks_setup
    assert len(unaware.shots) == 1


@pytest.mark.parametrize("seen", [10, 0])
def test_an_alarm_that_only_a_heartbeat_carried_is_listed_and_recorded(setup, tmp_path, seen):
    stream = list(messages(setup, [0.1, *played([QUIET] * 20 + [LOCKED] * 10), 0.04]))
    watch = watched([*stream[: seen + 1], stream[-1]], tmp_path / "shots")
    (shot,) = listed(watch)
    assert shot["alarm"] == {"detector": "net", "time": 0.21}
    assert (shot["missed"], shot["end_unseen"]) == (30 - seen, None)
    table = pd.read_csv(next(tmp_path.glob("shots/*")))
    assert (table["state"].iloc[-1], table["missed"].sum()) == ("alarm", 30 - seen)
    shots = Shots(Watch(Recorder(tmp_path / "shots")))
    moment = shots.explained(shots.record(shot["name"]), following=False)
    assert moment["title"] == "The first word after the alarm"


def test_a_shot_whose_service_died_is_not_listed_as_clean(setup, tmp_path, caplog):
    watch = watched(messages(setup, played([QUIET] * 50, last=False)), tmp_path / "shots")
    watch.hear_nothing(6)
    (shot,) = listed(watch)
    assert shot["end_unseen"] == "the service stopped or restarted"
    assert shot["protection_lost"]
    assert len(read_recording(next(tmp_path.glob("shots/*"))).time) == 50
    assert "the end of the shot was not seen" in caplog.text


def test_each_invalid_stretch_has_its_own_reason(setup, tmp_path):
    plasmas = [QUIET] * 30 + [QUIET | {"t_edge": None}] * 30 + [QUIET] * 30
    frames = played(plasmas + [QUIET | {"kappa": None}] * 30 + [QUIET] * 30)
    watch = watched(messages(setup, [*frames[:140], 0.1, 0.2, *frames[140:]]), tmp_path / "shots")
    (shot,) = listed(watch)
    assert shot["protection_lost"]
    for shots in (Shots(watch), Shots(Watch(Recorder(tmp_path / "shots")))):
        start, edge, shape, stop = shots.record(shot["name"]).view(0, following=False)["invalid"]
        assert [each["start_up"] for each in (start, edge, shape, stop)] == [True] + [False] * 3
        assert "t_edge" in edge["reason"]
        assert 0.3 <= edge["start"] < 0.6 <= edge["end"] < 0.7
        assert "kappa" in shape["reason"]
        assert "t_edge" not in shape["reason"]
        assert (stop["start"], stop["reason"]) == (1.39, "frames have stopped, for 0.2 s")


def test_the_marks_of_a_clean_shot_and_of_one_that_was_never_ready(setup, tmp_path):
    no_current = played([QUIET | {"ip": None}] * 50, shot=2, armed=None)
    watch = watched(messages(setup, [*played([QUIET] * 50), *no_current]), tmp_path / "shots")
    marks = ("armed", "protection_lost", "never_ready", "end_unseen", "test")
    assert [[shot[mark] for mark in marks] for shot in listed(watch)] == [
        [True, False, False, None, True],
        [False, False, True, None, True],
    ]


def test_a_request_is_listed_and_counted(tmp_path):
    setup = load_setup("sim", [network(tmp_path)], request=["collisionality"])
    watch = watched(messages(setup, played([QUIET] * 20 + [DOOMED] * 20)), tmp_path / "shots")
    (shot,) = listed(watch)
    assert shot["alarm"] is None
    assert [request["detector"] for request in shot["requests"]] == ["collisionality"]
    assert watch.requests == {"collisionality": 1}
    for shots in (Shots(watch), Shots(Watch(Recorder(tmp_path / "shots")))):
        moment = shots.explained(shots.record(shot["name"]), following=False)
        assert (moment["title"], moment["time"]) == ("At the request", shot["requests"][0]["time"])
        assert moment["explanation"]["detectors"][1]["effects"]


def test_a_request_that_an_alarm_follows_is_explained_at_its_own_frame(tmp_path):
    setup = load_setup("sim", [network(tmp_path)], request=["collisionality"])
    frames = played([QUIET] * 20 + [DOOMED] * 10 + [LOCKED] * 10) + played([QUIET] * 5, shot=2)
    watch = watched(messages(setup, frames), tmp_path / "shots")
    for shots in (Shots(watch), Shots(Watch(Recorder(tmp_path / "shots")))):
        moment = shots.explained(shots.record(listed(watch)[0]["name"]), following=False)
        (request,) = moment["requests"]
        assert request["time"] < moment["time"]
        assert "_edge raises the score most" in request["sentence"]


def test_frames_that_count_on_after_last_stay_in_their_shot_and_its_recording(setup, tmp_path):
    frames = [alive(seq, LOCKED if seq > 24 else QUIET, last=seq in (19, 29)) for seq in range(30)]
    stream = messages(setup, [*frames[:20], 0.03, *frames[20:]])
    (shot,) = listed(watched(stream, tmp_path / "shots"))
    assert (shot["alarm"]["time"], shot["missed"], shot["end_unseen"]) == (0.26, 0, None)
    (path,) = tmp_path.glob("shots/*")
    assert Engine(setup).run(read_recording(path)).alarm_time == 0.26
    assert pd.read_csv(path)["end"].count() == 1


def test_the_plotted_current_is_the_measured_one_and_not_a_held_one(setup, tmp_path):
    frames = played([QUIET] * 20 + [QUIET | {"ip": 3.0}] * 2)
    watch = watched(messages(setup, frames), tmp_path / "shots")
    for shots in (Shots(watch), Shots(Watch(Recorder(tmp_path / "shots")))):
        track = shots.record(watch.shots[0].name).view(0, following=False)["track"]
        assert (track["ip"][20], track["measured"][20]) == pytest.approx((1e6, 3), rel=1e-4)


def test_a_shot_whose_publisher_died_before_the_arming_is_marked(setup, tmp_path):
    frames = [*played([QUIET] * 9, last=False, armed=False), 5.0]
    frames += played([QUIET] * 9, shot=2, armed=False)
    shots = listed(watched(messages(setup, frames), tmp_path / "shots"))
    assert [(shot["armed"], shot["cut_short"]) for shot in shots] == [(False, True), (False, False)]


def test_the_frames_that_went_by_during_a_restart_count_as_missed(setup, tmp_path):
    frames = played([QUIET] * 200)
    before, after = messages(setup, frames[:50]), list(messages(setup, frames[180:]))
    after[1]["setup"] = after[0]["setup"]  # The monitor joined a frame later than the publisher.
    shots = listed(watched([*before, *after[1:]], tmp_path / "shots"))
    assert [shot["missed"] for shot in shots] == [0, 131]


def test_a_shot_is_explained_at_its_alarm(setup):
    plasmas = [QUIET] * 10 + [LOCKED] * 5 + [DOOMED] * 5
    shots = Shots(watched(messages(setup, played(plasmas, last=False))))
    record = shots.record(shots.page("", 0)["shots"][0]["name"])
    moment = shots.explained(record, following=True)
    json.dumps([moment, record.view(0, following=True)], allow_nan=False)
    assert (moment["title"], moment["time"]) == ("At the alarm", 0.11)
    boundary, perceptron = moment["explanation"]["detectors"]
    assert boundary["limit"]["limit"] == pytest.approx(12.914 / 0.2319, rel=1e-3)
    assert max(perceptron["effects"], key=lambda each: each["effect"])["name"] == "locked_mode"
    assert [each["name"] for each in perceptron["outside"]] == ["locked_mode"]
    assert record.view(18, following=True)["track"]["time"] == [0.18, 0.19]


def test_memory_stays_flat_over_a_pulse_of_1000_s_and_the_page_keeps_what_matters(setup, tmp_path):
    spike, alarm = 12_345, 30_000
    plasmas = {spike: LOCKED, alarm - 1: LOCKED, alarm: LOCKED}
    plasmas |= dict.fromkeys(range(20_000, 20_015), QUIET | {"t_edge": None})
    frames = (alive(seq, plasmas.get(seq, QUIET), last=seq == 99_999) for seq in range(100_000))
    stream, watch, blocks = messages(setup, frames), Watch(Recorder(tmp_path / "shots")), []
    for _ in range(1000):
        for message in islice(stream, 100):
            watch.take(message)
        watch.recorder.flush()
        blocks.append(sys.getallocatedblocks())
    assert max(blocks[900:]) - max(blocks[400:500]) < 5000  # A leak would be 50,000 or more.
    assert watch.recorder.written == 100_000
    (shot,) = listed(watch)
    for shots in (Shots(watch), Shots(Watch(Recorder(tmp_path / "shots")))):
        record = shots.record(shot["name"])
        view = record.view(0, following=False)
        times = view["track"]["time"]
        assert len(times) <= MAX_ROWS
        assert {seq / 100 for seq in [0, spike, *range(alarm - 400, alarm + 1), 99_999]} <= set(
            times
        )
        assert [round(each["start"]) for each in view["invalid"]] == [0, 200]
        effects = shots.explained(record, following=False)["explanation"]["detectors"][1]["effects"]
        assert max(effects, key=lambda each: each["effect"])["name"] == "locked_mode"


def test_only_the_newest_shots_are_kept(setup):
    watch = watched(messages(setup, shots(*range(MAX_SHOTS + 20), length=1)))
    assert [shot.record().number for shot in watch.shots] == list(range(20, MAX_SHOTS + 20))


def test_a_recording_of_the_release_and_a_broken_file_are_both_listed(tmp_path):
    shutil.copy(RELEASE / "recording.rtrec", tmp_path / "old.rtrec")
    (tmp_path / "shot7-20260101T000000Z.rtrec").write_text("not a recording\n")
    shots = Shots(Watch(Recorder(tmp_path)))
    old, broken = shots.page("", 0)["shots"]
    assert "not a whole recording" in broken["unreadable"]
    path = RELEASE / "recording.rtrec"
    trace = Engine(recorded_setup(path)).run(read_recording(path))
    assert old["alarm"] == {"detector": trace.alarm_detector, "time": trace.alarm_time}
    assert not old["never_ready"]
    explanation = shots.explained(shots.record("old"), following=False)["explanation"]
    assert all(found["effects"] for found in explanation["detectors"])
