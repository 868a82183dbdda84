"""Starts `rtpredict` commands quickly, each as a copy of a process that has loaded the libraries.

A new interpreter spends about a second on imports and on loading the kernels. A copy is still a
process of its own, with its own arguments, folder, environment, streams, signals and exit status.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import select
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

MAX_REQUEST = 2**17  # Bytes.
PRELUDE = "RTPREDICT_TEST_PRELUDE"  # A variable with code that a copy runs before the command.
SERVICE = ["rtpredict.service.start", "rtpredict.service.udp.transport"]
ANALYSIS = [
    *(f"rtpredict.api.{verb}" for verb in ("calibrate", "compare", "evaluate", "study", "train")),
    "rtpredict.monitor.run",
    "rtpredict.playback.replay",
    "rtpredict.report.documents",
    "rtpredict.simulator",
    "sklearn.ensemble",
]


@cache
def _original(kind):
    """A socket to the process that is copied. That process ends when the socket closes."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-m", __name__, kind]
        return ours, subprocess.Popen(command, stdin=theirs, cwd=Path(__file__).parents[1])


def for_shell():
    """A shell command that stands for `rtpredict`, and a descriptor that the shell must inherit."""
    descriptor = _original("analysis")[0].fileno()
    return shlex.join([sys.executable, "-PS", __file__, "forward", str(descriptor)]), descriptor


class Forked:
    """A running command, with the methods of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, stdout, stderr, cwd=None, original=None, prelude=""):
        self.args, self.returncode = arguments, None
        environment = {**os.environ, PRELUDE: prelude}
        request = json.dumps([arguments, str(Path(cwd or ".").absolute()), environment])
        original = original or _original("service" if "serve" in arguments[:1] else "analysis")[0]
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            socket.send_fds(original, [request.encode()], [theirs.fileno(), stdout, stderr])
        self.pid = int(self._line.recv(16))

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._line], [], [], timeout)[0]:
            with self._line:
                self.returncode = int(self._line.recv(16))
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _load(kind):
    gc.disable()
    if kind == "service":
        sys.modules["scipy"] = None  # As `serve` does.
    commands = pkgutil.iter_modules(import_module("rtpredict.cli").__path__, "rtpredict.cli.")
    for name in [*(each.name for each in commands), *(SERVICE if kind == "service" else ANALYSIS)]:
        import_module(name)
    from rtpredict.engine import Engine

    Engine.load("sim", "greenwald").compile()
    if kind == "analysis":
        import_module("tests.compiling").compile_for_shots()
        # A monitor that gave way to the other tests would starve. A fresh one still gives way.
        import_module("rtpredict.monitor.priority").NICENESS = 0
    gc.freeze()
    gc.enable()


def _reap(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _copy_on_request():
    """Returns only in a copy, which is then set up as the command."""
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            request, descriptors, *_ = socket.recv_fds(requests, MAX_REQUEST, 3)
            if not request:
                os._exit(0)
            if os.fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
    # Only a parent can learn an exit status, so each command has one that passes it on.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line, *outputs = descriptors
    if pid := os.fork():
        with suppress(OSError):
            os.write(line, b"%d" % pid)
            os.write(line, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    streams = [os.open(os.devnull, os.O_RDONLY), *outputs]
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    for descriptor in [line, *streams]:
        os.close(descriptor)
    sys.argv[1:], folder, environment = json.loads(request)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)


def _run_command():
    """It ends as Python does, but saves the 0.2 s in which Python takes its modules apart."""
    status = 1

    @atexit.register  # The first to be registered is the last to run.
    def end():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    _load(sys.argv[1])
    _copy_on_request()
    exec(os.environ.pop(PRELUDE, ""), {})
    try:
        runpy.run_module("rtpredict", run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        status = ending.code or 0


if __name__ == "__main__":
    if sys.argv[1] == "forward":
        original = socket.socket(fileno=int(sys.argv[2]))
        sys.exit(Forked(sys.argv[3:], stdout=1, stderr=2, original=original).wait())
    _run_command()
