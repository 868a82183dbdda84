"""The protocol, through real sockets and with no code of ours on the other end."""

import time

import msgpack
import pytest
import zmq

from rtpredict.wire import VerdictReceiver
from tests.support import DOOMED, frame, next_verdict, serve, steady

CHECKS = [
    (0.6, 1.67, 1.8, 1e6, 2, 2e19, 200, 12.914, 8.0534e-4, 0.2319, 0.2135),
    (0.6, 1.67, 1.8, 1e6, 2, 4e19, 60, 255.16, 4.8321e-4, 3.7169, 3.4387),
    (0.22, 0.68, 1.6, 8e5, 5.4, 1e20, 250, 17.658, 6.9045e-4, 0.2978, 0.2745),
    (0.22, 0.68, 1.6, 8e5, 5.4, 2.5e20, 70, 490.36, 4.8332e-4, 7.1437, 6.6090),
]
NAMES = ("a_minor", "r_major", "kappa", "ip", "bt", "n_edge", "t_edge")


def read(socket, wanted=lambda message: not message["heartbeat"]):
    while not wanted(message := msgpack.unpackb(socket.recv())):
        pass
    return message


def test_the_check_values_hold_through_plain_sockets(runtime, stack):
    context = stack.enter_context(zmq.Context())
    context.rcvtimeo, context.linger = 30_000, 0
    models = ("--model", "collisionality", "--model", "collisionality-2025")
    stack.enter_context(serve(runtime, "--machine", "diii-d", *models))
    frames, alarms, monitor = (
        stack.enter_context(context.socket(k)) for k in (zmq.XPUB, zmq.SUB, zmq.SUB)
    )
    frames.bind(f"ipc://{runtime}/rtpredict/frames")
    frames.recv()
    for socket, role in ((alarms, "alarms"), (monitor, "monitor")):
        socket.subscribe(b"")
        socket.connect(f"ipc://{runtime}/rtpredict/{role}")
        first = read(socket, bool)
        assert (first["state"], first["frame_age"], first["heartbeat"]) == ("idle", None, True)
    assert first["setup"]["machine"]["name"] == "diii-d"
    assert (runtime / "rtpredict").stat().st_mode & 0o777 == 0o700

    for shot, (*plasma, nu_star, beta, score, score_2025) in enumerate(CHECKS):
        for seq in range(4):
            sent = frame(seq, dict(zip(NAMES, plasma, strict=True)), shot=shot, last=seq == 3)
            frames.send(message := msgpack.packb(sent, use_single_float=shot % 2))
            verdict, detail = read(alarms), read(monitor)
        scores = [own["score"] for own in verdict["detectors"].values()]
        assert scores == pytest.approx([score, score_2025], abs=5.1e-5)
        assert verdict["state"] == ("alarm" if score > 1 else "ok")
        assert detail.items() >= verdict.items()
        assert detail["frame"] == message
        found = detail["features"]["nu_star"], detail["features"]["beta_edge"]
        assert found == pytest.approx((nu_star, beta), rel=4e-5)
        assert detail["ages"]["ip"] == 0 < detail["latency"]


def test_a_late_subscriber_learns_of_the_alarm_and_the_service_counts_its_listeners(rig):
    alarm = rig.exchange([frame(seq, DOOMED, last=seq == 3) for seq in range(4)])[-1]["alarm"]
    rig.receiver.close()
    next_verdict(rig.monitor, lambda message: message["alarm"] and message["listeners"] == 0)
    with VerdictReceiver() as late:
        assert next_verdict(late, bool)["alarm"] == alarm
        next_verdict(
            rig.monitor, lambda message: late.receive(0) is None and message["listeners"] == 1
        )


def test_silence_is_invalid_at_once_and_ends_the_alarm_after_five_seconds(rig):
    rig.exchange([frame(seq) for seq in range(4)])
    beats = [next_verdict(rig.receiver, bool) for _ in range(5)]
    assert all(beat["heartbeat"] for beat in beats)
    assert all((beat["state"] == "invalid") == (beat["frame_age"] >= 0.06) for beat in beats)
    assert beats[-1]["reason"] == "frames have stopped"
    assert rig.exchange([frame(seq, DOOMED) for seq in range(4, 30)])[-1]["alarm"]
    started = time.monotonic()
    cleared = next_verdict(rig.receiver, lambda verdict: not verdict["alarm"])
    assert cleared["state"] == "invalid"
    assert cleared["frame_age"] >= 5
    assert time.monotonic() - started > 4


def test_heartbeats_go_on_while_frames_are_being_ignored(rig):
    rig.exchange([frame(seq) for seq in range(4)])

    def stopped(verdict):
        assert verdict["heartbeat"]
        return verdict["state"] == "invalid"

    for step in range(1, 30_000):
        rig.publisher.send(frame(3 + step, time=10.0 * step))  # Milliseconds for seconds.
        if (verdict := rig.receiver.receive(0.001)) and stopped(verdict):
            break
    assert "out of place" in verdict["reason"]
    rig.service.wait_for("is `time` in s?")


def test_a_subscriber_that_never_reads_costs_another_nothing_even_in_a_flood(rig, runtime, stack):
    context = stack.enter_context(zmq.Context())
    deaf = stack.enter_context(context.socket(zmq.SUB))
    deaf.rcvhwm = 1
    deaf.subscribe(b"")
    deaf.connect(f"ipc://{runtime}/rtpredict/alarms")
    assert deaf.poll(30_000)
    for first in range(0, 20_000, 2000):
        for seq in range(first, first + 2000):
            rig.publisher.send(frame(seq, steady(seq)))
        assert [next_verdict(rig.receiver)["seq"] for _ in range(2000)] == list(
            range(first, first + 2000)
        )
