"""What a slow caller is given, with a socket of the test's own in place of the service."""

import threading
import time
from contextlib import contextmanager

import msgpack
import pytest
import zmq

from rtpredict import Engine, VerdictReceiver
from rtpredict.spec.messages import SILENCE_TIME
from tests.support import DOOMED, QUIET, frame, steady


class Script:
    """Sends an engine's verdicts to a receiver, when the test says so."""

    def __init__(self, socket):
        self.engine, self.socket = Engine.load("diii-d", "collisionality"), socket

    def play(self, signals, seqs, **fields):
        for seq in seqs:
            verdict = self.engine.step(frame(seq, steady(seq, signals), **fields))
            self.socket.send(msgpack.packb(verdict))

    @contextmanager
    def beating(self, silence=0.035):
        """Send a heartbeat every 20 ms, as a service that is alive does."""
        stop = threading.Event()

        def beat():
            while not stop.wait(0.02):
                self.socket.send(msgpack.packb(self.engine.heartbeat(silence)))

        thread = threading.Thread(target=beat)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@pytest.fixture
def connect(runtime):
    @contextmanager
    def connect(**options):
        endpoint = f"ipc://{runtime}/alarms"
        with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
            socket.linger, socket.rcvtimeo, socket.sndhwm = 0, 30_000, 0
            socket.bind(endpoint)
            script = Script(socket)
            with VerdictReceiver(endpoint, **options) as receiver:
                socket.recv()
                yield script, receiver

    return connect


def pause():
    time.sleep(2 * SILENCE_TIME)


def test_after_a_backlog_the_next_call_gives_the_alarm(connect):
    with connect() as (script, receiver):
        script.play(QUIET, range(3000))
        script.play(DOOMED, range(3000, 3030))
        pause()
        verdict = receiver.receive()
        assert (verdict["seq"], verdict["state"]) == (3029, "alarm")
        assert receiver.alarm == verdict["alarm"]


def test_alarms_that_came_and_went_are_each_given_once_and_then_the_newest_state(connect):
    with connect() as (script, receiver):
        for shot, signals in enumerate([DOOMED, QUIET, DOOMED, QUIET]):
            script.play(signals, range(9), shot=shot)
            script.play(signals, [9], shot=shot, last=shot < 3)
        pause()
        with script.beating():
            given = [receiver.receive(5) for _ in range(3)]
    assert [(each["shot"], each["seq"], each["state"]) for each in given] == [
        (0, 9, "alarm"),
        (2, 9, "alarm"),
        (3, 9, "ok"),
    ]
    assert receiver.alarm is None


@pytest.mark.parametrize("timeout", [0, SILENCE_TIME])
def test_an_old_ok_from_a_service_that_has_died_is_never_given(connect, timeout):
    with connect() as (script, receiver):
        script.play(QUIET, range(20))
        pause()
        assert receiver.receive(timeout) is None


def test_a_heartbeat_hides_the_verdict_of_a_frame_only_if_it_says_something_else(connect):
    with connect() as (script, receiver):
        script.play(QUIET, range(20))
        pause()
        with script.beating():
            verdict = receiver.receive(5)
        assert (verdict["seq"], verdict["heartbeat"], verdict["state"]) == (19, False, "ok")
        script.play(QUIET, [20])
        pause()
        with script.beating(silence=0.2):
            assert receiver.receive(5)["reason"] == "frames have stopped"


def test_every_verdict_is_an_option(connect):
    with connect(every_verdict=True) as (script, receiver):
        script.play(QUIET, range(50))
        pause()
        assert [receiver.receive(5)["seq"] for _ in range(50)] == list(range(50))
