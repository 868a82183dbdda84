"""How long each process takes to notice that another was killed or frozen in the middle of a shot.

python -m bench.faults
"""

import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from statistics import median

from bench.common import PAPERS, RTPREDICT, publish, running
from rtpredict import VerdictReceiver
from rtpredict.spec.settings import ROLES
from rtpredict.wire import MonitorReceiver

TRIALS = 10
PUBLISH = """
import itertools, sys, time
from rtpredict import FramePublisher
from tests.support import frame
with FramePublisher(sys.argv[1]) as publisher:
    for seq in itertools.count():
        publisher.send(frame(seq))
        time.sleep(0.01)
"""


def trial(victim: str, number: signal.Signals, delay: float) -> float:
    """Seconds from the signal until the first message that shows it, or until silence."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        at = {role: f"ipc://{folder}/{role}" for role in ROLES}
        commands = {
            "service": [*RTPREDICT, "serve", *PAPERS, *(f"--{k}={v}" for k, v in at.items())],
            "publisher": [sys.executable, "-c", PUBLISH, at["frames"]],
            "receiver": [*RTPREDICT, "listen", f"--alarms={at['alarms']}"],
        }
        processes: dict[str, subprocess.Popen] = {
            name: stack.enter_context(running(command)) for name, command in commands.items()
        }
        watcher = stack.enter_context(
            MonitorReceiver(at["monitor"])
            if victim == "receiver"
            else VerdictReceiver(at["alarms"])
        )

        def healthy(message: dict | None) -> bool:
            return bool(message) and message["state"] != "invalid" and message.get("listeners") != 0

        while not (healthy(message := watcher.receive()) and message["armed"]):
            pass
        until = time.monotonic() + 0.2 + delay
        while (left := until - time.monotonic()) > 0:
            watcher.receive(left)
        started = time.monotonic()
        processes[victim].send_signal(number)
        while healthy(watcher.receive()):
            pass
        return time.monotonic() - started


def main() -> None:
    rows = []
    for victim, sign in {
        "publisher": "`invalid` at a receiver",
        "service": "silence at a receiver",
        "receiver": "no listeners, at the monitor",
    }.items():
        for fault, number in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
            # Each at another moment within two periods.
            times = [trial(victim, number, 0.02 * n / TRIALS) * 1e3 for n in range(TRIALS)]
            row = {"fault": f"{victim} {fault}", "shows as": sign}
            rows.append(row | {"median ms": round(median(times)), "max ms": round(max(times))})
    publish("faults", rows)


if __name__ == "__main__":
    main()
