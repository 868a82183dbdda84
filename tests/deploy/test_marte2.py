"""The GAMs and the printed applications under MARTe2 itself.

These need `MARTe2_DIR` and `MARTe2_Components_DIR`, both built. MARTe2 runs in a network namespace,
since its UDPReceiver binds every address, and without the right to real-time priority.
"""

import json
import os
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from rtpredict import Engine, simulator
from rtpredict.archive import write_shots
from rtpredict.engine.records import VERDICT
from rtpredict.export import frame_signals
from rtpredict.spec.messages import INVALID, OK
from rtpredict.spec.setup import load_setup
from rtpredict.spec.shot import Shot
from rtpredict.wire.receiver import MonitorReceiver
from tests.support import Process, next_verdict, rtpredict, serve, wait_until

MARTE2, COMPONENTS = map(os.environ.get, ("MARTe2_DIR", "MARTe2_Components_DIR"))
pytestmark = pytest.mark.skipif(
    not (MARTE2 and COMPONENTS), reason="needs MARTe2_DIR and MARTe2_Components_DIR"
)

SETUP = load_setup("sim", ["sim-perceptron"], request=["collisionality"])
SIGNALS = frame_signals(SETUP)
MODELS = "--machine", "sim", "--model", "sim-perceptron", "--request", "collisionality"
LAYOUT = *MODELS, "--signals", ",".join(SIGNALS)
ENDPOINTS = "--frames", "udp://127.0.0.1:25555", "--alarms", "udp://127.0.0.1:25556"
OUTPUTS = {"Tick": "uint32", "Shot": "int64", "Time": "float64"}
OUTPUTS |= dict.fromkeys(["Fire", "Protected", "State", "Request_collisionality"], "uint8")


