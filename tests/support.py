"""What tests in several folders share."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from tests.forking import Forked

RTPREDICT = [sys.executable, "-m", "rtpredict"]


def _launch(command, stdout, stderr, cwd=None, fresh=False, prelude="", **options):
    """A plain `rtpredict` command starts as a copy, unless it must have a `fresh` interpreter.

    A copy first runs the code `prelude`.
    """
    command = list(map(str, command))
    if fresh or options or command[: len(RTPREDICT)] != RTPREDICT:
        return subprocess.Popen(command, stdout=stdout, stderr=stderr, cwd=cwd, **options)
    return Forked(command[len(RTPREDICT) :], stdout, stderr, cwd, prelude=prelude)


def rtpredict(*arguments, status=0, **options):
    """Run the command as a user would, and check its exit status."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = _launch([*RTPREDICT, *arguments], stdout.fileno(), stderr.fileno(), **options)
        try:
            process.wait(300)
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        done = subprocess.CompletedProcess(
            arguments, process.returncode, stdout.read(), stderr.read()
        )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def wait_until(condition, what="the condition", timeout=60):
    """The first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return result


# Steady plasmas from the table of check values: far below the collisionality limit, and far above.
QUIET = {
    "a_minor": 0.6,
    "r_major": 1.67,
    "kappa": 1.8,
    "ip": 1e6,
    "bt": 2.0,
    "n_edge": 2e19,
    "t_edge": 200.0,
    "n_e": 3e19,
    "q95": 4.0,
    "li": 1.0,
    "beta_n": 1.5,
    "p_input": 4e6,
    "p_rad": 1e6,
    "wmhd": 4e5,
    "locked_mode": 0.0,
}
DOOMED = QUIET | {"n_edge": 4e19, "t_edge": 60.0, "n_e": 2e20}


def frame(seq, signals=QUIET, **fields):
    """An armed frame of shot 1, at 10 ms."""
    return {"shot": 1, "seq": seq, "time": seq / 100, "armed": True, "signals": signals} | fields


def steady(seq, signals=QUIET):
    """The signals with a little noise, so that they never count as frozen."""
    return {name: value + (value or 1e-3) * 1e-6 * (seq % 7) for name, value in signals.items()}


class Process:
    """A child process, whose output goes to a file in `folder`. A context manager."""

    def __init__(self, folder, command, **options):
        descriptor, name = tempfile.mkstemp(".log", dir=folder)
        self._log = Path(name)
        options = {"stdout": descriptor, "stderr": descriptor} | options
        self.popen = _launch(command, **options)
        os.close(descriptor)

    def output(self):
        return self._log.read_text()

    def wait_for(self, text, times=1):
        def said():
            alive, output = self.popen.poll() is None, self.output()
            assert alive or output.count(text) >= times, f"ended without {text!r}:\n{output}"
            return output.count(text) >= times

        wait_until(said, repr(text), timeout=120 if "ready" in text else 30)
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.popen.kill()
        self.popen.wait()
        print(self.output())  # Shown if the test fails.


def serve(folder, *arguments, prefix=(), **options):
    """A real service that is ready. The `runtime` fixture keeps its endpoints private."""
    arguments = arguments or ("--machine", "diii-d", "--model", "collisionality")
    process = Process(folder, [*prefix, *RTPREDICT, "serve", *arguments], **options)
    try:
        return process.wait_for("ready on")
    except BaseException:
        process.__exit__()
        raise


def next_verdict(receiver, wanted=lambda verdict: not verdict["heartbeat"]):
    """The first message that is `wanted`: by default, the verdict of a frame."""
    deadline = time.monotonic() + 30
    while not ((verdict := receiver.receive()) and wanted(verdict)):
        assert time.monotonic() < deadline, f"gave up waiting, at {verdict}"
    return verdict


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


def free_udp_endpoints(host="127.0.0.1"):
    """A `frames` and an `alarms` endpoint on loopback that nothing is bound to."""
    family = socket.AF_INET6 if "[" in host else socket.AF_INET
    with ExitStack() as held:
        found = {}
        for role in ("frames", "alarms"):
            taken = held.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            taken.bind((host.strip("[]"), 0))
            found[role] = f"udp://{host}:{taken.getsockname()[1]}"
        return found


def udp_flags(at, signals=tuple(QUIET)):
    return [*(f"--{role}={at[role]}" for role in at), f"--signals={','.join(signals)}"]


def host_and_port(endpoint):
    host, _, port = endpoint.removeprefix("udp://").rpartition(":")
    return host.strip("[]"), int(port)


@contextmanager
def streaming(publisher, receiver=None, shot=1, armed=False):
    """A control system that sends frames, and perhaps a receiver that reads, in the background."""
    stop = threading.Event()

    def stream():
        for seq in count():
            publisher.send(frame(seq, steady(seq), shot=shot, armed=armed, test=True))
            while receiver and receiver.receive(0):
                pass
            if stop.wait(0.01):
                return

    thread = threading.Thread(target=stream)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
