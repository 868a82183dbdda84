"""A real service, the gateway, and a site's client libraries, all on loopback."""

import itertools
import os
import re
import signal
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from rtpredict import Engine, FramePublisher
from rtpredict.epics.variables import INVALID, MAJOR, MINOR, NO_ALARM, Variables
from tests.epics.rigs import PROTOCOLS, Client, confined, gateway, needs_epics
from tests.support import DOOMED, QUIET, frame, serve, steady, wait_until

pytestmark = needs_epics

SERVICE = "--machine", "diii-d", "--model", "collisionality", "--request", "greenwald"
NAMES = [name for name in Variables("T", ["greenwald"]).table if not name.startswith("DET")]
NAMES += [f"DET{place}:{name}" for place in (1, 2) for name in ("NAME", "SCORE", "DENSITY_LIMIT")]


@pytest.fixture
def site(runtime, stack):
    environment = confined()
    running = stack.enter_context(gateway(runtime, environment, "--name", "greenwald"))
    running.wait_for("serving T:STATE")
    return running, stack.enter_context(Client(runtime, environment, NAMES))


@contextmanager
def feeding(plasma):
    """Frames of one armed shot, which follow the changes of the dictionary `plasma`."""

    def feed():
        for seq in itertools.count():
            publisher.send(frame(seq, steady(seq, dict(plasma)), shot=2**40, test=True))
            if done.wait(0.01):
                return

    with FramePublisher() as publisher:
        done, thread = threading.Event(), threading.Thread(target=feed)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def test_a_day_of_operation_as_both_protocols_show_it(site, runtime, stack):
    running, client = site
    client.sees("STATE", "silent", INVALID)
    client.sees("REASON", "no word from the service", INVALID)

    service = stack.enter_context(serve(runtime, *SERVICE))
    client.sees("STATE", "idle", NO_ALARM)
    client.sees("READY", "no", MINOR)
    setup_id = Engine.load("diii-d", "collisionality", request=["greenwald"]).setup.id
    client.sees("SETUP_ID", setup_id, NO_ALARM)
    client.sees("DET1:NAME", "collisionality", NO_ALARM)

    with feeding(plasma := dict(QUIET)):
        client.sees("STATE", "ok", NO_ALARM)
        for name, value in {"READY": "yes", "SHOT": 2**40, "TEST": "yes", "ALARM": "no"}.items():
            client.sees(name, value, NO_ALARM)
        greenwald = QUIET["ip"] * 1e14 / (3.14159265 * QUIET["a_minor"] ** 2)
        for protocol in PROTOCOLS:
            for name, value in ("SCORE", QUIET["n_e"] / greenwald), ("DENSITY_LIMIT", greenwald):
                shown = client.updates(protocol, f"MODEL:greenwald:{name}")[-1].value
                assert shown == pytest.approx(value, rel=1e-4)
            assert client.updates(protocol, "COUNT:ACCEPTED")[-1].value > 2

        del plasma["t_edge"]
        client.sees("STATE", "invalid", INVALID)
        client.sees("ALARM", "no", INVALID)
        client.sees("DET1:SCORE", "nan", INVALID)
        assert all("t_edge" in client.updates(each, "REASON")[-1].value for each in PROTOCOLS)

        plasma |= QUIET | {"n_e": DOOMED["n_e"]}
        client.sees("REQUEST:DETECTORS", "greenwald", MINOR)
        client.sees("MODEL:greenwald:REQUEST", "yes", MINOR)
        client.sees("STATE", "warning", MINOR)
        plasma |= DOOMED
        client.sees("STATE", "alarm", MAJOR)
        client.sees("ALARM:DETECTOR", "collisionality", MAJOR)

        service.popen.kill()
        killed_at = time.monotonic()
        assert client.sees("STATE", "silent", INVALID) - killed_at < 1
    client.sees("ALARM", "yes", INVALID)
    client.sees("REASON", "no word from the service", INVALID)
    client.sees("LAST_ALARM:DETECTOR", "collisionality", NO_ALARM)
    present = {name for name in NAMES if not name.startswith(("HEARTBEAT", "LAST_ALARM"))}
    for name, protocol in itertools.product(present, PROTOCOLS):
        wait_until(lambda: client.updates(protocol, name)[-1].severity == INVALID, name, 5)  # noqa: B023

    # Another set-up takes the first place, and the model that was named no longer runs.
    stack.enter_context(serve(runtime, "--machine", "diii-d", "--model", "collisionality-2025"))
    client.sees("DET1:NAME", "collisionality-2025", NO_ALARM)
    client.sees("SETUP_ID", Engine.load("diii-d", "collisionality-2025").setup.id, NO_ALARM)
    client.sees("DET2:NAME", "", INVALID)
    client.sees("MODEL:greenwald:SCORE", "nan", INVALID)
    running.popen.terminate()
    assert running.popen.wait(10) == 0


def test_a_gateway_that_was_frozen_does_not_pass_its_backlog_for_fresh(site, runtime, stack):
    running, client = site
    service = stack.enter_context(serve(runtime, *SERVICE))
    with feeding(plasma := dict(QUIET)):
        client.sees("STATE", "ok", NO_ALARM)
        running.popen.send_signal(signal.SIGSTOP)
        del plasma["t_edge"]
        service.wait_for("t_edge", times=service.output().count("t_edge") + 1)
        plasma |= QUIET
        time.sleep(0.6)  # The backlog must be older than any fresh message can be.
        service.popen.kill()
    woken_at = time.monotonic()
    running.popen.send_signal(signal.SIGCONT)
    client.sees("REASON", "no word from the service", INVALID)
    for protocol in PROTOCOLS:
        since = [each[:2] for each in client.updates(protocol, "STATE") if each.at > woken_at]
        assert since == [("silent", INVALID)]


def test_no_client_can_write_any_field(site):
    _, client = site
    client.sees("STATE", "silent", INVALID)
    for field in "ALARM", "STATE.VAL", "ALARM.DISP", "STATE.PROC", "DET1:SCORE.HIHI", "STATE.DISA":
        by_ca, by_pva = client.write(field)
        assert "Write access denied" in by_ca
        assert "not permitted" in by_pva
    assert {each.value for each in client.updates("ca", "ALARM")} == {"no"}
    wait_until(lambda: len(client.updates("pva", "HEARTBEAT")) > 1, "the gateway's heartbeat")


def test_it_takes_no_real_time_priority_and_locks_no_memory_even_as_root(site):
    process = Path("/proc", str(site[0].popen.pid))
    policies = {os.sched_getscheduler(int(thread.name)) for thread in (process / "task").iterdir()}
    assert not policies & {os.SCHED_FIFO, os.SCHED_RR}
    assert re.search(r"VmLck:\s+0 kB", (process / "status").read_text())


def test_systemd_hears_that_it_is_ready_and_alive(runtime):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(runtime / "notify"))
        systemd.settimeout(30)
        environment = {"NOTIFY_SOCKET": str(runtime / "notify"), "WATCHDOG_USEC": "200000"}
        with gateway(runtime, confined() | environment):
            assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]
