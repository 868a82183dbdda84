"""The loop stops spinning on a busy host, and starts again when a core is free."""

import os

import pytest

from rtpredict.service import realtime
from rtpredict.service.contention import SLEEP, SPIN, Contention, idle_time

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.fixture(autouse=True)
def slices(monkeypatch):
    """Each request for short time slices, which this process is spared."""
    asked = []
    monkeypatch.setattr(realtime, "ask_for_short_slices", asked.append)
    return asked


class Host:
    """Clocks that the test moves."""

    def __init__(self):
        self.now, self.used, self.idle = 100.0, 0.0, 0.0
        self.contention = Contention(lambda: self.used, lambda _: self.idle)

    def run(self, seconds, *, loop_share, idle_cores, step=0.01):
        """Each way of waiting that is chosen in this time."""
        ways = []
        for _ in range(round(seconds / step)):
            self.now += step
            self.used += step * loop_share
            self.idle += step * idle_cores
            ways.append(self.contention.way_of_waiting(self.now, in_shot=True))
        return ways


def test_it_sleeps_while_it_is_crowded_out_and_spins_again_afterwards(caplog, slices):
    host = Host()
    assert set(host.run(1, loop_share=0.98, idle_cores=0)) == {SPIN}
    assert host.run(0.35, loop_share=0.2, idle_cores=0)[-1] == SLEEP
    assert set(host.run(5, loop_share=0.02, idle_cores=0.05)) == {SLEEP}
    assert host.run(0.25, loop_share=0.02, idle_cores=1)[-1] == SPIN
    assert caplog.text.count("the host is busy") == 1
    assert slices == [True, False]


def test_a_shot_that_starts_on_a_busy_host_never_spins():
    host = Host()
    assert host.run(0.4, loop_share=0.01, idle_cores=0, step=0.04)[-1] == SLEEP


def test_the_time_in_which_the_service_was_stopped_is_not_measured():
    host = Host()
    host.run(1, loop_share=0.01, idle_cores=2)
    assert host.run(5, loop_share=0, idle_cores=0, step=5) == [SPIN]


def test_the_idle_time_is_that_of_the_allowed_cores():
    cores = os.sched_getaffinity(0)
    assert 0 < idle_time({min(cores)}) < idle_time(cores)
