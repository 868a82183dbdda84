import json
import sys
from itertools import islice
from math import inf

import pandas as pd
import pytest

from rtpredict.monitor.history import MAX_ROWS
from rtpredict.monitor.recorder import Recorder
from rtpredict.monitor.watch import MAX_SHOTS, Watch
from rtpredict.spec.setup import load_setup
from tests.monitor.rigs import LOCKED, messages, network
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


def watched(stream, folder=None):
    watch = Watch(folder and Recorder(folder))
    for message in stream:
        watch.take(message)
    return watch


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
def test_a_gap_is_counted_against_its_own_shot(setup, caplog, lost, missed):
    stream = enumerate(messages(setup, shots(1, 2, 3)))
    watch = watched(message for index, message in stream if index not in lost)
    assert [shot.missed for shot in watch.shots] == missed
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


def test_a_shot_is_explained_at_its_alarm(setup):
    plasmas = [QUIET] * 10 + [LOCKED] * 5 + [DOOMED] * 5
    watch = watched(messages(setup, [frame(seq, each) for seq, each in enumerate(plasmas)]))
    view = watch.shots[0].view(-inf, following=True)
    json.dumps(view, allow_nan=False)
    assert (view["moment"]["title"], view["moment"]["time"]) == ("At the alarm", 0.11)
    boundary, perceptron = view["moment"]["detectors"]
    assert boundary["limit"] == pytest.approx(12.914 / 0.2319, rel=1e-3)
    driver = max(perceptron["inputs"], key=lambda each: each["share"])
    assert (driver["name"], driver["outside"]) == ("locked_mode", "above")
    assert [each["outside"] for each in perceptron["inputs"]].count(None) == 2
    assert watch.shots[0].view(0.17, following=True)["track"]["time"] == [0.18, 0.19]


def test_memory_stays_flat_over_a_pulse_of_1000_s_and_the_page_keeps_what_matters(setup, tmp_path):
    spike, alarm = 12_345, 30_000
    plasmas = {spike: LOCKED, alarm - 1: LOCKED, alarm: LOCKED}
    stream = messages(setup, (frame(seq, plasmas.get(seq, QUIET)) for seq in range(100_000)))
    watch, blocks = Watch(Recorder(tmp_path / "shots")), []
    for _ in range(1000):
        for message in islice(stream, 100):
            watch.take(message)
        watch.recorder.flush()
        blocks.append(sys.getallocatedblocks())
    assert max(blocks[900:]) - max(blocks[400:500]) < 5000  # A leak would be 50,000 or more.
    assert watch.recorder.written == 100_000
    times = watch.shots[0].view(-inf, following=True)["track"]["time"]
    assert len(times) <= MAX_ROWS
    assert times[0] < 2
    assert {seq / 100 for seq in [spike, *range(alarm - 400, alarm + 1), 99_999]} <= set(times)


def test_only_the_newest_shots_are_kept(setup):
    watch = watched(messages(setup, shots(*range(MAX_SHOTS + 20), length=1)))
    assert [shot.summary()["shot"] for shot in watch.shots] == [
        str(number) for number in range(20, MAX_SHOTS + 20)
    ]
