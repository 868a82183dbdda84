"""Bad messages, and peers that die, freeze or cannot write."""

import os
import random
import signal
import sys
import time

import msgpack
import psutil
import pytest

from rtpredict.wire import FramePublisher
from rtpredict.wire.zmq.codec import MAX_FRAME_BYTES
from tests.support import (
    DOOMED,
    RTPREDICT,
    Process,
    frame,
    next_verdict,
    rtpredict,
    serve,
    steady,
    wait_until,
)

SERVE = ["serve", "--machine", "diii-d", "--model", "collisionality"]
GOOD = msgpack.packb(frame(10**5, DOOMED))
MALFORMED = [
    [b""],
    [GOOD[:-3]],
    [GOOD + b"\x00"],
    [b"\xc1"],
    [b"\xdd\x7f\xff\xff\xff"],  # An array of 2³¹ items.
    [b"\xdf\x7f\xff\xff\xff"],
    [b"\xc6\x7f\xff\xff\xff"],
    [b"\x91" * 5000],
    [b"\xdc\x04\x00" * 1000],
    [b"\x81\x90\x00"],  # A key that cannot be hashed.
    [b"\xd5\xff\x00\x00"],  # A broken timestamp.
    [msgpack.packb([1, 2, 3])],
    [msgpack.packb(frame(5, time=1e300))],
    [msgpack.packb(frame(5, time=float("nan")))],
    [msgpack.packb(frame(5, shot="1"))],
    [GOOD, GOOD, GOOD],
    *([random.Random(seed).randbytes(200)] for seed in range(20)),
]

# A control system: frames of one long shot, from the plasma time of its argument.
PUBLISH = """
import itertools, sys, time
from rtpredict import FramePublisher
from tests.support import frame, steady
with FramePublisher() as publisher:
    for seq in itertools.count(int(sys.argv[1])):
        publisher.send(frame(seq, steady(seq), test=True))
        time.sleep(0.01)
"""


def in_state(state):
    return lambda verdict: verdict["state"] == state


def freeze(process):
    process.popen.send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(process.popen.pid).status() == psutil.STATUS_STOPPED)


def test_bad_messages_are_counted_and_change_nothing(rig):
    memory, seq = psutil.Process(rig.service.popen.pid), 0
    for shot, (signals, state) in enumerate([(frame(0)["signals"], "ok"), (DOOMED, "alarm")] * 5):
        rig.exchange([frame(seq, signals, shot=shot) for seq in range(4)])
        for seq, parts in enumerate([*MALFORMED, [bytes(MAX_FRAME_BYTES + 1)]], 4):
            rig.send_raw(*parts)
            assert rig.exchange([frame(seq, shot=shot)])[0]["state"] == state
        rig.exchange([frame(seq + 1, shot=shot, last=True)])
        if shot == 0:
            before = memory.memory_info().rss
    counters = rig.counted(shots=10, oversized=10)
    assert (counters["malformed"], counters["ignored"], counters["lost"]) == (
        10 * len(MALFORMED),
        0,
        0,
    )
    assert memory.memory_info().rss - before < 5e6
    assert 1 <= rig.service.output().count("dropped a message") <= 10


def test_a_bad_signal_in_a_good_frame_is_only_missing(rig):
    rig.exchange([frame(seq) for seq in range(3)])
    broken_text = msgpack.packb(frame(3, {"ip": "??", 5: 1})).replace(b"??", b"\xff\xfe")
    rig.send_raw(broken_text)
    assert next_verdict(rig.receiver)["state"] == "ok"


def test_frames_flow_again_after_a_message_too_large_to_receive(rig):
    rig.exchange([frame(seq, DOOMED) for seq in range(4)])
    rig.service.wait_for("a publisher is connected")
    rig.send_raw(bytes(3 * 2**20))
    assert rig.counted(oversized=1)["oversized"] == 1
    rig.service.wait_for("a publisher is connected", times=2)
    wait_until(lambda: rig.publisher.subscribed)
    sequence = iter(range(4, 10**6))

    def answered():
        rig.publisher.send(frame(next(sequence)))
        return (verdict := rig.receiver.receive()) and not verdict["heartbeat"] and verdict

    assert wait_until(answered)["state"] == "alarm"


