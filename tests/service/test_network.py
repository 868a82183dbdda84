"""A pulled cable, between two network namespaces that the test makes."""

import subprocess
import sys

from tests.support import RTPREDICT, Process, ip, serve, wait_until

ALARMS = "tcp://192.0.2.1:5556"  # Only within those namespaces.
PUBLISH = """
import itertools, os, sys, time
from rtpredict import FramePublisher
from tests.support import DOOMED, QUIET, frame, steady
with FramePublisher() as publisher:
    for seq in itertools.count():
        signals = steady(seq, DOOMED if os.path.exists(sys.argv[1]) else QUIET)
        publisher.send(frame(seq, signals, test=True))
        time.sleep(0.01)
"""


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
