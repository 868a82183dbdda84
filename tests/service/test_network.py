"""A pulled cable, between two network namespaces that the test makes."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import RTPREDICT, Process, serve, wait_until

ALARMS = "tcp://192.0.2.1:5556"  # Only within those namespaces.
PUBLISH = """
import itertools, os, sys, time
from rtpredict import FramePublisher
from tests.support import DOOMED, QUIET, frame
with FramePublisher() as publisher:
    for seq in itertools.count():
        publisher.send(frame(seq, DOOMED if os.path.exists(sys.argv[1]) else QUIET))
        time.sleep(0.01)
"""


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@pytest.fixture
def hosts(stack):
    names = [f"rtpredict-{os.getpid()}-{end}" for end in ("service", "receiver")]
    if not shutil.which("ip"):
        pytest.skip("needs iproute2")
    try:
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
    except subprocess.CalledProcessError:
        pytest.skip("needs the right to make network namespaces")
    ip(f"-n {names[0]} link add cable type veth peer name cable netns {names[1]}")
    for number, name in enumerate(names, 1):
        ip(f"-n {name} address add 192.0.2.{number}/24 dev cable")
        ip(f"-n {name} link set cable up")
    return names


def test_the_receiver_reports_silence_then_gets_the_alarm(hosts, runtime, stack):
    near, far = (["ip", "netns", "exec", name] for name in hosts)
    link = ["--alarms", ALARMS, "--plain", "alarms"]
    models = ["--machine", "diii-d", "--model", "collisionality"]
    service = stack.enter_context(serve(runtime, *models, *link, prefix=near))
    stack.enter_context(Process(runtime, [sys.executable, "-c", PUBLISH, runtime / "collapse"]))
    listener = stack.enter_context(Process(runtime, [*far, *RTPREDICT, "listen", *link]))
    listener.wait_for(": ok")
    silences = listener.output().count("SILENT")

    ip(f"-n {hosts[0]} link set cable down")
    listener.wait_for("SILENT", times=silences + 1)
    service.wait_for("gone or stalled")
    (runtime / "collapse").touch()
    service.wait_for("ALARM")
    sockets = [*far, "cat", "/proc/net/tcp"]  # Until ZMTP has given the connection up.
    wait_until(lambda: b":15B4 01 " not in subprocess.check_output(sockets))
    assert "ALARM" not in listener.output()

    ip(f"-n {hosts[0]} link set cable up")
    listener.wait_for("ALARM from collisionality")
