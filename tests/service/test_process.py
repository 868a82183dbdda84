"""The service as a Linux process: systemd, scheduling, read-only folders and the kernel cache."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import rtpredict as package
from rtpredict.service.stage import Stage
from rtpredict.spec.setup import load_setup
from tests.support import DOOMED, RTPREDICT, Process, frame, rtpredict, serve, wait_until

MODELS = ("--machine", "diii-d", "--model", "collisionality")


def works(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_hears_ready_then_a_watchdog_fed_by_the_loop(runtime, abstract):
    path = f"@{runtime}" if abstract else f"{runtime}/notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path.replace("@", "\0"))
        systemd.settimeout(120)
        environment = os.environ | {"NOTIFY_SOCKET": path, "WATCHDOG_USEC": "200000"}
        with Process(runtime, [*RTPREDICT, "serve", *MODELS], env=environment) as service:
            assert [systemd.recv(64) for _ in range(4)] == [b"READY=1"] + [b"WATCHDOG=1"] * 3
            service.popen.terminate()
            while systemd.recv(64) != b"STOPPING=1":
                pass
            assert service.popen.wait(10) == 0


def test_a_reload_while_it_starts_does_not_end_it(runtime):
    def hang_up_until_ready():
        service.popen.send_signal(signal.SIGHUP)
        return service.popen.poll() is not None or "ready on" in service.output()

    # Python's own start, of some tens of ms, is over once it has the first module of the package.
    announcing = "from rtpredict.cli.main import main, sys; print(*sys.modules, flush=True); main()"
    with Process(runtime, [sys.executable, "-c", announcing, "serve", *MODELS]) as service:
        loaded = service.wait_for("rtpredict.cli.main").output().split()
        assert not {"typer", "pydantic", "numpy"} & set(loaded)
        status = Path(f"/proc/{service.popen.pid}/status")
        wait_until(lambda: int(re.search(r"SigIgn:\s(\w+)", status.read_text())[1], 16) & 1)
        wait_until(hang_up_until_ready, timeout=120)
        assert service.popen.poll() is None


def test_the_made_up_frames_keep_being_answered_and_reach_an_alarm():
    stage = Stage(load_setup("sim", ["collisionality", "sim-perceptron"]))
    verdicts = [stage.warmup_engine.step(each) for each in stage.warmup_frames * 3]
    assert all(verdicts)
    assert verdicts[-1]["alarm"]["id"].endswith("-6")


def test_pinned_to_one_core_it_answers(start):
    cpu = max(os.sched_getaffinity(0))
    rig = start(*MODELS, "--cpus", cpu, fresh=True)
    assert rig.exchange([frame(seq, DOOMED) for seq in range(20)])[-1]["alarm"]
    assert os.sched_getaffinity(rig.service.popen.pid) == {cpu}


@pytest.mark.skipif(
    not works("chrt", "-f", "51", "true"), reason="real-time priority is not allowed"
)
def test_at_real_time_priority_the_io_thread_is_above_a_loop_that_sleeps(start):
    rig = start(*MODELS, "--realtime-priority", 50, "--lock-memory", "--cpus", 0, fresh=True)
    process = psutil.Process(rig.service.popen.pid)
    priorities = {
        Path(f"/proc/{process.pid}/task/{each.id}/comm").read_text().strip(): os.sched_getparam(
            each.id
        )[0]
        for each in process.threads()
    }
    assert (os.sched_getparam(process.pid)[0], priorities["ZMQbg/IO/0"]) == (50, 51)
    assert "VmLck:\t       0 kB" not in Path(f"/proc/{process.pid}/status").read_text()
    before = process.num_ctx_switches().voluntary
    for seq in range(20):
        rig.exchange([frame(seq)])
        rig.receiver.receive(0.01)
    assert process.num_ctx_switches().voluntary - before >= 20


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--cpus", "0", "--cpus", "4000"], "CPU 4000 is not available; choose from"),
        (["--realtime-priority", "50"], "LimitRTPRIO=51"),
        (["--lock-memory"], "LimitMEMLOCK=infinity"),
    ],
)
def test_what_cannot_be_had_stops_the_start_with_the_remedy(runtime, flags, remedy):
    limits = ["prlimit", "--rtprio=0", "--memlock=0"]
    if os.geteuid() == 0:
        limits += ["setpriv", "--bounding-set=-sys_nice,-ipc_lock"]
    if not works(*limits, "true"):
        pytest.skip("needs prlimit and setpriv")
    with Process(runtime, [*limits, *RTPREDICT, "serve", *MODELS, *flags]) as service:
        assert service.popen.wait(120) == 2
        assert remedy in service.output()


QUICK_COMPILING = {"NUMBA_OPT": "0"}  # For the tests of the cache, which must compile from cold.


@pytest.mark.skipif(not works("unshare", "-m", "true"), reason="needs a mount namespace")
def test_it_starts_where_nothing_can_be_written_and_compiles_before_it_is_ready(start, runtime):
    home = runtime / "home"
    home.mkdir()
    script = 'for d in "$0" "$HOME"; do mount --bind -o ro "$d" "$d" || exit; done; cd /; exec "$@"'
    prefix = ["unshare", "-m", "sh", "-c", script, Path(package.__file__).parent]
    environment = {"HOME": str(home), "XDG_RUNTIME_DIR": str(runtime), "PATH": os.environ["PATH"]}
    environment["PYTHONPATH"] = str(prefix[-1].parent)  # Another checkout may be installed.
    environment |= QUICK_COMPILING | {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    rig = start(prefix=prefix, env=environment)
    assert rig.exchange([frame(seq, DOOMED) for seq in range(4)])[-1]["alarm"]
    assert "[cache]" not in rig.service.output()


def test_nothing_compiles_on_a_second_start_or_after_ready(start, runtime):
    with serve(runtime, fresh=True):
        pass
    rig = start(env=os.environ | {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"})
    rig.exchange([frame(seq, DOOMED) for seq in range(4)])
    rig.counted(accepted=4)
    before, after = rig.service.output().split("ready on")
    assert "data loaded" in before
    assert "saved" not in before
    assert "[cache]" not in after


def test_the_verdicts_are_the_engines_whatever_else_a_frame_holds(rig):
    frames = [
        frame(seq, DOOMED, test=True) | ({"notes": [1, {}]} if seq % 2 else {}) for seq in range(6)
    ]
    verdicts, engine = rig.exchange(frames), package.Engine.load("diii-d", "collisionality")
    engine.instance = verdicts[0]["instance"]
    assert verdicts == list(map(engine.step, frames))
    assert verdicts[-1]["alarm"]


SCORE = """
from rtpredict import Engine
from tests.support import frame
engine = Engine.load("diii-d", "collisionality")
print([engine.step(frame(seq)) for seq in range(3)][-1]["detectors"]["collisionality"]["score"])
"""


def score(folder=None, **environment):
    root = Path(package.__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": str(root)} | environment
    return float(
        subprocess.check_output([sys.executable, "-c", SCORE], cwd=folder, env=environment)
    )


def test_an_edit_to_a_formula_never_runs_a_stale_kernel(tmp_path):
    original = score()
    for folder in ("rtpredict", "models"):  # With the cache, and the times that make it valid.
        shutil.copytree(Path(package.__file__).parents[1] / folder, tmp_path / folder)
    assert score(tmp_path) == original
    formulas = tmp_path / "rtpredict/physics/formulas.py"
    formulas.write_text(
        formulas.read_text().replace("return rate * q_cyl", "return 2 * rate * q_cyl")
    )
    assert score(tmp_path, **QUICK_COMPILING) == pytest.approx(2 * original)


def test_an_alarm_is_raised_without_compiling():
    code = (
        "from tests.engine.rigs import collisionality, play; from tests.support import DOOMED; "
        "assert play(collisionality(), [DOOMED] * 5)[-1]['state'] == 'alarm'"
    )
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )


def test_the_engine_runs_without_compiling():
    assert score(NUMBA_DISABLE_JIT="1") == pytest.approx(0.2319, abs=5e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no machine: give --machine"),
        (["--machine", "aug"], "give at least one with --model"),
        ([*MODELS, "--threshold", "collisionality"], "write NAME=VALUE"),
        ([*MODELS, "--alarms", "ipc://a", "--monitor", "ipc://a"], "three different endpoints"),
        ([*MODELS, "--alarms", "ipc:///no/such/folder"], "alarms: cannot bind"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(runtime, arguments, message):
    (line,) = rtpredict("serve", *arguments, status=2, cwd=runtime).stderr.splitlines()
    assert message in line
