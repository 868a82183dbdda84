import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtpredict.archive.recording import Recording, read_recording, recorded_setup
from rtpredict.engine import Engine
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import STATES
from rtpredict.spec.setup import load_setup
from tests.monitor.rigs import LOCKED, messages, network
from tests.support import DOOMED, QUIET, frame


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    model = network(tmp_path_factory.mktemp("models"), 'a "net", of ours')
    return load_setup("sim", ["collisionality", model], thresholds={"collisionality": 1.1})


def record(folder, setup, frames):
    recording, sent = Recording(folder, 1, setup), {each["seq"]: each for each in frames}
    seen = list(messages(setup, frames))
    for message in seen:
        recording.add(message, sent[message["seq"]], 0)
    recording.flush()
    return recording.path, seen


odd_samples = st.one_of(
    st.floats(), st.integers(-(2**63), 2**63), st.sampled_from([None, True, "1"])
)
steps = st.tuples(
    st.sampled_from([1, 1, 1, 1, 1, 1, 0.37, 4, 10, 10.04, 11, 600]),
    st.sampled_from([QUIET, QUIET, DOOMED, LOCKED, {}]),
    st.dictionaries(st.sampled_from([*QUIET, "tritop", "state"]), odd_samples, max_size=2),
    st.sampled_from([True, True, True, 1.0, False, None]),
)


@settings(max_examples=60)
@given(st.lists(steps, min_size=8, max_size=40))
def test_a_replay_gives_the_recorded_verdicts_exactly(tmp_path_factory, setup, steps):
    times = np.cumsum([0.01 * step[0] for step in steps]).tolist()
    frames = [
        frame(seq, signals | odd, time=time, armed=armed)
        for seq, (time, (_, signals, odd, armed)) in enumerate(zip(times, steps, strict=True))
    ]
    path, seen = record(tmp_path_factory.mktemp("shots"), setup, frames)
    trace = Engine(recorded_setup(path)).run(read_recording(path))
    rows = trace.time.searchsorted([message["time"] for message in seen])
    assert trace.time[rows].tolist() == [message["time"] for message in seen]
    assert [STATES[state] for state in trace.state[rows]] == [each["state"] for each in seen]
    for name, scores in trace.scores.items():
        live = np.array([message["detectors"][name]["score"] for message in seen], float)
        np.testing.assert_array_equal(scores[rows], live)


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
    recording = Recording(tmp_path, 1, setup)
    recording.add(next(messages(setup, [frame(7)])), frame(7), 7)
    recording.flush()
    read_recording(recording.path)
    assert "lacks 7 frames" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "not a whole recording"),
        (lambda data: bytes(range(256)), "not a whole recording"),
        (lambda data: data.splitlines(keepends=True)[0], "not a whole recording"),
        (lambda data: data.replace(b"\n1,", b"\n2,"), "reads version 1"),
        (lambda data: data.replace(b",1000000.0,", b",much,"), "not a whole recording"),
        (lambda data: data.replace(b",0.02,", b",0.0,"), "time: it must rise"),
        (lambda data: data.replace(b",0.02,", b",999999.0,"), "time: it must rise"),
        (lambda data: data.replace(b'""period""', b'""pace""'), "setup: machine.pace"),
    ],
)
def test_a_spoilt_file_gets_a_message(tmp_path, setup, spoil, message):
    path, _ = record(tmp_path, setup, [frame(seq) for seq in range(3)])
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=message) as error:
        read_recording(path)
    assert path.name in str(error.value)
