import csv
import shutil
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtpredict
from rtpredict.archive import open_archive
from rtpredict.archive.recording import RecordedRows, read_recording, recorded_setup
from rtpredict.engine import Engine
from rtpredict.monitor import recording_file
from rtpredict.simulator import simulate
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import STATES
from rtpredict.spec.setup import load_setup
from tests.monitor.rigs import LOCKED, messages, network, played, watched
from tests.support import DOOMED, QUIET, frame


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    model = network(tmp_path_factory.mktemp("models"), 'a "net", of ours')
    return load_setup("sim", ["collisionality", model], thresholds={"collisionality": 1.1})


def record(folder, setup, frames):
    seen = list(messages(setup, frames))
    watch = watched(seen, folder)
    watch.end_shot("frames_stopped")
    return folder / f"{watch.shots[0].name}.rtrec", seen


odd_samples = st.one_of(
    st.floats(), st.integers(-(2**63), 2**63), st.sampled_from([None, True, "1"])
)
steps = st.tuples(
    st.sampled_from([1, 1, 1, 1, 1, 1, 1, 1, 0.37, 4, 6, 10, 10.04, 11, 600, 0, -3]),
    st.sampled_from([QUIET, QUIET, DOOMED, LOCKED, {}]),
    st.dictionaries(
        st.sampled_from([*QUIET, "tritop", "state", "armed", "time"]), odd_samples, max_size=2
    ),
    st.sampled_from([True, True, True, 1.0, False, None]),
)


def assert_replays(folder, seen):
    """Each recording in the folder gives its own verdicts again, through an archive."""
    live = [list(own) for _, own in groupby(seen, lambda message: message["counters"]["shots"])]
    paths = sorted(
        folder.glob("*.rtrec"), key=lambda path: (path.stem[:22], len(path.stem), path.stem)
    )
    for path, verdicts in zip(paths, live, strict=True):
        (shot,) = open_archive(path).shots()
        trace = Engine(recorded_setup(path)).run(shot)
        assert trace.time.tolist() == [verdict["time"] for verdict in verdicts]
        assert [STATES[state] for state in trace.state] == [each["state"] for each in verdicts]
        for name, scores in trace.scores.items():
            recorded = np.array([each["detectors"][name]["score"] for each in verdicts], float)
            np.testing.assert_array_equal(scores, recorded)


@settings(max_examples=60)
@given(st.lists(steps, min_size=8, max_size=40), st.booleans())
def test_a_replay_gives_the_recorded_verdicts_exactly(tmp_path_factory, setup, steps, test):
    times = np.cumsum([0.01 * step[0] for step in steps]).tolist()
    frames = [
        frame(seq, signals | odd, time=time, armed=armed, test=test)
        for seq, (time, (_, signals, odd, armed)) in enumerate(zip(times, steps, strict=True))
    ]
    folder = tmp_path_factory.mktemp("shots")
    assert_replays(folder, record(folder, setup, frames)[1])


@pytest.mark.parametrize("late", [0.05, 0.095])
def test_a_frame_that_was_stamped_late_replays(tmp_path, setup, late):
    frames = played([QUIET] * 30 + [LOCKED] * 10, test=False)
    frames[10]["time"] += late
    _, seen = record(tmp_path, setup, frames)
    assert seen[-1]["alarm"]
    assert_replays(tmp_path, seen)


def test_signals_named_like_the_envelope_stay_signals(tmp_path, setup):
    frames = played([plasma | {"armed": 0.0, "time": 0.0} for plasma in [QUIET] * 9 + [LOCKED] * 9])
    path, seen = record(tmp_path, setup, frames)
    assert seen[-1]["alarm"]
    assert_replays(tmp_path, seen)
    assert read_recording(path).signals["armed"].tolist() == [
        frame["signals"]["armed"] for frame in frames
    ]
    table = rtpredict.read(path).frames
    assert table["time"].to_list() == [frame["time"] for frame in frames]
    assert table["armed"].to_list() == [frame.get("armed") for frame in frames]
    assert table["signals.armed"].to_list() == [frame["signals"]["armed"] for frame in frames]


def test_a_large_set_up_is_written_once_beside_the_recordings(tmp_path, setup, monkeypatch):
    monkeypatch.setattr(recording_file, "MAX_SETUP_CELL", 100)
    folder, copies = tmp_path / "shots", tmp_path / "copies"
    path, seen = record(folder, setup, [*played([QUIET] * 5), *played([QUIET] * 5, shot=2)])
    assert sorted(each.suffix for each in folder.iterdir()) == [".rtrec", ".rtrec", ".rtsetup"]
    assert recorded_setup(path) == setup
    assert open_archive(folder).numbers == [1, 2]
    assert_replays(folder, seen)
    copies.mkdir()
    with pytest.raises(InputError, match=r"setup-\w+\.rtsetup must be in the same folder"):
        recorded_setup(shutil.copy(path, copies))