@pytest.fixture(scope="module")
def gams(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marte2")
    rtpredict("export", *LAYOUT, "-o", folder)
    (folder / "rtpredict_layout.h").write_text(rtpredict("layout", *LAYOUT).stdout)
    makefile = Path(__file__).parents[2] / "deploy" / "marte2" / "Makefile"
    flags = f"FOLDER={folder}", "CXXFLAGS=-O1 -Wall -Wextra -Werror"
    subprocess.run(["make", "-f", makefile, "library", "udp", *flags], check=True)
    return folder


@pytest.fixture
def inside(hosts):
    return "ip", "netns", "exec", hosts[0]


@pytest.fixture
def start(gams, inside, stack, tmp_path):
    def start(application):
        (tmp_path / "application.cfg").write_text(application)
        built = [
            *Path(COMPONENTS).glob("Build/*/Components/*/*"),
            *Path(MARTE2).glob("Build/*/Core"),
        ]
        libraries = f"LD_LIBRARY_PATH={':'.join(map(str, [gams, *built]))}"
        unprivileged = "setpriv --bounding-set -sys_nice,-ipc_lock prlimit --rtprio=0 --memlock=0"
        program = next(Path(MARTE2).glob("Build/*/App/MARTeApp.ex"))
        command = [*inside, *unprivileged.split(), "env", libraries, "stdbuf", "-oL", program]
        command += ["-l", "RealTimeLoader", "-f", "application.cfg", "-s", "Run"]
        return stack.enter_context(Process(tmp_path, command, cwd=tmp_path))

    return start


@pytest.fixture
def service(inside, stack, tmp_path):
    return stack.enter_context(serve(tmp_path, *LAYOUT, *ENDPOINTS, prefix=inside))


def printed(*flags):
    return rtpredict("layout", *LAYOUT, "--format", "marte2", *flags).stdout


def columns_of(shot):
    count = len(shot.time)
    columns = {"Shot": np.full(count, shot.number), "Time": shot.time}
    columns["Armed"] = shot.armed.astype(np.int8)
    columns["Last"] = np.uint8(np.arange(count) == count - 1)
    columns["Test"] = np.zeros(count, np.uint8)
    for name in SIGNALS:
        columns[name] = np.nan_to_num(shot.signals[name]).astype(np.float64)
        columns[f"New_{name}"] = np.uint8(~np.isnan(shot.signals[name]))
    return columns


def write_for_file_reader(path, columns):
    """In binary, since MARTe2 reads the numbers of a CSV file wrongly in their last bits."""
    content = struct.pack("<I", len(columns))
    for name, each in columns.items():
        descriptor = 8 * each.itemsize << 6 | "iuf".index(each.dtype.kind) << 2
        content += struct.pack("<H32sI", descriptor, name.encode(), 1)
    path.write_bytes(content + np.rec.fromarrays(list(columns.values())).tobytes())


class Played:
    """A printed application that reads its shots from a file, and records its outputs."""

    def __init__(self, start, folder, shots, library=False, frequency=100):
        parts = list(map(columns_of, shots))
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        write_for_file_reader(folder / "shots.bin", columns)

        def listed(types, source):
            return " ".join(
                f"{name} = {{ DataSource = {source} Type = {kind} }}"
                for name, kind in types.items()
            ).replace(
                "= whole", f"= uint8 NumberOfDimensions = 1 NumberOfElements = {VERDICT.itemsize}"
            )

        def copying(name, inputs, outputs):
            signals = f"InputSignals = {{ {inputs} }} OutputSignals = {{ {outputs} }}"
            return f"+{name} = {{ Class = IOGAM {signals} }}\n"

        given = {name: each.dtype for name, each in columns.items()}
        kept = OUTPUTS | ({"Verdict": "whole"} if library else {"SentSeq": "int64"})
        answered = {} if library else {"seq": "int64"}
        read = f"{listed(kept, 'DDB')} {listed(answered, 'Verdicts')}"
        written = listed(kept | answered, "Out")
        declared = written.replace("DataSource = Out", "")
        gams = copying("Diagnostics", listed(given, "In"), listed(given, "DDB"))
        gams += copying("Record", read, written)
        sources = f"""
            +In = {{ Class = FileDataSource::FileReader Filename = "shots.bin" FileFormat = binary
                     Interpolate = no Preload = yes EOF = Last }}
            +Out = {{ Class = FileDataSource::FileWriter Filename = "out.bin" FileFormat = binary
                      Overwrite = yes NumberOfBuffers = 4000 CPUMask = 0xFF StackSize = 1000000
                      StoreOnTrigger = 0 Signals = {{ {declared} }} }}
        """
        text = printed(*["--library"] * library).replace(
            "Frequency = 100", f"Frequency = {frequency}"
        )
        text = text.replace("Time = { DataSource = DDB", "Tick = { DataSource = DDB", 1)
        text = text.replace(
            "Time = { DataSource = DDB Type = uint32 }", listed({"Time": "float64"}, "DDB")
        )
        if library:
            text = text.replace("Fire = {", f"{listed({'Verdict': 'whole'}, 'DDB')} Fire = {{")
        text = re.sub(r"(?s)\+Diagnostics = \{.*?\n {8}\}\n", gams, text)
        text = text.replace("+Timings", f"{sources} +Timings").replace("Alarm }", "Alarm Record }")
        self._file, self.frames = folder / "out.bin", len(columns["Time"])
        self._row = np.dtype(
            [(n, VERDICT if k == "whole" else k) for n, k in (kept | answered).items()]
        )
        self.process = start(text).wait_for("Application starting")

    def rows(self):
        content = self._file.read_bytes()[4 + 38 * len(self._row) :]
        return np.frombuffer(content, self._row, len(content) // self._row.itemsize)

    def after(self, cycles):
        wait_until(lambda: len(self.rows()) >= cycles, f"cycle {cycles}")
        return self.rows()[:cycles]


def evaluated(shots, folder):
    write_shots(shots, folder / "shots.parquet")
    said = rtpredict("evaluate", folder / "shots.parquet", *MODELS, "--json").stdout
    return {shot["shot"]: shot["alarm_time"] for shot in json.loads(said)["shots"]}


def fired(rows):
    times = {
        shot: rows["Time"][(rows["Shot"] == shot) & (rows["Fire"] == 1)]
        for shot in set(rows["Shot"])
    }
    return {shot: each[0] if len(each) else None for shot, each in times.items()}


def test_the_printed_application_with_the_library_loads_as_it_is(start):
    said = start(printed("--library")).wait_for("Application starting").output()
    assert f"setup_id {SETUP.id}" in said and "Error -" not in said


def test_the_printed_application_for_udp_loads_as_it_is_and_reaches_the_service(start, service):
    application = start(printed()).wait_for("Application starting")
    with MonitorReceiver() as monitor:
        assert next_verdict(monitor, lambda verdict: (verdict["seq"] or 0) > 5)["shot"] == 0
    assert "Error -" not in application.output()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("New_ip", "New_pi", "New_pi is no signal of this GAM"),
        ("Protected =", "Safe =", "Protected is missing"),
        ("Period = 0.01", "", "Period must be"),
        ("NumberOfElements = 288", "NumberOfElements = 280", "layout has another size"),
    ],
)
def test_a_wrong_signal_is_named(start, right, wrong, message):
    start(printed().replace(right, wrong)).wait_for(message)