def test_a_frozen_service_is_silent_then_answers_its_backlog_and_counts_it(rig):
    rig.exchange([frame(seq) for seq in range(4)])
    freeze(rig.service)
    wait_until(lambda: rig.receiver.receive() is None, "silence")
    for seq in range(4, 34):
        rig.publisher.send(frame(seq))
        time.sleep(0.01)  # The cadence, which makes the freeze 300 ms long.
    rig.service.popen.send_signal(signal.SIGCONT)
    backlog = [next_verdict(rig.receiver) for _ in range(30)]
    assert [verdict["seq"] for verdict in backlog] == list(range(4, 34))
    assert backlog[0]["state"] == "invalid"
    assert "behind the clock" in backlog[0]["reason"]
    counters = rig.counted(accepted=34)
    assert counters["missed_deadlines"] >= 28
    assert counters["lost"] == 0
    rig.service.wait_for("deadlines missed")


def test_a_killed_service_is_noticed_and_its_alarm_outlives_the_restart(
    rig, runtime, stack, caplog
):
    first = rig.exchange([frame(seq, DOOMED) for seq in range(4)])[-1]
    rig.exchange([frame(4, DOOMED)])
    rig.service.popen.kill()
    wait_until(lambda: rig.receiver.receive() is None, "silence")
    wait_until(lambda: rig.publisher.send(frame(5)) or "no service is connected" in caplog.text)
    assert rig.receiver.alarm == first["alarm"]

    stack.enter_context(serve(runtime))  # A copy starts well within the five seconds of a latch.
    rig.publisher.wait_for_service(60)
    assert next_verdict(rig.receiver, bool)["alarm"] == first["alarm"]
    verdict = rig.exchange([frame(seq, last=seq == 9) for seq in range(6, 10)])[-1]
    assert verdict["instance"] != first["instance"]
    assert (verdict["state"], verdict["alarm"]) == ("alarm", first["alarm"])
    assert rig.exchange([frame(0, shot=2)])[0]["alarm"] is None


def test_a_publisher_that_freezes_dies_and_returns(rig, runtime, stack):
    rig.service.wait_for("a publisher is connected")
    rig.publisher.close()
    rig.service.wait_for("the publisher has gone")
    publisher = stack.enter_context(Process(runtime, [sys.executable, "-c", PUBLISH, 0]))
    next_verdict(rig.receiver, in_state("ok"))
    freeze(publisher)
    assert next_verdict(rig.receiver, in_state("invalid"))["reason"] == "frames have stopped"
    rig.service.wait_for("frames have stopped")
    publisher.popen.send_signal(signal.SIGCONT)
    next_verdict(rig.receiver, in_state("ok"))
    publisher.popen.kill()
    rig.service.wait_for("the publisher has gone", times=2)
    stack.enter_context(Process(runtime, [sys.executable, "-c", PUBLISH, 90_000]))
    next_verdict(rig.receiver, lambda verdict: verdict["seq"] > 90_000 and verdict["state"] == "ok")


def test_a_receiver_that_freezes_dies_and_returns(rig, runtime, stack):
    def listeners(count):
        next_verdict(rig.monitor, lambda message: message["listeners"] == count)

    def drained():
        wait_until(lambda: rig.monitor.receive(0) is None)

    rig.receiver.close()
    listener = stack.enter_context(Process(runtime, [*RTPREDICT, "listen"])).wait_for("idle")
    drained()
    listeners(1)
    freeze(listener)
    listeners(0)
    rig.service.wait_for("gone or stalled")
    for seq in range(4):
        rig.publisher.send(frame(seq, DOOMED))
    listener.popen.send_signal(signal.SIGCONT)
    listener.wait_for("ALARM from collisionality")
    listeners(1)
    listener.popen.kill()
    listeners(0)
    listener = stack.enter_context(Process(runtime, [*RTPREDICT, "listen"]))
    listeners(1)
    rig.service.popen.kill()
    listener.wait_for("SILENT")
    listener.popen.terminate()
    assert listener.popen.wait(30) == 0