def test_a_name_that_looks_like_a_formula_stays_text(tmp_path):
    setup = load_setup("sim", [network(tmp_path, "=1+1")])
    path, seen = record(tmp_path / "shots", setup, played([QUIET] * 9 + [LOCKED] * 9))
    assert not [cell for row in csv.reader(path.open()) for cell in row if cell.startswith("=")]
    assert_replays(path.parent, seen)
    assert RecordedRows(path).table["alarm_detector"][-1] == "=1+1"


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data + b"\n\n",
    ],
)
def test_a_file_that_an_editor_has_saved_reads_the_same(tmp_path, setup, saved):
    path, seen = record(tmp_path, setup, played([QUIET] * 9 + [LOCKED] * 9))
    path.write_bytes(saved(path.read_bytes()))
    assert_replays(tmp_path, seen)


def test_pandas_reads_it_with_no_options(tmp_path, setup):
    frames = [frame(seq, DOOMED | {"tritop": 0.25}) for seq in range(10)]
    path, seen = record(tmp_path, setup, frames)
    table = pd.read_csv(path)
    assert table["t_edge"].tolist() == [60] * 10
    assert table["state"].tolist() == [message["state"] for message in seen]
    assert table["collisionality.score"].iloc[-1] == pytest.approx(3.7169 / 1.1, rel=1e-4)
    assert read_recording(path).signals["tritop"].tolist() == [0.25] * 10
    assert recorded_setup(path) == setup


def test_a_shot_played_twice_overwrites_nothing(tmp_path, setup):
    paths = [record(tmp_path, setup, [frame(seq) for seq in range(n)])[0] for n in (3, 4, 5)]
    assert [len(read_recording(path).time) for path in paths] == [3, 4, 5]


def test_half_a_row_at_the_end_is_left_out(tmp_path, setup):
    path, _ = record(tmp_path, setup, [frame(seq) for seq in range(5)])
    whole = path.read_bytes()
    for cut in range(1, len(whole.splitlines()[-1]), 7):
        path.write_bytes(whole[:-cut])
        assert read_recording(path).signals["ip"].tolist() == [1e6] * 4


def test_a_gap_is_reported_when_it_is_read(tmp_path, setup, caplog):
    stream = list(messages(setup, played([QUIET] * 12)))
    watched([stream[0], *stream[8:]], tmp_path)
    read_recording(next(tmp_path.iterdir()))
    assert "lacks 7 frames" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "not a whole recording"),
        (lambda data: bytes(range(256)), "not a whole recording"),
        (lambda data: data.splitlines(keepends=True)[0], "not a whole recording"),
        (lambda data: data.replace(b"\n2,", b"\n3,"), "reads versions 1 to 2"),
        (lambda data: data.replace(b",1000000.0,", b",much,"), "not a whole recording"),
        (lambda data: data.replace(b",0.02,", b",,"), "time: every row needs"),
        (lambda data: data.replace(b'""period""', b'""pace""'), "setup: machine.pace"),
    ],
)
def test_a_spoilt_file_gets_a_message(tmp_path, setup, spoil, message):
    path, _ = record(tmp_path, setup, [frame(seq) for seq in range(3)])
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=message) as error:
        read_recording(path)
    assert path.name in str(error.value)


def test_evaluate_uses_the_recorded_set_up_and_says_when_it_is_given_another(tmp_path, caplog):
    own = load_setup("sim", ["collisionality"], ["greenwald"], {"collisionality": 1.3})
    shot = next(simulate("sim", 1, seed=3, kind="density-limit"))
    _, seen = record(tmp_path, own, list(shot.frames()))
    (tmp_path / "broken.rtrec").write_text("not a recording")

    def alarm_time(*arguments, **keywords):
        caplog.clear()
        return rtpredict.evaluate(tmp_path, *arguments, **keywords).shots["alarm_time"][0]

    raised = seen[-1]["alarm"]["time"]
    assert alarm_time() == alarm_time(thresholds={"collisionality": 1.3}) == raised
    assert "another set-up" not in caplog.text
    assert alarm_time(thresholds={"collisionality": 1.0}) < raised
    assert "another set-up" in caplog.text
    assert alarm_time("sim", "collisionality") < raised
    assert "collisionality at 1.3 times the limit" in caplog.text

    record(tmp_path, load_setup("sim", ["greenwald"]), list(shot.frames()))
    with pytest.raises(InputError, match="recorded under 2 set-ups"):
        alarm_time()
    assert alarm_time("sim", "collisionality") < raised
