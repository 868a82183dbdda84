"""`rtpredict monitor` as a process, beside a real service."""

import json
import os
import resource
import shlex
import signal
import socket
import time
from configparser import ConfigParser
from http.client import HTTPConnection
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit

import msgpack
import pandas as pd
import psutil
import pytest
import zmq

from rtpredict import FramePublisher, evaluate
from rtpredict.archive.recording import read_recording
from rtpredict.simulator import simulate
from rtpredict.spec.model import save_model
from rtpredict.spec.setup import load_setup
from rtpredict.wire import VerdictReceiver
from tests.classifiers import forest
from tests.monitor.rigs import LOCKED, Feed, Monitor, messages, network, played, room
from tests.support import DOOMED, QUIET, frame, next_verdict, rtpredict, serve, wait_until

pytestmark = pytest.mark.usefixtures("runtime")


def test_recordings_replay_evaluate_and_train(tmp_path):
    folder, shots = tmp_path / "shots", list(simulate("sim", 6, seed=2))
    with room(tmp_path, "--record", folder) as (_, monitor, publisher):
        for done, shot in enumerate(shots, 1):
            for each in shot.frames():
                publisher.send(each)
            monitor.wait_for("recorded", times=done)
    recorded = pd.concat(map(pd.read_csv, sorted(folder.iterdir())), ignore_index=True)
    assert len(recorded) == sum(len(shot.time) for shot in shots)
    assert {"alarm", "ok", "idle"} <= set(recorded["state"])

    models = ["--machine", "sim", "--model", "collisionality", "--model", tmp_path / "net.toml"]
    columns = ["shot", "time", "state", "collisionality.score", "net.score"]
    for command in (["evaluate"], ["replay", "--speed", "max"]):
        rtpredict(*command, folder, *models, "--trace", tmp_path / "trace.csv")
        trace = pd.read_csv(tmp_path / "trace.csv")
        pd.testing.assert_frame_equal(trace[columns], recorded[columns], check_exact=True)

    labels = pd.DataFrame([(shot.number, shot.label.disruption_time) for shot in shots])
    labels.to_csv(tmp_path / "labels.csv", header=["shot", "disruption_time"], index=False)
    output = tmp_path / "mine.toml"
    arguments = [folder, "--labels", tmp_path / "labels.csv", "--machine", "sim", "-o", output]
    rtpredict("train", "perceptron", *arguments)
    assert "simulated = true" in output.read_text()


def test_metrics(tmp_path):
    with room(tmp_path) as (service, monitor, publisher), VerdictReceiver() as receiver:
        for seq in [*range(10), 5, *range(13, 20)]:
            publisher.send(frame(seq, DOOMED))
        publisher.send({"shot": 1})
        publisher.send(frame(20, DOOMED))
        monitor.wait_for_frames(18)
        wait_until(lambda: receiver.receive() and monitor.metrics().get("rtpredict_listeners"))
        metrics = monitor.metrics()
        for name, value in {
            "state alarm": 1,
            "state ok": 0,
            "alarms_total": 1,
            "test_frames_total": 0,
            "shots_total": 1,
            "dropped_frames_total lost": 3,
            "dropped_frames_total ignored": 1,
            "dropped_frames_total malformed": 1,
            "latency_seconds_count": 18,
            "monitor_missed_frames_total": 0,
        }.items():
            assert metrics[f"rtpredict_{name}"] == value, name
        assert metrics["rtpredict_latency_seconds_sum"] > 0
        assert "rtpredict_missed_deadlines_total" in metrics

        service.popen.kill()
        wait_until(lambda: monitor.metrics()["rtpredict_state silent"])
        assert monitor.metrics()["rtpredict_state alarm"] == 0
        assert "rtpredict_listeners" not in monitor.metrics()


def test_a_kill_loses_under_a_second_and_leaves_a_file_that_opens(tmp_path):
    with room(tmp_path, "--record", tmp_path / "shots") as (_, monitor, publisher):
        with Feed(publisher) as feed:
            wait_until(lambda: feed.sent > 150)
            sent = feed.sent
            monitor.popen.kill()
        (path,) = (tmp_path / "shots").iterdir()
        assert len(read_recording(path).time) == len(pd.read_csv(path)) > sent - 100


