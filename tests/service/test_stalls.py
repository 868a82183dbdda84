"""A real service is frozen while a control system goes on sending, on both transports.

Every case has a service of its own, and they all run side by side.
"""

import os
import signal
import tempfile
import time
from contextlib import ExitStack
from itertools import count, product
from math import inf
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from rtpredict import FramePublisher, VerdictReceiver
from rtpredict.engine.frames.cadence import MAX_DELAY
from rtpredict.spec.messages import BEHIND
from tests.support import (
    DOOMED,
    QUIET,
    RTPREDICT,
    Process,
    frame,
    free_udp_endpoints,
    next_verdict,
    steady,
    udp_flags,
    wait_until,
)

PERIOD = 0.01
CORE = min(os.sched_getaffinity(0))
START = 15  # The tick of the shot's first frame.
# The tick before which the service is frozen.
MOMENTS = {"before a shot": 5, "first frames": START + 2, "mid-shot": START + 20, "end": START + 20}


class Case(NamedTuple):
    transport: str
    seconds: float
    moment: str


CASES = [Case(*each) for each in product(("ipc", "udp"), (0.2, 0.7, 2, 7), MOMENTS)]


class Run:
    """The plasma turns dangerous during the stall, and then a quiet shot follows."""

    def __init__(self, case, folder, stack):
        self.at = {role: f"ipc://{folder}/{role}" for role in ("frames", "alarms", "monitor")}
        flags = [f"--{role}={endpoint}" for role, endpoint in self.at.items()]
        if case.transport == "udp":
            self.at |= free_udp_endpoints()
            flags = udp_flags(self.at)
        self.receiver = stack.enter_context(VerdictReceiver(self.at["alarms"], every_verdict=True))
        # On one core a service naps, and so leaves the other core to this test.
        command = [
            *RTPREDICT,
            "serve",
            "--machine=diii-d",
            "--model=collisionality",
            f"--cpus={CORE}",
        ]
        self.service = stack.enter_context(Process(folder, [*command, *flags]))
        self.service.wait_for("ready on")
        self.publisher = stack.enter_context(FramePublisher(self.at["frames"]))
        self.freeze = MOMENTS[case.moment]
        self.thaw = self.freeze + round(case.seconds / PERIOD)
        self.last = self.thaw - 5 if case.moment == "end" else self.thaw + 15
        self.danger = max(START + 3, self.thaw - 17)
        self.sent_at, self.verdicts, self.thawed_at = {}, {}, inf
        self.is_done = False

    def connect(self):
        self.publisher.wait_for_service(60)
        next_verdict(self.receiver, bool)

    def send(self, shot, seq, signals, last):
        self.publisher.send(frame(seq, steady(seq, signals), shot=shot, last=last))
        self.sent_at[shot, seq] = time.monotonic()

    def tick(self, tick):
        if tick == self.freeze:
            self.read(until_answered=True)  # So that it does not freeze with a verdict in hand.
            self.service.popen.send_signal(signal.SIGSTOP)
            process = psutil.Process(self.service.popen.pid)
            while process.status() != psutil.STATUS_STOPPED:
                time.sleep(0.0002)
        if tick == self.thaw:
            self.thawed_at = time.monotonic()
            self.service.popen.send_signal(signal.SIGCONT)
        if START <= tick <= self.last:
            self.send(1, tick - START, DOOMED if tick >= self.danger else QUIET, tick == self.last)
        self.is_done = tick > max(self.last, self.thaw)
        self.read()

    def read(self, until_answered=False):
        def is_answered():
            while verdict := self.receiver.receive(0):
                if not verdict["heartbeat"]:
                    self.verdicts[verdict["shot"], verdict["seq"]] = verdict
            return not until_answered or max(self.sent_at, default=0) == max(
                self.verdicts, default=0
            )

        wait_until(is_answered, "the last verdict")

    def quiet_shot_is_ok(self, shot):
        for seq in range(4):
            self.send(shot, seq, QUIET, seq == 3)
            self.read(until_answered=True)
        return self.verdicts[shot, 3]["state"] == "ok"


@pytest.fixture
def runs():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rtp")))
        runs = {case: Run(case, Path(tempfile.mkdtemp(dir=folder)), stack) for case in CASES}
        for run in runs.values():
            run.connect()
        longest_first = sorted(runs.values(), key=lambda run: -run.thaw)
        began = time.monotonic()
        for tick in count():
            time.sleep(max(began + tick * PERIOD - time.monotonic(), 0))
            # Each case starts a little after the one before, since a freeze takes a moment.
            going = [(n, run) for n, run in enumerate(longest_first) if not run.is_done]
            for index, run in going:
                run.tick(tick - 10 * index)
            if not going:
                break
        yield runs


def check(case, run):
    run.read(until_answered=True)
    assert run.verdicts.keys() == run.sent_at.keys()
    stalled = [key for key in run.sent_at if key[1] + START >= run.freeze]
    late = [run.verdicts[key] for key in stalled if run.thawed_at - run.sent_at[key] > MAX_DELAY]
    assert late or (case.seconds, case.moment) == (0.2, "before a shot")
    assert {(each["ready"], each["reason_code"]) for each in late} <= {(False, BEHIND)}
    assert {each["state"] for each in late} <= {"invalid", "alarm"}

    key = min(key for key, verdict in run.verdicts.items() if verdict["alarm"])
    alarm = run.verdicts[key]["alarm"]
    assert all(verdict["alarm"] == alarm for k, verdict in run.verdicts.items() if k >= key)
    waited = run.thawed_at - run.sent_at[key]
    assert alarm["delay"] >= waited or waited <= PERIOD
    if case.transport == "udp" and case.seconds >= 2:  # It is not the length of the whole stall.
        assert alarm["delay"] < case.seconds / 2 + waited
    shots = count(2)
    wait_until(lambda: run.quiet_shot_is_ok(next(shots)), "a verdict that is `ok` again")


def test_frames_that_waited_are_never_ok_and_their_alarm_says_how_late_it_is(runs):
    """It is one test, since each worker that had a share of the cases would run them all."""
    for case, run in runs.items():
        print(case)
        check(case, run)
