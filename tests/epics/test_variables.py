"""The gateway's rules, without an IOC."""

import subprocess
import sys

import pytest

from rtpredict import Engine, InputError
from rtpredict.epics import network
from rtpredict.epics.gateway import Gateway
from rtpredict.epics.variables import INVALID, MAJOR, NO_ALARM, Variables
from rtpredict.spec.messages import Counters
from tests.epics.rigs import confined
from tests.monitor.rigs import LOCKED
from tests.monitor.rigs import network as perceptron
from tests.support import DOOMED, QUIET, frame


class Queue(list):
    """In place of a `MonitorReceiver`."""

    refusal = None

    def receive(self, timeout):
        return self.pop(0) if self else None


def messages(engine, plasma, shot, frames=range(8)):
    extra = {"counters": dict.fromkeys(Counters.__annotations__, 0), "listeners": 1}
    sent = [frame(seq, plasma, shot=shot, last=seq == frames[-1]) for seq in frames]
    return [engine.step(each) | extra for each in sent]


def written_for(queue):
    written = []
    Gateway(Queue(queue), Variables("T"), written.append).poll()
    return [readings for readings in written if "STATE" in readings]


def test_an_alarm_that_comes_and_goes_within_one_batch_is_written():
    engine = Engine.load("diii-d", "collisionality")
    written = written_for(messages(engine, DOOMED, 1) + messages(engine, QUIET, 2))
    alarms = [readings["ALARM"][:2] for readings in written]
    assert (True, MAJOR) in alarms
    assert alarms[-1] == (False, NO_ALARM)
    kept = [written[-1][f"LAST_ALARM:{name}"][:2] for name in ("SHOT", "DETECTOR", "TIME", "DELAY")]
    assert kept == [(value, NO_ALARM) for value in (1, "collisionality", 0.03, 0.0)]


def test_an_alarm_shows_what_such_alarms_were_worth(tmp_path):
    engine = Engine.load("sim", perceptron(tmp_path, evidence=True), mitigation_time=0.035)
    readings = Variables("T").readings(messages(engine, LOCKED, 1)[-1])
    names = "WARNING_LOW", "WARNING_HIGH", "CHANCE_IN_TIME"
    assert [readings[f"ALARM:{name}"].value for name in names] == [0.01, 0.09, 0.6]


def test_the_alarm_outlasts_a_restart_of_the_service():
    before, after = (Engine.load("diii-d", "collisionality") for _ in range(2))
    last = written_for(messages(before, DOOMED, 1) + messages(after, QUIET, 1, range(8, 16)))[-1]
    assert (last["INSTANCE"].value, last["STATE"][:2]) == (after.instance, ("alarm", MAJOR))


def test_in_silence_no_value_looks_good_to_a_client_that_ignores_severities():
    message = messages(Engine.load("diii-d", "collisionality"), QUIET, 1)[-1]
    variables = Variables("T", ["collisionality"])
    fresh, stale = variables.readings(message), variables.readings(message, "it is gone")
    assert {reading.severity for reading in stale.values()} == {INVALID}
    for name in "STATE", "READY", "DET1:SCORE", "MODEL:collisionality:STATE", "LISTENERS":
        assert (bool(fresh[name].value), bool(stale[name].value)) == (True, False)


@pytest.mark.parametrize(("given", "used"), [("A:B", "A:B:"), ("A:B:", "A:B:"), ("A{B}", "A{B}")])
def test_a_prefix_gets_a_colon_unless_it_ends_with_a_separator(given, used):
    assert Variables(given).prefix == used


@pytest.mark.parametrize(
    ("prefix", "model", "message"),
    [
        ("", "x", "prefix"),
        ('a"b', "x", "prefix"),
        ("$(P)", "x", "prefix"),
        ("T", "v1.2", "name='v1.2'"),
        ("T" * 40, "x", "EPICS allows 60"),
    ],
)
def test_a_name_that_epics_cannot_serve_is_refused(prefix, model, message):
    with pytest.raises(InputError, match=message):
        Variables(prefix, [model])


@pytest.mark.parametrize("host", ["", "::1", "127.0.0.1:5064", "127.0.0.1 127.0.0.2"])
def test_a_host_must_be_an_ipv4_address(host):
    with pytest.raises(InputError, match="IPv4 address of this host"):
        network.environment([host])


def test_without_the_extra_it_says_how_to_install_it(runtime):
    code = "import sys; sys.modules['softioc'] = None; import rtpredict.__main__"
    command = [sys.executable, "-c", code, "epics", "--prefix", "T"]
    done = subprocess.run(command, env=confined(), capture_output=True, text=True, timeout=60)
    assert (done.returncode, "pip install 'rtpredict[epics]'" in done.stderr) == (2, True)