def test_a_stop_loses_nothing(tmp_path):
    with room(tmp_path, "--record", tmp_path / "shots") as (_, monitor, publisher):
        for seq in range(20):
            publisher.send(frame(seq))
        monitor.wait_for_frames(20)
        monitor.popen.terminate()
        assert monitor.popen.wait(10) == 0
    table = pd.read_csv(next(tmp_path.glob("shots/*")))
    assert (len(table), table["end"].iloc[-1]) == (20, "monitor_stopped")


def test_a_recorder_that_is_behind_writes_what_it_has_received_before_it_stops(tmp_path, runtime):
    setup, endpoint = load_setup("sim", [network(tmp_path)]), f"ipc://{runtime}/backlog"
    backlog = list(map(msgpack.packb, messages(setup, played([QUIET] * 19_990 + [LOCKED] * 10))))
    with (
        zmq.Context() as context,
        context.socket(zmq.XPUB) as service,
        Monitor(tmp_path, "--monitor", endpoint, "--record", tmp_path / "shots") as monitor,
    ):
        service.sndhwm = service.linger = 0
        service.bind(endpoint)
        assert service.poll(60_000)
        for message in backlog:
            service.send(message)
        monitor.wait_for("watching").popen.send_signal(signal.SIGINT)
        assert monitor.popen.wait(60) == 0
    table = pd.read_csv(next(tmp_path.glob("shots/*")), low_memory=False)
    assert (len(table), table["state"].iloc[-1]) == (len(backlog), "alarm")


def test_a_monitor_that_stalls_records_the_gap_and_the_alarm_within_it(tmp_path):
    frames = played([QUIET] * 2990 + [LOCKED] * 10)
    with room(tmp_path, "--record", tmp_path / "shots") as (service, monitor, publisher):
        with VerdictReceiver(every_verdict=True) as receiver:
            next_verdict(receiver, lambda verdict: True)
            for start in range(0, len(frames), 500):
                for each in frames[start : start + 500]:
                    publisher.send(each)
                next_verdict(receiver, lambda verdict: verdict["seq"] == each["seq"])  # noqa: B023
                if not start:
                    monitor.wait_for_frames(500)
                    monitor.popen.send_signal(signal.SIGSTOP)
            # By then the last frame's message has been made too, and has found the queue full.
            service.wait_for("ALARM from")
            with VerdictReceiver() as later:
                next_verdict(later, lambda verdict: verdict["heartbeat"])
        monitor.popen.send_signal(signal.SIGCONT)
        monitor.wait_for("recorded")
    table = pd.read_csv(next(tmp_path.glob("shots/*")), low_memory=False)
    assert (table["heartbeat"] == 0).sum() + table["missed"].sum() == len(frames)
    assert table["heartbeat"].iloc[-1] == 1
    assert table["state"].iloc[-1] == "alarm"


def test_a_disk_that_takes_no_more_is_reported_and_recording_resumes(tmp_path):
    with room(tmp_path, "--record", tmp_path / "shots") as (_, monitor, publisher):
        limits = resource.prlimit(monitor.popen.pid, resource.RLIMIT_FSIZE)
        with Feed(publisher) as feed:
            path = wait_until(lambda: next(tmp_path.glob("shots/*"), None))
            resource.prlimit(monitor.popen.pid, resource.RLIMIT_FSIZE, (20_000, limits[1]))
            monitor.wait_for("cannot record")
            assert monitor.status()["recorder"]["fault"] == "File too large"
            resource.prlimit(monitor.popen.pid, resource.RLIMIT_FSIZE, limits)
            monitor.wait_for("recording again")
        lost = monitor.wait_for("recorded").metrics()["rtpredict_unrecorded_frames_total"]
    table = pd.read_csv(path)
    assert table["missed"].sum() == lost == feed.sent - len(table) > 0
    assert (table["seq"].diff() - 1)[1:].tolist() == table["missed"][1:].tolist()


def test_verdicts_are_the_same_with_the_monitor_running_frozen_or_killed(tmp_path):
    frames = list(next(simulate("sim", 1, kind="density-limit")).frames())
    with room(tmp_path) as (_, monitor, publisher), VerdictReceiver() as receiver:
        next_verdict(receiver, lambda verdict: True)

        def verdicts():
            for each in frames:
                publisher.send(each)
                verdict = next_verdict(receiver)
                yield verdict["seq"], verdict["state"], verdict["detectors"]

        running = list(verdicts())
        assert running[-1][1] == "alarm"
        monitor.popen.send_signal(signal.SIGSTOP)
        for _ in range(20):  # Enough to fill the service's queue for the monitor.
            assert list(verdicts()) == running
        monitor.popen.kill()
        assert list(verdicts()) == running