@pytest.mark.parametrize("trouble", ["full disk", "blocked pipe"])
def test_a_log_that_cannot_be_written_stalls_nothing(start, runtime, stack, trouble):
    if trouble == "full disk":
        stderr = os.open("/dev/full", os.O_WRONLY)
    else:
        unread, stderr = os.pipe()
        stack.callback(os.close, unread)
        os.set_blocking(stderr, False)
        with pytest.raises(BlockingIOError):
            while os.write(stderr, bytes(4096)):
                pass
        os.set_blocking(stderr, True)
    stack.callback(os.close, stderr)
    rig = start(service=Process(runtime, [*RTPREDICT, *SERVE], stderr=stderr))
    rig.send_raw(b"\xc1")
    assert rig.exchange([frame(seq, DOOMED) for seq in range(50)])[-1]["state"] == "alarm"
    rig.service.popen.terminate()
    assert rig.service.popen.wait(10) == 0


FAILS_AT_FRAME_50 = """
from rtpredict.service.reporter import Reporter
Reporter._log_verdict = lambda self, verdict: 1 / (verdict["time"] != 0.5)
"""


@pytest.mark.parametrize(
    ("signals", "state"), [(frame(0)["signals"], "invalid"), (DOOMED, "alarm")]
)
def test_an_unexpected_exception_is_published_and_ends_the_service(start, signals, state):
    rig = start(prelude=FAILS_AT_FRAME_50)
    rig.exchange([frame(seq, signals) for seq in range(45, 50)])
    rig.publisher.send(frame(50))
    last = next_verdict(rig.receiver, lambda verdict: "failed" in (verdict["reason"] or ""))
    assert (last["state"], last["reason"]) == (state, "the service failed: ZeroDivisionError")
    assert rig.service.popen.wait(30) == 1
    assert "ZeroDivisionError" in rig.service.output()


def test_an_ipc_path_is_never_taken_from_its_owner(rig, runtime):
    assert "alarms is in use by another process" in rtpredict(*SERVE, status=2).stderr
    with pytest.raises(ValueError, match="frames is in use by another process"):
        FramePublisher()
    assert rig.exchange([frame(0)])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_stops_cleanly_with_unsent_messages(rig, runtime, stack, number):
    freeze(stack.enter_context(Process(runtime, [*RTPREDICT, "listen"])).wait_for("idle"))
    for seq in range(3000):
        rig.publisher.send(frame(seq, steady(seq)))
    next_verdict(rig.receiver, lambda verdict: verdict["seq"] == 2999)
    rig.service.popen.send_signal(number)
    assert rig.service.popen.wait(10) == 0
    assert "stopped: 3000 accepted" in rig.service.output()


def test_stepping_the_wall_clock_changes_nothing(start, runtime):
    erratic = "import time, random; time.time = lambda: random.uniform(0, 4e9)"
    command = [sys.executable, "-c", f"{erratic}; import rtpredict.__main__", *SERVE]
    rig = start(service=Process(runtime, command))
    assert rig.exchange([frame(seq, DOOMED) for seq in range(4)])[-1]["alarm"]
    beats = [next_verdict(rig.receiver, bool) for _ in range(8)]
    ages = [beat["frame_age"] for beat in beats]
    assert ages == sorted(ages)
    assert all(beat["alarm"] for beat in beats)


def test_serve_is_ready_without_the_analysis_libraries(runtime):
    with serve(runtime, fresh=True) as service:
        process = psutil.Process(service.popen.pid)
        loaded = " ".join(region.path for region in process.memory_maps())
        assert "llvmlite" in loaded
        assert not [name for name in ("scipy/", "sklearn", "polars", "pandas") if name in loaded]


PAUSES = """
import sys
from rtpredict import VerdictReceiver
VerdictReceiver._queue = 2
with VerdictReceiver() as receiver:
    receiver.receive(60)
    print("pausing", flush=True)
    sys.stdin.read()
    while not ((verdict := receiver.receive()) and verdict["alarm"]):
        pass
"""


def test_a_receiver_that_pauses_with_a_full_queue_recovers(rig, runtime, stack):
    paused = stack.enter_context(Process(runtime, [sys.executable, "-c", PAUSES], stdin=-1))
    paused.wait_for("pausing")
    for _ in range(60):  # Heartbeats: long enough for the queue to fill and the link to time out.
        next_verdict(rig.receiver, bool)
    rig.exchange([frame(seq, DOOMED) for seq in range(4)])
    paused.popen.stdin.close()
    assert paused.popen.wait(30) == 0
