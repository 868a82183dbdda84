"""How soon a fault shows in the middle of a shot, and how long a reload and a check take.

python -m bench.faults [--only PATTERN ...]
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np

from bench.common import RTPREDICT, free_endpoints, link_flags, publish, started
from rtpredict import VerdictReceiver
from rtpredict.wire import MonitorReceiver

MODEL = ["--machine=diii-d", "--model=collisionality"]  # For the steady plasma of the tests.
TRIALS = 5
TIMEOUT = 30  # s
SIGNS = {
    "publisher": "`invalid` at a receiver",
    "service": "silence at a receiver",
    "receiver": "no listeners, at the monitor",
}
PUBLISH = """
import itertools, os, sys, time
from rtpredict import FramePublisher
from bench.common import SIGNALS
from tests.support import frame, steady
with FramePublisher(sys.argv[1], signals=SIGNALS) as publisher:
    for seq in itertools.count():
        publisher.send(frame(seq, steady(seq), shot=os.getpid(), test=True))
        time.sleep(0.01)
"""
# What was timed, the times in seconds, and the most that is allowed.
Timings = Iterator[tuple[str, list[float], float | None]]


def read_until(watcher, wanted: Callable[[dict | None], bool]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not wanted(watcher.receive()):
        assert time.monotonic() < deadline, "the expected message did not come"


def healthy(message: dict | None) -> bool:
    return bool(message and message["armed"] and message["ready"] and message.get("listeners") != 0)


def fault(victim: str, transport: str, folder: Path, stack: ExitStack) -> Timings:
    """From the signal until the first message that shows it, or until silence."""
    at = free_endpoints(transport, folder)
    commands = {
        "service": [*RTPREDICT, "serve", *MODEL, *link_flags(at)],
        "publisher": [sys.executable, "-c", PUBLISH, at["frames"]],
    }
    if victim == "receiver":
        commands["receiver"] = [*RTPREDICT, "listen", f"--alarms={at['alarms']}"]
        watcher = stack.enter_context(MonitorReceiver(at["monitor"]))
    else:
        watcher = stack.enter_context(VerdictReceiver(at["alarms"]))
    processes = {name: stack.enter_context(started(c, folder)) for name, c in commands.items()}
    for name, number in (("frozen", signal.SIGSTOP), ("killed", signal.SIGKILL)):
        times = []
        for trial in range(TRIALS):
            read_until(watcher, healthy)
            until = time.monotonic() + 0.2 + 0.02 * trial / TRIALS  # Each at another moment.
            while (left := until - time.monotonic()) > 0:
                watcher.receive(left)
            began = time.monotonic()
            processes[victim].send_signal(number)
            read_until(watcher, lambda message: not healthy(message))
            times.append(time.monotonic() - began)
            if number == signal.SIGSTOP:
                processes[victim].send_signal(signal.SIGCONT)
            elif trial < TRIALS - 1:
                processes[victim].wait()
                processes[victim] = stack.enter_context(started(commands[victim], folder))
        yield f"{victim} {name}: {SIGNS[victim]}", times, None
    if victim == "receiver":
        stack.enter_context(started(commands[victim], folder))
        read_until(watcher, healthy)
        yield "`check`, when all is well", checks(at, status=0), 1.0
        processes["service"].send_signal(signal.SIGSTOP)
        yield "`check`, of a frozen service", checks(at, status=1), 1.0


def checks(at: dict[str, str], status: int) -> list[float]:
    times = []
    for _ in range(TRIALS):
        began = time.monotonic()
        done = subprocess.run(
            [*RTPREDICT, "check", "--allow-test-frames", "--monitor", at["monitor"]],
            capture_output=True,
        )
        times.append(time.monotonic() - began)
        if done.returncode != status:
            print(f"`check` ended with {done.returncode}: {done.stderr.decode()}")
    return times


def reloads(transport: str, folder: Path, stack: ExitStack) -> Timings:
    at, settings = free_endpoints(transport, folder), folder / "settings.toml"
    settings.write_text("")
    command = [*RTPREDICT, "serve", *MODEL, *link_flags(at), f"--config={settings}"]
    service = stack.enter_context(started(command, folder))
    receiver = stack.enter_context(VerdictReceiver(at["alarms"], every_verdict=True))
    setup_id, times, arrivals = receiver.receive(TIMEOUT)["setup_id"], [], []
    for trial in range(2 * TRIALS):
        settings.write_text(f"threshold = {{ collisionality = {2 + trial} }}")
        began, before = time.monotonic(), setup_id
        service.send_signal(signal.SIGHUP)
        while setup_id == before and time.monotonic() < began + TIMEOUT:
            setup_id = receiver.receive(TIMEOUT)["setup_id"]
            arrivals.append(time.monotonic())
        times.append(arrivals[-1] - began)
    yield "SIGHUP: the new `setup_id` at a receiver", times, None
    yield "SIGHUP: from one heartbeat to the next", list(np.diff(arrivals)), 0.08


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["*"], help="such as 'udp: *' or '*: reload'")
    patterns, rows = parser.parse_args().only, []
    parts = {victim: partial(fault, victim) for victim in SIGNS} | {"reload": reloads}
    for transport in ("ipc", "udp"):
        for name, part in parts.items():
            if not any(fnmatch(f"{transport}: {name}", pattern) for pattern in patterns):
                continue
            with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
                for what, times, limit in part(transport, Path(folder), stack):
                    row = {"transport": transport, "event": what, "trials": len(times)}
                    row |= {
                        "median ms": round(np.median(times) * 1e3),
                        "max ms": round(max(times) * 1e3),
                    }
                    if limit:
                        row["target"] = f"under {limit * 1e3:g} ms"
                        row["met"] = "yes" if max(times) < limit else "NO"
                    rows.append(row)
    publish("faults", rows)


if __name__ == "__main__":
    main()
