"""The logic of the MARTe2 GAMs, and the application that `layout` prints, without MARTe2."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rtpredict.engine.records import REQUESTS, VERDICT, layout_id
from rtpredict.spec.messages import ALARM, IDLE, INVALID, OK
from rtpredict.wire.udp.layout import c_header, frame_dtype
from tests.export.rigs import STRICT
from tests.support import rtpredict

SIGNALS = ["ip", "n_e"]
FLAGS = [(name, "i4") for name in ("armed", "last", "test")]
INPUTS = np.dtype(
    [("shot", "i8"), ("time", "f8"), *FLAGS, ("samples", "f8", 2), ("is_new", "u1", 2)], align=True
)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("cycle")
    (folder / "rtpredict_layout.h").write_text(c_header(SIGNALS))
    source = Path(__file__).parents[2] / "deploy" / "marte2" / "cycle.c"
    flags = "-std=c99", *STRICT, "-shared", "-fPIC", f"-I{folder}"
    subprocess.run(["cc", *flags, source, "-o", folder / "cycle.so"], check=True)
    return ctypes.CDLL(str(folder / "cycle.so"))


class Cycle:
    """A control system, whose receiver holds the last datagram until another comes."""

    def __init__(self, library, period=0.01, requests=()):
        self.library, self.period, self.now = library, period, 100.0
        self.sender, self.watch = np.zeros(100, np.uint8), np.zeros(20_000, np.uint8)
        self.names = (ctypes.c_char_p * len(requests))(*requests)
        self.verdict, self.message = np.zeros(1, VERDICT), 0

    def send(self, shot=1, time=None, last=0, is_new=(1, 1)):
        self.now += self.period
        given = shot, self.now if time is None else time, -1, last, 0, (1e6, 2e19), is_new
        self.library.rtp_fill_frame(self.sender.ctypes, np.array([given], INPUTS).ctypes)
        self.frame = np.frombuffer(self.sender.tobytes(), frame_dtype(SIGNALS), 1)[0]
        numbers = (ctypes.c_int64(self.frame[name]) for name in ("shot", "seq"))
        self.library.rtp_note_sent(self.watch.ctypes, *numbers, ctypes.c_double(self.now))
        return self

    def answer(self, state=OK, **fields):
        self.message += 1
        usual = {name: self.frame[name] for name in ("layout", "shot", "seq", "time")}
        usual |= {"state": state, "ready": state != INVALID, "message": self.message, "instance": 7}
        for name, value in (usual | fields).items():
            self.verdict[name] = value
        return self

    def outputs(self):
        """Fire, Protected, and then each request."""
        times = map(ctypes.c_double, (self.now, self.period))
        arguments = self.watch.ctypes, self.verdict.ctypes, self.names, len(self.names)
        self.library.rtp_judge(*arguments, *times)
        return tuple(self.watch[[0, 1, *range(3, 3 + len(self.names))]])


def test_it_fills_in_the_layout_the_count_and_each_missing_sample(library):
    cycle = Cycle(library)
    frame = cycle.send(is_new=(1, 0)).frame
    assert (frame["layout"], frame["armed"]) == (layout_id(SIGNALS), -1)
    np.testing.assert_array_equal(frame["samples"], [1e6, np.nan])
    sent = [(2, 1.0, 0), (2, 0.5, 0), (2, 1.1, 1), (2, 1.2, 0), (2, 0.0, 0), (2, -1, 0), (3, 0, 0)]
    assert [cycle.send(*each).frame["seq"] for each in sent] == [0, 1, 2, 3, 0, 1, 0]


@pytest.mark.parametrize("period", [0.0001, 0.001, 0.01, 0.02, 0.025])
@pytest.mark.parametrize("heartbeats", [False, True])
def test_protection_falls_within_80_ms_of_the_last_frame_that_was_answered(
    library, period, heartbeats
):
    cycle = Cycle(library, period)
    assert cycle.send().outputs() == (0, 0)
    asked = cycle.answer().now
    while cycle.send().outputs() == (0, 1):
        if heartbeats:  # `message` rises, and the frames do not arrive.
            cycle.answer(seq=0)
    assert 0.05 <= cycle.now - asked + 1e-9 <= 0.08
    assert cycle.answer().outputs() == (0, 1)


def test_a_verdict_from_a_queue_or_from_before_a_pause_is_no_protection(library):
    cycle = Cycle(library)
    for _ in range(2000):
        cycle.send()
    for behind, expected in (2, 1), (26, 0), (1024, 0):
        assert cycle.answer(seq=1999 - behind).outputs() == (0, expected)
    cycle.answer().now += 1
    assert cycle.send().outputs() == (0, 0)
    assert cycle.answer(ALARM, seq=0).outputs() == (1, 0)  # A late alarm still fires.


@pytest.mark.parametrize(
    "fields",
    [
        {"state": INVALID},
        {"state": IDLE, "ready": 0},
        {"state": 5},
        {"layout": 1},
        {"shot": 2},
        {"seq": 1},
        {"time": np.nan},
    ],
)
def test_these_are_no_protection(library, fields):
    assert Cycle(library).send().answer(**fields).outputs() == (0, 0)


def test_a_verdict_that_has_been_overtaken_changes_nothing(library):
    cycle = Cycle(library)
    assert cycle.send().answer(INVALID, message=9).outputs() == (0, 0)
    assert cycle.answer(OK, message=8).outputs() == (0, 0)
    assert cycle.answer(OK, message=1, instance=8).outputs() == (0, 1)


@pytest.mark.parametrize("next_shot", [1, 2])
def test_an_alarm_outlasts_the_service_but_not_the_shot(library, next_shot):
    cycle = Cycle(library)
    assert cycle.send().send().answer(ALARM).outputs() == (1, 1)
    assert cycle.send().answer(instance=8).outputs() == (1, 1)
    assert cycle.send(last=1).answer(ALARM, instance=8).outputs() == (1, 1)
    for step in range(9):  # The receiver still holds that alarm.
        assert cycle.send(next_shot, time=0.01 * step).outputs() == (0, 0)


def test_a_request_is_found_by_its_name_wherever_its_bit_is(library):
    def detectors(*names):
        text = b"".join(name.encode()[:24].ljust(24, b"\0") for name in names).ljust(384, b"\0")
        return {"detector_name": list(text), "detector_flags": REQUESTS}

    long = "a-very-long-name-of-a-model"
    cycle = Cycle(library, requests=[b"edge", b"a_very_long_name_of_a_mo"]).send()
    assert cycle.answer(requests=0b011, **detectors("edge2", long, "edge")).outputs() == (
        0,
        1,
        0,
        1,
    )
    assert cycle.answer(requests=0, **detectors(long, "edge")).outputs() == (0, 1, 0, 1)
    assert cycle.answer(**detectors(long)).outputs() == (0, 0, 0, 1)


def packed(application, source):
    block = application.split(f"+{source} =")[1].split("\n        }")[0]
    rows = re.findall(r"(\w+) = \{ Type = (\w+)(?:.*NumberOfElements = (\d+))? \}", block)
    return block, np.dtype([(name, kind, (int(n),) if n else ()) for name, kind, n in rows])


def test_the_application_for_udp_has_both_datagrams_and_states_the_modes():
    endpoints = "--frames", "udp://*:6001", "--alarms", "udp://127.0.0.1:6002"
    flags = "--signals", "ip,n_e", "--format", "marte2", "--service-address", "127.0.0.9"
    application = rtpredict("layout", *flags, *endpoints).stdout
    sender, frame = packed(application, "Frames")
    assert frame == frame_dtype(SIGNALS)
    assert re.search(r'Mode = RealTimeThread\s+Address = "127.0.0.9"\s+Port = 6001', sender)
    receiver, verdict = packed(application, "Verdicts")
    assert verdict.fields == VERDICT.fields
    assert re.search(r"Mode = IndependentThread\s+Port = 6002", receiver)


def test_the_application_for_the_library_takes_its_signals_and_period_from_the_set_up(tmp_path):
    (tmp_path / "fast.toml").write_text(
        'format_version = 2\nname = "x"\nsource = "x"\nperiod = 0.002'
    )
    flags = "--machine", tmp_path / "fast.toml", "--request", "greenwald", "--format", "marte2"
    application = rtpredict("layout", *flags, "--library").stdout
    for part in "Frequency = 500 ", "Period = 0.002", "New_a_minor =", "Request_greenwald =":
        assert part in application
    assert "UDP" not in application


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--frames udp://*:6001", "give --service-address"),
        ("--alarms udp://[::1]:6001", "udp:// over IPv4"),
        ("--frames tcp://127.0.0.1:6001", "udp:// over IPv4"),
        ("--signals ip,Shot", "an input Shot of their own"),
        ("--format c --library", "is for --format marte2"),
    ],
)
def test_what_marte2_cannot_do_is_refused(flags, message):
    usual = "--signals", "ip", "--format", "marte2"
    assert message in rtpredict("layout", *usual, *flags.split(), status=2).stderr