def test_a_thawed_monitor_does_not_pass_its_backlog_off_as_fresh(tmp_path):
    with room(tmp_path) as (service, monitor, publisher), Feed(publisher) as feed:
        wait_until(lambda: monitor.status()["state"] == "ok")
        monitor.popen.send_signal(signal.SIGSTOP)
        frozen_at = feed.sent
        wait_until(lambda: feed.sent > frozen_at + 10)
        service.popen.kill()
        wait_until(lambda: feed.sent > frozen_at + 70)
        monitor.popen.send_signal(signal.SIGCONT)
        until = time.monotonic() + 0.4
        while time.monotonic() < until:
            assert monitor.status()["state"] == "silent"


def test_it_is_read_only_private_and_gives_way(tmp_path):
    with Monitor(tmp_path, fresh=True) as monitor:
        assert monitor.status()["state"] == "silent"
        assert json.loads(monitor.get("shots"))["shots"] == []
        process = psutil.Process(monitor.popen.pid)
        assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
        for thread in process.threads():
            assert os.getpriority(os.PRIO_PROCESS, thread.id) >= 10
        for path, headers, status in [
            ("status", {"Host": "another-name.invalid"}, 403),
            ("../server.py", {}, 404),
            ("shot?shot=../shot1", {}, 404),
            ("shots?skip=x", {}, 400),
        ]:
            with pytest.raises(HTTPError) as error:
                monitor.get(path, **headers)
            assert error.value.code == status
        connection = HTTPConnection(urlsplit(monitor.url).netloc)
        connection.request("POST", "/status")
        assert connection.getresponse().status == 501


def test_it_ends_with_its_parent(tmp_path):
    with Monitor(tmp_path, "--parent", os.getppid()) as monitor:
        assert monitor.popen.wait(30) == 0


def test_wrong_settings_get_a_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = rtpredict("monitor", "--port", taken.getsockname()[1], status=2)
    assert "give another --host or --port" in done.stderr
    (tmp_path / "file").touch()
    done = rtpredict("monitor", "--port", 0, "--record", tmp_path / "file", status=2)
    assert "--record: cannot write in" in done.stderr


def test_the_command_of_the_systemd_unit_starts(tmp_path, runtime):
    unit = ConfigParser(interpolation=None)
    unit.read(Path(__file__).parents[2] / "deploy" / "rtpredict-monitor.service")
    line = unit["Service"]["ExecStart"].replace("/run", str(runtime))
    _, command, *arguments, _ = shlex.split(line.replace("/var/lib", str(tmp_path)))
    assert command == "monitor"
    with Monitor(tmp_path, *arguments) as monitor:
        assert monitor.status()["recorder"]["fault"] is None
    assert (tmp_path / unit["Service"]["StateDirectory"]).is_dir()


def test_a_reload_to_a_large_forest_is_recorded_and_explained(tmp_path):
    settings, folder = tmp_path / "settings.toml", tmp_path / "shots"
    settings.write_text('machine = "sim"\nmodel = "collisionality"')
    save_model(forest(count=101, depth=10), tmp_path / "forest.toml")
    frames = list(next(simulate("sim", 1, 9004, kind="locked-mode")).frames())
    with (
        Monitor(tmp_path, "--record", folder) as monitor,
        serve(tmp_path, "--config", settings) as service,
        FramePublisher() as publisher,
    ):
        publisher.wait_for_service()
        for done, model in enumerate(["collisionality", "forest"], 1):
            if done > 1:
                settings.write_text('machine = "sim"\nmodel = "forest.toml"')
                service.popen.send_signal(signal.SIGHUP)
            monitor.wait_for(f"watching sim with {model}")
            for each in frames:
                publisher.send(each | {"shot": done})
            monitor.wait_for("recorded", times=done)
        second, first = json.loads(monitor.get("shots"))["shots"]
        moment = json.loads(monitor.get(f"why?shot={second['name']}"))
    assert first["setup_id"] != second["setup_id"]
    effects = moment["explanation"]["detectors"][0]["effects"]
    assert max(effects, key=lambda each: each["effect"])["name"] == "locked_mode"
    assert len(list(folder.glob("*.rtsetup"))) == 1
    for path in tmp_path.glob("forest.*"):
        path.unlink()
    result = evaluate(folder, shots=2)
    assert result.summary["setup_id"] == second["setup_id"]
    assert result.shots["alarm_time"][0] == second["alarm"]["time"]
