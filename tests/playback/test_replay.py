import json
import math
import os
import re
import shlex
import signal
import subprocess
from itertools import count
from urllib.request import urlopen

import numpy as np
import polars as pl
import psutil
import pytest

from rtpredict import FramePublisher, VerdictReceiver
from rtpredict.archive import write_shots
from rtpredict.playback.children import own_service
from rtpredict.playback.player import Player
from rtpredict.simulator import simulate
from rtpredict.spec.errors import RunError
from rtpredict.spec.settings import Settings
from rtpredict.spec.shot import Shot
from rtpredict.wire import MonitorReceiver
from tests.monitor.rigs import played as frames_of
from tests.support import (
    DOOMED,
    QUIET,
    RTPREDICT,
    Process,
    free_udp_endpoints,
    next_verdict,
    rtpredict,
    serve,
    udp_flags,
    wait_until,
)

MODELS = [
    "--machine",
    "sim",
    "--model",
    "collisionality",
    "--model",
    "sim-perceptron",
    "--advise",
    "greenwald",
]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "simulated.parquet"
    write_shots(simulate("sim", 12, seed=3), path)
    return path


def outputs(folder, *arguments):
    trace = folder / "trace.parquet"
    printed = rtpredict(*arguments, "--json", "--trace", trace).stdout
    return json.loads(printed), pl.read_parquet(trace)


def test_replay_equals_evaluate_at_any_speed_and_into_any_service(archive, runtime):
    expected, trace = outputs(runtime, "evaluate", archive, *MODELS)
    assert {shot["alarm_time"] is None for shot in expected["shots"]} == {True, False}
    assert {"shot", "time", "state", "greenwald.score", "nu_star", "tau_norm"} <= set(trace.columns)
    printed, replayed = outputs(runtime, "replay", archive, *MODELS, "--speed", "max")
    assert printed == expected
    assert replayed.equals(trace)
    with serve(runtime, *MODELS):
        printed, replayed = outputs(runtime, "replay", archive, "--speed", 5, "--shot", "2-3")
    assert [shot["outcome"] for shot in printed["shots"]] == [
        s["outcome"] for s in expected["shots"][1:3]
    ]
    assert replayed.equals(trace.filter(pl.col("shot").is_between(2, 3)))


def test_over_udp_a_replay_at_full_speed_loses_nothing_and_equals_evaluate(archive, runtime):
    expected, trace = outputs(runtime, "evaluate", archive, *MODELS)
    at = free_udp_endpoints()
    flags = udp_flags(at)
    printed, replayed = outputs(runtime, "replay", archive, *MODELS, *flags, "--speed", "max")
    assert printed == expected
    assert replayed.equals(trace)

    # The site's own receiver has the port, and sees the replay too.
    with (
        serve(runtime, *MODELS, *flags),
        Process(runtime, [*RTPREDICT, "listen", f"--alarms={at['alarms']}"]) as listener,
    ):
        listener.wait_for("idle")
        printed, _ = outputs(runtime, "replay", archive, *flags[:2], "--speed", "max")
        listener.wait_for("ALARM from").wait_for("(test frames)")
    assert [shot["alarm_time"] for shot in printed["shots"]] == [
        shot["alarm_time"] for shot in expected["shots"]
    ]


def test_every_measured_shot_goes_through_the_sockets_as_through_evaluate(measured, runtime):
    arguments = [measured / "mast.parquet", "--machine", "mast", "--model", "mast-perceptron"]
    expected, trace = outputs(runtime, "evaluate", *arguments)
    printed, replayed = outputs(runtime, "replay", *arguments, "--speed", "max")
    assert len(printed["shots"]) == 562
    assert printed == expected
    assert replayed.equals(trace)


def test_its_own_service_is_private_and_dies_with_a_killed_replay(archive, runtime):
    with (
        VerdictReceiver() as mitigation,
        Process(runtime, [*RTPREDICT, "replay", archive, *MODELS]) as replay,
    ):
        (service,) = wait_until(psutil.Process(replay.popen.pid).children)
        wait_until(lambda: len(service.net_connections("unix")) >= 4, "the service to be joined")
        assert mitigation.receive(0.2) is None
        replay.popen.kill()
        wait_until(lambda: not service.is_running() or service.status() == psutil.STATUS_ZOMBIE)


def test_a_frozen_service_is_reported_and_loses_nothing(archive, runtime):
    command = [*RTPREDICT, "replay", archive, "--shot", 1]
    with (
        serve(runtime, *MODELS) as service,
        VerdictReceiver() as watcher,
        Process(runtime, command) as replay,
    ):
        next_verdict(watcher)
        service.popen.send_signal(signal.SIGSTOP)
        replay.wait_for("the service has not answered")
        service.popen.send_signal(signal.SIGCONT)
        assert replay.popen.wait(60) == 0


