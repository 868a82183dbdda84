"""A receiver keeps the alarm and the requests of a service that has restarted."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtpredict import Engine
from rtpredict.spec.messages import LATCH_TIME
from rtpredict.spec.setup import load_setup
from rtpredict.wire.latch import KeptLatch
from tests.support import DOOMED, QUIET, frame

SETUP = load_setup("diii-d", ["collisionality"], request=["greenwald"])


class Receiver:
    """It has the alarm and a request from frames 0 to 19, and the service has just restarted."""

    def __init__(self, signals=DOOMED, earlier=(), test=False, **fields):
        self.kept, self.now, self.engine = KeptLatch(), 100.0, Engine(SETUP)
        for each in [*earlier, *(frame(seq, signals, test=test) for seq in range(19))]:
            self.send(each)
        self.first = self.send(frame(19, signals, test=test, **fields))
        if fields.get("last"):
            self.wait(0.03)
        self.restart()

    def restart(self):
        self.engine, self.silence = Engine(SETUP), 0.0

    def send(self, each):
        self.now += 0.01
        if verdict := self.engine.step(each):
            self.silence = 0.0
            self.kept.apply(verdict, self.now)
        return verdict

    def wait(self, seconds):
        self.now, self.silence = self.now + seconds, self.silence + seconds
        heartbeat = self.engine.heartbeat(self.silence)
        self.kept.apply(heartbeat, self.now)
        return heartbeat

    def holds(self, verdict):
        return all(verdict[key] == self.first[key] for key in ("alarm", "requests", "state"))


OWN = st.builds(lambda seq, armed: frame(seq, armed=armed), st.integers(0, 60), st.booleans())


@given(st.lists(OWN | st.sampled_from(["restart", "heartbeat"]), max_size=40))
def test_it_survives_any_loss_copy_or_reordering_of_the_shots_frames(events):
    receiver = Receiver()
    assert receiver.first["alarm"]
    for event in events:
        if event == "restart":
            receiver.restart()
        elif verdict := receiver.wait(0.03) if event == "heartbeat" else receiver.send(event):
            assert receiver.holds(verdict)


def test_a_late_copy_after_the_last_frame_keeps_it_and_a_replay_from_the_start_ends_it():
    receiver = Receiver(last=True)
    assert receiver.holds(receiver.send(frame(19, last=True)))
    receiver.restart()
    assert receiver.holds(receiver.send(frame(12)))
    receiver.restart()
    assert receiver.send(frame(0))["alarm"] is None


def test_a_stray_of_another_shot_keeps_it_and_a_new_shot_ends_it():
    receiver = Receiver()
    assert receiver.holds(receiver.send(frame(7, shot=9, armed=False)))
    assert receiver.holds(receiver.send(frame(21, armed=False)))
    verdicts = [receiver.send(frame(seq, shot=2)) for seq in range(3)]
    assert [receiver.holds(verdict) for verdict in verdicts] == [True, True, False]
    assert (verdicts[-1]["alarm"], verdicts[-1]["requests"]) == (None, {})


def test_it_ends_five_seconds_after_the_last_armed_frame():
    receiver = Receiver()
    held = [receiver.holds(receiver.send(frame(seq, armed=seq < 50))) for seq in range(20, 600)]
    assert 20 + held.index(False) == pytest.approx(49 + 100 * LATCH_TIME, abs=1)


def test_it_ends_after_five_seconds_without_a_frame():
    receiver = Receiver()
    assert receiver.holds(receiver.wait(LATCH_TIME - 0.1))
    assert receiver.wait(0.2)["alarm"] is None


def test_a_kept_request_is_a_warning_and_the_new_service_can_still_alarm():
    receiver = Receiver(QUIET | {"n_e": 2e20})
    assert receiver.first["state"] == "warning"
    assert receiver.holds([receiver.send(frame(seq)) for seq in range(20, 30)][-1])
    verdict = [receiver.send(frame(seq, DOOMED)) for seq in range(30, 60)][-1]
    assert (verdict["state"], verdict["requests"]) == ("alarm", receiver.first["requests"])


def test_a_caller_that_edits_a_verdict_does_not_change_what_is_kept():
    receiver = Receiver()
    receiver.first["alarm"]["time"] = -1.0
    assert receiver.wait(0.03)["alarm"]["time"] > 0


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("fields", [{"test": True}, {"test": True, "shot": 2}, {"shot": 0}])
def test_test_frames_and_copies_of_an_earlier_shot_do_not_end_it(last, fields):
    receiver = Receiver(last=last, earlier=[frame(0, shot=0, last=True)])
    assert all(receiver.holds(receiver.send(frame(seq, **fields))) for seq in range(30))


def test_frames_that_count_on_after_the_last_do_not_end_it():
    receiver = Receiver(last=True)
    assert all(receiver.holds(receiver.send(frame(seq, armed=False))) for seq in range(20, 99))


def test_a_real_frame_ends_the_alarm_of_a_test_shot_at_once():
    receiver = Receiver(test=True)
    assert receiver.first["alarm"]["test"]
    assert receiver.send(frame(20))["alarm"] is None