def test_the_library_gives_the_verdicts_of_evaluate(start, tmp_path):
    shots = list(simulator.simulate("sim", 10))
    shots[0].signals["n_edge"][1::2] = np.nan
    played = Played(start, tmp_path, shots, library=True, frequency=1000)
    rows = played.after(played.frames)
    assert fired(rows) == (alarms := evaluated(shots, tmp_path))
    assert None in alarms.values() and any(alarms.values())
    engine = Engine(SETUP)
    expected = [engine.step(frame) for shot in shots for frame in shot.frames()]
    scores = [[each["score"] for each in verdict["detectors"].values()] for verdict in expected]
    np.testing.assert_array_equal(rows["Verdict"]["score"][:, :2], np.array(scores, float))
    assert list(rows["Protected"]) == [v["ready"] or bool(v["alarm"]) for v in expected]
    assert list(rows["Request_collisionality"]) == [bool(v["requests"]) for v in expected]
    assert rows["Request_collisionality"].any()


def test_after_a_pause_of_the_application_an_alarm_is_as_prompt_as_before(start, service, tmp_path):
    shots = list(simulator.simulate("sim", 2, kind="density-limit"))
    played = Played(start, tmp_path, shots)
    played.after(20)
    played.process.popen.send_signal(signal.SIGSTOP)
    time.sleep(1)
    played.process.popen.send_signal(signal.SIGCONT)
    found = fired(played.after(played.frames))
    for shot, alarm in evaluated(shots, tmp_path).items():
        assert 0 <= found[shot] - alarm < 0.035


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL], ids=["frozen", "killed"])
def test_protection_falls_within_80_ms_of_the_service(start, service, tmp_path, blow):
    [quiet] = simulator.simulate("sim", 1, kind="stable")
    flat_top = np.flatnonzero(quiet.armed == 1)[20:60]
    order = np.tile([*flat_top, *flat_top[-2:0:-1]], 40)
    signals = {name: each[order] for name, each in quiet.signals.items()}
    played = Played(
        start, tmp_path, [Shot(1, 0.01 * np.arange(len(order)), quiet.armed[order], signals)]
    )
    wait_until(lambda: list(played.rows()["State"][-10:]) == [OK] * 10, "protection")
    service.popen.send_signal(blow)
    rows = played.after(len(played.rows()) + 50)
    asked = rows["Tick"][rows["SentSeq"] == rows["seq"][-1]][0]  # µs, of the last answered frame.
    assert rows["Protected"][rows["Tick"] <= asked + 10_000][-1]
    late = rows[rows["Tick"] >= asked + 80_000]
    assert len(late) > 20 and not late["Protected"].any() and set(late["State"]) == {INVALID}
    if blow == signal.SIGSTOP:
        service.popen.send_signal(signal.SIGCONT)
        wait_until(lambda: played.rows()["Protected"][-1], "protection again")