def test_it_plays_on_through_a_restart_and_fails_for_the_frames_that_were_lost(archive, runtime):
    with (
        VerdictReceiver() as watcher,
        Process(runtime, [*RTPREDICT, "replay", archive, "--shot", "1-4"]) as replay,
    ):
        with serve(runtime, *MODELS):
            first = next_verdict(watcher)
        with serve(runtime, *MODELS):
            next_verdict(
                watcher, lambda v: v["instance"] != first["instance"] and not v["heartbeat"]
            )
            assert replay.popen.wait(60) == 1
        assert "frames got no verdict" in replay.output()


def test_it_names_a_real_shot_that_keeps_its_frames_out(runtime, monkeypatch):
    at = free_udp_endpoints()  # Over ZeroMQ, only one publisher at a time has the endpoint.
    given = Settings(machine="sim", model=["collisionality"], signals=list(QUIET), **at)
    with own_service(given) as service:
        settings = service.ready()
        with (
            Player(settings) as player,
            FramePublisher.from_settings(settings) as control,
            MonitorReceiver.from_settings(settings) as watcher,
        ):
            control.wait_for_service()
            for frame in frames_of([DOOMED] * 10, shot=77, test=False):
                control.send(frame)
            next_verdict(watcher, lambda verdict: verdict["alarm"] and verdict["heartbeat"])
            with pytest.raises(RunError, match="while the real shot 77 is live"):
                list(player.play(simulate("sim", 1), math.inf))
        monkeypatch.setattr("rtpredict.playback.player.monotonic", count(step=1000).__next__)
        with pytest.raises(RunError, match="while the real shot 77 is latched"):
            Player(settings)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--speed", "fast"], "give a multiple of real time"),
        ([*MODELS, "--speed", "0.01"], "give at least 0.33"),
        (["--machine", "mast", "--model", "mast-network"], "lacks signals: mast-network needs"),
        ([*MODELS, "--alarms", "ipc:///no/such/folder"], "alarms: cannot bind"),
    ],
)
def test_wrong_input_has_status_2(archive, runtime, flags, message):
    last = rtpredict("replay", archive, *flags, status=2).stderr.splitlines()[-1]
    assert message in last


def test_the_demo_shows_each_shot_names_its_report_and_leaves_no_process(runtime):
    with subprocess.Popen(
        [*RTPREDICT, "demo"], cwd=runtime, stdout=-1, text=True, start_new_session=True
    ) as demo:
        lines = demo.communicate(timeout=120)[0].splitlines()
    assert demo.returncode == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)
    rows = {line.split()[1]: line for line in lines if line[:1].isdigit()}
    assert "Simulated" in lines[0]
    assert len(rows) == 6
    assert all("no alarm" in rows[kind] for kind in ("stable", "near-miss"))
    assert all(" ms" in row for kind, row in rows.items() if kind not in ("stable", "near-miss"))
    assert (runtime / lines[-1].split()[-1]).stat().st_size > 10**5


def test_its_own_service_never_takes_its_endpoints_from_a_settings_file(archive, runtime):
    real = f"ipc://{runtime}/real"
    (runtime / "site.toml").write_text(
        f'machine = "sim"\nmodel = "collisionality"\nalarms = "{real}"'
    )
    with VerdictReceiver(real) as mitigation:
        rtpredict("replay", archive, "--config", runtime / "site.toml", "--speed", "max")
        assert mitigation.receive(0) is None


def test_the_live_demo_serves_its_page_until_it_is_stopped(runtime, usual_port):
    with Process(runtime, [*RTPREDICT, "demo", "--live"], cwd=runtime) as demo:
        demo.wait_for("9001  stable")
        listen = shlex.split(re.search(r"To listen: rtpredict (.*)", demo.output())[1])
        with Process(runtime, [*RTPREDICT, *listen]) as listener:
            listener.wait_for("900")
        with VerdictReceiver(listen[-1]) as watcher:
            next_verdict(watcher, lambda verdict: verdict["frame_age"] > 1)  # The pause.
        with urlopen(re.search(r"http://127\S+/", demo.output())[0] + "metrics") as metrics:
            assert "rtpredict_monitor_missed_frames_total 0.0" in metrics.read().decode()
        children = psutil.Process(demo.popen.pid).children()
        demo.popen.terminate()
        assert demo.popen.wait(60) == 0
    assert [child.is_running() for child in children] == [False, False]


def test_a_shot_longer_than_any_queue_is_played_with_its_features(runtime, monkeypatch):
    monkeypatch.setattr(MonitorReceiver, "_queue", 2000)  # No other queue holds over 10,000.
    frames = 12_000
    signals = {name: np.full(frames, value) for name, value in QUIET.items()}
    shot = Shot(1, np.arange(frames) / 100, np.ones(frames, "i1"), signals)
    with (
        own_service(Settings(machine="diii-d", model=["collisionality"])) as service,
        Player(service.ready(), features=True) as player,
    ):
        (played,) = player.play([shot], math.inf)
    assert played.trace().features["nu_star"].shape == (frames,)
